/** Spends nearly all its time in hotLoop, and prints its own pid. */
public class Hot {
    static long sum;

    static long hotLoop(long turns) {
        long value = 1;
        for (long turn = 0; turn < turns; turn++) value = (value * 31 + turn) % 1000003;
        return value;
    }

    public static void main(String[] arguments) {
        for (int round = 0; round < 3000; round++) sum += hotLoop(100000);
        System.out.println(ProcessHandle.current().pid());
    }
}

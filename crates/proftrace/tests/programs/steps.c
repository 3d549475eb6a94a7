// Does a fixed amount of work in each step, so its times vary with the machine as those of real programs do.
// usage: steps [PARSE [SORT [WRITE]]], each in millions of operations
#include <stdlib.h>

static volatile unsigned long sink;

#define WORK(millions) for (long i = 0; i < (millions) * 1000000; i++) sink = sink * 3 + i

__attribute__((noinline)) void parse(long millions) {
    WORK(millions); // parse loop
}

static inline __attribute__((always_inline)) void compare(long millions) {
    WORK(millions); // compare loop
}

__attribute__((noinline)) void sort(long millions) {
    compare(millions); // inlined call
    sink++;
}

__attribute__((noinline)) void write_out(long millions) { WORK(millions); }

int main(int argc, char **argv) {
    parse(argc > 1 ? atol(argv[1]) : 120); // call of parse
    sort(argc > 2 ? atol(argv[2]) : 60);
    write_out(argc > 3 ? atol(argv[3]) : 20);
    return 0;
}

// A tiny JIT compiler. It runs `first` for 300 ms of CPU time, then `second` at the same address for 100 ms, and
// describes both in a jitdump, which it deletes before it exits. With an argument it writes only a perf map.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

extern char __start_template[], __stop_template[];

__attribute__((section("template"), noinline, used, no_stack_protector)) void spin(void) {
    // Asking for the frame's address gives this leaf a frame record, as JIT code has.
    void *volatile frame = __builtin_frame_address(0);
    for (volatile int turn = 0; turn < 1000000; turn++) {}
    (void)frame;
}

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

__attribute__((noipa)) void run(char *code, uint64_t milliseconds) {
    uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000000;
    while (now(CLOCK_THREAD_CPUTIME_ID) < end) ((void (*)(void))code)();
}

static void describe(FILE *dump, char *code, uint64_t size, uint64_t index, const char *name) {
    uint32_t prefix[] = {0, 56 + strlen(name) + 1 + size};
    uint64_t pid = getpid();
    uint64_t fields[] = {now(CLOCK_MONOTONIC), pid | pid << 32, (uintptr_t)code, (uintptr_t)code, size, index};
    fwrite(prefix, sizeof prefix, 1, dump);
    fwrite(fields, sizeof fields, 1, dump);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(code, size, 1, dump);
}

int main(int count, char **arguments) {
    uint64_t size = __stop_template - __start_template;
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, __start_template, size);
    __builtin___clear_cache(code, code + size);
    char path[64];
    if (count > 1) {
        run(code, 400);
        sprintf(path, "/tmp/perf-%d.map", getpid());
        fprintf(fopen(path, "w"), "%lx %lx %s\n", (unsigned long)code, (unsigned long)size, arguments[1]);
        return 0;
    }
    sprintf(path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    uint32_t header[10] = {0x4A695444, 1, 40, 0, 0, getpid()};
    fwrite(header, sizeof header, 1, dump);
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    describe(dump, code, size, 0, "first");
    run(code, 300);
    describe(dump, code, size, 1, "second");
    run(code, 100);
    fclose(dump);
    return unlink(path);
}

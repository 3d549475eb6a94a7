// Steps through one chain of calls, chosen by its argument. Each stack is known from the source.
#include "stepper.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#ifndef ALIGNMENT
#define ALIGNMENT 64
#endif

#define KEPT __attribute__((noinline, used))

static volatile long sink = 3;

static inline __attribute__((always_inline)) void inlined(void) { sink *= 7; }

static KEPT void local_leaf(void) { sink++; }

KEPT void leaf(void) {
    inlined();
    local_leaf();
    sink++;
}

// An aligned array beside one of varying size makes the compiler describe the frame with expressions.
KEPT void realigned(void) {
    volatile char fixed[64] __attribute__((aligned(ALIGNMENT))), varying[sink % 8 + 1];
    fixed[0] = varying[0] = 1;
    leaf();
    sink += fixed[0] + varying[0];
}

KEPT void outer(void) {
    realigned();
    sink++;
}

KEPT void plain(void) { STEP(outer()); }

KEPT void large_frame(void) {
    volatile char array[2 * STACK_COPY];
    array[0] = 1;
    plain();
    sink += array[0];
}

KEPT void library(void) {
    struct timespec now;
    void *volatile memory;
    STEP((clock_gettime(CLOCK_MONOTONIC_COARSE, &now), memory = malloc(sink), free(memory)));
}

KEPT void handler(int signal) {
    plain();
    sink++;
}

KEPT void interrupted(void) {
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    sink++;
}

KEPT void *thread(void *unused) {
    plain();
    return NULL;
}

// Runs machine code from anonymous memory, passing it `plain`.
KEPT void generated(const char *code, size_t size) {
    void *memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memcpy(memory, code, size), 4096, PROT_READ | PROT_EXEC);
    write_mapping((uintptr_t)memory, 4096, 0, "//anon", NULL, 0);
    ((void (*)(void (*)(void)))memory)(plain);
    sink++;
}

// Maps a whole archive, and calls the function at an offset in it.
KEPT void archived(const char *path, size_t offset) {
    char *memory = mmap(NULL, offset + 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(path, O_RDONLY), 0);
    size_t page = offset / 4096 * 4096;
    write_mapping((uintptr_t)memory + page, 4096, page, path, NULL, 0);
    STEP(((void (*)(void))(memory + offset))());
}

int main(int argc, char **argv) {
    const char *chain = argc > 1 ? argv[1] : "plain";
    pthread_t other;
    if (!strcmp(chain, "plain")) plain();
    if (!strcmp(chain, "large_frame")) large_frame();
    if (!strcmp(chain, "library")) library();
    if (!strcmp(chain, "signal")) interrupted();
    if (!strcmp(chain, "thread") && !pthread_create(&other, NULL, thread, NULL)) pthread_join(other, NULL);
    // push rbp; mov rbp, rsp; call rdi; pop rbp; ret
    if (!strcmp(chain, "generated")) generated("\x55\x48\x89\xe5\xff\xd7\x5d\xc3", 8);
    // push rbp; push rdi; push rdi; mov rbp, rsp; call rdi; pop rdi; pop rdi; pop rbp; ret
    // Here rbp points at two pointers to a function, which only look like a frame record.
    if (!strcmp(chain, "decoy")) generated("\x55\x57\x57\x48\x89\xe5\xff\xd7\x5f\x5f\x5d\xc3", 12);
    if (!strcmp(chain, "archive")) archived(argv[2], atol(argv[3]));
    return 0;
}

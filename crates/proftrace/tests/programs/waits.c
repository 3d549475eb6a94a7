// Waits in known ways. usage: waits mutex | fixed | sleep | pipe | disk | crowd | switches
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "burn.h"

#define NAMED __attribute__((noinline))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];

// Fails the run if a profiler interrupts the call.
NAMED void pause_for(long ms) {
    if (usleep(ms * 1000)) exit(9);
    sink++;
}

NAMED void compute(void) { BURN(2); }

// Four of these take 20 turns of 20 ms under the lock: 400 ms, and the other threads wait for it meanwhile.
NAMED void *sleep_under_lock(void *unused) {
    for (int turn = 0; turn < 5; turn++) {
        pthread_mutex_lock(&lock);
        pause_for(20);
        pthread_mutex_unlock(&lock);
        compute();
    }
    return unused;
}

NAMED void *sleep_outside_lock(void *unused) {
    for (int turn = 0; turn < 5; turn++) {
        pause_for(20);
        compute();
    }
    return unused;
}

NAMED void *idle_in_pool(void *unused) {
    char byte;
    sink += read(back[0], &byte, 1);
    return unused;
}

NAMED void *produce(void *unused) {
    BURN(200);
    sink += write(there[1], "x", 1);
    return unused;
}

NAMED void consume(void) {
    char byte;
    sink += read(there[0], &byte, 1);
}

NAMED void save(void) {
    static char block[1 << 16];
    int file = open("saved", O_CREAT | O_WRONLY | O_SYNC, 0600);
    for (int turn = 0; turn < 50; turn++) sink += write(file, block, sizeof block);
}

NAMED void *spin(void *unused) {
    BURN(150);
    return unused;
}

NAMED void *echo(void *unused) {
    for (char byte; read(there[0], &byte, 1) == 1;) sink += write(back[1], &byte, 1);
    return unused;
}

// Two switches every 20 microseconds of work. Prints the seconds that it took.
NAMED void switch_often(void) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int turn = 0; turn < 100000; turn++) {
        char byte = 0;
        for (int i = 0; i < 60000; i++) __asm__ volatile("" : "+r"(i));
        sink += write(there[1], &byte, 1) + read(back[0], &byte, 1);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}

static pthread_t start(void *(*body)(void *), const char *name) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    pthread_setname_np(thread, name);
    return thread;
}

NAMED void run_workers(int count, void *(*body)(void *)) {
    pthread_t threads[4];
    for (int i = 0; i < count; i++) threads[i] = start(body, "worker");
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static void stay_on_one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

int main(int argc, char **argv) {
    if (argc < 2 || pipe(there) || pipe(back)) return 2;
    if (!strcmp(argv[1], "mutex")) {
        for (int i = 0; i < 8; i++) start(idle_in_pool, "pool");
        run_workers(4, sleep_under_lock);
    }
    if (!strcmp(argv[1], "fixed")) run_workers(4, sleep_outside_lock);
    if (!strcmp(argv[1], "sleep")) pause_for(argc > 2 ? atol(argv[2]) : 300);
    if (!strcmp(argv[1], "pipe")) start(produce, "producer"), consume();
    if (!strcmp(argv[1], "disk")) save();
    if (!strcmp(argv[1], "crowd")) stay_on_one_cpu(), run_workers(3, spin);
    if (!strcmp(argv[1], "switches")) stay_on_one_cpu(), start(echo, "echo"), switch_often();
    return 0;
}

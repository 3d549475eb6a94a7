#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

static __attribute__((noinline)) long cpu_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// Uses that much CPU time in the function that it stands in, however loaded the machine is.
#define BURN(ms) for (long end = cpu_microseconds() + (ms) * 1000; cpu_microseconds() < end;) for (int i = 0; i < 200000; i++) sink += i

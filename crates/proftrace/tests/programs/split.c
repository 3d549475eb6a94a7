// Spends a known share of its CPU time in each function: 60% in heavy, 30% in light, 10% in inlined_part.
// usage: split [MILLISECONDS [EXIT_STATUS]]
#include "burn.h"

__attribute__((noinline)) void heavy(long ms) { BURN(ms); }

__attribute__((noinline)) void light(long ms) { BURN(ms); }

static inline __attribute__((always_inline)) void inlined_part(long ms) { BURN(ms); }

__attribute__((noinline)) void outer(long ms) {
    light(ms * 3);
    inlined_part(ms);
    sink++;
}

int main(int argc, char **argv) {
    long tenth = (argc > 1 ? atol(argv[1]) : 400) / 10;
    heavy(tenth * 6);
    outer(tenth);
    return argc > 2 ? atoi(argv[2]) : 0;
}

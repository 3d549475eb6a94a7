// Two callers descend through the same frames to the same addresses, 24 KB deep, working at every level.
#include "burn.h"

#define NAMED __attribute__((noinline))

NAMED void for_first(void) { BURN(6); }

NAMED void for_second(void) { BURN(6); }

NAMED void descend(int levels, void (*work)(void)) {
    volatile char frame[1000];
    frame[0] = levels;
    work();
    if (levels) descend(levels - 1, work);
    sink += frame[0];
}

NAMED void first(void) {
    descend(24, for_first);
    sink++;
}

NAMED void second(void) {
    descend(24, for_second);
    sink--;
}

int main(void) {
    first();
    second();
    return 0;
}

// Takes 1,000 page faults slowly in quiet, and then 40,000 at once in burst.
#include <sys/mman.h>

#include "burn.h"

static char *fresh_pages(long count) {
    char *pages = mmap(NULL, count * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * 4096, MADV_NOHUGEPAGE);
    return pages;
}

__attribute__((noinline)) void quiet(volatile char *pages) {
    for (long page = 0; page < 1000; page++) {
        pages[page * 4096] = 1;
        for (long end = cpu_microseconds() + 150; cpu_microseconds() < end;) {}
    }
}

__attribute__((noinline)) void burst(volatile char *pages) {
    for (long page = 0; page < 40000; page++) pages[page * 4096] = 1;
}

int main(void) {
    quiet(fresh_pages(1000));
    burst(fresh_pages(40000));
    return 0;
}

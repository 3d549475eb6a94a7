// Four threads take turns at a lock, and each sleeps while it holds it. Build with -DFIXED to sleep outside the lock.
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long total;

__attribute__((noinline)) static void checksum(void) {
    for (unsigned long i = 0; i < 2000000; i++) total += i;
}

__attribute__((noinline)) static void fetch(void) {
    usleep(20000);
    total++;
}

__attribute__((noinline)) static void update_cache(void) {
#ifdef FIXED
    fetch();
#endif
    pthread_mutex_lock(&lock);
#ifndef FIXED
    fetch();
#endif
    pthread_mutex_unlock(&lock);
    total++;
}

static void *worker(void *unused) {
    for (int turn = 0; turn < 20; turn++) {
        update_cache();
        checksum();
    }
    return unused;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    return 0;
}

// A parent forks two children: one spins in the parent's code and renames itself, and one runs another program.
// The parent also starts a thread. usage: family OTHER_PROGRAM [ARGUMENTS]
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

__attribute__((noinline)) void in_forked_child(void) { BURN(100); }

__attribute__((noinline)) void *in_thread(void *unused) {
    prctl(PR_SET_NAME, "pool worker-3");
    BURN(100);
    return unused;
}

int main(int argc, char **argv) {
    if (fork() == 0) {
        prctl(PR_SET_NAME, "renamed");
        in_forked_child();
        _exit(0);
    }
    if (argc > 1 && fork() == 0) {
        execv(argv[1], argv + 1);
        _exit(1);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    while (wait(NULL) > 0) {}
    return 0;
}

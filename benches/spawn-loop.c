/* The speed limit for a program that is started for each case: runs it again and again, and does nothing else.
 *
 *     spawn-loop SECONDS COMMAND...
 *
 * Prints runs a second. */
#include "clock.h"
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

extern char **environ;

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: spawn-loop SECONDS COMMAND...\n", stderr);
        return 2;
    }
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_adddup2(&quiet, open("/dev/null", O_WRONLY), 1);
    double start = now(), seconds = atof(argv[1]);
    long runs = 0;
    for (; now() - start < seconds; runs++) {
        pid_t child;
        int status;
        if (posix_spawnp(&child, argv[2], &quiet, NULL, argv + 2, environ) || waitpid(child, &status, 0) < 0 || status) {
            fprintf(stderr, "%s failed\n", argv[2]);
            return 1;
        }
    }
    printf("%.1f\n", (double)runs / (now() - start));
    return 0;
}

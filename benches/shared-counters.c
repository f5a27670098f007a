/* Keeps gcov's counters in the file that GCOV_COUNTERS names, so that a daemon that is killed or forks loses none.
 * With GCOV_WRITE set, the program only writes those counters out as .gcda files. shared-counters.ld gathers them. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

extern char counters_start[], counters_end[];
void __gcov_dump(void);

/* gcov would otherwise write at each exit, and clear the counters at each fork. */
void __wrap___gcov_exit(void) {}
pid_t __wrap___gcov_fork(void) { return fork(); }

__attribute__((constructor(1000))) static void share_counters(void) {
    const char *path = getenv("GCOV_COUNTERS");
    size_t size = (size_t)(counters_end - counters_start);
    if (!path) return;
    int fd = open(path, O_RDWR | O_CREAT, 0666);
    if (fd < 0 || ftruncate(fd, (off_t)size) ||
        mmap(counters_start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        perror(path);
        _exit(1);
    }
    close(fd);
    if (getenv("GCOV_WRITE")) {
        __gcov_dump();
        _exit(0);
    }
}

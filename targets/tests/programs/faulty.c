/* A daemon with one fault for each command. It reads "COMMAND NUMBER" lines and answers "ok" to those it survives. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define COMMAND(name) static __attribute__((noinline)) void name(volatile int n)

static volatile int sink;
static int *volatile nowhere;
static void *volatile kept;
static void (*volatile callback)(void);
/* Through pointers, so that the compiler cannot see the faults. */
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;
static void (*volatile release)(void *) = free;
static char filler[1 << 20];
static sigjmp_buf recovery;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

COMMAND(fine) { sink = n; }
COMMAND(null) { *nowhere = n; }
COMMAND(twins) {
    if (n == 1)
        nowhere[1] = 1;
    sink = n;
    if (n == 2)
        nowhere[2] = 2;
}
COMMAND(divide) { sink = 100 / n; }
COMMAND(copy_null) { copy(nowhere, filler, n); sink++; }
COMMAND(call_null) { callback(); sink = n; }
COMMAND(smash) { char name[16]; copy(name, filler, n); sink = name[0]; }
COMMAND(pong);
COMMAND(ping) { if (n >= 0) pong(n); sink++; }
COMMAND(pong) { volatile char pad[n + 1]; pad[0] = 0; if (n >= 0) ping(n); sink = pad[0]; }
COMMAND(claim) { assert(n < 10); }
COMMAND(free_twice) { kept = malloc(n); release(kept); release(kept); sink++; }
COMMAND(overrun) { kept = malloc(24); copy(kept, filler, n); kept = malloc(100000); sink++; }
COMMAND(use_freed) { kept = malloc(n); release(kept); sink = *(char *)kept; }
COMMAND(overflow) { sink = INT_MAX - 1 + n; }
COMMAND(uninitialised) { kept = malloc(n); if (*(char *)kept) puts("set"); }
COMMAND(leak) { for (int i = 0; i < 10; i++) kept = malloc(n); }
static __attribute__((noinline)) void die(int status) { exit(status); }
COMMAND(give_up) {
    if (n == 1)
        die(7);
    sink++;
    if (n == 2)
        die(7);
}
COMMAND(quit) { exit(n); }

static void exit_handler(int signal) { _exit(signal ? 0 : 1); }
static void raise_handler(int number) { usleep(30000); signal(number, SIG_DFL); kill(getpid(), number); }
static void jump_handler(int signal) { siglongjmp(recovery, signal); }
static void idle_handler(int signal) { sink = signal; }
static void stuck_handler(int signal) { while (signal) pause(); }
COMMAND(handled) {
    void (*handlers[])(int) = {exit_handler, raise_handler, idle_handler, stuck_handler};
    signal(SIGSEGV, handlers[n]);
    null(n);
    sink++;
}
COMMAND(recover) { signal(SIGSEGV, jump_handler); if (!sigsetjmp(recovery, 1)) null(n); signal(SIGSEGV, SIG_DFL); }

static void *null_thread(void *unused) { null(0); return unused; }
static void *racer(void *unused) { sink++; return unused; }
COMMAND(in_thread) { pthread_t t; pthread_create(&t, NULL, null_thread, NULL); pthread_join(t, NULL); sink = n; }
COMMAND(race) { pthread_t t; pthread_create(&t, NULL, racer, NULL); usleep(20000); sink = n; pthread_join(t, NULL); }
COMMAND(in_child) { if (fork() == 0) null(n); wait(NULL); }
COMMAND(detach) {
    if (fork()) _exit(0);
    setsid();
    if (fork()) _exit(0);
    clearenv();
    dup2(open("/dev/null", O_WRONLY), 2);
    sink = n;
}

COMMAND(work) { for (int i = 0; i < n; i++) sink += i; }
COMMAND(spin) { while (n) { work(n); sink += clock() > 0; } }
COMMAND(deadlock) { pthread_mutex_lock(&lock); pthread_mutex_lock(&lock); sink = n; }
COMMAND(nap) { sleep(n); sink++; }
COMMAND(hoard) { for (int i = 0; i < 8000; i++) { kept = malloc(n); copy(kept, filler, n); work(50000); } pause(); }
COMMAND(open_files) { while (n--) sink = open("/dev/null", O_RDONLY); }
COMMAND(breed) { while (n--) if (fork() == 0) { setsid(); for (;;) pause(); } }
COMMAND(flood) { while (n--) fwrite(filler, 1, sizeof filler, stderr); }

static void serve(int type, int port, int delay) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    usleep(delay);
    int server = socket(AF_INET, type, 0);
    if (bind(server, (struct sockaddr *)&address, sizeof address)) { perror("bind"); exit(1); }
    listen(server, 1);
}
COMMAND(tcp) { serve(SOCK_STREAM, n, 50000); }
COMMAND(udp) { serve(SOCK_DGRAM, n, 0); }
COMMAND(local) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "control"};
    int server = socket(AF_UNIX, SOCK_STREAM, 0);
    sink = bind(server, (struct sockaddr *)&address, sizeof address) + listen(server, n);
}

#define ENTRY(name) {#name, name}
static const struct { const char *name; void (*run)(int); } commands[] = {
    ENTRY(fine), ENTRY(null), ENTRY(twins), ENTRY(divide), ENTRY(copy_null), ENTRY(call_null), ENTRY(smash),
    ENTRY(ping), ENTRY(claim), ENTRY(free_twice), ENTRY(overrun), ENTRY(use_freed), ENTRY(overflow),
    ENTRY(uninitialised), ENTRY(leak), ENTRY(give_up), ENTRY(quit), ENTRY(handled), ENTRY(recover), ENTRY(in_thread),
    ENTRY(race), ENTRY(in_child), ENTRY(detach), ENTRY(spin), ENTRY(deadlock), ENTRY(nap), ENTRY(hoard),
    ENTRY(open_files), ENTRY(breed), ENTRY(flood), ENTRY(tcp), ENTRY(udp), ENTRY(local),
};

static void terminate(int signal) { exit(signal ? 0 : 1); }

int main(void) {
    char name[32];
    int number;
    memset(filler, 'A', sizeof filler);
    signal(SIGTERM, terminate);
    while (scanf("%31s %d", name, &number) == 2) {
        for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
            if (!strcmp(name, commands[i].name))
                commands[i].run(number);
        puts("ok");
    }
    return 0;
}

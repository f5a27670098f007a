/* A daemon whose faults are hard to lay at the right case, and whose habits are easily taken for faults. */
#define _GNU_SOURCE
#include "serve.h"

#include <assert.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

static void on_timer(int signal) {
    (void)signal;
    abort();
}

/* EXPIRE number: 255 arms a timer, which kills the daemon 300 ms later. */
static void expire(struct peer *peer, char *argument) {
    int number;
    if (!read_number(peer, argument, &number)) return;
    if (number == 255) {
        signal(SIGALRM, on_timer);
        ualarm(300000, 0);
    }
    reply(peer, "OK");
}

/* LEASE number: each of many numbers arms a timer, of 50 ms. */
static void lease(struct peer *peer, char *argument) {
    int number;
    if (!read_number(peer, argument, &number)) return;
    if (number >= 250 && number <= 257) {
        signal(SIGALRM, on_timer);
        ualarm(50000, 0);
    }
    reply(peer, "OK");
}

/* SLOT number: 0 frees the table, and 250 uses it. */
static void use_slot(struct peer *peer, char *argument) {
    static char *table;
    int slot;
    if (!table) table = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!read_number(peer, argument, &slot)) return;
    if (slot == 0) munmap(table, 4096);
    if (slot == 250) table[slot]++;
    reply(peer, "OK");
}

/* How often this was called before, in any life of the daemon. */
static long count_in_journal(void) {
    int journal = open("journal", O_WRONLY | O_APPEND);
    long before = lseek(journal, 0, SEEK_END);
    if (write(journal, ".", 1) != 1) exit(1);
    close(journal);
    return before;
}

/* ONCE number: 255 is fatal only the first time ever. */
static void fail_once(struct peer *peer, char *argument) {
    if (!strcmp(argument, "255") && count_in_journal() == 0) abort();
    reply(peer, "OK");
}

/* SOMETIMES number: 255 is fatal every other time. */
static void fail_sometimes(struct peer *peer, char *argument) {
    if (!strcmp(argument, "255") && count_in_journal() % 2 == 0) abort();
    reply(peer, "OK");
}

/* LOGIN name: hands out a random token. The name `root` gets a challenge, and must work the token out. */
static void log_in(struct peer *peer, char *argument) {
    unsigned long long random;
    if (!*argument || getrandom(&random, sizeof random, 0) < 0) return refuse(peer, "denied");
    snprintf(peer->token, sizeof peer->token, "t%016llx", random * 31 + 7);
    if (strcmp(argument, "root")) reply(peer, "WELCOME %s", peer->token);
    else reply(peer, "CHALLENGE %016llx", random);
}

/* LIST token per-page: divides by zero, for those who have logged in. */
static void list(struct peer *peer, char *argument) {
    int per_page;
    char *token = strsep(&argument, " ");
    if (!argument || !*peer->token || strcmp(token, peer->token)) return refuse(peer, "denied");
    if (read_number(peer, argument, &per_page)) reply(peer, "PAGES %d", 1000 / per_page);
}

/* JOB number: 0 loops for ever, 255 is answered by a reset, and 256 is slow. */
static void do_job(struct peer *peer, char *argument) {
    int job;
    if (!read_number(peer, argument, &job)) return;
    for (volatile int left = job; left == 0;) continue;
    if (job == 255) {
        setsockopt(peer->socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
        peer->done = true;
        return;
    }
    if (job == 256) usleep(400000);
    reply(peer, "OK");
}

/* WAIT number: 0 waits for ever, and holds no lock that others need. */
static void await_event(struct peer *peer, char *argument) {
    if (!strcmp(argument, "0")) pause();
    reply(peer, "OK");
}

/* STORE key: any long key hits one fault, and a key with a colon another. */
static void store(struct peer *peer, char *argument) {
    assert(strlen(argument) < 32);
    if (strchr(argument, ':')) raise(SIGBUS);
    reply(peer, "OK");
}

/* TUNE number: 255 leaves the file `broken`, and the daemon goes on answering. */
static void tune(struct peer *peer, char *argument) {
    if (!strcmp(argument, "255")) close(creat("broken", 0600));
    reply(peer, "OK");
}

/* CLAIM number: works only while there is no file `claimed`, and makes it. */
static void claim(struct peer *peer, char *argument) {
    (void)argument;
    int file = open("claimed", O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file < 0) return refuse(peer, "taken");
    close(file);
    reply(peer, "OK");
}

const struct command commands[] = {
    {"EXPIRE", expire}, {"SLOT", use_slot}, {"ONCE", fail_once}, {"SOMETIMES", fail_sometimes},
    {"LOGIN", log_in},  {"LIST", list},     {"JOB", do_job},     {"STORE", store},
    {"TUNE", tune},     {"CLAIM", claim},   {"LEASE", lease},    {"WAIT", await_event},
    {NULL, NULL},
};

/* A daemon whose faults lie in the order of its messages. A log-in is `USER name` and `PASS secret`.
 *
 *   LOCK, UNLOCK   are refused before the log-in is complete, yet after USER the two together complete it
 *   FREE           aborts when it comes twice
 *   PUT token      aborts when it comes a third time with the right token
 *   ADMIN          which no client sends, is allowed after USER alone
 *   COIN           answers at random, and FLAKY does so one time in 12
 */
#include "serve.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* Connections are served one at a time. */
static struct session {
    bool named, member, locked, freed;
    int puts;
} session;

static struct session *of(struct peer *peer) {
    static unsigned count;
    if (!peer->token[0]) {
        session = (struct session){0};
        snprintf(peer->token, sizeof peer->token, "t%08x", ++count * 2654435761u);
    }
    return &session;
}

static bool admits(struct peer *peer) {
    if (!of(peer)->member) refuse(peer, "log in first");
    return session.member;
}

static void user(struct peer *peer, char *name) {
    if (of(peer)->named) return refuse(peer, "named already");
    session.named = true;
    reply(peer, "MORE %.20s", name);
}

static void pass(struct peer *peer, char *word) {
    if (!of(peer)->named || session.member || strcmp(word, "secret")) return refuse(peer, "no");
    session.member = true;
    session.locked = false;
    reply(peer, "WELCOME %s", peer->token);
}

static void get(struct peer *peer, char *key) {
    if (admits(peer)) reply(peer, "DATA %.20s", key);
}

static void lock(struct peer *peer, char *unused) {
    (void)unused;
    if (!MENDED && of(peer)->named) session.locked = true;
    if (admits(peer)) reply(peer, "OK");
}

static void unlock(struct peer *peer, char *unused) {
    (void)unused;
    if (admits(peer)) reply(peer, "OK");
    session.member |= session.locked;
    session.locked = false;
}

static void release(struct peer *peer, char *unused) {
    (void)unused;
    if (!admits(peer)) return;
    if (session.freed && !MENDED) abort();
    session.freed = true;
    reply(peer, "OK");
}

static void put(struct peer *peer, char *token) {
    if (!admits(peer)) return;
    if (strcmp(token, peer->token)) return refuse(peer, "wrong token");
    if (++session.puts == 3 && !MENDED) abort();
    reply(peer, "OK");
}

static void admin(struct peer *peer, char *unused) {
    (void)unused;
    if ((of(peer)->named && !MENDED) || admits(peer)) reply(peer, "OK");
}

static void coin(struct peer *peer, char *unused) {
    (void)unused;
    unsigned char noise = 0;
    reply(peer, getrandom(&noise, 1, 0) == 1 && noise % 2 ? "OK heads" : "TAILS");
}

static void flaky(struct peer *peer, char *unused) {
    (void)unused;
    reply(peer, rand() % 12 ? "OK" : "BUSY");
}

const struct command commands[] = {
    {"USER", user}, {"PASS", pass},   {"GET", get},   {"LOCK", lock},   {"UNLOCK", unlock}, {"FREE", release},
    {"PUT", put},   {"ADMIN", admin}, {"COIN", coin}, {"FLAKY", flaky}, {NULL, NULL},
};

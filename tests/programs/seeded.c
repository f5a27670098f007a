/* A mail store with twelve seeded faults, of which five crash and seven only give a wrong result. Each connection has
 * its own mail. Build it with `midfuzz hook cc --calls`.
 *
 * Where a fault takes effect, `seeded` logs its name. Those lines are the truth that scripts/bench-anomalies labels the
 * scenarios by; it takes them out before any detector sees a trace.
 */
#include "serve.h"

#include <midfuzz.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 16, FOLDERS = 3, SUBJECT = 32 };

struct mail {
    char subject[SUBJECT];
    int size, flags;
    bool deleted;
};

struct folder {
    struct mail *mails[MOST];
    int count, live;
};

static const char *const folder_names[FOLDERS] = {"inbox", "sent", "trash"};
static const char *const flag_names[] = {"seen", "answered", "draft"};

/* Connections are served one at a time. */
static struct session {
    bool named, member;
    struct folder folders[FOLDERS], *open;
    int quota, used, cursor;
} session;

#define note(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr))
#define seeded(condition, name) ((condition) ? note("seeded-fault " name) : 0)

static void begin(struct peer *peer) {
    if (peer->token[0]) return;
    peer->token[0] = 1;
    for (struct folder *folder = session.folders; folder < session.folders + FOLDERS; folder++)
        for (int at = 0; at < folder->count; at++) free(folder->mails[at]);
    session = (struct session){.quota = 10000};
}

static bool turn_down(struct peer *peer, const char *why) {
    note("refused a command: %s", why);
    refuse(peer, why);
    return false;
}

static bool is_member(struct peer *peer) {
    begin(peer);
    return session.member || turn_down(peer, "log in first");
}

static bool has_folder(struct peer *peer) { return is_member(peer) && (session.open || turn_down(peer, "select first")); }

/* Cuts the first word off, and gives the rest. */
static char *split(char *words) {
    char *space = strchr(words, ' ');
    if (space) *space = 0;
    return space ? space + 1 : words + strlen(words);
}

static int index_of(const char *name, const char *const names[3]) {
    for (int at = 0; at < 3; at++)
        if (!strcmp(name, names[at])) return at;
    return -1;
}

/* The place of the mail with this number, of at most `most`; or -1. */
static int place_of(struct peer *peer, const char *text, int most) {
    int number;
    if (!read_number(peer, text, &number)) return -1;
    MIDFUZZ_HOOK(number, number);
    return (number >= 1 && number <= most) || turn_down(peer, "no such mail") ? number - 1 : -1;
}

static void charge(int size) {
    MIDFUZZ_HOOK(charge, size);
    session.used += size;
    if (session.used > session.quota / 2) note("over half of the quota is used: %d bytes", session.used);
}

static void put(struct folder *folder, struct mail *mail) {
    folder->mails[folder->count++] = mail;
    folder->live += !mail->deleted;
}

static struct mail *take(struct folder *folder, int at) {
    struct mail *mail = folder->mails[at];
    memmove(folder->mails + at, folder->mails + at + 1, (size_t)(--folder->count - at) * sizeof mail);
    folder->mails[folder->count] = NULL;
    return mail;
}

static void show(struct peer *peer, const struct mail *mail) {
    if (mail->deleted) return (void)turn_down(peer, "it is deleted");
    reply(peer, "MAIL %d %d", mail->size, mail->flags);
}

static void user(struct peer *peer, char *name) {
    begin(peer);
    session.named = *name || turn_down(peer, "no name");
    if (session.named) reply(peer, "MORE");
}

static void pass(struct peer *peer, char *word) {
    begin(peer);
    if (!session.named || strcmp(word, "secret")) return (void)turn_down(peer, "wrong password");
    session.member = true;
    note("a user logged in");
    reply(peer, "WELCOME");
}

static void select_folder(struct peer *peer, char *name) {
    char path[64];
    if (!is_member(peer)) return;
    seeded(strlen(name) + 6 >= sizeof path, "long-folder");
    if (snprintf(path, sizeof path, "mail/%s/", name) >= (int)sizeof path) abort();
    int found = index_of(name, folder_names);
    if (found < 0) return (void)turn_down(peer, "no such folder");
    session.open = &session.folders[found];
    session.cursor = 0;
    note("opened %s", path);
    reply(peer, "OK %d", session.open->live);
}

static void append(struct peer *peer, char *subject) {
    int size;
    if (!has_folder(peer) || !read_number(peer, split(subject), &size)) return;
    if (session.open->count == MOST) return (void)turn_down(peer, "the folder is full");
    if ((long)session.used + size > session.quota || size < -100000) return (void)turn_down(peer, "over the quota");
    seeded(size < 0, "negative-size");
    seeded(strlen(subject) >= SUBJECT, "cut-subject");
    struct mail *mail = calloc(1, sizeof *mail);
    snprintf(mail->subject, SUBJECT, "%s", subject);
    charge(mail->size = size);
    put(session.open, mail);
    note("stored a mail of %d bytes", size);
    reply(peer, "OK %d", session.open->count);
}

static void fetch(struct peer *peer, char *number) {
    int at = has_folder(peer) ? place_of(peer, number, MOST) : -1;
    if (at < 0) return;
    seeded(at >= session.open->count, "fetch-past-end");
    show(peer, session.open->mails[session.cursor = at]);
}

static void again(struct peer *peer, char *unused) {
    (void)unused;
    if (!has_folder(peer)) return;
    if (!session.open->count) return (void)turn_down(peer, "the folder is empty");
    seeded(session.cursor >= session.open->count, "stale-cursor");
    show(peer, session.open->mails[session.cursor]);
}

static void mark(struct peer *peer, char *number, bool deleted) {
    int at = has_folder(peer) ? place_of(peer, number, session.open->count) : -1;
    if (at < 0) return;
    struct mail *mail = session.open->mails[at];
    if (!deleted && !mail->deleted) return (void)turn_down(peer, "it is not deleted");
    seeded(deleted && mail->deleted, "deleted-twice");
    mail->deleted = deleted;
    session.open->live += deleted ? -1 : 1;
    reply(peer, "OK");
}

static void delete(struct peer *peer, char *number) { mark(peer, number, true); }

static void undelete(struct peer *peer, char *number) { mark(peer, number, false); }

static void expunge(struct peer *peer, char *unused) {
    (void)unused;
    if (!has_folder(peer)) return;
    for (int at = 0; at < session.open->count; at++) {
        if (!session.open->mails[at]->deleted) continue;
        struct mail *mail = take(session.open, at);
        seeded(at < session.open->count && session.open->mails[at]->deleted, "skipped-neighbour");
        charge(-mail->size);
        free(mail);
        note("expunged mail %d", at + 1);
    }
    reply(peer, "OK %d", session.open->count);
}

static bool matches(const struct mail *mail, const char *word) { return strstr(mail->subject, word); }

static void search(struct peer *peer, char *word) {
    int found = 0;
    if (!has_folder(peer)) return;
    for (int at = 0; at < session.open->count; at++) {
        if (!matches(session.open->mails[at], word)) continue;
        seeded(session.open->mails[at]->deleted, "found-deleted");
        found++;
    }
    reply(peer, found ? "FOUND %d" : "NONE", found);
}

static int by_size(const void *a, const void *b) { return (*(struct mail *const *)a)->size - (*(struct mail *const *)b)->size; }

static void sort(struct peer *peer, char *unused) {
    (void)unused;
    if (!has_folder(peer)) return;
    qsort(session.open->mails, (size_t)session.open->count, sizeof(struct mail *), by_size);
    seeded(!session.open->count, "sort-of-nothing");
    reply(peer, "OK %d", session.open->mails[0]->size);
}

static void move(struct peer *peer, char *number) {
    int to = index_of(split(number), folder_names), at = has_folder(peer) ? place_of(peer, number, session.open->count) : -1;
    if (at < 0) return;
    if (to < 0 || session.folders[to].count == MOST) return (void)turn_down(peer, "no such folder");
    struct mail *mail = take(session.open, at);
    seeded(mail->deleted, "moved-deleted");
    session.open->live--;
    put(&session.folders[to], mail);
    note("moved mail %d", at + 1);
    reply(peer, "OK");
}

static void flag(struct peer *peer, char *number) {
    int bit = index_of(split(number), flag_names), at = has_folder(peer) ? place_of(peer, number, session.open->count) : -1;
    if (at < 0) return;
    if (bit < 0) return (void)turn_down(peer, "no such flag");
    seeded(session.open->mails[at]->flags >> bit & 1, "flag-carries");
    session.open->mails[at]->flags += 1 << bit;
    reply(peer, "OK");
}

static void quota(struct peer *peer, char *number) {
    int limit;
    if (!is_member(peer) || !read_number(peer, number, &limit)) return;
    if (limit < 0) return (void)turn_down(peer, "a quota cannot be negative");
    MIDFUZZ_HOOK(quota, limit);
    session.quota = limit;
    note("the quota is now %d", limit);
    reply(peer, "OK");
}

static void status(struct peer *peer, char *unused) {
    (void)unused;
    if (!is_member(peer)) return;
    seeded(!session.quota, "quota-of-zero");
    reply(peer, "USED %ld", 100L * session.used / session.quota);
}

const struct command commands[] = {
    {"USER", user},   {"PASS", pass},      {"SELECT", select_folder}, {"APPEND", append}, {"FETCH", fetch},
    {"AGAIN", again}, {"DELETE", delete},  {"UNDELETE", undelete},    {"SORT", sort},     {"EXPUNGE", expunge},
    {"MOVE", move},   {"SEARCH", search},  {"FLAG", flag},            {"QUOTA", quota},   {"STATUS", status},
    {NULL, NULL},
};

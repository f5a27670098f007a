/* A daemon with one everyday fault in each command. */
#define _GNU_SOURCE
#include "serve.h"

#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* OPTION name=value: takes the `=` for granted. */
static void set_option(struct peer *peer, char *argument) {
    char *equals = strchr(argument, '=');
    if (MENDED && !equals) return refuse(peer, "no value");
    *equals = 0;
    reply(peer, "OK");
}

/* NAME text: overruns the stack. */
static void set_name(struct peer *peer, char *argument) {
    char name[64];
    if (MENDED && strlen(argument) >= sizeof name) return refuse(peer, "too long");
    strcpy(name, argument);
    reply(peer, "OK %zu", strlen(name));
}

/* TITLE text: overruns the heap. */
static void set_title(struct peer *peer, char *argument) {
    if (MENDED && strlen(argument) >= 256) return refuse(peer, "too long");
    char *title = malloc(256);
    strcpy(title, argument);
    reply(peer, "OK %zu", strlen(title));
    free(title);
}

static bool accept_path(char *path) {
    if (!strstr(path, "..")) return true;
    if (!MENDED) free(path);
    return false;
}

/* RENAME path: reads a path that its check has freed. */
static void rename_file(struct peer *peer, char *argument) {
    char *path = strdup(argument);
    if (accept_path(path)) reply(peer, "OK");
    else refuse(peer, path[0] == '/' ? "absolute" : "outside");
    free(path);
}

/* DELETE path: frees a path that its check has freed. */
static void delete_file(struct peer *peer, char *argument) {
    char *path = strdup(argument);
    if (accept_path(path)) reply(peer, "OK");
    else refuse(peer, "outside");
    free(path);
}

/* TAG text: loses its copy on the way out. */
static void add_tag(struct peer *peer, char *argument) {
    char *tag = strdup(argument);
    if (strlen(tag) < 2) {
        if (MENDED) free(tag);
        return refuse(peer, "too short");
    }
    free(tag);
    reply(peer, "OK");
}

/* WAIT seconds: overflows an int. */
static void set_wait(struct peer *peer, char *argument) {
    int seconds;
    if (!read_number(peer, argument, &seconds)) return;
    if (seconds < 0 || (MENDED && seconds > 86400)) return refuse(peer, "out of range");
    reply(peer, "OK %d", seconds * 1000);
}

/* SHARE ways: divides by zero. */
static void share(struct peer *peer, char *argument) {
    int ways;
    if (!read_number(peer, argument, &ways)) return;
    if (MENDED && !ways) return refuse(peer, "out of range");
    reply(peer, "OK %d", 1000 / ways);
}

/* SEEK offset: asserts what it should check. Half mended, it exits in place of that. */
static void seek_to(struct peer *peer, char *argument) {
    int offset;
    if (!read_number(peer, argument, &offset)) return;
    if (MENDED && offset >= 7777) return refuse(peer, "out of range");
#ifdef HALF_MENDED
    if (offset >= 7777) exit(9);
#endif
    assert(offset < 7777);
    reply(peer, "OK");
}

static int depth_of(const char *text, int depth) {
    char item[16384];
    snprintf(item, sizeof item, "%.1s", text);
    if (!*item || !strchr("([{<", *item) || (MENDED && depth == 32)) return depth;
    return depth_of(text + 1, depth + 1);
}

/* GROUP text: recurses as deep as its brackets go. */
static void group(struct peer *peer, char *argument) { reply(peer, "OK %d", depth_of(argument, 0)); }

/* NOTE text: uses it as a format. */
static void note(struct peer *peer, char *argument) {
    char line[128];
    if (MENDED) snprintf(line, sizeof line, "%s", argument);
    else snprintf(line, sizeof line, argument, peer->socket);
    reply(peer, "OK");
}

/* STEP size: never gets anywhere in steps of 0. */
static void walk(struct peer *peer, char *argument) {
    int size;
    if (!read_number(peer, argument, &size)) return;
    if (size < (MENDED ? 1 : 0)) return refuse(peer, "out of range");
    for (volatile long at = 0; at < 100; at += size) continue;
    reply(peer, "OK");
}

static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;

/* LOCK row: takes its lock a second time for row 0. */
static void lock_row(struct peer *peer, char *argument) {
    int row;
    if (!read_number(peer, argument, &row)) return;
    pthread_mutex_lock(&table);
    if (row == 0 && !MENDED) pthread_mutex_lock(&table);
    pthread_mutex_unlock(&table);
    reply(peer, "OK");
}

/* SPLIT size: makes pieces without end when their size is 0. */
static void split(struct peer *peer, char *argument) {
    int size;
    if (!read_number(peer, argument, &size)) return;
    if (size < (MENDED ? 1 : 0)) return refuse(peer, "out of range");
    void **pieces = NULL, **piece;
    for (long at = 0; at < 100 && (piece = malloc(1024)); at += size) {
        *piece = pieces;
        pieces = piece;
    }
    while ((piece = pieces)) {
        pieces = *piece;
        free(piece);
    }
    reply(peer, "OK");
}

/* OPEN mode: leaves the file open when it refuses the mode. */
static void open_file(struct peer *peer, char *argument) {
    int mode;
    if (!read_number(peer, argument, &mode)) return;
    int file = open("/dev/null", O_RDONLY);
    if (mode > 7) {
        if (MENDED) close(file);
        return refuse(peer, "bad mode");
    }
    close(file);
    reply(peer, "OK");
}

/* MODE number: exits over a client's mistake. */
static void set_mode(struct peer *peer, char *argument) {
    int mode;
    if (!read_number(peer, argument, &mode)) return;
    if (mode < 0) {
        if (MENDED) return refuse(peer, "bad mode");
        fprintf(stderr, "bad mode\n");
        exit(2);
    }
    reply(peer, "OK");
}

/* READ name: serves files from outside its folder. */
static void read_file(struct peer *peer, char *argument) {
    char path[LONGEST_LINE + 8], text[64] = "";
    if (MENDED && strchr(argument, '/')) return refuse(peer, "outside");
    snprintf(path, sizeof path, "/usr/%s", argument);
    int file = open(path, O_RDONLY);
    if (file >= 0 && read(file, text, sizeof text - 1) < 0) *text = 0;
    if (file >= 0) close(file);
    reply(peer, "DATA %.*s", (int)strcspn(text, "\n"), text);
}

/* SPEND amount: lets the balance go below zero, and logs it. */
static void spend(struct peer *peer, char *argument) {
    int amount;
    if (!read_number(peer, argument, &amount)) return;
    if (amount < 0 || amount > (MENDED ? 100 : 101)) return refuse(peer, "out of range");
    if (amount > 100) fprintf(stderr, "BUG: the balance is negative\n");
    reply(peer, "OK");
}

/* PAGE number: its check is off by one, at a number that no list of boundaries has. */
static void turn_page(struct peer *peer, char *argument) {
    enum { PAGES = 7321 };
    int page;
    if (!read_number(peer, argument, &page)) return;
    if (page < 0 || page > PAGES - MENDED) return refuse(peer, "out of range");
    assert(page < PAGES);
    reply(peer, "OK");
}

/* USER first last town: only the last name has a limit, which is asserted. */
static void add_user(struct peer *peer, char *argument) {
    strsep(&argument, " ");
    char *last = strsep(&argument, " ");
    if (!last || (MENDED && strlen(last) >= 290)) return refuse(peer, "bad name");
    assert(strlen(last) < 290);
    reply(peer, "OK");
}

const struct command commands[] = {
    {"OPTION", set_option}, {"NAME", set_name},  {"TITLE", set_title}, {"RENAME", rename_file}, {"DELETE", delete_file},
    {"TAG", add_tag},       {"WAIT", set_wait},  {"SHARE", share},     {"SEEK", seek_to},       {"GROUP", group},
    {"NOTE", note},         {"STEP", walk},      {"LOCK", lock_row},   {"SPLIT", split},        {"OPEN", open_file},
    {"MODE", set_mode},     {"READ", read_file}, {"SPEND", spend},     {"PAGE", turn_page},     {"USER", add_user},
    {NULL, NULL},
};

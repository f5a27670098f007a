/* A daemon that answers and logs with markup, terminal escapes and invalid UTF-8. Files in its folder steer it. */
#define _GNU_SOURCE
#include "serve.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOSTILE                                                                                                \
    "</pre></td></title></style><script>window.owned=1</script><img/src=x/onerror=window.owned=1>\"'&amp;]]>" \
    "\x1b[2J\x1b]0;owned\x07\xc2\x9b\xe2\x80\xae\xff\xc0\xef\xbf\xbe\xed\xa0\x80```|[a](javascript:owned){0}{{7*7}}"

static bool exists(const char *name) { return access(name, F_OK) == 0; }

/* HELLO password: while the file `busy` exists, gives another kind of reply, so that no later edit is delivered. */
static void hello(struct peer *peer, char *argument) {
    peer->token[0] = strcmp(argument, "qzpassword") == 0;
    reply(peer, "%s", exists("busy") ? "<img/src=x/onerror=window.owned=1>\x1b[2J" HOSTILE : "OK " HOSTILE);
}

/* SAY word: aborts on a certain one after the password, unless the file `mended` exists. */
static void take_word(struct peer *peer, char *argument) {
    if (peer->token[0] && strstr(argument, "qzvector") && !exists("mended")) {
        fprintf(stderr, "%s\n# %s\nhostile: hostile.c:1: take_word: Assertion `%s' failed.\n", HOSTILE, argument, HOSTILE);
        abort();
    }
    reply(peer, "OK %s", HOSTILE);
}

/* ASK word: gives a secret away for a long one. */
static void ask(struct peer *peer, char *argument) {
    reply(peer, "%s", strlen(argument) > 24 ? "<svg/onload=window.owned=1> SECRET" HOSTILE : "OK");
}

const struct command commands[] = {{"HELLO", hello}, {"SAY", take_word}, {"ASK", ask}, {NULL, NULL}};

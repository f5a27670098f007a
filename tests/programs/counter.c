/* A daemon of which there are two builds. Without -DMENDED, ADD is wrong from 1000 on and READ is 0.2 too high.
 * Both give a new token to each HELLO, and toss a coin for a ROLL of more than 100 sides.
 */
#include "serve.h"

#include <stdlib.h>
#include <sys/random.h>

static unsigned draw(void) {
    unsigned number;
    if (getrandom(&number, sizeof number, 0) < 0) exit(1);
    return number;
}

static void hello(struct peer *peer, char *argument) {
    (void)argument;
    reply(peer, "HI t%08x version 1", draw());
}

static void add(struct peer *peer, char *argument) {
    int number;
    if (read_number(peer, argument, &number)) reply(peer, "SUM %ld", number + (!MENDED && number >= 1000 ? 2L : 1L));
}

static void roll(struct peer *peer, char *argument) {
    int sides;
    if (read_number(peer, argument, &sides)) reply(peer, "ROLLED %u", sides > 100 ? draw() % 2 : 1);
}

static void read_out(struct peer *peer, char *argument) {
    (void)argument;
    reply(peer, "VALUE t%08x %s", draw(), MENDED ? "20.1" : "20.3");
}

const struct command commands[] = {{"HELLO", hello}, {"ADD", add}, {"ROLL", roll}, {"READ", read_out}, {0}};

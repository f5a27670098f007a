/* What the test daemons share: a server of lines, `VERB argument`, each of which gets a line in reply. */
#ifndef SERVE_H
#define SERVE_H

#include <stdbool.h>

/* Build with -DMENDED, and the faults are gone. */
#ifndef MENDED
#define MENDED 0
#endif

#define LONGEST_LINE 8192

struct peer {
    int socket;
    bool done;
    char token[20];
};

struct command {
    const char *verb;
    void (*run)(struct peer *peer, char *argument);
};

/* Each daemon has its own, which ends with a null verb. */
extern const struct command commands[];

void reply(struct peer *peer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Says no: with an ERR line over TCP, and with silence over UDP. */
void refuse(struct peer *peer, const char *why);
/* Reads a decimal int, or else refuses and gives false. */
bool read_number(struct peer *peer, const char *text, int *number);

#endif

/* The speed limit for replay: plays one conversation again and again, checks the replies, and does nothing else.
 *
 *     bare-loop tcp|udp PORT SECONDS STEP...
 *
 * A step is "client:" or "server:", and bytes escaped as a recording has them. Prints conversations a second. */
#include "clock.h"
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PREFIX = sizeof "client:" - 1, MOST_STEPS = 64, MOST_BYTES = 65536 };

static void fail(const char *what) {
    perror(what);
    exit(1);
}

/* In place. Gives the number of bytes. */
static size_t unescape(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from != '\\') {
            *to++ = *from;
        } else if (*++from == 'x') {
            char digits[] = {from[1], from[2], 0};
            *to++ = (char)strtol(digits, NULL, 16);
            from += 2;
        } else {
            *to++ = *from == 'n' ? '\n' : *from == 'r' ? '\r' : *from == 't' ? '\t' : *from;
        }
    }
    return (size_t)(to - text);
}

int main(int argc, char **argv) {
    int count = argc - 4, is_tcp = argc > 1 && !strcmp(argv[1], "tcp");
    if (count < 1 || count > MOST_STEPS) {
        fputs("usage: bare-loop tcp|udp PORT SECONDS STEP...\n", stderr);
        return 2;
    }
    char **steps = argv + 4;
    size_t sizes[MOST_STEPS];
    for (int at = 0; at < count; at++) sizes[at] = unescape(steps[at] + PREFIX);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)atoi(argv[2]))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    static char reply[MOST_BYTES];
    const struct linger reset = {1, 0};
    const int on = 1;
    double start = now(), seconds = atof(argv[3]);
    long played = 0;
    for (; now() - start < seconds; played++) {
        int fd = socket(AF_INET, is_tcp ? SOCK_STREAM : SOCK_DGRAM, 0);
        if (is_tcp) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        if (is_tcp) setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
        if (connect(fd, (struct sockaddr *)&address, sizeof address)) fail("connect");
        for (int at = 0; at < count; at++) {
            const char *bytes = steps[at] + PREFIX;
            ssize_t size = (ssize_t)sizes[at];
            if (steps[at][0] == 'c') {
                if (write(fd, bytes, sizes[at]) != size) fail("write");
            } else if (size > MOST_BYTES || recv(fd, reply, sizes[at], MSG_WAITALL) != size || memcmp(reply, bytes, sizes[at])) {
                fail("the reply is not the recorded one");
            }
        }
        close(fd);
    }
    printf("%.0f\n", (double)played / (now() - start));
    return 0;
}

/* The client of the test daemons: `client PORT [OPTION...] LINE...`. It exits 1 on an ERR or a missing reply.
 *
 * In a line, `$` stands for the token of the last `WELCOME token`, or for the answer to a `CHALLENGE`.
 * The line `@FILE` sends that file as it is.
 *
 *   udp, ipv6   the transport
 *   banner      waits for the daemon to speak first
 *   tolerant    goes on after an ERR
 *   together    sends all lines in one segment
 *   half-close  does that too, and then closes its half before it reads
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char **options, token[64], out[4 << 20];
static size_t out_size;

static bool has(const char *option) {
    for (char **each = options; *each; each++)
        if (!strcmp(*each, option)) return true;
    return false;
}

static void give_up(const char *why) {
    fprintf(stderr, "client gives up: %s\n", why);
    exit(1);
}

static void add(const char *line) {
    if (*line == '@') {
        FILE *file = fopen(line + 1, "rb");
        if (!file) give_up("no such file");
        out_size += fread(out + out_size, 1, sizeof out - out_size, file);
        fclose(file);
        return;
    }
    const char *mark = strchrnul(line, '$');
    out_size += sprintf(out + out_size, "%.*s%s%s\r\n", (int)(mark - line), line, *mark ? token : "", mark + !!*mark);
}

static void flush(int socket) {
    if (send(socket, out, out_size, MSG_NOSIGNAL) != (ssize_t)out_size) give_up("cannot send");
    out_size = 0;
}

static void await_reply(int socket) {
    char line[256] = "";
    size_t size = 0;
    do {
        ssize_t got = recv(socket, line + size, has("udp") ? sizeof line - 1 : 1, 0);
        if (got <= 0) give_up("no reply");
        size += got;
    } while (!has("udp") && line[size - 1] != '\n' && size < sizeof line - 1);
    if (!strncmp(line, "ERR", 3) && !has("tolerant")) give_up(line);
    sscanf(line, "WELCOME %63s", token);
    unsigned long long challenge;
    if (sscanf(line, "CHALLENGE %llx", &challenge) == 1) sprintf(token, "t%016llx", challenge * 31 + 7);
}

int main(int argc, char **argv) {
    if (argc < 3) give_up("too few arguments");
    options = argv + 2;
    int port = atoi(argv[1]), owed = 0;
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int link = socket(has("ipv6") ? AF_INET6 : AF_INET, has("udp") ? SOCK_DGRAM : SOCK_STREAM, 0);
    int connected = has("ipv6") ? connect(link, (struct sockaddr *)&six, sizeof six)
                                : connect(link, (struct sockaddr *)&four, sizeof four);
    if (connected < 0) give_up("cannot connect");
    if (has("banner")) await_reply(link);
    for (char **line = options; *line; line++) {
        if (islower(**line)) continue;
        add(*line);
        if (has("together") || has("half-close")) {
            owed++;
        } else {
            flush(link);
            await_reply(link);
        }
    }
    if (owed) flush(link);
    if (has("half-close")) shutdown(link, SHUT_WR);
    while (owed--) await_reply(link);
}

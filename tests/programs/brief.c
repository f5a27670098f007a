/* Programs that live for one case, each with a name that overruns its buffer unless built with -DMENDED.
 *
 *   brief read [FILE]    reads lines from FILE or standard input, and exits 1 on one that it does not know
 *   brief talk           answers each line of standard input on standard output
 *   brief fetch PORT     a client: asks the server at PORT for a name
 *   brief serve PORT     the server for that, with no fault
 *   brief ftp PORT       an FTP server that stores a file, passive or active, and reads its lines */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef MENDED
#define MENDED 0
#endif

static char line[1 << 16];

__attribute__((noinline)) static int take_name(const char *name) {
    char copy[64];
    if (MENDED && strlen(name) >= sizeof copy) return 1;
    strcpy(copy, name);
    return copy[0] == 0;
}

__attribute__((noinline)) static int take_step(const char *number) {
    volatile unsigned step = (unsigned)atoi(number);
    if (step > 100 || (MENDED && step == 0)) return 1;
    for (unsigned at = 0; at < 100; at += step) continue;
    return 0;
}

/* Gives 0 if the line is accepted. */
static int take_line(void) {
    line[strcspn(line, "\r\n")] = 0;
    if (!strncmp(line, "NAME ", 5)) return take_name(line + 5);
    if (!strncmp(line, "STEP ", 5)) return take_step(line + 5);
    return 1;
}

static int take_lines(FILE *in) {
    while (in && fgets(line, sizeof line, in))
        if (take_line()) return 1;
    return !in;
}

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
}

static int connect_to(int port) {
    struct sockaddr_in address = loopback(port);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (!connect(fd, (struct sockaddr *)&address, sizeof address)) return fd;
    close(fd);
    return -1;
}

/* With port 0 it picks one, and says which. */
static int listen_at(int *port) {
    struct sockaddr_in address = loopback(*port);
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(fd, (struct sockaddr *)&address, size) || listen(fd, 8)) exit(2);
    getsockname(fd, (struct sockaddr *)&address, &size);
    *port = ntohs(address.sin_port);
    return fd;
}

static void name_session(FILE *in, int fd) {
    while (fgets(line, sizeof line, in)) dprintf(fd, "NAME ann\n");
}

static void ftp_session(FILE *in, int fd) {
    int passive = -1, port = 0, host[4], high, low;
    dprintf(fd, "220 Ready\r\n");
    while (fgets(line, sizeof line, in) && strncmp(line, "QUIT", 4)) {
        if (!strncmp(line, "PASV", 4) && passive < 0) {
            port = 0;
            passive = listen_at(&port);
            /* As behind NAT, the host is not where the server is. */
            dprintf(fd, "227 Entering Passive Mode (192,0,2,1,%d,%d)\r\n", port >> 8, port & 255);
        } else if (sscanf(line, "PORT %d,%d,%d,%d,%d,%d", host, host + 1, host + 2, host + 3, &high, &low) == 6) {
            port = (high & 255) << 8 | (low & 255);
            dprintf(fd, "200 OK\r\n");
        } else if (!strncmp(line, "STOR ", 5) && port) {
            dprintf(fd, "150 Go on\r\n");
            FILE *data = fdopen(passive >= 0 ? accept(passive, NULL, NULL) : connect_to(port), "r");
            dprintf(fd, take_lines(data) ? "451 Refused\r\n" : "226 Stored\r\n");
            if (data) fclose(data);
        } else if (!strncmp(line, "USER", 4)) {
            dprintf(fd, "230 Welcome\r\n");
        } else {
            dprintf(fd, strncmp(line, "TYPE", 4) ? "502 Unknown\r\n" : "200 OK\r\n");
        }
    }
    dprintf(fd, "221 Bye\r\n");
    if (passive >= 0) close(passive);
}

#ifdef TALLY
/* Adds a letter to the file `tally`: this run is traced, spawned by midfuzz, or forked from a copy of itself. */
static void tally(void) {
    char path[64], own[256] = "", parents[256] = "";
    int tracer = 0;
    FILE *status = fopen("/proc/self/status", "r"), *out = fopen("tally", "a");
    while (fgets(line, sizeof line, status)) sscanf(line, "TracerPid: %d", &tracer);
    sprintf(path, "/proc/%d/exe", getppid());
    int is_copy = readlink("/proc/self/exe", own, 255) > 0 && readlink(path, parents, 255) > 0 && !strcmp(own, parents);
    fputc(tracer ? 't' : is_copy ? 'f' : 's', out);
    fclose(out);
}
#endif

#ifdef HIDING
static void hide(int signal) { _exit(signal * 0); }
#endif

int main(int argc, char **argv) {
    if (argc < 2) return 2;
#ifdef TALLY
    tally();
#endif
#ifdef HIDING
    signal(SIGSEGV, hide);
    signal(SIGABRT, hide);
#endif
    signal(SIGPIPE, SIG_IGN);
    if (!strcmp(argv[1], "read")) return take_lines(argc > 2 ? fopen(argv[2], "r") : stdin);
    if (!strcmp(argv[1], "talk")) {
        while (fgets(line, sizeof line, stdin)) dprintf(1, take_line() ? "ERR\n" : "OK\n");
        return 0;
    }
    int port = argc > 2 ? atoi(argv[2]) : 0;
    if (!strcmp(argv[1], "fetch")) {
        int fd = connect_to(port);
        FILE *in = fdopen(fd, "r");
        return !in || dprintf(fd, "WHO 1\n") < 0 || !fgets(line, sizeof line, in) || take_line();
    }
    for (int listener = listen_at(&port);;) {
        int fd = accept(listener, NULL, NULL);
        FILE *in = fdopen(fd, "r");
        if (!in) continue;
        (strcmp(argv[1], "ftp") ? name_session : ftp_session)(in, fd);
        fclose(in);
    }
}

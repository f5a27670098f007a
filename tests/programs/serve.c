/* The main program of the test daemons: `DAEMON PORT [OPTION...]`, on loopback.
 *
 *   udp, ipv6      the transport
 *   fork, threads  a child or a thread for each connection
 *   detach         the launcher exits 0, and a grandchild serves
 *   handler        catches SIGSEGV, says so and exits
 *   no-reuse       does without SO_REUSEADDR
 *   late           listens only after 3 seconds
 *   banner         speaks first
 *   dribble        sends each byte on its own
 *   batch          answers only once the client has closed its half
 *   polls          sleeps until a connection has something to read
 *   untidy         leaks a block as it starts
 *   journal        adds a byte to the file `journal` for each connection
 */
#define _GNU_SOURCE
#include "serve.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char **options;
static struct sockaddr_storage sender;
static socklen_t sender_size;

static bool has(const char *option) {
    for (char **each = options; *each; each++)
        if (!strcmp(*each, option)) return true;
    return false;
}

void reply(struct peer *peer, const char *format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line - 2, format, arguments);
    va_end(arguments);
    strcat(line, "\r\n");
    size_t size = strlen(line), step = has("dribble") ? 1 : size;
    for (size_t at = 0; at < size; at += step) {
        sendto(peer->socket, line + at, step, MSG_NOSIGNAL, sender_size ? (struct sockaddr *)&sender : NULL, sender_size);
        if (step < size) usleep(100);
    }
}

void refuse(struct peer *peer, const char *why) {
    if (!has("udp")) reply(peer, "ERR %s", why);
}

bool read_number(struct peer *peer, const char *text, int *number) {
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < INT_MIN || value > INT_MAX) {
        refuse(peer, "not a number");
        return false;
    }
    *number = (int)value;
    return true;
}

static void dispatch(struct peer *peer, char *line, size_t size) {
    if (size >= LONGEST_LINE) return refuse(peer, "too long");
    line[size] = 0;
    line[strcspn(line, "\r\n")] = 0;
    char *argument = strchrnul(line, ' ');
    if (*argument) *argument++ = 0;
    if (!strcmp(line, "PING")) return reply(peer, "PONG");
    if (!strcmp(line, "QUIT")) {
        peer->done = true;
        return reply(peer, "BYE");
    }
    for (const struct command *command = commands; command->verb; command++)
        if (!strcmp(line, command->verb)) return command->run(peer, argument);
    refuse(peer, "unknown command");
}

static ssize_t receive(int socket, char *input, size_t size) {
    while (has("polls") && recv(socket, input, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN) usleep(500);
    return recv(socket, input, size, has("batch") ? MSG_WAITALL : 0);
}

static void *converse(void *socket) {
    struct peer peer = {.socket = (int)(intptr_t)socket};
    char *line = malloc(LONGEST_LINE), *input = malloc(1 << 16);
    size_t size = 0;
    ssize_t got;
    if (has("banner")) reply(&peer, "HELLO ready");
    while (!peer.done && (got = receive(peer.socket, input, 1 << 16)) > 0) {
        for (char *at = input, *end = input + got; at < end && !peer.done;) {
            char *newline = memchr(at, '\n', end - at);
            size_t part = (newline ? newline : end) - at;
            if (size + part < LONGEST_LINE) memcpy(line + size, at, part);
            size += part;
            if (!newline) break;
            dispatch(&peer, line, size);
            size = 0;
            at = newline + 1;
        }
    }
    free(line);
    free(input);
    close(peer.socket);
    return NULL;
}

static void serve_datagrams(int socket) {
    static char line[LONGEST_LINE];
    for (;;) {
        struct peer peer = {.socket = socket};
        sender_size = sizeof sender;
        ssize_t size = recvfrom(socket, line, sizeof line, 0, (struct sockaddr *)&sender, &sender_size);
        if (size >= 0) dispatch(&peer, line, size);
    }
}

static void serve_streams(int listener) {
    int journal = has("journal") ? open("journal", O_WRONLY | O_APPEND) : -1;
    for (;;) {
        int socket = accept(listener, NULL, NULL);
        if (socket < 0) continue;
        if (journal >= 0 && write(journal, ".", 1) != 1) exit(1);
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        void *handle = (void *)(intptr_t)socket;
        pthread_t thread;
        if (has("threads")) {
            pthread_create(&thread, NULL, converse, handle);
            pthread_detach(thread);
        } else if (!has("fork")) {
            converse(handle);
        } else if (fork() == 0) {
            close(listener);
            converse(handle);
            _exit(0);
        } else {
            close(socket);
        }
    }
}

static void on_fault(int signal) {
    static const char words[] = "fatal signal, giving up\n";
    _exit(write(2, words, sizeof words - 1) > 0 ? 70 : signal);
}

/* A clean end, at which LeakSanitizer can report. */
static void on_stop(int signal) {
    (void)signal;
    exit(0);
}

int main(int argc, char **argv) {
    int port = argc > 1 ? atoi(argv[1]) : 0;
    if (port <= 0) {
        fprintf(stderr, "the first argument must be a port\n");
        return 64;
    }
    options = argv + 2;
    signal(SIGCHLD, SIG_IGN);
    signal(SIGTERM, on_stop);
    if (has("handler")) signal(SIGSEGV, on_fault);
    if (has("detach") && (fork() || setsid() < 0 || fork())) return 0;
    for (int blocks = has("untidy") ? 4 : 0; blocks; blocks--) memset(malloc(1 << 16), 1, 1);
    if (has("late")) sleep(3);

    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int listener = socket(has("ipv6") ? AF_INET6 : AF_INET, has("udp") ? SOCK_DGRAM : SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){!has("no-reuse")}, sizeof(int));
    int bound = has("ipv6") ? bind(listener, (struct sockaddr *)&six, sizeof six)
                            : bind(listener, (struct sockaddr *)&four, sizeof four);
    if (bound < 0 || (!has("udp") && listen(listener, 64) < 0)) {
        perror("cannot listen");
        return 1;
    }
    puts("listening");
    fflush(stdout);
    (has("udp") ? serve_datagrams : serve_streams)(listener);
}

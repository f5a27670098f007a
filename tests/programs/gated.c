/* Faults behind gates that blind tests do not pass. `gated GATE PORT` is a TCP daemon, which reads one message from each
 * client, and `gated GATE read FILE` reads it from a file. The gates:
 *
 *   words    three 32-bit values, in both byte orders
 *   bytes    three single bytes
 *   text     a command, an argument, a decimal number and a switch
 *   replies  two numbers, of which the first changes the reply
 *   babble   none; no reply is like another
 *   restless none; a loop runs longer for each client
 *
 * With -DLIBRARY it is only the gates, and with -DLOADER only the rest. THREADS or FORKS in the environment gives each
 * client one of its own. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const char *answer(const char *gate, char *message, size_t size);

#ifndef LOADER
static volatile int depth;

__attribute__((noinline)) static void behind_the_gate(void) { *(volatile int *)(uintptr_t)(depth * 0) = 1; }

static uint32_t word_at(const char *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static void words(const char *message, size_t size) {
    if (size < 48 || word_at(message + 5) != 0x9d41c27b) return;
    depth = 1;
    if (ntohl(word_at(message + 38)) != 0x3be8705a) return;
    depth = 2;
    if (word_at(message + 22) == 0x61f3ae94) behind_the_gate();
}

static void bytes(const unsigned char *message, size_t size) {
    if (size < 6 || message[2] != 0xa7) return;
    depth = 1;
    if (message[3] != 0x5c) return;
    depth = 2;
    if (message[4] == 0xd2) behind_the_gate();
}

static void text(char *message) {
    char command[32], argument[32];
    long number, choice;
    if (sscanf(message, "%31s %31s %ld %ld", command, argument, &number, &choice) != 4) return;
    if (strcmp(command, "RECALIBRATE")) return;
    depth = 1;
    if (memcmp(argument, "gyroscope", 9)) return;
    depth = 2;
    if (number != 73019455) return;
    switch (choice) {
    case 18204: depth = 3; break;
    case 40977: depth = 4; break;
    case 52611: behind_the_gate(); break;
    case 77130: depth = 5; break;
    }
}

static const char *replies(const char *message) {
    long number[4];
    if (sscanf(message, "SET %ld %ld %ld %ld", number, number + 1, number + 2, number + 3) != 4) return "ERR syntax\n";
    if (number[1] != -1) return "OK limited\n";
    if (number[3] == 0) behind_the_gate();
    return "OK unlimited\n";
}

const char *answer(const char *gate, char *message, size_t size) {
    static char noise[] = "OK aaaaaaaa aaaaaaaa\n";
    static int clients;
    if (!strcmp(gate, "words")) words(message, size);
    if (!strcmp(gate, "bytes")) bytes((unsigned char *)message, size);
    if (!strcmp(gate, "text")) text(message);
    if (!strcmp(gate, "replies")) return replies(message);
    if (!strcmp(gate, "restless"))
        for (depth = ++clients % 200; depth > 0;) depth = depth - 1;
    if (strcmp(gate, "babble")) return "OK\n";
    for (char *at = noise; *at; at++)
        if (*at >= 'a') *at = (char)('a' + rand() % 26);
    return noise;
}
#endif

#ifndef LIBRARY
static const char *gate;

static void *serve(void *link) {
    char message[4096] = "";
    int client = (int)(intptr_t)link;
    ssize_t size = read(client, message, sizeof message - 1);
    const char *reply = size > 0 ? answer(gate, message, (size_t)size) : "";
    send(client, reply, strlen(reply), MSG_NOSIGNAL);
    close(client);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 3) return 64;
    gate = argv[1];
    if (argc == 4) {
        char message[4096] = "";
        FILE *file = fopen(argv[3], "rb");
        if (!file) return 66;
        answer(gate, message, fread(message, 1, sizeof message - 1, file));
        return fclose(file);
    }
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(atoi(argv[2])), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int door = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(door, (struct sockaddr *)&address, sizeof address) < 0 || listen(door, 8) < 0) return 1;
    for (;;) {
        void *link = (void *)(intptr_t)accept(door, NULL, NULL);
        pthread_t thread;
        if (getenv("THREADS")) {
            if (!pthread_create(&thread, NULL, serve, link)) pthread_join(thread, NULL);
        } else if (getenv("FORKS")) {
            if (!fork()) _exit(serve(link) != NULL);
            close((int)(intptr_t)link);
            wait(NULL);
        } else {
            serve(link);
        }
    }
}
#endif

/* A program with hooks, and faults that only they reach. The first argument says how it runs:
 *   once, loop     one job, or one in each turn of a persistent loop
 *   threads, forks the job is done beside others that reach a hook of their own
 *   closes         every descriptor is closed before the job
 *   file PATH      a file is read partly before the first hook and partly after
 *   state          a fault that needs two turns of the loop
 *   spin, leak     a loop that may not end, with a hook in it; memory that may be lost
 *   pointers       checks that no vector leads outside the memory that was given
 *   word           a crash and a hang for one word each; it refuses when it is not traced
 *   idle           reaches no hook
 *   serve PORT     a daemon that does a job for each line
 * -DMENDED has no fault, and -DOTHER_TYPE another struct. */
#define _GNU_SOURCE
#include "midfuzz.h"
#include "../../src/instrument/marks.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct job {
#ifdef OTHER_TYPE
    int added;
#endif
    int32_t share;
    uint8_t level;
};

static volatile int sink;

static void divide(struct job *job) {
#ifdef MENDED
    if (job->share == 0) return;
#endif
    sink = 100 / job->share;
}

static void work(void) {
    struct job job = {.share = 4, .level = 1};
    MIDFUZZ_HOOK(job, job);
    if (job.level == 0) {
        midfuzz_refuse("no level");
        return;
    }
#ifndef MENDED
    if (job.level == 255) midfuzz_fail("the level has wrapped");
#endif
    divide(&job);
}

static void *tick(void *unused) {
    for (int i = 0; i < 5; i++) {
        short beat = 1;
        MIDFUZZ_HOOK(beat, beat);
    }
    return unused;
}

static void pointers(void) {
    struct packet { const char *label; uint16_t *items; uint8_t count; } packet;
    struct { uint16_t items[3]; char wall[8]; } held = {{1, 2, 3}, "guarded"};
    struct { char bytes[300]; char wall[8]; } buffer = {"abc", "guarded"}, text = {"hello", "guarded"};
    const char *label = "label";
    uint8_t length = 3;
    packet = (struct packet){label, held.items, 3};
    MIDFUZZ_DESCRIBE(packet, "follow(items, count)");
    MIDFUZZ_HOOK(packet, packet);
    MIDFUZZ_HOOK_BUFFER(body, buffer.bytes, length, sizeof buffer.bytes);
    MIDFUZZ_HOOK_STRING(name, text.bytes, sizeof text.bytes);
    if (packet.label != label || packet.items != held.items || packet.count > 3) abort();
    if (strcmp(held.wall, "guarded") || strcmp(buffer.wall, "guarded") || strcmp(text.wall, "guarded")) abort();
    if (!memchr(text.bytes, 0, sizeof text.bytes)) abort();
    if (held.items[1] == 0xffff) midfuzz_refuse("an item has changed");
    if (length == 255) midfuzz_refuse("the buffer is full");
    if (strlen(text.bytes) == 299) midfuzz_refuse("the string is full");
}

static void obey(void) {
    char word[16] = "rest", status[4096] = "";
    MIDFUZZ_HOOK_STRING(word, word, sizeof word);
    if (!strcmp(word, "halve")) divide(&(struct job){.share = 0});
    while (!strcmp(word, "stall")) sink++;
    if (read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1) > 0 && strstr(status, "TracerPid:\t0\n"))
        midfuzz_refuse("untraced");
}

static void serve(int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    char line[256];
    tick(NULL);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8)) exit(2);
    for (;;) {
        FILE *peer = fdopen(accept(listener, NULL, NULL), "r");
        while (fgets(line, sizeof line, peer)) {
            if (strlen(line) > 200) midfuzz_fail("the line is too long");
            work();
            send(fileno(peer), "OK\n", 3, MSG_NOSIGNAL);
        }
        fclose(peer);
    }
}

int main(int count, char **words) {
    const char *how = count > 1 ? words[1] : "once";
    if (!strcmp(how, "once")) work();
    if (!strcmp(how, "word")) obey();
    if (!strcmp(how, "pointers")) pointers();
    if (!strcmp(how, "serve")) serve(atoi(words[2]));
    if (!strcmp(how, "loop"))
        while (MIDFUZZ_LOOP(20)) work();
    if (!strcmp(how, "threads")) {
        pthread_t threads[3];
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, tick, NULL);
        work();
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    }
    if (!strcmp(how, "forks")) {
        tick(NULL);
        if (fork() == 0) {
            work();
            _exit(0);
        }
        tick(NULL);
        wait(NULL);
    }
    if (!strcmp(how, "closes")) {
        tick(NULL);
        for (int fd = 3; fd < 1024; fd++) close(fd);
        work();
    }
    if (!strcmp(how, "file")) {
        int file = open(words[2], O_RDONLY);
        char letter;
        if (read(file, &letter, 1) == 1) tick(NULL);
        if (read(file, &letter, 1) == 1 && letter == 'b') work();
    }
    if (!strcmp(how, "state")) {
        int armed = 0;
        while (MIDFUZZ_LOOP(1000)) {
            uint8_t code = 9;
            MIDFUZZ_HOOK(code, code);
            if (armed && (code == 0 || code == 255) && code != armed - 1) midfuzz_fail("both ends");
            if (code == 0 || code == 255) armed = code + 1;
        }
    }
    if (!strcmp(how, "spin")) {
        uint8_t step = 1;
        MIDFUZZ_HOOK(step, step);
        for (volatile int at = 0; at < 2; at += step) tick(NULL);
    }
    if (!strcmp(how, "leak")) {
        uint8_t keeps = 1;
        char *volatile memory;
        MIDFUZZ_HOOK(keeps, keeps);
        for (int i = 0; i < 8; i++) {
            memory = malloc(64);
            if (keeps != 255) free(memory);
        }
    }
    return 0;
}

/* A daemon on epoll, `visits PORT [thread]`, that divides by what it is sent, and aborts at the third line that it has
 * to refuse in its life. It adds a byte to the file `journal` at each start. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static void remember(void) {
    static int refused;
    if (++refused == 3) abort();
}

static void share(int link, const char *line) {
    char *end;
    long ways = strtol(line + 6, &end, 10);
    if (end == line + 6 || strcmp(end, "\r\n")) remember();
    dprintf(link, "OK %ld\r\n", strcmp(line, "SHARE 0\r\n") ? 1 : 1000 / ways);
}

static void *idle(void *nothing) {
    pause();
    return nothing;
}

static void watch(int poller, int descriptor) {
    epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){.events = EPOLLIN, .data.fd = descriptor});
}

int main(int argc, char **argv) {
    FILE *journal = fopen("journal", "a");
    if (argc < 2 || !journal || fputc('.', journal) < 0 || fclose(journal)) return 64;
    if (argc > 2) pthread_create(&(pthread_t){0}, NULL, idle, NULL);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(atoi(argv[1])), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 16) < 0) return 1;
    watch(poller, listener);
    for (;;) {
        struct epoll_event event;
        char line[1 << 17] = "";
        if (epoll_wait(poller, &event, 1, -1) < 1) continue;
        if (event.data.fd == listener) watch(poller, accept(listener, NULL, NULL));
        else if (read(event.data.fd, line, sizeof line - 1) <= 0) close(event.data.fd);
        else if (!strncmp(line, "SHARE ", 6)) share(event.data.fd, line);
    }
}

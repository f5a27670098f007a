/* A heating controller behind an MQTT broker on loopback: `controller PORT`.
 *
 * It reads home/ROOM/climate and home/ROOM/window, and tells home/ROOM/valve when that is to change. A thermometer that
 * repeats itself is stuck: the room's valve is then closed, and home/alarm is told.
 *
 * It has two planted faults. With -DTYPO it heats until 25 degrees, and with -DBLIND it misses a stuck thermometer.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef TYPO
#define TYPO 0
#endif
#ifndef BLIND
#define BLIND 0
#endif

#define TOO_COLD 19.5
#define WARM_ENOUGH (TYPO ? 25.0 : 20.5)
#define STUCK_AFTER 5

static int broker;
static struct room {
    char name[32];
    double last;
    int repeats;
    bool is_cold, is_airing, is_open;
} rooms[16];

static void send_all(const void *bytes, size_t size) {
    if (write(broker, bytes, size) != (ssize_t)size) exit(1);
}

/* The topic and the payload are short enough for a length of one byte. */
static void publish(const char *topic, const char *payload) {
    char packet[128] = {0x30, 0, 0, strlen(topic)};
    int size = snprintf(packet + 4, sizeof packet - 4, "%s%s", topic, payload);
    packet[1] = size + 2;
    send_all(packet, size + 4);
}

static void read_climate(struct room *room, const char *payload) {
    const char *key = strstr(payload, "\"temperature\":");
    double now;
    if (!key || sscanf(key, "\"temperature\":%lf", &now) != 1 || !(now > -40 && now < 80)) return;
    room->repeats = now == room->last ? room->repeats + 1 : 0;
    room->last = BLIND ? 0 : now;
    if (room->repeats == STUCK_AFTER) {
        char alarm[80];
        snprintf(alarm, sizeof alarm, "{\"room\":\"%s\",\"fault\":\"stuck\"}", room->name);
        publish("home/alarm", alarm);
    }
    room->is_cold = now < TOO_COLD || (room->is_cold && now <= WARM_ENOUGH);
}

static void handle(const char *topic, const char *payload) {
    char name[32], kind[16], valve[48];
    if (sscanf(topic, "home/%31[^/]/%15s", name, kind) != 2) return;
    struct room *room = rooms;
    while (room->name[0] && strcmp(room->name, name))
        if (++room == rooms + sizeof rooms / sizeof *rooms) return;
    strcpy(room->name, name);
    if (!strcmp(kind, "window"))
        room->is_airing = !strcmp(payload, "open");
    else
        read_climate(room, payload);
    bool open = room->is_cold && !room->is_airing && room->repeats < STUCK_AFTER;
    if (open == room->is_open) return;
    room->is_open = open;
    snprintf(valve, sizeof valve, "home/%s/valve", name);
    publish(valve, open ? "open" : "closed");
}

int main(int argc, char **argv) {
    static const char hello[] = "\x10\x13\0\4MQTT\4\2\0\0\0\7heating"
                                "\x82\x23\0\1\0\16home/+/climate\0\0\15home/+/window\0";
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    address.sin_port = htons(argc > 1 ? atoi(argv[1]) : 1883);
    broker = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(broker, (struct sockaddr *)&address, sizeof address) < 0) {
        perror("cannot reach the broker");
        return 1;
    }
    setsockopt(broker, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    send_all(hello, sizeof hello - 1);
    FILE *in = fdopen(broker, "r");
    for (int type; (type = getc(in)) != EOF;) {
        size_t size = 0;
        for (int shift = 0, byte = 128; byte > 127 && shift < 28; shift += 7) size |= ((byte = getc(in)) & 127) << shift;
        unsigned char *body = calloc(size + 1, 1);
        if (!body || fread(body, 1, size, in) != size) return 1;
        size_t length = size >= 2 ? body[0] << 8 | body[1] : 0;
        if (type >> 4 == 9) {
            puts("subscribed");
            fflush(stdout);
        } else if (type >> 4 == 3 && length + 2 <= size) {
            char topic[64];
            snprintf(topic, sizeof topic, "%.*s", (int)length, body + 2);
            handle(topic, (char *)body + 2 + length);
        }
        free(body);
    }
    return 1;
}

/* A UDP daemon, `sealed PORT`, that checks each derived field of sealed.mfdl on its own and echoes the datagram.
 * It adds a line for each datagram to the file `journal`: the size, and the fields that are wrong. */
#include <arpa/inet.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t read_u32(const unsigned char *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return ntohl(value);
}

static uint32_t crc32(const unsigned char *bytes, size_t size) {
    uint32_t crc = ~0u;
    while (size--) {
        crc ^= *bytes++;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

static bool name_size_is_right(const unsigned char *hex, size_t size) {
    char digits[9] = "";
    memcpy(digits, hex, 8);
    return size == 8 + 2 * strtoul(digits, NULL, 16);
}

int main(int argc, char **argv) {
    static unsigned char frame[1 << 16];
    FILE *journal = fopen("journal", "a");
    if (argc != 2 || !journal) return 64;
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(atoi(argv[1])), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int link = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(link, (struct sockaddr *)&address, sizeof address) < 0) return 1;
    for (;;) {
        socklen_t address_size = sizeof address;
        ssize_t size = recvfrom(link, frame, sizeof frame, 0, (struct sockaddr *)&address, &address_size);
        fprintf(journal, "%zd", size);
        if (size < 16) {
            fputs(" short", journal);
        } else {
            if (read_u32(frame) != size - 4) fputs(" length", journal);
            if (!name_size_is_right(frame + 4, size - 8)) fputs(" name_size", journal);
            if (read_u32(frame + size - 4) != crc32(frame, size - 4)) fputs(" crc", journal);
        }
        fputs("\n", journal);
        fflush(journal);
        if (size >= 0) sendto(link, frame, size, 0, (struct sockaddr *)&address, address_size);
    }
}

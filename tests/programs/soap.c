/* A SOAP service over HTTP, on the port in its argument. It has three faults, each on a message that its schema allows. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void name_fills_its_buffer(void) { abort(); }
static void too_many_seats(void) { abort(); }
static void coupon_is_not_handled(void) { abort(); }

static int book(const char *body) {
    const char *name = strstr(body, "<t:name>"), *end = strstr(body, "</t:name>");
    int seats = 0;
    if (!name || !end || !strstr(body, "</s:Envelope>")) return 400;
    if (end - name - strlen("<t:name>") == 37) name_fills_its_buffer();
    for (const char *at = body; (at = strstr(at, "<t:seat>")); at++) seats++;
    if (seats == 43) too_many_seats();
    if (strstr(body, "<t:coupon>")) coupon_is_not_handled();
    return 200;
}

/* The status for one request. A wrong Content-Length cuts the envelope short, or leaves the server waiting. */
static int serve(int peer) {
    static char request[1 << 20];
    size_t size = 0;
    for (ssize_t got; (got = read(peer, request + size, sizeof request - 1 - size)) > 0;) {
        request[size += got] = 0;
        char *body = strstr(request, "\r\n\r\n"), *length = strcasestr(request, "Content-Length:");
        if (!body || !length) continue;
        size_t wanted = strtoul(length + strlen("Content-Length:"), NULL, 10);
        if (size - (body + 4 - request) < wanted) continue;
        body[4 + wanted] = 0;
        return book(body + 4);
    }
    return 400;
}

int main(int count, char **words) {
    const char *reply = "<Envelope xmlns='http://schemas.xmlsoap.org/soap/envelope/'><Body/></Envelope>";
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    if (count != 2) return 2;
    address.sin_port = htons(atoi(words[1]));
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 16)) return 1;
    for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer)) {
        char out[256];
        int size = snprintf(out, sizeof out, "HTTP/1.1 %d Done\r\nContent-Type: text/xml\r\nContent-Length: %zu\r\n\r\n%s",
                            serve(peer), strlen(reply), reply);
        send(peer, out, size, MSG_NOSIGNAL);
    }
    return 1;
}

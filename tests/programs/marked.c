/* Marks of each kind in strict C89. Each function aborts at a value that only its hook can give it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct limits { int most; const char *label; };
static const struct limits usual = { 4, "usual" };

static void constant(register const int level /* midfuzz: hook */) {
    int twice = level / 2;
    if (twice < -1000) abort();
}

static void read_only(const struct limits *const limits /* midfuzz: hook */) {
    if (strcmp(limits->label, "usual") != 0) exit(9);
    if (limits->most == 0) abort();
    if (limits->most == 4 && limits != &usual) exit(9);
}

#pragma midfuzz string name capacity(40)
static void literal(const char *name) {
    if (name && strlen(name) == 39) abort();
    if (name && strlen(name) > 39) exit(9);
}

/* midfuzz: buffer bytes length(size) */
static void sized(const void *bytes, const unsigned char size) {
    if (size == 255 && ((const char *)bytes)[254] == 'A') abort();
}

static void locals(void) {
    const short first = 1, second /* midfuzz: hook */ = 2;
    char word[8] = "word"; /* midfuzz: hook */
    if (first != 1 || word[7]) exit(9);
    if (second == -32768) abort();
}

int main(void) {
    constant(1);
    read_only(&usual);
    literal(NULL);
    literal("name");
    sized("abc", 3);
    locals();
    printf("%s:%d\n", __FILE__, __LINE__);
    return 0;
}

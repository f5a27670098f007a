/* One function that walks type-length-value records, driven by a hook or, with -DFOR_AFL, by AFL++.
 * With -DWITH_PERSISTENT each runs its loop; otherwise each forks just before the function.
 * With -DFOR_FILES it reads the file that it is given. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CAPACITY = 256, TURNS = 10000 };
static volatile uint32_t sink;

static uint32_t walk(const uint8_t *at, size_t left) {
    uint32_t sum = 0;
    while (left >= 2 && at[1] <= left - 2) {
        size_t size = at[1];
        if (at[0] == 1 && size == 2) sum += (uint32_t)at[2] << 8 | at[3];
        else if (at[0] == 2) sum += memchr(at + 2, 0, size) != NULL;
        else if (at[0] == 3) for (size_t i = 0; i < size; i++) sum = sum * 31 + at[2 + i];
        else break;
        at += 2 + size;
        left -= 2 + size;
    }
    return sum;
}

#if defined FOR_FILES
int main(int count, char **words) {
    uint8_t bytes[CAPACITY];
    FILE *file = count > 1 ? fopen(words[1], "rb") : NULL;
    if (!file) return 2;
    sink = walk(bytes, fread(bytes, 1, sizeof bytes, file));
    return 0;
}
#elif defined FOR_AFL
__AFL_FUZZ_INIT()

int main(void) {
    __AFL_INIT();
    const uint8_t *bytes = __AFL_FUZZ_TESTCASE_BUF;
#ifdef WITH_PERSISTENT
    while (__AFL_LOOP(TURNS))
#endif
    {
        size_t size = __AFL_FUZZ_TESTCASE_LEN;
        sink = walk(bytes, size < CAPACITY ? size : CAPACITY);
    }
    return 0;
}
#else
#include "midfuzz.h"

static const uint8_t SAMPLE[] = "\1\2\0\7\2\5hello\3\4\1\2\3\4";

int main(void) {
#ifdef WITH_PERSISTENT
    while (MIDFUZZ_LOOP(TURNS))
#endif
    {
        uint8_t bytes[CAPACITY];
        size_t size = sizeof SAMPLE - 1;
        memcpy(bytes, SAMPLE, size);
        MIDFUZZ_HOOK_BUFFER(records, bytes, size, sizeof bytes);
        sink = walk(bytes, size);
    }
    return 0;
}
#endif

/* A heating controller. Its one input, the wanted temperature on the command line, is checked with care. What comes
 * from its own sensor driver and settings store is trusted, and three faults lie behind that trust. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef MIDFUZZ
#include "midfuzz.h"
#else
#define midfuzz_fail(why) ((void)0)
#define midfuzz_refuse(why) ((void)0)
#endif

enum source { SOURCE_PROBE, SOURCE_RADIO };

struct reading {
    enum source source;
    union {
        struct { int16_t degrees; unsigned broken : 1; } probe;
        struct { int16_t sum; uint8_t samples; } radio;
    } from;
};

struct settings {
    uint32_t program;
    const int16_t *offsets; /* to the wanted temperature, for each part of the day */
    size_t parts;
};

static int temperature(const struct reading *reading /* midfuzz: hook tag(from, source) */) {
    switch (reading->source) {
    case SOURCE_PROBE:
        if (!reading->from.probe.broken) return reading->from.probe.degrees;
        break;
    case SOURCE_RADIO:
        /* Fault: a radio that has heard nothing has no samples. */
        return reading->from.radio.sum / reading->from.radio.samples;
    }
    midfuzz_refuse("no usable sensor");
    exit(1);
}

/* midfuzz: hook settings follow(offsets, parts) */
static int goal(const struct settings *settings, int wanted) {
    static volatile int8_t by_program[] = { 0, -3, -8 };
    /* Fault: nothing checks the stored program. */
    return wanted + by_program[settings->program] + (settings->parts > 1 ? settings->offsets[1] : 0);
}

static void drive(int degrees_short) {
    /* Fault: the power is cut to eight bits before it is limited. */
    int8_t power = (int8_t)(degrees_short > 0 ? degrees_short * 10 : 0);
    if (power > 100) power = 100;
    if (power < 0) midfuzz_fail("the heater is driven backwards");
    printf("power %d%%\n", power);
}

int main(int count, char **words) {
    static int16_t offsets[] = { -2, 0, 1, -1 };
    struct settings settings = { 0, offsets, sizeof offsets / sizeof *offsets };
    static struct reading reading = { SOURCE_PROBE, { .probe = { 19, 0 } } };
    long wanted = count == 2 ? strtol(words[1], NULL, 10) : 0;
    if (wanted < 5 || wanted > 30) {
        fputs("usage: heater DEGREES, from 5 to 30\n", stderr);
        return 2;
    }
    int aim = goal(&settings, (int)wanted);
    drive(aim - temperature(&reading));
    return 0;
}

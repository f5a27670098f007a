/* midfuzz's coverage runtime: counts the edges that a program takes, and notes what it compares.
 *
 *     gcc   -fsanitize-coverage=trace-pc,trace-cmp       -c program.c
 *     clang -fsanitize-coverage=trace-pc-guard,trace-cmp -c program.c
 *     cc -O2 -c THIS_FILE, with no instrumentation, and link it in.
 *
 * Operands of strcmp, memcmp and their kin arrive through a sanitizer's interceptors, or through the linker:
 * -fno-builtin-strcmp -Wl,--wrap=strcmp,--undefined=strcmp, and so on. Without midfuzz, nothing is counted or noted.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <link.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/shm.h>

/* Recent compilers leave these functions alone even if the file is given the program's flags. */
#if defined(__clang__) && __clang_major__ >= 13
#define PLAIN __attribute__((no_sanitize("coverage", "address", "thread", "memory", "undefined")))
#elif !defined(__clang__) && __GNUC__ >= 12
#define PLAIN __attribute__((no_sanitize_coverage, no_sanitize("address", "thread", "undefined")))
#else
#define PLAIN
#endif
#define PUBLIC PLAIN __attribute__((visibility("default")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

#ifdef __cplusplus
extern "C" {
#endif

/* The shared segment is MAP_SIZE counters, then `struct control`. midfuzz has the same layout. */
enum { MAP_SIZE = 1 << 23, LAYOUT = 0x4d464331, REGIONS = 256, MATCHES = 4096, SITES = 1 << 14, PAIRS = 1 << 16 };
enum { NOTES = 8192, OPERAND = 32 };

struct note {
    uint8_t width; /* of an integer, in bytes; 0 for strings and memory */
    uint8_t constant; /* the first operand is a constant of the program */
    uint8_t size[2];
    uint8_t site[2]; /* the part of the comparison's address that is the same at every start */
    uint8_t operand[2][OPERAND];
};

struct control {
    uint32_t layout;
    uint32_t used; /* counters given out */
    uint32_t noting; /* midfuzz wants this case's comparisons */
    uint32_t noted;
    uint64_t regions[REGIONS]; /* a module's key, and its first counter */
    uint8_t matches[MATCHES]; /* wide constants that were met: an optimiser often leaves no edge for them */
    uint8_t by_site[SITES];
    uint8_t pairs[PAIRS];
    struct note notes[NOTES];
};

static uint8_t *map;
static struct control *control;

PLAIN static uint32_t mix(uint64_t value) { return (uint32_t)((value ^ value >> 29) * 0x9e3779b97f4a7c15u >> 32); }

PLAIN __attribute__((constructor(101))) static void attach(void) {
    int saved = errno;
    const char *id = control ? NULL : secure_getenv("MIDFUZZ_COVERAGE");
    struct shmid_ds about;
    if (id && shmctl(atoi(id), IPC_STAT, &about) == 0 && about.shm_segsz >= MAP_SIZE + sizeof *control) {
        uint8_t *shared = (uint8_t *)shmat(atoi(id), NULL, 0);
        if (shared != (uint8_t *)-1) {
            struct control *found = (struct control *)(void *)(shared + MAP_SIZE);
            if (found->layout == LAYOUT) {
                map = shared;
                control = found;
            } else {
                shmdt(shared);
            }
        }
    }
    errno = saved;
}

/* Edges. Each program and library has counters of its own, the same in every process and after every restart. */

struct module {
    uintptr_t start, size;
    uint32_t key, first, mask;
};

PLAIN static int holds(struct dl_phdr_info *info, size_t size, void *wanted) {
    struct module *module = (struct module *)wanted;
    (void)size;
    for (int at = 0; at < info->dlpi_phnum; at++) {
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[at].p_vaddr, length = info->dlpi_phdr[at].p_memsz;
        if (info->dlpi_phdr[at].p_type == PT_LOAD && module->start - start < length) {
            module->start = start;
            module->size = length;
            module->key = mix(length);
            for (const char *name = info->dlpi_name; name && *name; name++)
                module->key = mix((uint64_t)module->key << 8 | (uint8_t)*name);
            return 1;
        }
    }
    return 0;
}

PLAIN static struct module module_at(uintptr_t address) {
    struct module module = {address, 0, 0, 0, 0};
    int saved = errno;
    dl_iterate_phdr(holds, &module);
    errno = saved;
    return module;
}

/* The first of `count` counters for `key`. Once they run out, modules share. */
PLAIN static uint32_t region(uint32_t key, uint32_t count) {
    key |= 1;
    for (int at = 0; at < REGIONS; at++) {
        uint64_t found = __atomic_load_n(&control->regions[at], __ATOMIC_RELAXED);
        if (!found) {
            uint64_t ours = (uint64_t)key << 32 | __atomic_fetch_add(&control->used, count, __ATOMIC_RELAXED);
            if (__atomic_compare_exchange_n(&control->regions[at], &found, ours, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
                found = ours;
        }
        if (found >> 32 == key) return (uint32_t)found;
    }
    return 0;
}

PLAIN static void count_edge(uint32_t edge) {
    uint8_t *counter = &map[edge & (MAP_SIZE - 1)];
    *counter = (uint8_t)(*counter + (*counter != 255));
}

PUBLIC void __sanitizer_cov_trace_pc_guard_init(uint32_t *start, uint32_t *stop) {
    attach();
    if (!control || start == stop || *start) return;
    uint32_t count = (uint32_t)(stop - start);
    uint32_t first = region(module_at((uintptr_t)start).key ^ mix(count), count);
    for (uint32_t at = 0; at < count; at++) start[at] = first + at + 1;
}

PUBLIC void __sanitizer_cov_trace_pc_guard(uint32_t *guard) {
    if (*guard) count_edge(*guard - 1);
}

/* gcc numbers nothing, so an edge is a hash of two successive places, each as an offset into its module. */
static struct module modules[REGIONS];
static uint32_t modules_known;
static __thread const struct module *current;
static __thread uint32_t previous;

PLAIN __attribute__((noinline)) static const struct module *enter(uintptr_t place) {
    uint32_t known = __atomic_load_n(&modules_known, __ATOMIC_RELAXED);
    for (uint32_t at = 0; at < known && at < REGIONS; at++) {
        uintptr_t size = __atomic_load_n(&modules[at].size, __ATOMIC_ACQUIRE);
        if (place - modules[at].start < size) return &modules[at];
    }
    if (known >= REGIONS) return NULL;
    struct module found = module_at(place);
    uint32_t count = 1 << 12, slot;
    if (!found.size || (slot = __atomic_fetch_add(&modules_known, 1, __ATOMIC_RELAXED)) >= REGIONS) return NULL;
    while (count < found.size / 8 && count < 1 << 18) count *= 2;
    modules[slot].start = found.start;
    modules[slot].first = region(found.key, count);
    modules[slot].mask = count - 1;
    __atomic_store_n(&modules[slot].size, found.size, __ATOMIC_RELEASE);
    return &modules[slot];
}

PUBLIC void __sanitizer_cov_trace_pc(void) {
    if (!control) return;
    uintptr_t place = CALLER;
    const struct module *module = current;
    if (!module || place - module->start >= module->size) current = module = enter(place);
    if (!module) return;
    uint32_t here = mix(place - module->start);
    count_edge(module->first + ((here ^ previous) & module->mask));
    previous = here >> 1;
}

/* Comparisons. Each unequal pair is noted once, and a loop cannot take all the room. */

#define NOTING (control && control->noting)

PLAIN static struct note *new_note(uintptr_t site, uint32_t pair, int most) {
    uint8_t *seen = &control->pairs[pair % PAIRS], *here = &control->by_site[mix(site) % SITES];
    if (*seen || *here >= most) return NULL;
    *seen = 1;
    ++*here;
    uint32_t at = __atomic_fetch_add(&control->noted, 1, __ATOMIC_RELAXED);
    if (at >= NOTES) return NULL;
    control->notes[at].site[0] = (uint8_t)site;
    control->notes[at].site[1] = site >> 8 & 15;
    return &control->notes[at];
}

PLAIN static void note_integers(uintptr_t site, int width, int constant, uint64_t a, uint64_t b) {
    struct note *note = new_note(site, mix(mix(a) + (b ^ b >> 32) * 0x10001u + (uint64_t)width), 32);
    if (!note) return;
    note->width = note->size[0] = note->size[1] = (uint8_t)width;
    note->constant = (uint8_t)constant;
    for (int at = 0; at < 8; at++) {
        note->operand[0][at] = (uint8_t)(a >> 8 * at);
        note->operand[1][at] = (uint8_t)(b >> 8 * at);
    }
}

#define INTEGERS(width, type) \
    PUBLIC void __sanitizer_cov_trace_cmp##width(type a, type b) { \
        if (NOTING && a != b) note_integers(CALLER, width, 0, a, b); \
    } \
    PUBLIC void __sanitizer_cov_trace_const_cmp##width(type a, type b) { \
        if (!control) return; \
        if (a == b && (uint64_t)a >> 8) control->matches[mix(a) % MATCHES] = 1; \
        if (a != b && control->noting) note_integers(CALLER, width, 1, a, b); \
    }
INTEGERS(1, uint8_t)
INTEGERS(2, uint16_t)
INTEGERS(4, uint32_t)
INTEGERS(8, uint64_t)

/* `cases` holds their number, the width in bits, and then each value. */
PUBLIC void __sanitizer_cov_trace_switch(uint64_t value, void *table) {
    const uint64_t *cases = (const uint64_t *)table;
    if (!NOTING) return;
    int width = cases[1] <= 8 ? 1 : cases[1] <= 16 ? 2 : cases[1] <= 32 ? 4 : 8;
    for (uint64_t at = 0; at < cases[0] && at < 512; at++)
        if (cases[2 + at] != value) note_integers(CALLER + at * 0x10000, width, 1, cases[2 + at], value);
}

/* gcc's trace-cmp calls these too. Floating-point operands are rarely met exactly, so they are left out. */
PUBLIC void __sanitizer_cov_trace_cmpf(float a, float b) { (void)a, (void)b; }
PUBLIC void __sanitizer_cov_trace_cmpd(double a, double b) { (void)a, (void)b; }

/* A comparison may have stopped at its first byte, so nothing is read past the page on which an operand starts. */
PLAIN static uint8_t readable(const uint8_t *bytes, size_t most, int text) {
    size_t size = 0, page = 4096 - (uintptr_t)bytes % 4096;
    while (size < most && size < OPERAND && size < page && !(text && !bytes[size])) size++;
    return (uint8_t)size;
}

PLAIN static void note_bytes(uintptr_t site, const void *a, size_t a_most, const void *b, size_t b_most, int text) {
    const uint8_t *bytes[2] = {(const uint8_t *)a, (const uint8_t *)b};
    uint8_t size[2] = {readable(bytes[0], a_most, text), readable(bytes[1], b_most, text)};
    uint32_t pair = size[0];
    for (int side = 0; side < 2; side++)
        for (int at = 0; at < size[side]; at++) pair = mix((uint64_t)pair << 8 | bytes[side][at]);
    struct note *note = new_note(site, pair, 255);
    if (!note) return;
    note->width = note->constant = 0;
    for (int side = 0; side < 2; side++) {
        note->size[side] = size[side];
        for (int at = 0; at < size[side]; at++) ((volatile uint8_t *)note->operand[side])[at] = bytes[side][at];
    }
}

/* Each function has a hook that a sanitizer calls, and a wrapper that the linker may put in its place. */
#define SPREAD(...) __VA_ARGS__
#define WATCH(type, name, parameters, arguments, unequal, a_most, b_most, text) \
    PUBLIC void __sanitizer_weak_hook_##name(void *site, SPREAD parameters, type result) { \
        if (NOTING && (unequal)) note_bytes((uintptr_t)site, a, a_most, b, b_most, text); \
    } \
    __attribute__((weak)) type __real_##name parameters; \
    PUBLIC __attribute__((weak)) type __wrap_##name parameters { \
        type result = __real_##name arguments; \
        if (NOTING && (unequal)) note_bytes(CALLER, a, a_most, b, b_most, text); \
        return result; \
    }
WATCH(int, memcmp, (const void *a, const void *b, size_t n), (a, b, n), result, n, n, 0)
WATCH(int, bcmp, (const void *a, const void *b, size_t n), (a, b, n), result, n, n, 0)
WATCH(int, strcmp, (const char *a, const char *b), (a, b), result, OPERAND, OPERAND, 1)
WATCH(int, strcasecmp, (const char *a, const char *b), (a, b), result, OPERAND, OPERAND, 1)
WATCH(int, strncmp, (const char *a, const char *b, size_t n), (a, b, n), result, n, n, 1)
WATCH(int, strncasecmp, (const char *a, const char *b, size_t n), (a, b, n), result, n, n, 1)
WATCH(char *, strstr, (const char *a, const char *b), (a, b), !result, OPERAND, OPERAND, 1)
WATCH(void *, memmem, (const void *a, size_t m, const void *b, size_t n), (a, m, b, n), !result, m, n, 0)

#ifdef __cplusplus
}
#endif

/* midfuzz's runtime for function calls: notes each function that a program enters, for anomaly detection.
 *
 *     cc -finstrument-functions -c program.c
 *     cc -O2 -c THIS_FILE, with no instrumentation, and link it in.
 *
 * Without midfuzz, or in a run that does not look at calls, nothing is noted.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <time.h>
#include <unistd.h>

#define UNTRACED __attribute__((no_instrument_function))

#ifdef __cplusplus
extern "C" {
#endif

/* The shared segment. midfuzz has the same layout. */
enum { LAYOUT = 0x4d464631, FILES = 64, PATH = 504, CALLS = 1 << 16 };

struct journal {
    uint32_t layout, open, count, threads;
    struct { uint64_t key; char path[PATH]; } files[FILES];
    /* A ring: the last calls of a case are the ones that led up to its end. */
    struct { uint64_t nanoseconds; uint32_t address; uint16_t file, thread; } calls[CALLS];
};

/* The code of a program or library, as this process has it. */
struct code {
    uintptr_t start, size, base;
    uint16_t file;
};

static struct journal *journal;
static struct code known[FILES];
static uint32_t known_count;
static __thread uint16_t thread;

UNTRACED __attribute__((constructor(101))) static void find_journal(void) {
    int error = errno;
    const char *name = secure_getenv("MIDFUZZ_CALLS");
    struct shmid_ds segment;
    if (name && !shmctl(atoi(name), IPC_STAT, &segment) && segment.shm_segsz >= sizeof *journal) {
        struct journal *found = (struct journal *)shmat(atoi(name), NULL, 0);
        if (found != (struct journal *)-1 && found->layout == LAYOUT) journal = found;
    }
    errno = error;
}

/* A file has the same number in every process. */
UNTRACED static uint16_t number_of(const char *name) {
    char path[PATH] = "";
    uint64_t key = 1;
    uint16_t at;
    if (name && *name) strncpy(path, name, PATH - 1);
    else if (readlink("/proc/self/exe", path, PATH - 1) < 0) return FILES;
    for (const char *letter = path; *letter; letter++) key = key * 0x100000001b3u + (unsigned char)*letter;
    for (at = 0; at < FILES; at++) {
        uint64_t owner = 0;
        if (__atomic_compare_exchange_n(&journal->files[at].key, &owner, key, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            memcpy(journal->files[at].path, path, PATH);
        if (!owner || owner == key) break;
    }
    return at;
}

UNTRACED static int has_function(struct dl_phdr_info *file, size_t unused, void *sought) {
    struct code *code = (struct code *)sought;
    (void)unused;
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++) {
        if (part->p_type != PT_LOAD || code->start - file->dlpi_addr - part->p_vaddr >= part->p_memsz) continue;
        code->base = file->dlpi_addr;
        code->start = code->base + part->p_vaddr;
        code->file = number_of(file->dlpi_name);
        code->size = part->p_memsz;
        return 1;
    }
    return 0;
}

UNTRACED static const struct code *code_of(uintptr_t function) {
    uint32_t at, count = __atomic_load_n(&known_count, __ATOMIC_RELAXED);
    struct code found = {function, 0, 0, 0};
    for (at = 0; at < count && at < FILES; at++) {
        uintptr_t size = __atomic_load_n(&known[at].size, __ATOMIC_ACQUIRE);
        if (size && function - known[at].start < size) return &known[at];
    }
    if (count >= FILES || !dl_iterate_phdr(has_function, &found)) return NULL;
    if ((at = __atomic_fetch_add(&known_count, 1, __ATOMIC_RELAXED)) >= FILES) return NULL;
    known[at].start = found.start;
    known[at].base = found.base;
    known[at].file = found.file;
    __atomic_store_n(&known[at].size, found.size, __ATOMIC_RELEASE);
    return &known[at];
}

UNTRACED __attribute__((visibility("default"))) void __cyg_profile_func_enter(void *function, void *caller) {
    (void)caller;
    if (!journal || !__atomic_load_n(&journal->open, __ATOMIC_RELAXED)) return;
    int error = errno;
    const struct code *code = code_of((uintptr_t)function);
    struct timespec now;
    if (code && !clock_gettime(CLOCK_MONOTONIC, &now)) {
        uint32_t at = __atomic_fetch_add(&journal->count, 1, __ATOMIC_RELAXED) % CALLS;
        if (!thread) thread = (uint16_t)__atomic_add_fetch(&journal->threads, 1, __ATOMIC_RELAXED);
        journal->calls[at].nanoseconds = (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
        journal->calls[at].address = (uint32_t)((uintptr_t)function - code->base);
        journal->calls[at].file = code->file;
        journal->calls[at].thread = thread;
    }
    errno = error;
}

UNTRACED __attribute__((visibility("default"))) void __cyg_profile_func_exit(void *function, void *caller) {
    (void)function, (void)caller;
}

#ifdef __cplusplus
}
#endif

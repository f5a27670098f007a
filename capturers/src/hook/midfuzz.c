/* The program's side of midfuzz's hooks. See midfuzz.h.
 *
 * Each process connects to the abstract Unix socket that MIDFUZZ_HOOKS names, and its threads take turns there. If
 * nobody listens, a hook changes nothing. No memory comes from malloc, and errno is kept.
 *
 * A frame is a letter, a count of foreseen hooks (see `foreseen`), a size, and that many bytes. Numbers have 32 bits.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "midfuzz.h"

#ifndef MIDFUZZ_DISABLE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* Keeps this file out of the program's coverage. */
#if defined __clang__ && __clang_major__ >= 13
#define UNSEEN __attribute__((no_sanitize("coverage")))
#elif !defined __clang__ && __GNUC__ >= 12
#define UNSEEN __attribute__((no_sanitize_coverage))
#else
#define UNSEEN
#endif

#ifdef __cplusplus
extern "C"
#endif
void __msan_unpoison(const volatile void *, size_t) __attribute__((weak));

/* The program has not asked for our fork, so what it runs around its own has no place there, and takes time. */
#if defined __GLIBC__ && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
#define BARE_FORK _Fork
#else
#define BARE_FORK fork
#endif

enum { HEAD = 9, MOST = 16 << 20, MOST_FILES = 32, PAGE = 4096 };
enum { SETUP = 'S', GO = 'G', VECTOR = 'V', UNCHANGED = 'U' };
enum { READY = 'R', OFFER = 'O', UNKNOWN = '?', REFUSED = 'N', TURNED = 'T', EXITED = 'X' };
/* PLAIN: midfuzz does not wait for this process to be ready. It has nothing to do but its hooks. */
enum { PLAIN = '-', AUTO = 'a', RESTART = 'r', FORK = 'f', PERSISTENT = 'p' };

typedef unsigned char byte;
typedef struct { const byte *at; size_t left; } span;
typedef struct { byte *at; size_t size; } room;

static struct {
    int presence; /* 0 until looked for, then 1 or -1 */
    pid_t lock;   /* the process of the thread that has the turn */
    pid_t pid;    /* the process that the socket belongs to, or 0 */
    pid_t *known; /* in a loop: this process, on a page that a fork wipes */
    int socket;
    ino_t inode;
    struct sockaddr_un address;
    socklen_t address_size;
    int mode, begun;
    int retired;   /* past the last turn of the loop */
    int unchecked; /* a hook has the turn, and has not yet made sure of the socket */
    room setup, out, in, go, copy;
    span layouts, plan;
    /* Shared with the fork server: how many hooks went as the plan foresaw, and whether the plan is given up. */
    volatile struct progress { uint32_t taken, stopped; } *progress;
    /* The first rooms. After a fork, each page that is written has to be copied, and so a small case writes one. */
    byte first_out[768], first_go[2304], first_copy[512];
} self __attribute__((aligned(PAGE)));

static __thread int inside;

typedef struct { int error, cancel; } visit;

UNSEEN static size_t least(size_t a, size_t b) { return a < b ? a : b; }

UNSEEN static span take(span *from, size_t size) {
    span part = { from->at, least(size, from->left) };
    from->at += part.left;
    from->left -= part.left;
    return part;
}

UNSEEN static size_t take_number(span *from) {
    span part = take(from, 4);
    uint32_t number = 0;
    if (part.left == 4) memcpy(&number, part.at, 4);
    return number;
}

UNSEEN static void put_number(byte *at, size_t number) {
    uint32_t narrow = (uint32_t)number;
    memcpy(at, &narrow, 4);
}

UNSEEN static void release(room *it) {
    if (it->size >= PAGE) munmap(it->at, it->size);
}

/* Makes the room at least this large. What it held is lost. */
UNSEEN static int reserve(room *it, size_t size) {
    void *at;
    if (size <= it->size) return 1;
    size = (size * 2 + 0xffff) & ~(size_t)0xffff;
    at = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED) return 0;
    release(it);
    it->at = (byte *)at;
    it->size = size;
    return 1;
}

/* Also runs before main, since a program may clear its environment. */
UNSEEN __attribute__((constructor)) static void look_for_midfuzz(void) {
    int error = errno;
    const char *name = getenv("MIDFUZZ_HOOKS");
    size_t size = name && !getauxval(AT_SECURE) ? strlen(name) : 0;
    int found = size > 0 && size < sizeof self.address.sun_path;
    errno = error;
    if (self.presence) return;
    if (found) {
        self.address.sun_family = AF_UNIX;
        memcpy(self.address.sun_path + 1, name, size);
        self.address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + size);
    }
    self.out.at = self.first_out, self.out.size = sizeof self.first_out;
    self.go.at = self.first_go, self.go.size = sizeof self.first_go;
    self.copy.at = self.first_copy, self.copy.size = sizeof self.first_copy;
    self.presence = found ? 1 : -1;
}

UNSEEN static int is_absent(void) {
    if (!self.presence) look_for_midfuzz();
    return self.presence < 0;
}

/* The program may have closed the descriptor, and opened something of its own there. */
UNSEEN static int has_socket(void) {
    struct stat about;
    return self.pid && fstat(self.socket, &about) == 0 && S_ISSOCK(about.st_mode) && about.st_ino == self.inode;
}

UNSEEN static int hang_up(void) {
    if (has_socket()) close(self.socket);
    self.pid = 0;
    self.plan.left = 0;
    return 0;
}

UNSEEN static int dial(void);

/* The frame's content is in `self.out`, after room for its head. */
UNSEEN static int say(int letter, size_t size) {
    size_t done = 0;
    if (self.unchecked && !has_socket() && !dial()) return 0;
    self.unchecked = 0;
    self.out.at[0] = (byte)letter;
    put_number(self.out.at + 1, self.progress ? self.progress->taken : 0);
    put_number(self.out.at + 5, size);
    if (self.progress) self.progress->stopped = 1;
    while (done < HEAD + size) {
        ssize_t sent = send(self.socket, self.out.at + done, HEAD + size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return hang_up();
        if (sent > 0) done += (size_t)sent;
    }
    return 1;
}

UNSEEN static int say_bytes(int letter, const void *bytes, size_t size) {
    memcpy(self.out.at + HEAD, bytes, size);
    return say(letter, size);
}

/* Gives the frame's letter, or 0. midfuzz sends one frame and then waits, so a read never takes a part of the next. */
UNSEEN static int hear(room *into, span *content) {
    size_t done = 0, size = HEAD;
    if (!reserve(into, HEAD)) return hang_up();
    while (done < size) {
        /* A wait in recv would also be woken, for nothing, when midfuzz reads what we sent. */
        struct pollfd input = { self.socket, POLLIN, 0 };
        ssize_t got = poll(&input, 1, -1) < 0 ? -1 : recv(self.socket, into->at + done, into->size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR)) return hang_up();
        if (got > 0) done += (size_t)got;
        if (done >= HEAD) {
            span head = { into->at + 5, 4 };
            room larger = { NULL, 0 };
            size = HEAD + take_number(&head);
            if (size <= into->size) continue;
            if (size > 4 * (size_t)MOST || !reserve(&larger, size)) return hang_up();
            memcpy(larger.at, into->at, done);
            release(into);
            *into = larger;
        }
    }
    content->at = into->at + HEAD;
    content->left = size - HEAD;
    return into->at[0];
}

UNSEEN static int dial(void) {
    struct stat about;
    int low, high;
    hang_up();
    if ((low = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0) return 0;
    /* Out of the way of a program that counts on the numbers of its own descriptors. */
    if ((high = fcntl(low, F_DUPFD_CLOEXEC, 220)) >= 0) close(low);
    self.socket = high >= 0 ? high : low;
    if (connect(self.socket, (struct sockaddr *)&self.address, self.address_size) || fstat(self.socket, &about)) {
        close(self.socket);
        return 0;
    }
    self.pid = getpid();
    self.inode = about.st_ino;
    if (hear(&self.setup, &self.layouts) != SETUP || !self.layouts.left) return hang_up();
    if (!self.begun) self.mode = self.layouts.at[0];
    take(&self.layouts, 1);
    return 1;
}

UNSEEN static pid_t own_pid(void) {
    if (self.known && !*self.known) *self.known = getpid();
    return self.known ? *self.known : getpid();
}

UNSEEN static void remember_pid(void) {
#ifdef MADV_WIPEONFORK
    void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED && madvise(page, PAGE, MADV_WIPEONFORK) == 0) self.known = (pid_t *)page;
#endif
}

UNSEEN static void leave(visit *it) {
    __atomic_store_n(&self.lock, 0, __ATOMIC_RELEASE);
    pthread_setcancelstate(it->cancel, &it->cancel);
    inside = 0;
    errno = it->error;
}

/* Takes the turn, with a socket to midfuzz. A hook in a signal handler that interrupts another gets none. */
UNSEEN static int enter(visit *it) {
    pid_t pid;
    byte next;
    if (inside) return 0;
    inside = 1;
    it->error = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &it->cancel);
    /* A lock in another process's name was copied by a fork, and its thread was not. */
    for (pid = own_pid(); __atomic_exchange_n(&self.lock, pid, __ATOMIC_ACQUIRE) == pid;) usleep(20);
    /* While the plan holds, the socket is not needed. */
    self.unchecked = self.pid == pid && self.plan.left;
    if (self.unchecked) return 1;
    if (self.pid == pid && has_socket()) {
        /* Beside a client, midfuzz hangs up after each conversation. */
        if (self.mode != PLAIN || recv(self.socket, &next, 1, MSG_PEEK | MSG_DONTWAIT) != 0) return 1;
    }
    if (dial()) return 1;
    leave(it);
    return 0;
}

UNSEEN static int await_go(void) {
    int letter = hear(&self.go, &self.plan);
    if (letter != GO) self.plan.left = 0;
    if (self.progress) self.progress->taken = self.progress->stopped = 0;
    return letter;
}

/* A fork would leave threads and children behind. */
UNSEEN static int is_alone(void) {
    struct stat tasks;
    siginfo_t child;
    if (stat("/proc/self/task", &tasks) || tasks.st_nlink != 3) return 0;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) < 0 && errno == ECHILD;
}

/* The fork server. It returns in a new child for each case, or for each run of the loop. */
UNSEEN static void serve(void) {
    struct { int fd; off_t offset; } files[MOST_FILES];
    struct sigaction ours, theirs;
    sigset_t child_signal, mask;
    int count = 0, fd, status;
    /* A child moves the offsets of the files that it shares with us. */
    for (fd = 0; fd < 256 && count < MOST_FILES; fd++) {
        struct stat about;
        if (fstat(fd, &about) || !S_ISREG(about.st_mode)) continue;
        files[count].fd = fd;
        files[count++].offset = lseek(fd, 0, SEEK_CUR);
    }
    fflush(stdout);
    memset(&ours, 0, sizeof ours);
    ours.sa_handler = SIG_DFL;
    sigaction(SIGCHLD, &ours, &theirs);
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, &mask);
    do {
        pid_t child = BARE_FORK();
        if (child < 0) _exit(1);
        if (child == 0) {
            self.lock = self.pid = getpid();
            setpgid(0, 0);
            if (theirs.sa_handler != SIG_DFL) sigaction(SIGCHLD, &theirs, NULL);
            sigprocmask(SIG_SETMASK, &mask, NULL);
            return;
        }
        while (waitpid(child, &status, 0) < 0)
            if (errno != EINTR) _exit(1);
        kill(-child, SIGKILL);
        for (fd = 0; fd < count; fd++) lseek(files[fd].fd, files[fd].offset, SEEK_SET);
        if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE) {
            /* To whoever watches, the program has died as its child did. */
            sigaction(WTERMSIG(status), &ours, NULL);
            sigemptyset(&mask);
            sigprocmask(SIG_SETMASK, &mask, NULL);
            raise(WTERMSIG(status));
        }
        release(&self.go);
        self.go.at = self.first_go, self.go.size = sizeof self.first_go;
        put_number(self.out.at + HEAD, WIFEXITED(status) ? (size_t)WEXITSTATUS(status) : 0);
    } while (say(EXITED, 4) && await_go() == GO);
    _exit(0);
}

/* At the first hook or loop: settles the mode, and waits for the first case. False for a hook that has no part in it. */
UNSEEN static int begin(int at_loop) {
    byte ready[2];
    int alone;
    void *page;
    if (self.retired) return 0;
    if (self.begun || self.mode == PLAIN) return 1;
    if (self.mode == PERSISTENT && !at_loop) return 0;
    alone = is_alone();
    /* midfuzz starts the target in a new session, so any other process is one that something waits for. */
    if (self.mode == AUTO) self.mode = at_loop ? PERSISTENT : alone && getsid(0) == getpid() ? FORK : RESTART;
    ready[0] = (byte)self.mode;
    ready[1] = self.mode == FORK || (self.mode == PERSISTENT && alone);
    self.begun = 1;
    if (self.mode == PERSISTENT) remember_pid();
    page = mmap(NULL, sizeof *self.progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) return 0;
    self.progress = (__typeof__(self.progress))page;
    if (!say_bytes(READY, ready, 2) || await_go() != GO)
        self.mode = RESTART;
    else if (ready[1])
        serve();
    return self.pid != 0;
}

UNSEEN static int enter_hook(visit *it) {
    if (is_absent() || !enter(it)) return 0;
    if (begin(0)) return 1;
    leave(it);
    return 0;
}

/* Starts a message, and gives the place for its content. */
UNSEEN static byte *compose(const char *name, size_t size) {
    size_t length = least(strlen(name), 255);
    if (size > MOST || !reserve(&self.out, HEAD + 5 + length + size)) return NULL;
    self.out.at[HEAD] = (byte)length;
    memcpy(self.out.at + HEAD + 1, name, length);
    put_number(self.out.at + HEAD + 1 + length, size);
    return self.out.at + HEAD + 5 + length;
}

/* The plan of a case lists the messages that midfuzz expects, each with its answer. While they come, nothing is asked. */
UNSEEN static int foreseen(size_t size, span *vector) {
    span expected;
    if (!self.plan.left || self.progress->stopped) return 0;
    expected = take(&self.plan, take_number(&self.plan));
    if (expected.left != size || memcmp(expected.at, self.out.at + HEAD, size)) return 0;
    self.progress->taken++;
    *vector = take(&self.plan, take_number(&self.plan));
    if (vector->left == 0) return 0;
    return *take(vector, 1).at;
}

/* Offers the message that was composed. True if a vector has come: its content, of whatever length. */
UNSEEN static int offer(size_t content, span *vector) {
    size_t envelope = 5 + (size_t)self.out.at[HEAD], size = envelope + content;
    int letter;
    /* Padding is never initialised, and it is not the program that reads it. */
    if (__msan_unpoison) __msan_unpoison(self.out.at + HEAD, size);
    letter = foreseen(size, vector);
    if (!letter) letter = say(OFFER, size) ? hear(&self.in, vector) : 0;
    if (letter != VECTOR) return 0;
    take(vector, envelope);
    return 1;
}

/* Finds the ranges to keep (start, end) and the pointers to follow (see `next_pointee`). */
UNSEEN static int find_layout(const char *name, size_t size, span *keep, span *follow) {
    span all = self.layouts;
    while (all.left) {
        span known = take(&all, take_number(&all));
        size_t known_size = take_number(&all);
        *keep = take(&all, take_number(&all) * 8);
        *follow = take(&all, take_number(&all) * 20);
        if (known_size == size && known.left == strlen(name) && !memcmp(known.at, name, known.left)) return 1;
    }
    return 0;
}

typedef struct { size_t pointer, length, length_size, element_size, flexible, size; byte *at; } pointee;

/* Reads the next pointer to follow, or flexible array member, and its length, from `was`: a copy of the object. */
UNSEEN static pointee next_pointee(span *follow, byte *object, const byte *was, size_t size) {
    pointee it;
    uint64_t count = 0;
    it.pointer = take_number(follow);
    it.length = take_number(follow);
    it.length_size = take_number(follow);
    it.element_size = take_number(follow);
    it.flexible = take_number(follow);
    it.size = 0;
    it.at = NULL;
    if (it.pointer + (it.flexible ? 0 : sizeof it.at) > size || it.length_size > 8 || it.length + it.length_size > size ||
        !it.element_size) {
        it.length = it.length_size = 0;
        return it;
    }
    if (it.flexible)
        it.at = object + it.pointer;
    else
        memcpy(&it.at, was + it.pointer, sizeof it.at);
    memcpy(&count, was + it.length, it.length_size);
    /* A count that is negative or absurd says nothing of what is there. */
    if (it.at && count <= MOST / it.element_size) it.size = (size_t)count * it.element_size;
    return it;
}

/* A pointer may lead to a constant, such as a string literal. The kernel refuses to write there, where we would crash. */
UNSEEN static void store(byte *at, span bytes) {
    struct iovec from, to;
    from.iov_base = (void *)(uintptr_t)bytes.at;
    to.iov_base = at;
    from.iov_len = to.iov_len = bytes.left;
    if (process_vm_writev(getpid(), &from, 1, &to, 1, 0) < 0 && errno != EFAULT) memcpy(at, bytes.at, bytes.left);
}

/* Writes the vector into the object and what it points at. `was` is a copy of the object, with the pointers to keep. */
UNSEEN static void apply(byte *object, const byte *was, size_t size, span keep, span follow, span vector) {
    span now = take(&vector, size);
    byte *fresh = (byte *)(uintptr_t)now.at;
    while (keep.left) {
        size_t start = take_number(&keep), end = least(take_number(&keep), now.left);
        if (start < end) memcpy(fresh + start, was + start, end - start);
    }
    memcpy(object, fresh, now.left);
    while (follow.left) {
        pointee it = next_pointee(&follow, object, was, size);
        span bytes = take(&vector, take_number(&vector));
        uint64_t count = 0;
        /* A length beyond the memory that is there would be a fault of the hook's, not of the program's. */
        memcpy(&count, object + it.length, it.length_size);
        if (it.length_size && count > it.size / it.element_size) memcpy(object + it.length, was + it.length, it.length_size);
        bytes.left = least(bytes.left, it.size);
        if (bytes.left) store(it.at, bytes);
    }
}

UNSEEN void midfuzz_hook_object(const char *name, volatile void *target, size_t size) {
    byte *object = (byte *)(uintptr_t)target, *was, *at;
    span keep, follow, each, vector;
    size_t whole = size;
    visit it;
    if (!enter_hook(&it)) return;
    if (!find_layout(name, size, &keep, &follow)) {
        /* Nothing says where its pointers are. */
        if (say_bytes(UNKNOWN, name, least(strlen(name), 255))) hear(&self.in, &vector);
    } else if (reserve(&self.copy, size + 1)) {
        was = (byte *)memcpy(self.copy.at, object, size);
        if (__msan_unpoison) __msan_unpoison(was, size);
        for (each = follow; each.left;) whole += 4 + next_pointee(&each, object, was, size).size;
        if ((at = compose(name, whole))) {
            memcpy(at, was, size);
            /* Addresses differ from run to run, and are of no use to a test. */
            for (each = keep; each.left;) {
                size_t start = take_number(&each), end = least(take_number(&each), size);
                if (start < end) memset(at + start, 0, end - start);
            }
            for (each = follow, whole = size; each.left;) {
                pointee next = next_pointee(&each, object, was, size);
                put_number(at + whole, next.size);
                if (next.size) memcpy(at + whole + 4, next.at, next.size);
                whole += 4 + next.size;
            }
            if (offer(whole, &vector)) apply(object, was, size, keep, follow, vector);
        }
    }
    leave(&it);
}

/* Gives the new length, which is at most `most`, or else `length`. */
UNSEEN static size_t exchange(const char *name, byte *bytes, size_t length, size_t most, int is_text) {
    span vector;
    byte *at;
    visit it;
    if (!enter_hook(&it)) return length;
    if ((at = compose(name, length))) {
        memcpy(at, bytes, length);
        if (offer(length, &vector)) {
            length = least(vector.left, most);
            memcpy(bytes, vector.at, length);
            if (is_text) bytes[length] = 0;
        }
    }
    leave(&it);
    return length;
}

UNSEEN size_t midfuzz_hook_bytes(const char *name, volatile void *bytes, size_t length, size_t capacity, unsigned length_bits) {
    /* A length past the capacity is an error code, such as read's -1. */
    if (is_absent() || !bytes || length > capacity) return length;
    if (length_bits < sizeof capacity * 8) capacity = least(capacity, ((size_t)1 << length_bits) - 1);
    return exchange(name, (byte *)(uintptr_t)bytes, length, capacity, 0);
}

UNSEEN void midfuzz_hook_text(const char *name, volatile void *text, size_t capacity) {
    byte *bytes = (byte *)(uintptr_t)text;
    if (!is_absent() && bytes && capacity) exchange(name, bytes, strnlen((char *)bytes, capacity - 1), capacity - 1, 1);
}

UNSEEN int midfuzz_loop(unsigned long *turn, unsigned long turns) {
    int again = *turn == 0;
    visit it;
    if (!is_absent() && enter(&it)) {
        if (again)
            begin(1);
        else if (self.mode == PERSISTENT && !self.retired)
            self.retired = !(again = *turn < turns && say(TURNED, 0) && await_go() == GO);
        leave(&it);
    }
    *turn = again ? *turn + 1 : 0;
    return again;
}

UNSEEN void midfuzz_refuse(const char *why) {
    visit it;
    if (is_absent() || !enter(&it)) return;
    if (!self.retired && (self.begun || self.mode == PLAIN)) say_bytes(REFUSED, why ? why : "", why ? strnlen(why, 255) : 0);
    leave(&it);
}

UNSEEN __attribute__((noinline)) void (midfuzz_fail)(const char *why) {
    if (is_absent()) return;
    dprintf(STDERR_FILENO, "\nmidfuzz_fail: %.200s\n", why ? why : "");
    signal(SIGABRT, SIG_DFL);
    abort();
}
#endif

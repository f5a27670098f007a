
/* For marks on pointers, which may lead to constants or to memory with no room to spare. */
#ifndef MIDFUZZ_DISABLE

/* The program may keep a pointer to a copy, so a copy outlives this many later ones. */
enum { MOST_COPIES = 1024 };

UNSEEN static int can_write(void *at, size_t size) {
    struct iovec both;
    ssize_t written;
    both.iov_base = at;
    both.iov_len = size;
    written = process_vm_writev(getpid(), &both, 1, &both, 1, 0);
    return written >= 0 && (size_t)written == size;
}

UNSEEN size_t midfuzz_text_size(const volatile void *text) {
    return is_absent() || !text ? 0 : strlen((const char *)(uintptr_t)text) + 1;
}

UNSEEN void *midfuzz_draft(const volatile void *original, size_t size, size_t capacity) {
    void *draft = (void *)(uintptr_t)original;
    int error = errno;
    if (is_absent() || !original || size > MOST) return NULL;
    if ((capacity > size || !can_write(draft, size)) && (draft = malloc(capacity > size ? capacity : size)))
        memcpy(draft, (void *)(uintptr_t)original, size);
    errno = error;
    return draft;
}

UNSEEN void *midfuzz_settle(const volatile void *original, size_t was, const volatile void *drafted, size_t is) {
    static void *copies[MOST_COPIES];
    static unsigned count;
    void *result = (void *)(uintptr_t)original, *draft = (void *)(uintptr_t)drafted, *exact;
    int error = errno;
    if (draft == result) return result;
    /* Of the exact size, so that a sanitizer sees a read past its end. */
    if ((is != was || memcmp(draft, result, is)) && (exact = malloc(is))) {
        result = memcpy(exact, draft, is);
        free(__atomic_exchange_n(&copies[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) % MOST_COPIES], exact, __ATOMIC_ACQ_REL));
    }
    free(draft);
    errno = error;
    return result;
}
#endif

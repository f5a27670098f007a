/* Hooks for midfuzz: each hands a piece of the program's data to the fuzzer, and takes a test vector back.
 *
 *   MIDFUZZ_HOOK(name, lvalue);                             a variable, struct or array
 *   MIDFUZZ_HOOK_BUFFER(name, pointer, length, capacity);   bytes; `length` is an lvalue, and may change
 *   MIDFUZZ_HOOK_STRING(name, pointer, capacity);           a string; the capacity counts its NUL
 *   midfuzz_fail("why");                                    a check has failed: this is a finding
 *   midfuzz_refuse("why");                                  the input was turned down, as it should be
 *   while (MIDFUZZ_LOOP(10000)) { ... }                     each turn is one case, in the same process
 *
 * Compile with -g, and link midfuzz.c. When midfuzz has not started the program, they do nothing and the loop runs
 * once. With MIDFUZZ_DISABLE defined they compile to just that, and midfuzz.c is not needed.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef MIDFUZZ_H
#define MIDFUZZ_H

#include <stddef.h>

#ifdef MIDFUZZ_DISABLE

#define MIDFUZZ_HOOK(name, lvalue) do { (void)sizeof(__typeof__(lvalue)); } while (0)
#define MIDFUZZ_HOOK_BUFFER(name, pointer, length, capacity) \
    do { (void)sizeof(__typeof__(pointer)); (void)sizeof(length); (void)sizeof(capacity); } while (0)
#define MIDFUZZ_HOOK_STRING(name, pointer, capacity) do { (void)sizeof(__typeof__(pointer)); (void)sizeof(capacity); } while (0)
#define midfuzz_fail(why) ((void)sizeof(why))
#define midfuzz_refuse(why) ((void)sizeof(why))
#define MIDFUZZ_LOOP(turns) __extension__({ static int midfuzz_in_; (void)sizeof(turns); midfuzz_in_ = !midfuzz_in_; })

#else

#ifdef __cplusplus
extern "C" {
#endif
void midfuzz_fail(const char *why);
void midfuzz_refuse(const char *why);

/* For the macros. */
void midfuzz_hook_object(const char *name, volatile void *object, size_t size);
size_t midfuzz_hook_bytes(const char *name, volatile void *bytes, size_t length, size_t capacity, unsigned length_bits);
void midfuzz_hook_text(const char *name, volatile void *text, size_t capacity);
int midfuzz_loop(unsigned long *turn, unsigned long turns);
#ifdef __cplusplus
}
#endif

/* The static pointers are never read. They put each hook's name and type into the debug information. */
#define MIDFUZZ_HOOK(name, lvalue) \
    do { \
        static __typeof__(lvalue) *volatile midfuzz_type_##name __attribute__((used)); \
        midfuzz_hook_object(#name, &(lvalue), sizeof(__typeof__(lvalue))); \
    } while (0)

#define MIDFUZZ_HOOK_BUFFER(name, pointer, length, capacity) \
    do { \
        static __typeof__(length) *volatile midfuzz_buffer_##name __attribute__((used)); \
        size_t midfuzz_was_ = (size_t)(length); \
        size_t midfuzz_is_ = midfuzz_hook_bytes(#name, (pointer), midfuzz_was_, (size_t)(capacity), \
                                                (unsigned)sizeof(length) * 8 - ((__typeof__((length)))-1 < 1 ? 1 : 0)); \
        if (midfuzz_is_ != midfuzz_was_) \
            (length) = (__typeof__(length))midfuzz_is_; \
    } while (0)

#define MIDFUZZ_HOOK_STRING(name, pointer, capacity) \
    do { \
        static char *volatile midfuzz_string_##name __attribute__((used)); \
        midfuzz_hook_text(#name, (pointer), (size_t)(capacity)); \
    } while (0)

#define MIDFUZZ_LOOP(turns) \
    __extension__({ static unsigned long midfuzz_turn_; midfuzz_loop(&midfuzz_turn_, (unsigned long)(turns)); })

/* The empty instruction keeps the call from becoming a jump, or being merged with another, so the stack has its line. */
#define midfuzz_fail(why) __extension__({ (midfuzz_fail)(why); __asm__ __volatile__("" : : "i"(__LINE__)); })

#endif
#endif


/* What a type cannot say of a hook's object, as in a mark:
 *
 *   MIDFUZZ_DESCRIBE(name, "tag(body, kind) follow(data, size) keep(id)");
 *
 * The rest is for the copies that `midfuzz hook` writes.
 */
#ifndef MIDFUZZ_MARKS_H
#define MIDFUZZ_MARKS_H

#define MIDFUZZ_AS(type, value) ((type)(value))

#ifdef MIDFUZZ_DISABLE
#define MIDFUZZ_DESCRIBE(name, notes) do { } while (0)
#define midfuzz_draft(original, size, capacity) ((void)(size), (void)(capacity), (void *)0)
#define midfuzz_settle(original, was, draft, is) ((void)(was), (void)(is), (original))
#define midfuzz_text_size(text) ((size_t)0)
#else
/* The empty instruction keeps the string in the binary, where midfuzz reads it. */
#define MIDFUZZ_DESCRIBE(name, notes) __asm__ __volatile__("" : : "r"(&("\001midfuzz describes " #name ":" notes)[0]))

#ifdef __cplusplus
extern "C" {
#endif
/* Memory for a hook to write in: the original, if it has the room and can be written, or else a copy. NULL if there is
 * no original, or no midfuzz. */
void *midfuzz_draft(const volatile void *original, size_t size, size_t capacity);
/* What the program goes on with: the original, unless the draft is a copy that has changed. */
void *midfuzz_settle(const volatile void *original, size_t was, const volatile void *draft, size_t is);
/* With its NUL. 0 if there is no text, or no midfuzz. */
size_t midfuzz_text_size(const volatile void *text);
#ifdef __cplusplus
}
#endif
#endif
#endif

/* Awkward types, in C and C++. For each field it prints what the compiler says of it: the hook, the field's path in
 * the format, its offset and size (-1 for a bit field), a value, and the object's bytes with only that value set. */
#include "midfuzz.h"
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum colour { RED = -2, GREEN, BLUE = 70000 };
enum __attribute__((packed)) kind { KIND_NUMBER = 3, KIND_PAIR = 200 };
typedef struct { char letter; double ratio; } inner;

struct plain {
    char first;
    inner nested[2];
    short grid[2][3];
    enum colour colour;
    bool flag;
    float scale;
    char name[7];
    long double wide;
    void (*callback)(void);
    struct { uint8_t low; struct { volatile int64_t deep; }; };
    uint16_t aligned __attribute__((aligned(32)));
};

struct bits {
    unsigned a : 3;
    signed int b : 7;
    unsigned : 5;
    unsigned c : 16;
    int : 0;
    bool d : 1;
    uint64_t e : 41;
    char after;
    enum kind f : 8;
};

struct __attribute__((packed)) tight { char a; uint32_t b; unsigned c : 5; uint32_t d : 30; uint64_t e : 63; int16_t f; };

#pragma pack(push, 2)
struct pairs { char a; int64_t b; char c; };
#pragma pack(pop)

struct tagged {
    enum kind kind;
    union { int32_t number; struct { uint8_t x; uint64_t y; } pair; };
    union { uint16_t small; double large; } late;
    int16_t which;
};

struct tail { uint32_t id; uint8_t count; uint16_t items[]; };
struct view { const char *text; struct { size_t size; } about; void *other; int last; };

#ifdef __cplusplus
#include <string>
struct owner { virtual ~owner() {} std::string text; int count = 0; private: int secret __attribute__((unused)) = 0; };
struct empty {};
struct base : empty { int16_t inherited; static int shared; };
enum class mode : int8_t { off = -1, on = 1 };
struct derived : base { mode state; char16_t unit; int method(); };
#endif

static void show(const char *hook, const char *path, long offset, long size, double value, const void *at, size_t all) {
    printf("%s %s %ld %ld %.1f ", hook, path, offset, size, value);
    for (size_t i = 0; i < all; i++) printf("%02x", ((const unsigned char *)at)[i]);
    printf("\n");
}

#define SET(type, path, member, value, offset, size, also) \
    do { \
        struct type it; \
        memset((void *)&it, 0, sizeof it); \
        also; \
        it.member = value; \
        MIDFUZZ_HOOK(type, it); \
        show(#type, path, offset, size, (double)value, &it, sizeof it); \
    } while (0)
#define OFFSET(member) (long)((const volatile char *)&it.member - (char *)&it)
#define AT(type, path, member, value, also) \
    SET(type, path, member, value, (long)offsetof(struct type, member), (long)sizeof it.member, also)
#define FIELD(type, member, value) AT(type, #member, member, value, (void)0)
#define BITS(type, member, value) SET(type, #member, member, value, -1, -1, (void)0)

int main(void) {
    FIELD(plain, first, 9);
    AT(plain, "nested.item[1].ratio", nested[1].ratio, 2.5, (void)0);
    AT(plain, "grid.item[1].item[2]", grid[1][2], -300, (void)0);
    FIELD(plain, colour, RED);
    FIELD(plain, flag, true);
    FIELD(plain, scale, -1.5);
    FIELD(plain, low, 255);
    FIELD(plain, deep, -5000000000);
    FIELD(plain, aligned, 65535);
    BITS(bits, a, 5);
    BITS(bits, b, -61);
    BITS(bits, c, 0x8123);
    BITS(bits, d, true);
    BITS(bits, e, 0x10000000003);
    FIELD(bits, after, 1);
    BITS(bits, f, KIND_PAIR);
    FIELD(tight, b, 0x80000001);
    BITS(tight, c, 17);
    BITS(tight, d, 0x20000005);
    BITS(tight, e, 0x4000000000000000);
    FIELD(tight, f, -2);
    FIELD(pairs, b, -7);
    FIELD(pairs, c, 3);
    MIDFUZZ_DESCRIBE(tagged, "tag(number, kind) tag(late, which, small=1|2, large=-300)");
    AT(tagged, "number.number", number, -9, it.kind = KIND_NUMBER);
    AT(tagged, "pair.y", pair.y, 77, it.kind = KIND_PAIR);
    AT(tagged, "small.small", late.small, 4, it.which = 2);
    AT(tagged, "large.large", late.large, 0.5, it.which = -300);
    MIDFUZZ_DESCRIBE(tail, "follow(items, count)");
    FIELD(tail, id, 6);
    MIDFUZZ_DESCRIBE(view, "follow(text, about.size)");
    FIELD(view, last, 8);
#ifdef __cplusplus
    SET(derived, "inherited", inherited, -4, OFFSET(inherited), 2, (void)0);
    SET(derived, "state", state, mode::off, OFFSET(state), 1, (void)0);
    SET(derived, "unit", unit, 0xfffe, OFFSET(unit), 2, (void)0);
    {
        owner it;
        MIDFUZZ_HOOK(derived_owner, it);
        /* The table of methods, and the string's pointer and length. */
        printf("keep derived_owner 0\nkeep derived_owner %ld\n", (long)((char *)&it.text - (char *)&it));
        printf("keep derived_owner %ld\n", (long)((char *)&it.text - (char *)&it + sizeof(char *)));
    }
#endif
    printf("follow tail %zu %zu 1 2\n", offsetof(struct tail, items), offsetof(struct tail, count));
    printf("follow view %zu %zu %zu 1\n", offsetof(struct view, text), offsetof(struct view, about), sizeof(size_t));
    printf("keep view %zu\nkeep plain %zu\n", offsetof(struct view, other), offsetof(struct plain, callback));
    return 0;
}

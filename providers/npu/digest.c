#include "digest.h"

#include <string.h>

typedef struct {
    uint64_t a, b, c, d;
} state;

static inline uint64_t rotate(uint64_t x, int bits) {
    return x << bits | x >> (64 - bits);
}

static inline state absorb(state s, uint64_t word) {
    s.d ^= word;
    s.a += s.b;
    s.c += s.d;
    s.b = rotate(s.b, 13) ^ s.a;
    s.d = rotate(s.d, 16) ^ s.c;
    s.a = rotate(s.a, 32) + s.d;
    s.c += s.b;
    s.b = rotate(s.b, 17) ^ s.c;
    s.d = rotate(s.d, 21) ^ s.a;
    s.c = rotate(s.c, 32);
    s.a ^= word;
    return s;
}

digest digest_add(digest so_far, const void *bytes, size_t size) {
    const uint64_t *key = so_far.halves;
    state s = {key[0] ^ 0x736f6d6570736575u, key[1] ^ 0x646f72616e646f6du,
               key[0] ^ 0x6c7967656e657261u, key[1] ^ 0x7465646279746573u};
    const char *at = bytes;
    uint64_t word;
    for (size_t left = size / sizeof word; left; left--, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        s = absorb(s, word);
    }
    word = 0;
    if (size % sizeof word)
        memcpy(&word, at, size % sizeof word);
    s = absorb(absorb(s, word), size);
    digest result;
    for (size_t half = 0; half < COUNT_OF(result.halves); half++) {
        s.c ^= 0xee;
        s = absorb(absorb(absorb(s, 0), 0), 0);
        result.halves[half] = s.a ^ s.b ^ s.c ^ s.d;
    }
    return result;
}

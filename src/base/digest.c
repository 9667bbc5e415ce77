/* The input is cut into chunks, which are the leaves of a binary tree. Each lane of a vector hashes
 * one chunk, or one pair of children. */
#include "base/digest.h"

#include "platform/processor.h"

#include <string.h>

enum { BLOCK = 64, CHUNK = 1024, LANES = 8, ROUNDS = 7, GROUP_CHUNKS = 128 };
enum { CHUNK_START = 1, CHUNK_END = 2, PARENT = 4, ROOT = 8, KEYED = 16 };

typedef uint32_t lanes __attribute__((vector_size(4 * LANES)));
typedef uint8_t lane_bytes __attribute__((vector_size(4 * LANES)));

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

#define TURNED(by, at)                                                                             \
    (at) + (by) % 4, (at) + ((by) + 1) % 4, (at) + ((by) + 2) % 4, (at) + ((by) + 3) % 4
#define TURN_BYTES(x, by)                                                                          \
    (lanes) SHUFFLE(lane_bytes, x, x, TURNED(by, 0), TURNED(by, 4), TURNED(by, 8), TURNED(by, 12), \
                    TURNED(by, 16), TURNED(by, 20), TURNED(by, 24), TURNED(by, 28))

/* Inputs of one size that lie end to end. */
typedef struct {
    const digest *key;
    const uint8_t *bytes;
    size_t size, count;
    uint64_t first_chunk;
    uint32_t flags; /* of the last block of each */
} batch;

INLINE void xor_rotate(lanes *x, const lanes *y, int bits, bool is_wide) {
    lanes mixed = *x ^ *y;
    if (is_wide && bits == 16)
        *x = TURN_BYTES(mixed, 2);
    else if (is_wide && bits == 8)
        *x = TURN_BYTES(mixed, 1);
    else
        *x = mixed >> bits | mixed << (32 - bits);
}

/* Half of the specification's G, on the four columns or the four diagonals. */
INLINE void mix(lanes *v, const lanes *m, const uint8_t *order, int slant, int half, bool is_wide) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        lanes *a = &v[i], *b = &v[4 + (i + slant) % 4], *c = &v[8 + (i + 2 * slant) % 4],
              *d = &v[12 + (i + 3 * slant) % 4];
        *a += m[order[8 * slant + 2 * i + half]] + *b;
        xor_rotate(d, a, half ? 8 : 16, is_wide);
        *c += *d;
        xor_rotate(b, c, half ? 7 : 12, is_wide);
    }
}

INLINE void run_rounds(lanes *v, const lanes *m, bool is_wide) {
    static const uint8_t ORDER[ROUNDS][16] = {
        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
        {2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8},
        {3, 4, 10, 12, 13, 2, 7, 14, 6, 5, 9, 0, 11, 15, 8, 1},
        {10, 7, 12, 9, 14, 3, 13, 15, 4, 0, 11, 2, 5, 8, 1, 6},
        {12, 13, 9, 11, 15, 10, 14, 8, 7, 2, 5, 3, 0, 1, 6, 4},
        {9, 14, 11, 5, 8, 12, 15, 1, 13, 3, 0, 10, 2, 6, 4, 7},
        {11, 15, 5, 0, 1, 9, 8, 6, 14, 10, 2, 12, 3, 4, 7, 13}};
    for (int round = 0; round < ROUNDS; round++) {
        mix(v, m, ORDER[round], 0, 0, is_wide);
        mix(v, m, ORDER[round], 0, 1, is_wide);
        mix(v, m, ORDER[round], 1, 0, is_wide);
        mix(v, m, ORDER[round], 1, 1, is_wide);
    }
}

/* Gives each lane eight words of its own input. */
INLINE void load_words(lanes *m, const uint8_t *const *inputs, size_t offset, bool is_wide) {
    lanes rows[LANES], pairs[LANES];
#pragma GCC unroll 8
    for (size_t i = 0; i < LANES; i++)
        memcpy(&rows[i], inputs[i] + offset, sizeof(lanes));
    if (!is_wide) {
        for (size_t word = 0; word < LANES; word++)
            for (size_t i = 0; i < LANES; i++)
                m[word][i] = rows[i][word];
        return;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < LANES; i += 2) {
        pairs[i] = SHUFFLE(lanes, rows[i], rows[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        pairs[i + 1] = SHUFFLE(lanes, rows[i], rows[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < LANES; i += 2) {
        size_t from = i / 4 * 4 + i / 2 % 2;
        rows[i] = SHUFFLE(lanes, pairs[from], pairs[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        rows[i + 1] = SHUFFLE(lanes, pairs[from], pairs[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        m[i] = SHUFFLE(lanes, rows[i], rows[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        m[i + 4] = SHUFFLE(lanes, rows[i], rows[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

INLINE void load_block(lanes *m, const batch *b, size_t at, bool is_wide) {
    uint8_t padded[BLOCK];
    const uint8_t *inputs[LANES];
    /* Only a lone input ends in part of a block. */
    bool is_short = b->size - at < BLOCK;
    if (is_short)
        memcpy(memset(padded, 0, BLOCK), b->bytes + at, b->size - at);
#pragma GCC unroll 8
    for (size_t i = 0; i < LANES; i++) {
        inputs[i] = is_short ? padded : b->bytes + (i < b->count ? i * b->size : 0) + at;
        __builtin_prefetch((const void *)((uintptr_t)inputs[i] + (size_t)LANES * CHUNK));
    }
    load_words(m, inputs, 0, is_wide);
    load_words(m + LANES, inputs, sizeof(lanes), is_wide);
}

INLINE void hash_lanes(const batch *b, digest *out, bool is_wide) {
    static const uint32_t IV[] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a};
    const lanes zero = {0};
    bool is_leaf = !(b->flags & PARENT);
    lanes v[16], m[16], low = zero, high = zero;
    for (size_t i = 0; is_leaf && i < LANES; i++) {
        low[i] = (uint32_t)(b->first_chunk + i);
        high[i] = (uint32_t)((b->first_chunk + i) >> 32);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; i++)
        v[i] = zero + b->key->words[i];
    for (size_t at = 0; !at || at < b->size; at += BLOCK) {
        load_block(m, b, at, is_wide);
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            v[8 + i] = zero + IV[i];
        v[12] = low;
        v[13] = high;
        v[14] = zero + (uint32_t)min_size(b->size - at, BLOCK);
        v[15] = zero + (KEYED | (is_leaf && !at ? CHUNK_START : 0U) |
                        (at + BLOCK >= b->size ? b->flags : 0));
        run_rounds(v, m, is_wide);
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++)
            v[i] ^= v[i + 8];
    }
    for (size_t i = 0; i < min_size(b->count, LANES); i++)
#pragma GCC unroll 8
        for (size_t word = 0; word < 8; word++)
            out[i].words[word] = v[word][i];
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void hash_with_avx2(const batch *b, digest *out) {
    hash_lanes(b, out, true);
}
#endif

/* `out` may be where the inputs are. */
static void hash_batch(batch b, digest *out) {
    for (size_t done = 0, count = b.count; done < count; done += LANES) {
        batch part = {b.key,        b.bytes + done * b.size, b.size,
                      count - done, b.first_chunk + done,    b.flags};
#ifdef __x86_64__
        if (processor_has_avx2()) {
            hash_with_avx2(&part, out + done);
            continue;
        }
#endif
        hash_lanes(&part, out + done, false);
    }
}

/* Joins neighbours, level by level. One that is left over moves up as it is. */
static digest join(const digest *key, digest *nodes, size_t count, uint32_t root) {
    for (; count > 1; count = divide_up(count, 2)) {
        hash_batch((batch){key, (const uint8_t *)nodes, BLOCK, count / 2, 0,
                           PARENT | (count == 2 ? root : 0)},
                   nodes);
        if (count % 2)
            nodes[count / 2] = nodes[count - 1];
    }
    return nodes[0];
}

__attribute__((noinline)) static digest hash_group(const digest *key, const uint8_t *bytes,
                                                   size_t size, uint64_t first, uint32_t root) {
    digest nodes[GROUP_CHUNKS];
    size_t whole = size / CHUNK, count = max_size(divide_up(size, CHUNK), 1);
    uint32_t flags = CHUNK_END | (count == 1 ? root : 0);
    hash_batch((batch){key, bytes, CHUNK, whole, first, flags}, nodes);
    hash_batch(
        (batch){key, bytes + whole * CHUNK, size % CHUNK, count - whole, first + whole, flags},
        nodes + whole);
    return join(key, nodes, count, root);
}

static digest hash_tree(const digest *key, const uint8_t *bytes, size_t size, uint64_t first,
                        uint32_t root) {
    size_t left = (size_t)GROUP_CHUNKS * CHUNK;
    if (size <= left)
        return hash_group(key, bytes, size, first, root);
    while (2 * left < size)
        left *= 2;
    digest children[] = {hash_tree(key, bytes, left, first, 0),
                         hash_tree(key, bytes + left, size - left, first + left / CHUNK, 0)};
    return join(key, children, 2, root);
}

digest digest_add(digest so_far, const void *bytes, size_t size) {
    return hash_tree(&so_far, size ? bytes : "", size, 0, ROOT);
}

digest digest_text(digest so_far, const char *text) {
    return digest_add(so_far, text, strlen(text));
}

bool digest_equal(digest a, digest b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

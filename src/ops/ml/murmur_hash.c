/* MurmurHash3, in its 32-bit form, of each element's bytes. */
#include "ops/op.h"

#include <string.h>

typedef struct {
    int64_t seed, positive;
} hash_params;

static uint32_t rotate_left(uint32_t x, unsigned bits) {
    return x << bits | x >> (32 - bits);
}

static uint32_t scramble(const char *bytes, size_t count) {
    uint32_t word = 0;
    memcpy(&word, bytes, count);
    return rotate_left(word * 0xcc9e2d51, 15) * 0x1b873593;
}

static uint32_t murmur_hash(const char *bytes, size_t size, uint32_t hash) {
    size_t at = 0;
    for (; at + 4 <= size; at += 4)
        hash = rotate_left(hash ^ scramble(bytes + at, 4), 13) * 5 + 0xe6546b64;
    hash ^= scramble(bytes + at, size - at) ^ (uint32_t)size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

static linnet_status *run_hash(const op_call *c) {
    const tensor *x = c->in[0];
    uint32_t seed = (uint32_t)((const hash_params *)c->params)->seed, *y = c->out[0]->data;
    size_t size = linnet_type_size(x->type);
    for (size_t i = 0, count = tensor_count(x); i < count && !stop_due_at(i, 64); i++) {
        const string *text = x->type == LINNET_STRING ? string_at(x, i) : NULL;
        y[i] = text ? murmur_hash(text->bytes, text->size, seed)
                    : murmur_hash((const char *)x->data + i * size, size, seed);
    }
    return NULL;
}

static linnet_type hash_type(const node *n) {
    return ((const hash_params *)n->params)->positive == 1 ? LINNET_UINT32 : LINNET_INT32;
}

const op *const hash_ops[] = {
    OP(MurmurHash3, 1, "T>R",
       TYPES_INDEX | TYPE_BIT(LINNET_UINT32) | TYPE_BIT(LINNET_UINT64) | TYPE_BIT(LINNET_FLOAT32) |
           TYPE_BIT(LINNET_FLOAT64) | TYPES_STRING,
       infer_same_shape, run_hash, .result_type = hash_type, MICROSOFT,
       PARAMS(hash_params, INT_OR(hash_params, seed, 0), INT_OR(hash_params, positive, 1))),
    NULL,
};

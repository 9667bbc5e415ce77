/* A binary heap of scored positions, whose top is the worst. */
#ifndef LINNET_OPS_REDUCE_HEAP_H
#define LINNET_OPS_REDUCE_HEAP_H

#include "ops/common.h"

typedef struct {
    int64_t key;
    size_t index;
} candidate;

/* An integer that orders as the number does, with NaN above everything. */
static inline int64_t real_key(double x) {
    int64_t bits;
    memcpy(&bits, &(double){fabs(x)}, sizeof bits);
    if (isnan(x))
        return INT64_MAX;
    int64_t negative = -(int64_t)(x < 0);
    return (bits ^ negative) - negative;
}

static inline int64_t order_key(const tensor *t, size_t index) {
    if (type_in(t->type, TYPES_FLOAT))
        return real_key(number_at(t, index));
    if (type_in(t->type, TYPES_INDEX))
        return index_at(t, index);
    return int_at(t, index) ^ (t->type == LINNET_UINT64 ? INT64_MIN : 0);
}

static inline bool is_worse(candidate a, candidate b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.index > b.index));
}

/* Puts `item` at or below `at`. */
static inline void sift_down(candidate *heap, size_t count, size_t at, candidate item) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], item))
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

static inline void make_heap(candidate *heap, size_t count) {
    for (size_t i = count / 2; !stop_due_at(i, 8) && i--;)
        sift_down(heap, count, i, heap[i]);
}

/* Removes the top of a heap that holds `count` before the call. */
static inline candidate pop_worst(candidate *heap, size_t count) {
    candidate top = heap[0];
    sift_down(heap, count - 1, 0, heap[count - 1]);
    return top;
}

enum { SKIP_BLOCK = 16 };

/* Passes over whole blocks of adjacent float32 elements in which no `sign * x` is above the limit
 * or NaN. Gives where to look next. The fixed length lets the compiler use vectors. */
static inline size_t skip_low(const tensor *t, size_t at, size_t end, float sign, float limit) {
    for (; end - at >= SKIP_BLOCK; at += SKIP_BLOCK) {
        float x[SKIP_BLOCK];
        int low = -1;
        memcpy(x, (const char *)t->data + at * sizeof *x, sizeof x);
        for (size_t i = 0; i < SKIP_BLOCK; i++)
            low &= x[i] * sign <= limit ? -1 : 0;
        if (!low)
            break;
    }
    return at;
}

#endif

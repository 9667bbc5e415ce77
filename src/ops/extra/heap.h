/* A binary heap of scored positions, whose top is the worst. */
#ifndef LINNET_OPS_EXTRA_HEAP_H
#define LINNET_OPS_EXTRA_HEAP_H

#include "base/util.h"

#include <math.h>
#include <string.h>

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
    return x < 0 ? -bits : bits;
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
    for (size_t i = count / 2; i--;)
        sift_down(heap, count, i, heap[i]);
}

/* Removes the top of a heap that holds `count` before the call. */
static inline candidate pop_worst(candidate *heap, size_t count) {
    candidate top = heap[0];
    sift_down(heap, count - 1, 0, heap[count - 1]);
    return top;
}

#endif

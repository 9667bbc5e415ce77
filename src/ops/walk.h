/* The loop behind broadcasting, reducing and strided copying: it goes through a shape in row-major
 * order, and keeps the offsets of up to three operands that have strides of their own. */
#ifndef LINNET_OPS_WALK_H
#define LINNET_OPS_WALK_H

#include "device/tensor.h"

enum { WALK_OPERANDS = 3, WALK_RANK = 2 * MAX_RANK };
/* A `limit` for pieces that would be whole rows, but must not delay a stop. */
enum { LONGEST_PIECE = 1 << 20 };
/* The most that a kernel takes whole where cutting it up would cost time. */
enum { LONGEST_LANE = 1 << 23 };

/* Start from walk_begin. There is always an axis; the last one is a row. */
typedef struct {
    int rank;
    struct {
        size_t size;
        ptrdiff_t stride[WALK_OPERANDS];
    } axes[WALK_RANK];
} walk;

typedef struct {
    size_t position, end;         /* in elements of the whole shape */
    size_t count;                 /* of this piece, which lies within one row */
    size_t offset[WALK_OPERANDS]; /* of the piece's first element; wraps for negative strides */
    size_t index[WALK_RANK];
} walk_cursor;

void walk_begin(walk *w);
/* Appends an axis, merging it into the one before where the strides allow. */
void walk_add_axis(walk *w, size_t size, ptrdiff_t first, ptrdiff_t second, ptrdiff_t third);
/* A walk over the first `rank` axes of `shape`, for operands that broadcast to it once their last
 * `skip` axes are set aside. Strides count whole blocks of those axes. Operands may be null. */
void walk_broadcast(walk *w, const tensor *shape, int rank, const tensor *const *operands,
                    size_t count, int skip);

size_t walk_count(const walk *w);
/* After this many positions, the first operand's offsets repeat. */
size_t walk_period(const walk *w);
static inline size_t walk_row(const walk *w) {
    return w->axes[w->rank - 1].size;
}
static inline ptrdiff_t walk_step(const walk *w, size_t operand) {
    return w->axes[w->rank - 1].stride[operand];
}

/* Goes to `part.begin`, with an empty piece. */
void walk_seek(const walk *w, range part, walk_cursor *at);
/* Moves to the next piece, of at most `limit` elements. False at the end, or if a stop is due. */
bool walk_next(const walk *w, walk_cursor *at, size_t limit);

/* How many rows from the cursor's on are whole and lie along the axis before. At least 1. */
static inline size_t walk_rows_ahead(const walk *w, const walk_cursor *at) {
    if (w->rank < 2 || at->count != walk_row(w))
        return 1;
    size_t rows = w->axes[w->rank - 2].size - at->index[w->rank - 2], left = at->end - at->position;
    return rows * at->count <= left ? rows : left / at->count;
}
/* Moves to the last of that many rows, or fewer. */
void walk_take_rows(const walk *w, walk_cursor *at, size_t rows);

/* Copies the first operand's elements at `part` to `out`, one after another. */
void walk_copy(const walk *w, range part, void *out, const void *in, size_t element_size);

#endif

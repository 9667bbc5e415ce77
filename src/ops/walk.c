#include "ops/walk.h"

#include "base/stop.h"

#include <string.h>

void walk_begin(walk *w) {
    w->rank = 1;
    memset(&w->axes[0], 0, sizeof w->axes[0]);
    w->axes[0].size = 1;
}

void walk_add_axis(walk *w, size_t size, ptrdiff_t first, ptrdiff_t second, ptrdiff_t third) {
    if (size == 1)
        return;
    const ptrdiff_t stride[WALK_OPERANDS] = {first, second, third};
    bool merges = true;
    for (size_t i = 0; i < WALK_OPERANDS; i++)
        merges &= walk_step(w, i) == stride[i] * (ptrdiff_t)size;
    if (merges || walk_row(w) == 1)
        w->axes[w->rank - 1].size *= size;
    else
        w->axes[w->rank++].size = size;
    memcpy(w->axes[w->rank - 1].stride, stride, sizeof stride);
}

void walk_broadcast(walk *w, const tensor *shape, int rank, const tensor *const *operands,
                    size_t count, int skip) {
    ptrdiff_t strides[MAX_RANK][WALK_OPERANDS] = {{0}};
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t stride = 1;
        for (int own = operands[i] ? operands[i]->rank - skip - 1 : -1, axis = rank - 1; own >= 0;
             own--, axis--) {
            strides[axis][i] = operands[i]->dims[own] == 1 ? 0 : stride;
            stride *= operands[i]->dims[own];
        }
    }
    walk_begin(w);
    for (int axis = 0; axis < rank; axis++)
        walk_add_axis(w, (size_t)shape->dims[axis], strides[axis][0], strides[axis][1],
                      strides[axis][2]);
}

size_t walk_count(const walk *w) {
    size_t count = 1;
    for (int axis = 0; axis < w->rank; axis++)
        count *= w->axes[axis].size;
    return count;
}

static inline void shift(const walk *w, walk_cursor *at, int axis, size_t distance) {
    at->index[axis] += distance;
    for (size_t i = 0; i < WALK_OPERANDS; i++)
        at->offset[i] += distance * (size_t)w->axes[axis].stride[i];
}

void walk_seek(const walk *w, range part, walk_cursor *at) {
    at->position = part.begin;
    at->end = part.end;
    at->count = 0;
    memset(at->offset, 0, sizeof at->offset);
    size_t rest = part.begin;
    for (int axis = w->rank - 1; axis >= 0; axis--) {
        at->index[axis] = 0;
        if (!rest)
            continue;
        shift(w, at, axis, rest % w->axes[axis].size);
        rest /= w->axes[axis].size;
    }
}

/* Asks only if the `count` positions before `end` include a round number. */
static inline bool stop_due_within(size_t end, size_t count) {
    return (end ^ (end - count)) >> 16 && stop_due();
}

bool walk_next(const walk *w, walk_cursor *at, size_t limit) {
    at->position += at->count;
    if (at->position >= at->end || stop_due_within(at->position, at->count))
        return false;
    int axis = w->rank - 1;
    shift(w, at, axis, at->count);
    while (at->index[axis] == w->axes[axis].size) {
        shift(w, at, axis, -at->index[axis]);
        shift(w, at, --axis, 1);
    }
    at->count =
        min_size(min_size(limit, at->end - at->position), walk_row(w) - at->index[w->rank - 1]);
    return true;
}

void walk_take_rows(const walk *w, walk_cursor *at, size_t rows) {
    if (rows < 2)
        return;
    shift(w, at, w->rank - 2, rows - 1);
    at->position += (rows - 1) * at->count;
}

/* Distances are in bytes. */
typedef struct {
    size_t rows, count;
    ptrdiff_t row_step, step;
} grid;

static inline void copy_spaced(char *out, const char *in, grid g, size_t size) {
    for (size_t row = 0; row < g.rows; row++) {
        const char *from = in + (ptrdiff_t)row * g.row_step;
#pragma GCC unroll 4
        for (size_t i = 0; i < g.count; i++, out += size)
            memcpy(out, from + (ptrdiff_t)i * g.step, size);
    }
}

/* A constant size lets each copy be one instruction. */
static void copy_grid(char *out, const char *in, grid g, size_t size) {
    if (g.step == (ptrdiff_t)size) {
        size *= g.count;
        g = (grid){1, g.rows, 0, g.row_step};
    }
    if (size == 1)
        copy_spaced(out, in, g, 1);
    else if (size == 2)
        copy_spaced(out, in, g, 2);
    else if (size == 4)
        copy_spaced(out, in, g, 4);
    else if (size == 8)
        copy_spaced(out, in, g, 8);
    else if (size == 16)
        copy_spaced(out, in, g, 16);
    else
        copy_spaced(out, in, g, size);
}

void walk_copy(const walk *w, range part, void *out, const void *in, size_t size) {
    grid g = {.row_step = w->rank > 1 ? w->axes[w->rank - 2].stride[0] * (ptrdiff_t)size : 0,
              .step = walk_step(w, 0) * (ptrdiff_t)size};
    walk_cursor at;
    for (walk_seek(w, part, &at); walk_next(w, &at, LONGEST_PIECE);
         walk_take_rows(w, &at, g.rows)) {
        g.rows = walk_rows_ahead(w, &at);
        if (g.rows * at.count > LONGEST_PIECE)
            g.rows = LONGEST_PIECE / at.count;
        if (stop_due_within(at.position + g.rows * at.count, g.rows * at.count))
            return;
        g.count = at.count;
        copy_grid((char *)out + (at.position - part.begin) * size,
                  (const char *)in + (ptrdiff_t)(at.offset[0] * size), g, size);
    }
}

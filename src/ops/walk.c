#include "ops/walk.h"

#include "base/stop.h"
#include "ops/built.h"
#include "ops/rows.h"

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

size_t walk_period(const walk *w) {
    return walk_count(w) / (w->axes[0].stride[0] ? 1 : w->axes[0].size);
}

/* Up to three axes, outermost first. Steps are in bytes. */
typedef struct {
    size_t counts[3], steps[3];
} box;

/* Such rows are copied whole and in order. A small build needs that only to repeat or cut them. */
static bool is_long(size_t bytes) {
    return (IS_BUILT(Tile) || IS_BUILT(Expand) || IS_BUILT(Slice)) && bytes >= LONG_ROW;
}

/* Calls are few if each takes the longest axis. */
static void copy_box(char *out, const char *in, box b, size_t size) {
    if (!b.steps[2] && b.counts[2] * size >= CACHE_LINE && sizeof(uint64_t) % size == 0) {
        for (size_t i = 0; i < b.counts[0]; i++)
            for (size_t j = 0; j < b.counts[1]; j++, out += b.counts[2] * size)
                fill_rows((row_set){out, 0, 1}, in + (ptrdiff_t)(i * b.steps[0] + j * b.steps[1]),
                          size, b.counts[2]);
        return;
    }
    if (b.steps[2] == size) {
        size *= b.counts[2];
        b.counts[2] = 1;
    }
    for (size_t i = 0; is_long(size) && i < b.counts[0]; i++)
        for (size_t j = 0; j < b.counts[1]; j++, out += size)
            memcpy(out, in + (ptrdiff_t)(i * b.steps[0] + j * b.steps[1]), size);
    if (is_long(size))
        return;
    const size_t out_steps[] = {b.counts[1] * b.counts[2] * size, b.counts[2] * size, size};
    size_t along = 2;
    for (size_t axis = 2; axis--;)
        along = b.counts[along] < min_size(b.counts[axis], 32) ? axis : along;
    size_t outer = along == 0, inner = along == 2 ? 1 : 2;
    for (size_t i = 0; i < b.counts[outer]; i++)
        for (size_t j = 0; j < b.counts[inner]; j++)
            copy_rows((row_set){out + i * out_steps[outer] + j * out_steps[inner], out_steps[along],
                                b.counts[along]},
                      in + (ptrdiff_t)(i * b.steps[outer] + j * b.steps[inner]), b.steps[along],
                      size);
}

/* The most of the walk from the cursor on that is a box, and stays in the first cache. */
static box box_ahead(const walk *w, const walk_cursor *at, size_t size) {
    box b = {{1, min_size(walk_rows_ahead(w, at), rows_in_band(at->count * size)), at->count}};
    for (int axis = 0; axis < 3; axis++)
        if (w->rank + axis >= 3)
            b.steps[axis] = (size_t)w->axes[w->rank + axis - 3].stride[0] * size;
    size_t plane = b.counts[1] * b.counts[2];
    if (w->rank > 2 && b.counts[1] == w->axes[w->rank - 2].size && at->count == walk_row(w))
        b.counts[0] =
            min_size(min_size(w->axes[w->rank - 3].size - at->index[w->rank - 3],
                              (at->end - at->position) / plane),
                     b.steps[2] == size && is_long(at->count * size) ? LONGEST_PIECE / plane + 1
                                                                     : rows_in_band(plane * size));
    return b;
}

void walk_copy(const walk *w, range part, void *out, const void *in, size_t size) {
    walk_cursor at;
    for (walk_seek(w, part, &at); walk_next(w, &at, LONGEST_PIECE);) {
        box b = box_ahead(w, &at, size);
        size_t plane = b.counts[1] * at.count, count = b.counts[0] * plane;
        if (stop_due_within(at.position + count, count))
            return;
        copy_box((char *)out + (at.position - part.begin) * size,
                 (const char *)in + (ptrdiff_t)(at.offset[0] * size), b, size);
        walk_take_rows(w, &at, b.counts[1]);
        if (b.counts[0] > 1)
            shift(w, &at, w->rank - 3, b.counts[0] - 1);
        at.position += count - plane;
    }
}

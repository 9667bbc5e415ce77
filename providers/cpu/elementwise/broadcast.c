#include "cpu/elementwise/broadcast.h"

#include "ops/walk.h"

#include <string.h>

typedef struct {
    walk walk;
    size_t items, tasks;
} broadcast_plan;

enum { SPREAD_BYTES = 2048 };

static linnet_status *plan_broadcast(const op_call *c, step_needs *needs) {
    broadcast_plan *p = c->plan;
    walk_broadcast(&p->walk, c->out[0], c->out[0]->rank, (const tensor *const *)c->in,
                   c->node->input_count, 0);
    p->items = tensor_count(c->out[0]);
    p->tasks = task_count(c->team, p->items, p->items, (size_t)2 * ELEMENTS_PER_TASK);
    (void)needs;
    return NULL;
}

/* An operand that stays the same along a row, repeated so that the loops need only one form. */
typedef struct {
    const char *source;
    _Alignas(CACHE_LINE) char bytes[SPREAD_BYTES];
} spread;

static const void *row_of(spread *s, const char *x, size_t size, size_t count) {
    if (s->source == x)
        return s->bytes;
    uint64_t word = 0;
    memcpy(&word, x, size);
    for (size_t width = size; width < sizeof word; width *= 2)
        word |= word << 8 * width;
    for (size_t at = 0; at < count * size; at += CACHE_LINE)
        for (size_t i = 0; i < CACHE_LINE; i += sizeof word)
            memcpy(s->bytes + at + i, &word, sizeof word);
    s->source = x;
    return s->bytes;
}

static void broadcast_part(const op_call *c, range part, size_t thread) {
    const broadcast_state *s = c->state;
    const walk *w = &((const broadcast_plan *)c->plan)->walk;
    size_t count = min_size(c->node->input_count, WALK_OPERANDS), sizes[WALK_OPERANDS] = {1, 1, 1},
           limit = SIZE_MAX;
    size_t out_size = linnet_type_size(c->out[0]->type);
    spread spreads[WALK_OPERANDS];
    for (size_t i = 0; i < count; i++) {
        sizes[i] = linnet_type_size(c->in[i]->type);
        spreads[i].source = NULL;
        limit = walk_step(w, i) ? limit : min_size(limit, SPREAD_BYTES / sizes[i]);
    }
    walk_cursor at;
    for (walk_seek(w, part, &at); walk_next(w, &at, limit);) {
        const void *x[WALK_OPERANDS] = {NULL};
        for (size_t i = 0; i < count; i++) {
            const char *first = (const char *)c->in[i]->data + at.offset[i] * sizes[i];
            x[i] = walk_step(w, i)
                       ? first
                       : row_of(&spreads[i], first, sizes[i], min_size(walk_row(w), limit));
        }
        void *y = (char *)c->out[0]->data + at.position * out_size;
        s->apply(c, y, x, at.count);
    }
    (void)thread;
}

static linnet_status *run_broadcast(const op_call *c) {
    const broadcast_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, broadcast_part);
    return NULL;
}

const kernel broadcast_kernel = {NULL, sizeof(broadcast_plan), plan_broadcast, run_broadcast};

#include "cpu/elementwise/broadcast.h"

#include "ops/rows.h"

typedef struct {
    walk walk;                  /* of all operands */
    walk own[WALK_OPERANDS];    /* of each alone, if the rows are short */
    size_t items, tasks, chunk; /* a chunk is 0 unless the rows are short */
} broadcast_plan;

/* Shorter rows than this would cost more in calls than in arithmetic. */
enum { SPREAD_BYTES = 4096, SHORTEST_ROW = 256 };

broadcast_state broadcast_state_of(const node *n, size_t operands, row_function *apply) {
    broadcast_state s = {apply, NULL, operands, linnet_type_size(n->outputs[0]->t.type)};
    for (size_t i = 0; i < operands; i++)
        s.sizes[i] = linnet_type_size(n->inputs[i]->t.type);
    return s;
}

static linnet_status *plan_broadcast(const op_call *c, step_needs *needs) {
    const broadcast_state *s = c->state;
    broadcast_plan *p = c->plan;
    const tensor *y = c->out[0], *const *x = (const tensor *const *)c->in;
    walk_broadcast(&p->walk, y, y->rank, x, s->operands, 0);
    p->items = tensor_count(y);
    p->tasks = task_count(c->team, p->items, p->items, (size_t)2 * ELEMENTS_PER_TASK);
    p->chunk = 0;
    if (p->walk.rank > 1 && walk_row(&p->walk) < SHORTEST_ROW) {
        for (size_t i = 0; i < s->operands; i++)
            walk_broadcast(&p->own[i], y, y->rank, x + i, 1, 0);
        p->chunk = SPREAD_BYTES / s->sizes[s->operands - 1];
        p->chunk -= p->chunk % walk_row(&p->walk);
    }
    (void)needs;
    return NULL;
}

/* An operand that broadcasts, written out so that the loops need only one form. */
typedef struct {
    size_t source;
    _Alignas(CACHE_LINE) char bytes[SPREAD_BYTES];
} spread;

static const void *spread_element(spread *s, const tensor *x, size_t at, size_t size,
                                  size_t count) {
    if (s->source != at)
        fill_rows((row_set){s->bytes, 0, 1}, (const char *)x->data + at * size, size, count);
    s->source = at;
    return s->bytes;
}

static void apply_by_rows(const op_call *c, range part, spread *spreads) {
    const broadcast_state *s = c->state;
    const walk *w = &((const broadcast_plan *)c->plan)->walk;
    size_t limit = SIZE_MAX;
    for (size_t i = 0; i < s->operands; i++)
        limit = walk_step(w, i) ? limit : min_size(limit, SPREAD_BYTES / s->sizes[i]);
    walk_cursor at;
    for (walk_seek(w, part, &at); walk_next(w, &at, limit);) {
        const void *x[WALK_OPERANDS] = {NULL};
        for (size_t i = 0; i < s->operands; i++)
            x[i] = walk_step(w, i) ? (const char *)c->in[i]->data + at.offset[i] * s->sizes[i]
                                   : spread_element(&spreads[i], c->in[i], at.offset[i],
                                                    s->sizes[i], min_size(walk_row(w), limit));
        s->apply(c, (char *)c->out[0]->data + at.position * s->result_size, x, at.count);
    }
}

static const void *spread_chunk(spread *s, const walk *w, const tensor *x, size_t size,
                                range chunk) {
    if (w->rank == 1 && walk_step(w, 0))
        return (const char *)x->data + chunk.begin * size;
    size_t phase = chunk.begin % walk_period(w);
    if (s->source != phase)
        walk_copy(w, chunk, s->bytes, x->data, size);
    s->source = phase;
    return s->bytes;
}

static void apply_by_chunks(const op_call *c, range part, spread *spreads) {
    const broadcast_state *s = c->state;
    const broadcast_plan *p = c->plan;
    for (size_t at = part.begin; at < part.end; at += p->chunk) {
        range chunk = {at, min_size(at + p->chunk, part.end)};
        const void *x[WALK_OPERANDS] = {NULL};
        for (size_t i = 0; i < s->operands; i++)
            x[i] = spread_chunk(&spreads[i], &p->own[i], c->in[i], s->sizes[i], chunk);
        s->apply(c, (char *)c->out[0]->data + at * s->result_size, x, chunk.end - at);
    }
}

static void broadcast_part(const op_call *c, range part, size_t thread) {
    spread spreads[WALK_OPERANDS];
    for (size_t i = 0; i < WALK_OPERANDS; i++)
        spreads[i].source = SIZE_MAX;
    if (((const broadcast_plan *)c->plan)->chunk)
        apply_by_chunks(c, part, spreads);
    else
        apply_by_rows(c, part, spreads);
    (void)thread;
}

static linnet_status *run_broadcast(const op_call *c) {
    const broadcast_state *s = c->state;
    const broadcast_plan *p = c->plan;
    if (s->check)
        TRY(s->check(c));
    run_in_parts(c, p->items, p->tasks, broadcast_part);
    return NULL;
}

const kernel broadcast_kernel = {NULL, sizeof(broadcast_plan), plan_broadcast, run_broadcast};

#include "exec/lifetimes.h"

#include <stdlib.h>

/* Which steps are views is known only while planning, so any step that moves elements counts as
 * one. */
static void follow_views(program *p) {
    for (size_t at = p->step_count; at--;) {
        const step *s = &p->steps[at];
        size_t inputs = s->node->input_count;
        for (size_t i = 0; i < s->node->output_count; i++) {
            if (s->slots[inputs + i] == NO_INDEX)
                continue;
            slot_info *y = &p->slots[s->slots[inputs + i]];
            y->maker = at;
            y->last_read = max_size(y->last_read, y->live.last_use);
            if (!(s->node->op->flags & (OP_VIEW | OP_MOVES)) || s->slots[0] == NO_INDEX)
                continue;
            slot_info *x = &p->slots[s->slots[0]];
            x->last_read = max_size(x->last_read, y->last_read);
        }
    }
}

/* The start of `count` buffers in a row that are free at step `at`, or else new ones. */
static size_t find_held(const size_t *busy_until, size_t total, size_t count, size_t at) {
    enum { MOST_SEARCHED = 256 };
    size_t first = total - min_size(total, MOST_SEARCHED + count);
    for (size_t i = first; i < min_size(total, first + count); i++)
        if (busy_until[i] >= at)
            first = i + 1;
    return first;
}

/* A step takes over the buffers of outputs that are no longer read. */
static linnet_status *share_held(program *p) {
    size_t most = 0;
    for (size_t at = 0; at < p->step_count; at++)
        most += op_held_count(p->steps[at].node);
    size_t *busy_until = calloc(most + 1, sizeof *busy_until);
    NEED(busy_until);
    for (size_t at = 0; at < p->step_count; at++) {
        step *s = &p->steps[at];
        const size_t *outputs = s->slots + s->node->input_count, count = op_held_count(s->node);
        s->first_held = count ? find_held(busy_until, p->held_count, count, at) : 0;
        p->held_count = max_size(p->held_count, s->first_held + count);
        for (size_t i = 0; i < count; i++)
            busy_until[s->first_held + i] = i < s->node->output_count && outputs[i] != NO_INDEX
                                                ? p->slots[outputs[i]].last_read
                                                : at;
    }
    free(busy_until);
    return NULL;
}

/* Lists the collector's roots. An output that a step makes may point into a container's item. */
static linnet_status *list_holders(program *p) {
    for (size_t i = 0; i < p->slot_count; i++) {
        const slot_info *y = &p->slots[i];
        if (i < p->g->input_count || !y->v->producer ||
            !(type_in(y->v->t.type, TYPES_OBJECT) || makes_outputs(&p->steps[y->maker])))
            continue;
        NEED(region_grow(&p->memory, &p->holders, p->holder_count, sizeof *p->holders));
        p->holders[p->holder_count++] = i;
        p->steps[y->maker].gives_result = y->live.output != NO_INDEX;
    }
    return NULL;
}

linnet_status *find_lifetimes(program *p) {
    follow_views(p);
    TRY(share_held(p));
    return list_holders(p);
}

/* A step that makes its outputs, such as a Loop, can collect while it runs, so its outputs are
 * roots before it ends. */
size_t mark_frame(const object_root *self, object_marker *m) {
    const frame *f = (const frame *)self;
    for (size_t i = 0; i < f->p->holder_count; i++) {
        const slot_info *y = &f->p->slots[f->p->holders[i]];
        if (y->maker > f->step)
            return i;
        if (y->last_read >= f->step &&
            (y->maker < f->step || makes_outputs(&f->p->steps[y->maker])))
            mark_tensor(m, &f->pl->slots[f->p->holders[i]].t);
    }
    return f->p->holder_count;
}

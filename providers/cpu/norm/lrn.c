/* float32 LRN, in either layout. The channels are the middle of [outer, size, inner]. */

#include "cpu/microkernels/norm/norm.h"
#include "cpu/registry.h"
#include "ops/params.h"

enum { PIECE_FLOATS = 2048, WIDEST_WINDOW = 2048 };

typedef struct {
    lanes lanes;
    size_t tasks;
    unary_loop *power; /* null for a beta of 0.75, which is the default and needs only roots */
} lrn_plan;

static bool accepts_lrn(const cpu_target *target, const node *n) {
    const lrn_params *p = n->params;
    return accepts_float32(target, n) && p->size <= WIDEST_WINDOW && p->alpha >= 0 && p->bias > 0;
}

static linnet_status *plan_lrn(const op_call *c, step_needs *needs) {
    const lrn_params *params = c->params;
    lrn_plan *p = c->plan;
    size_t count = tensor_count(c->in[0]);
    int axis;
    TRY(op_axis(c, 1, c->in[0]->rank, &axis));
    p->lanes = lanes_of(c->in[0], axis, axis + 1);
    p->tasks = task_count(c->team, count,
                          size_product(count, min_size((size_t)params->size, p->lanes.size)),
                          2 * (size_t)ELEMENTS_PER_TASK);
    p->power = params->beta == 0.75f ? NULL : power_config_for(isa_of(c))->power;
    (void)needs;
    return NULL;
}

static void normalize_piece(const op_call *c, const lrn_window *w, size_t at, size_t count) {
    instruction_set isa = isa_of(c);
    unary_loop *power = ((const lrn_plan *)c->plan)->power;
    const float *x = floats_of(c->in[0]) + at;
    float *y = (float *)c->out[0]->data + at;
    if (!power) {
        lrn_config_for(isa)->three_quarters(w, y, x, count);
        return;
    }
    lrn_config_for(isa)->bases(w, y, count);
    power(&(activation){.alpha = -((const lrn_params *)c->params)->beta}, y, y, 1, count, 0);
    apply_binary(isa, BINARY_MULTIPLY, y, y, 1, x, 1, count);
}

/* Channels whose windows are whole lie end to end, and go together. */
static void lrn_part(const op_call *c, range part, size_t thread) {
    const lrn_params *p = c->params;
    lanes l = ((const lrn_plan *)c->plan)->lanes;
    size_t before = (size_t)(p->size - 1) / 2, after = (size_t)p->size / 2;
    lrn_window w = {.step = l.inner, .scale = p->alpha / (float)p->size, .bias = p->bias};
    for (size_t at = part.begin, count; at < part.end; at += count) {
        size_t channel = at / l.inner % l.size, below = min_size(before, channel),
               above = min_size(after, l.size - 1 - channel);
        size_t channels = below == before && above == after ? l.size - after - channel : 1;
        count = min_size(min_size(channels * l.inner - at % l.inner, part.end - at), PIECE_FLOATS);
        w.first = floats_of(c->in[0]) + at - below * l.inner;
        w.taps = below + 1 + above;
        normalize_piece(c, &w, at, count);
    }
    (void)thread;
}

static linnet_status *run_lrn(const op_call *c) {
    run_in_parts(c, tensor_count(c->in[0]), ((const lrn_plan *)c->plan)->tasks, lrn_part);
    return NULL;
}

const kernel_candidate lrn_candidate = {
    "lrn", "float32, with a positive bias, no negative alpha and a size up to 2,048", accepts_lrn,
    .kernel = &(const kernel){NULL, sizeof(lrn_plan), plan_lrn, run_lrn}};

/* Choosing a token's experts, inside a mixture and in com.microsoft's MoEGroupRouter. */
#include "ops/elementwise/logistic.h"
#include "ops/expect_shape.h"
#include "ops/matmul/experts.h"

/* The positions of the k highest of some scores, in `best` from the highest down. */
static void rank_scores(const tensor *scores, range among, bool later_wins, size_t k,
                        candidate *best) {
    size_t count = among.end - among.begin;
    for (size_t i = 0; i < count; i++) {
        size_t at = later_wins ? among.end - 1 - i : among.begin + i;
        candidate item = {real_key(number_at(scores, at)), i};
        if (i < k)
            best[i] = item;
        else if (is_worse(best[0], item))
            sift_down(best, k, 0, item);
        if (i + 1 == k)
            make_heap(best, k);
    }
    for (size_t left = k; left; left--) {
        best[left - 1] = pop_worst(best, left);
        if (later_wins)
            best[left - 1].index = count - 1 - best[left - 1].index;
    }
}

void route_token(const routing *r, size_t token, candidate *ranking, expert_choice *choices) {
    size_t experts = (size_t)r->scores->dims[1], first = token * experts;
    rank_scores(r->scores, (range){first, first + experts}, r->later_wins, r->k, ranking);
    double top = number_at(r->scores, first + ranking[0].index), total = 0;
    for (size_t i = 0; i < r->k; i++) {
        size_t at = first + ranking[i].index;
        choices[i].expert = ranking[i].index;
        total += choices[i].weight =
            r->weights ? number_at(r->weights, at) : exp(number_at(r->scores, at) - top);
    }
    if (!r->normalizes) {
        total = r->weights ? 1 : 0;
        for (size_t i = 0; !r->weights && i < experts; i++)
            total += exp(number_at(r->scores, first + i) - top);
    }
    for (size_t i = 0; i < r->k; i++) {
        choices[i].weight = total == 0 ? 0 : choices[i].weight / total;
        if (r->skips_slight && !(choices[i].weight > r->least_weight))
            choices[i].expert = NO_EXPERT;
    }
}

/* ---- MoEGroupRouter ---- */

enum { LOGITS, EXPERT_BIAS, PROJECTION };
enum { ROUTED, SELECTION_SCORES, ROUTER_WEIGHTS };

typedef struct {
    int64_t top_k, n_group, topk_group, group_topk;
    float router_sentinel;
} group_router_params;

static linnet_status *check_group_router(const node *n) {
    const group_router_params *p = n->params;
    if (p->top_k < 1 || p->topk_group < 1 || p->group_topk < 1)
        return BAD_MODEL("top_k, topk_group and group_topk must be above 0");
    return p->topk_group > p->n_group ? BAD_MODEL("topk_group must be at most n_group") : NULL;
}

static linnet_status *infer_group_router(op_call *c) {
    const group_router_params *p = c->params;
    const tensor *x = c->in[LOGITS], *projection = c->in[PROJECTION];
    TRY(op_expect_rank(x, 2, MAX_RANK));
    dim width = x->dims[x->rank - 1], experts = width;
    if (projection) {
        TRY(op_expect_rank(projection, 2, 2));
        experts = projection->dims[0];
        TRY(require_shape(projection, "projection_weight", SHAPE(experts, width)));
    }
    TRY(require_shape(c->in[EXPERT_BIAS], "expert_bias", SHAPE(experts)));
    TRY(expect_at_least(experts, p->top_k, "the number of experts"));
    if (!dim_is_symbolic(experts) && experts % p->n_group)
        return INVALID("n_group must divide the number of experts, which is %" PRId64, experts);
    for (size_t i = ROUTED; i <= ROUTER_WEIGHTS; i++)
        give_shape(c->out[i], SHAPE(dim_product(c->dims, x->dims, 0, x->rank - 1), experts));
    return NULL;
}

/* One token's, with room for as many of each as there are experts. */
typedef struct {
    candidate *groups, *best;
    tensor gates, scores, group_scores;
} router_scratch;

static size_t group_router_scratch(const op_call *c) {
    return size_product((size_t)c->out[0]->dims[1], 2 * sizeof(candidate) + 3 * sizeof(float));
}

static double logit_at(const op_call *c, size_t token, size_t expert) {
    const tensor *x = c->in[LOGITS], *projection = c->in[PROJECTION];
    size_t width = (size_t)x->dims[x->rank - 1];
    if (!projection)
        return number_at(x, token * width + expert);
    return dot_lines((matrix_line){x, token * width, 1},
                     (matrix_line){projection, expert * width, 1}, width);
}

/* Leaves the experts of the other groups with a score of minus infinity. */
static void keep_best_groups(const group_router_params *p, const router_scratch *s, size_t size) {
    size_t groups = (size_t)p->n_group, summed = min_size((size_t)p->group_topk, size);
    float *scores = s->scores.data, *sums = s->group_scores.data;
    for (size_t group = 0; group < groups; group++) {
        rank_scores(&s->scores, (range){group * size, (group + 1) * size}, false, summed, s->best);
        sums[group] = 0;
        for (size_t i = 0; i < summed; i++)
            sums[group] += scores[group * size + s->best[i].index];
    }
    rank_scores(&s->group_scores, (range){0, groups}, false, groups, s->groups);
    for (size_t place = (size_t)p->topk_group; place < groups; place++)
        for (size_t i = 0; i < size; i++)
            scores[s->groups[place].index * size + i] = -INFINITY;
}

static void route_in_groups(const op_call *c, const router_scratch *s, size_t token) {
    const group_router_params *p = c->params;
    size_t experts = (size_t)c->out[0]->dims[1], size = experts / (size_t)p->n_group,
           first = token * experts, k = min_size((size_t)p->top_k, (size_t)p->topk_group * size);
    float *gates = s->gates.data, *scores = s->scores.data;
    for (size_t i = 0; i < experts; i++) {
        gates[i] = (float)sigmoid(logit_at(c, token, i));
        scores[i] = gates[i] + float_at(c->in[EXPERT_BIAS], i);
        set_number(c->out[ROUTED], first + i, p->router_sentinel);
    }
    if (c->out[SELECTION_SCORES])
        copy_block(c->out[SELECTION_SCORES], token, &s->scores, 0, experts * sizeof(float));
    if (c->out[ROUTER_WEIGHTS])
        copy_block(c->out[ROUTER_WEIGHTS], token, &s->gates, 0, experts * sizeof(float));
    keep_best_groups(p, s, size);
    rank_scores(&s->scores, (range){0, experts}, false, k, s->best);
    for (size_t i = 0; i < k; i++) {
        double gate = gates[s->best[i].index];
        set_number(c->out[ROUTED], first + s->best[i].index, log(gate < 1e-20 ? 1e-20 : gate));
    }
}

static linnet_status *run_group_router(const op_call *c) {
    size_t experts = (size_t)c->out[0]->dims[1];
    candidate *rankings = c->scratch;
    float *floats = (float *)(rankings + 2 * experts);
    router_scratch s = {rankings,
                        rankings + experts,
                        {LINNET_FLOAT32, .data = floats},
                        {LINNET_FLOAT32, .data = floats + experts},
                        {LINNET_FLOAT32, .data = floats + 2 * experts}};
    for (size_t token = 0; token < (size_t)c->out[0]->dims[0] && !stop_due(); token++)
        route_in_groups(c, &s, token);
    return NULL;
}

const op *const routing_ops[] = {
    OP(MoEGroupRouter, 1, "TF?T>?TFF", TYPES_FLOAT, infer_group_router, run_group_router, MICROSOFT,
       .check = check_group_router, .scratch_size = group_router_scratch,
       PARAMS(group_router_params, INT_REQUIRED(group_router_params, top_k),
              INT_OR(group_router_params, n_group, 1), INT_OR(group_router_params, topk_group, 1),
              INT_OR(group_router_params, group_topk, 2),
              FLOAT_OR(group_router_params, router_sentinel, -10000))),
    NULL,
};

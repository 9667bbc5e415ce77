/* The classification losses. */
#include "ops/common.h"

enum { SCORES, LABELS, WEIGHTS };
enum { LOSS_MEAN, LOSS_SUM, LOSS_EACH };

typedef struct {
    int64_t ignore_index;
    int reduction;
} loss_params;

static linnet_status *infer_loss(op_call *c) {
    const tensor *x = c->in[SCORES];
    tensor *y = c->out[0];
    TRY(op_expect_rank(x, 2, MAX_RANK));
    TRY(op_expect_vector(c, WEIGHTS, x->dims[1]));
    set_shape(y, 1, x->dims);
    TRY(op_append_dims(y, x, 2, x->rank));
    TRY(expect_shape(c->in[LABELS], y, "the labels"));
    if (((const loss_params *)c->params)->reduction != LOSS_EACH)
        y->rank = 0;
    if (c->node->output_count > 1 && c->out[1])
        tensor_copy_shape(c->out[1], x);
    return NULL;
}

/* What turns a lane's scores into log-probabilities, which are written if they are wanted. */
static log_sum normalize_scores(const op_call *c, lanes l, size_t start) {
    log_sum sum = log_sum_of(c->in[SCORES], l, start);
    for (size_t i = 0, at = start; c->out[1] && i < l.size && !stop_due_at(i, 1);
         i++, at += l.inner)
        set_number(c->out[1], at, number_at(c->in[SCORES], at) - sum.top - sum.rest);
    return sum;
}

typedef struct {
    double loss, weight;
} loss_sum;

/* The usual case: no weights, and no label to ignore or to refuse. Otherwise it gives false. */
static bool pick_losses(const op_call *c, lanes l, range part, double *losses, double *total) {
    const tensor scores = *c->in[SCORES], labels = *c->in[LABELS];
    uint64_t limit = (uint64_t)((const loss_params *)c->params)->ignore_index;
    size_t start = lane_start(l, part.begin), step = l.inner > 1 ? 1 : l.size;
    double even = 0, odd = 0;
    limit = limit < l.size ? limit : l.size;
    for (size_t i = 0; i < part.end - part.begin; i++, start += step) {
        uint64_t label = (uint64_t)index_at(&labels, part.begin + i);
        if (label >= limit)
            return false;
        double sum = even + (losses[i] = 0 - number_at(&scores, start + (size_t)label * l.inner));
        even = odd;
        odd = sum;
    }
    *total = even + odd;
    return true;
}

/* For up to CHUNK lanes that are evenly spaced. `sums` has theirs, or is null. */
static linnet_status *add_losses(const op_call *c, lanes l, range part, const log_sum *sums,
                                 loss_sum *total) {
    const loss_params *p = c->params;
    const tensor scores = *c->in[SCORES], labels = *c->in[LABELS], *weights = c->in[WEIGHTS];
    size_t count = part.end - part.begin, start = lane_start(l, part.begin),
           step = l.inner > 1 ? 1 : l.size;
    double losses[CHUNK];
    loss_sum own = {0};
    bool is_simple = !weights && !sums && pick_losses(c, l, part, losses, &own.loss);
    own.weight = is_simple ? (double)count : 0;
    for (size_t i = 0; !is_simple && i < count; i++, start += step) {
        int64_t label = index_at(&labels, part.begin + i);
        losses[i] = 0;
        if (dim_from_number(label) == p->ignore_index)
            continue;
        if ((uint64_t)label >= l.size)
            return INVALID("label %" PRId64 " is out of range for %zu classes", label, l.size);
        double weight = weights ? number_at(weights, (size_t)label) : 1,
               score = number_at(&scores, start + (size_t)label * l.inner);
        losses[i] = weight * (sums ? sums[i].top - score + sums[i].rest : 0 - score);
        own = (loss_sum){own.loss + losses[i], own.weight + weight};
    }
    if (p->reduction == LOSS_EACH)
        store_reals(c->out[0]->type, c->out[0]->data, part.begin, losses, count);
    *total = (loss_sum){total->loss + own.loss, total->weight + own.weight};
    return NULL;
}

linnet_status *run_loss_with(const op_call *c, const log_sum *sums) {
    int reduction = ((const loss_params *)c->params)->reduction;
    bool normalizes = !sums && node_is(c->node, "SoftmaxCrossEntropyLoss");
    lanes l = lanes_of(c->in[SCORES], 1, 2);
    loss_sum total = {0};
    for (size_t lane = 0, count; lane < l.outer * l.inner && !stop_due(); lane += count) {
        log_sum own[CHUNK];
        count = min_size(CHUNK, l.inner > 1 ? l.inner - lane % l.inner : l.outer - lane);
        for (size_t i = 0; normalizes && i < count; i++)
            own[i] = normalize_scores(c, l, lane_start(l, lane + i));
        TRY(add_losses(c, l, (range){lane, lane + count},
                       normalizes ? own
                       : sums     ? sums + lane
                                  : NULL,
                       &total));
    }
    if (reduction != LOSS_EACH)
        set_number(c->out[0], 0, reduction == LOSS_SUM ? total.loss : total.loss / total.weight);
    return NULL;
}

static linnet_status *run_loss(const op_call *c) {
    return run_loss_with(c, NULL);
}

/* No label becomes a symbol, so by default none is ignored. */
#define LOSS                                                                                       \
    TYPES_FLOAT, infer_loss, run_loss,                                                             \
        PARAMS(loss_params, INT_OR(loss_params, ignore_index, (double)DIM_BAND_START),             \
               CHOICE(loss_params, reduction, "mean|sum|none"))

const op *const loss_ops[] = {
    OP(NegativeLogLikelihoodLoss, 12, "Ti?T>T", LOSS),
    OP(SoftmaxCrossEntropyLoss, 12, "Ti?T>T?T", LOSS),
    NULL,
};

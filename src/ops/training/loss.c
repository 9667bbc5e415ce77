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

linnet_status *run_loss_with(const op_call *c, const log_sum *sums) {
    const loss_params *p = c->params;
    bool raw_scores = node_is(c->node, "SoftmaxCrossEntropyLoss");
    lanes l = lanes_of(c->in[SCORES], 1, 2);
    double total = 0, total_weight = 0;
    for (size_t lane = 0, start = 0, left = l.inner;
         lane < l.outer * l.inner && !stop_due_at(lane, l.size); lane++, start++, left--) {
        if (!left) {
            start = lane_start(l, lane);
            left = l.inner;
        }
        log_sum sum = {0, 0};
        if (raw_scores)
            sum = sums ? sums[lane] : normalize_scores(c, l, start);
        int64_t label = index_at(c->in[LABELS], lane);
        double loss = 0;
        if (dim_from_number(label) != p->ignore_index) {
            if ((uint64_t)label >= l.size)
                return INVALID("label %" PRId64 " is out of range for %zu classes", label, l.size);
            double weight = c->in[WEIGHTS] ? number_at(c->in[WEIGHTS], (size_t)label) : 1;
            loss = weight *
                   (sum.top - number_at(c->in[SCORES], start + (size_t)label * l.inner) + sum.rest);
            total_weight += weight;
        }
        total += loss;
        if (p->reduction == LOSS_EACH)
            set_number(c->out[0], lane, loss);
    }
    if (p->reduction != LOSS_EACH)
        set_number(c->out[0], 0, p->reduction == LOSS_SUM ? total : total / total_weight);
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

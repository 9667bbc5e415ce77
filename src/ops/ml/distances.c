/* CDist: the distance from each row of one matrix to each row of another. */
#include "ops/ml/distances.h"

#include "ops/common.h"
#include "ops/expect_shape.h"

static linnet_status *infer_distances(op_call *c) {
    const tensor *a = c->in[0], *b = c->in[1];
    TRY(op_expect_rank(a, 2, 2));
    TRY(op_expect_rank(b, 2, 2));
    TRY(require_shape(b, "B", SHAPE(b->dims[0], a->dims[1])));
    give_shape(c->out[0], SHAPE(a->dims[0], b->dims[0]));
    return NULL;
}

static linnet_status *run_distances(const op_call *c) {
    const tensor *a = c->in[0], *b = c->in[1];
    size_t depth = (size_t)a->dims[1], columns = (size_t)b->dims[0];
    bool squared = ((const distance_params *)c->params)->metric == METRIC_SQUARED;
    for (size_t i = 0, count = tensor_count(c->out[0]); i < count && !stop_due_at(i, depth + 8);
         i++) {
        double total = 0;
        for (size_t k = 0; k < depth && !stop_due_at(k, 1); k++) {
            double gap =
                number_at(a, i / columns * depth + k) - number_at(b, i % columns * depth + k);
            total += gap * gap;
        }
        set_number(c->out[0], i, squared ? total : sqrt(total));
    }
    return NULL;
}

const op *const distance_ops[] = {
    OP(CDist, 1, "TT>T", TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT64), infer_distances,
       run_distances, MICROSOFT,
       PARAMS(distance_params, CHOICE(distance_params, metric, "sqeuclidean|euclidean"))),
    NULL,
};

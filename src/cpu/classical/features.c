/* Normalizer and Scaler, on float32. */
#include "ops/classical/features.h"
#include "cpu/classical/blocks.h"

#include <math.h>

static void normalize_block(const op_call *c, range rows, void *scratch) {
    const kernel_set *kernels = c->state;
    bool squares = ((const feature_params *)c->params)->norm == NORM_L2;
    size_t width = row_width(c);
    for (size_t row = rows.begin; row < rows.end; row++) {
        const float *x = floats_of(c->in[0]) + row * width;
        float total = squares ? dot_product(x, x, width) : absolute_sum(x, width),
              norm = squares ? sqrtf(total) : total;
        /* Outside this range the sum may have overflowed, or lost its digits. */
        if (total > 1e-30f && total < 1e30f)
            kernels->binary(BINARY_DIVIDE, (float *)c->out[0]->data + row * width, x, 1, &norm, 0,
                            width);
        else
            normalize_features(c, row);
    }
    (void)scratch;
}

static linnet_status *plan_normalizer(const op_call *c, step_needs *needs) {
    needs->declined = ((const feature_params *)c->params)->norm == NORM_MAX;
    return plan_blocks(c, (block_plan){normalize_block, SIZE_MAX, .row_work = 8 * row_width(c)},
                       needs);
}

static void scale_block(const op_call *c, range rows, void *scratch) {
    const kernel_set *kernels = c->state;
    const feature_params *p = c->params;
    size_t width = row_width(c);
    for (size_t row = rows.begin; row < rows.end; row++) {
        float *y = (float *)c->out[0]->data + row * width;
        kernels->binary(BINARY_SUBTRACT, y, floats_of(c->in[0]) + row * width, 1, p->offset.at,
                        p->offset.count > 1, width);
        kernels->binary(BINARY_MULTIPLY, y, y, 1, p->scale.at, p->scale.count > 1, width);
    }
    (void)scratch;
}

/* Short rows are quicker in one plain loop. */
static linnet_status *plan_scaler(const op_call *c, step_needs *needs) {
    needs->declined = c->in[0]->rank < 1 || c->in[0]->rank > 2 || row_width(c) < 16;
    if (needs->declined)
        return NULL;
    return plan_blocks(c, (block_plan){scale_block, SIZE_MAX, .row_work = 8 * row_width(c)}, needs);
}

linnet_status *choose_features(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel normalizer = {"vectors", sizeof(block_plan), plan_normalizer, run_blocks},
                        scaler = {"vectors", sizeof(block_plan), plan_scaler, run_blocks};
    if (n->inputs[0]->t.type != LINNET_FLOAT32)
        return NULL;
    *chosen = node_is_in(n, "ai.onnx.ml", "Scaler") ? &scaler : &normalizer;
    *state = cc->target.kernels;
    return NULL;
}

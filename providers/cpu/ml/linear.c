/* Linear classifiers and regressors. */
#include "cpu/ml/row_blocks.h"
#include "cpu/registry.h"

enum { BLOCK_TILES = 8, SHORTEST_DOT = 32 };

/* A tile computes whole vectors of scores, and needs several rows to keep the multipliers busy. */
static bool prefers_dots(const op_call *c) {
    const predictor *p = c->params;
    return p->features >= SHORTEST_DOT && p->scores <= (row_count(c) < 4 ? 16 : 2);
}

static void compute_scores(const op_call *c, float *y, const float *x, size_t rows) {
    const row_product *product = c->state;
    const float *weights = ((const predictor *)c->params)->linear->weights;
    if (!prefers_dots(c)) {
        multiply_rows(product, y, x, rows);
        return;
    }
    for (size_t row = 0; row < rows; row++, x += product->depth)
        for (size_t i = 0; i < product->columns; i++)
            *y++ = dot_product(x, weights + i * product->depth, product->depth) + product->bias[i];
}

static void predict_block(const op_call *c, range rows, void *scratch) {
    const predictor *p = c->params;
    size_t count = rows.end - rows.begin;
    float *scores = (float *)((double *)scratch + score_room(p));
    compute_scores(c, scores, float_rows(c, rows, scores + count * p->scores), count);
    write_predictions(((const row_product *)c->state)->weights.gemm->isa, c, rows, scores,
                      p->scores, scratch);
}

static linnet_status *plan_linear(const op_call *c, step_needs *needs) {
    const predictor *p = c->params;
    const row_product *product = c->state;
    size_t floats = p->scores + (c->in[0]->type == LINNET_FLOAT32 ? 0 : p->features);
    needs->flops = 2.0 * (double)tensor_count(c->in[0]) * (double)p->scores;
    return plan_blocks(c,
                       (block_plan){predict_block, BLOCK_TILES * product->weights.gemm->mr,
                                    score_room(p) * sizeof(double), floats * sizeof(float),
                                    (p->features + 32) * max_size(p->scores, 8)},
                       needs);
}

/* A support vector machine with no vectors is a linear model too. */
static bool accepts_linear_model(const cpu_target *target, const node *n) {
    (void)target;
    return ((const predictor *)n->params)->linear;
}

static linnet_status *prepare_linear_model(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel linear = {"blocks", sizeof(block_plan), plan_linear, run_blocks};
    const predictor *p = n->params;
    row_product *product = REGION_NEW(&cc->g->memory, row_product, 1);
    float *bias = REGION_NEW(&cc->g->memory, float, p->scores);
    NEED(product && bias);
    store_reals(LINNET_FLOAT32, bias, 0, p->linear->offsets, p->scores);
    *product = (row_product){{f32_gemm(cc->target.isa)}, p->features, p->scores, .bias = bias};
    *chosen = &linear;
    *state = product;
    return pack_product(cc, p->linear->weights, product);
}

const kernel_candidate linear_model_candidate = {"linear_model", "no support vectors",
                                                 accepts_linear_model, prepare_linear_model};

/* Support vector machines. One product gives the argument of every kernel value. For RBF that is
 * -gamma (x.x - 2 x.s + s.s), with x and s measured from the centre of the support vectors. */
#include "ops/ml/svm.h"
#include "cpu/ml/row_blocks.h"
#include "cpu/registry.h"

#include <math.h>
#include <string.h>

enum {
    BLOCK_FLOATS = 1 << 15,
    /* The three terms cancel, so beyond this gamma s.s their rounding would show. */
    LARGEST_TERM = 32,
    HIGHEST_PLAIN_DEGREE = 8
};

typedef struct {
    row_product product; /* not packed if RBF has to subtract first */
    const float *centre;
} svm_state;

static void radial_arguments(const op_call *c, float *y, const float *x, float *moved,
                             size_t rows) {
    const svm_state *s = c->state;
    const support_vectors *m = ((const predictor *)c->params)->machine;
    instruction_set isa = s->product.weights.gemm->isa;
    size_t depth = s->product.depth;
    for (size_t at = 0; at < rows * depth; at += depth)
        apply_binary(isa, BINARY_SUBTRACT, moved + at, x + at, 1, s->centre, 1, depth);
    if (s->product.weights.data)
        multiply_rows(&s->product, y, moved, rows);
    for (size_t at = 0; at < rows * depth; at += depth, y += m->count) {
        float own = m->gamma * dot_product(moved + at, moved + at, depth);
        if (s->product.weights.data && isfinite(own))
            apply_binary(isa, BINARY_SUBTRACT, y, y, 1, &own, 0, m->count);
        else
            for (size_t v = 0; v < m->count; v++)
                y[v] = -m->gamma * squared_distance(x + at, m->vectors + v * depth, depth);
    }
}

static void raise_to_degree(instruction_set isa, float degree, float *y, size_t count) {
    if (!(degree >= 1 && degree <= HIGHEST_PLAIN_DEGREE) || degree != floorf(degree)) {
        for (size_t i = 0; i < count; i++)
            y[i] = powf(y[i], degree);
        return;
    }
    float base[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t some = min_size(CHUNK, count - at);
        memcpy(base, y + at, some * sizeof *y);
        for (int power = 1; power < (int)degree; power++)
            apply_binary(isa, BINARY_MULTIPLY, y + at, y + at, 1, base, 1, some);
    }
}

static void kernel_values(const op_call *c, float *y, const float *x, float *spare, size_t rows) {
    const row_product *product = &((const svm_state *)c->state)->product;
    const support_vectors *m = ((const predictor *)c->params)->machine;
    instruction_set isa = product->weights.gemm->isa;
    size_t count = rows * m->count;
    if (m->kernel == SVM_RBF)
        radial_arguments(c, y, x, spare, rows);
    else
        multiply_rows(product, y, x, rows);
    if (m->kernel == SVM_POLY)
        raise_to_degree(isa, m->degree, y, count);
    /* Smaller values would be subnormal, and slow, once multiplied. */
    if (m->kernel == SVM_RBF)
        apply_activation(isa, &(activation){ACTIVATION_CLAMP, -70, INFINITY}, y, y, 1, count,
                         count);
    if (m->kernel == SVM_RBF)
        maths_config_for(isa)->exp(&(activation){ACTIVATION_EXP}, y, y, 1, count, count);
    else if (m->kernel > SVM_RBF)
        maths_config_for(isa)->tanh(&(activation){ACTIVATION_TANH}, y, y, 1, count, count);
}

static void predict_block(const op_call *c, range rows, void *scratch) {
    const predictor *p = c->params;
    const support_vectors *m = p->machine;
    size_t count = rows.end - rows.begin;
    double *decisions = scratch;
    float *values = (float *)(decisions + svm_room(p)), *spare = values + count * m->count;
    kernel_values(c, values, float_rows(c, rows, spare + count * p->features), spare, count);
    for (size_t row = rows.begin; row < rows.end; row++, values += m->count) {
        for (size_t i = 0; i < p->scores; i++) {
            decisions[i] = m->rho[i];
            for (size_t side = 0; side < 2; side++) {
                range v = m->terms[i].vectors[side];
                decisions[i] += dot_product(m->terms[i].coefficients[side] + v.begin,
                                            values + v.begin, v.end - v.begin);
            }
        }
        svm_finish(c, row, decisions);
    }
}

static linnet_status *plan_svm(const op_call *c, step_needs *needs) {
    const predictor *p = c->params;
    size_t count = p->machine->count, floats = count + 2 * p->features,
           mr = ((const svm_state *)c->state)->product.weights.gemm->mr,
           tiles = max_size(BLOCK_FLOATS / mr / floats, 2);
    needs->flops = 2.0 * (double)tensor_count(c->in[0]) * (double)count;
    return plan_blocks(c,
                       (block_plan){predict_block, tiles * mr, svm_room(p) * sizeof(double),
                                    floats * sizeof(float), count * (p->features + 32)},
                       needs);
}

static void find_centre(const support_vectors *m, size_t depth, float *centre) {
    for (size_t k = 0; k < depth; k++) {
        double sum = 0;
        for (size_t v = 0; v < m->count; v++)
            sum += m->vectors[v * depth + k];
        centre[k] = (float)(sum / (double)m->count);
    }
}

/* False if the product would not be accurate. */
static bool fill_product(const support_vectors *m, const svm_state *s, float *weights,
                         float *bias) {
    bool radial = m->kernel == SVM_RBF, plain = m->kernel == SVM_LINEAR;
    float factor = plain ? 1 : radial ? 2 * m->gamma : m->gamma;
    for (size_t v = 0, depth = s->product.depth; v < m->count; v++) {
        const float *vector = m->vectors + v * depth;
        for (size_t k = 0; k < depth; k++)
            *weights++ = factor * (vector[k] - s->centre[k]);
        bias[v] = radial  ? -m->gamma * squared_distance(vector, s->centre, depth)
                  : plain ? 0
                          : m->coef0;
        if (radial && !(fabsf(bias[v]) <= LARGEST_TERM))
            return false;
    }
    return true;
}

static linnet_status *prepare_svm(compiler *cc, node *n, const kernel **chosen,
                                  const void **state) {
    static const kernel svm = {"blocks", sizeof(block_plan), plan_svm, run_blocks};
    const predictor *p = n->params;
    const support_vectors *m = p->machine;
    svm_state *s = REGION_NEW(&cc->g->memory, svm_state, 1);
    float *centre = REGION_NEW(&cc->g->memory, float, p->features),
          *bias = REGION_NEW(&cc->g->memory, float, m->count);
    NEED(s && centre && bias);
    *s = (svm_state){{{f32_gemm(cc->target.isa)}, p->features, m->count, .bias = bias}, centre};
    *chosen = &svm;
    *state = s;
    if (m->kernel == SVM_RBF)
        find_centre(m, p->features, centre);
    region temporary = {0};
    float *weights = REGION_NEW(&temporary, float, m->count * p->features);
    NEED(weights);
    linnet_status *status =
        fill_product(m, s, weights, bias) ? pack_product(cc, weights, &s->product) : NULL;
    region_free(&temporary);
    return status;
}

const kernel_candidate svm_candidate = {"svm", "", NULL, prepare_svm};

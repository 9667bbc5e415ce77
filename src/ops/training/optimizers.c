/* One step of gradient descent. After the rate and the step's number come all the weights, all
 * their gradients, and then each kind of state. The outputs are the same without the gradients. */
#include "ops/common.h"

enum { RATE, STEP, FIRST_TENSOR };
enum { WEIGHT, GRADIENT, STATE, SECOND_STATE, MOST_KINDS };

typedef struct {
    float alpha, beta, epsilon, decay_factor, norm_coefficient, norm_coefficient_post;
    int mode;
} optimizer_params;

typedef struct {
    size_t kinds;
    /* What stays the same for all elements of a step, and then the change to one. */
    double (*factor)(const optimizer_params *p, double step);
    void (*update)(const optimizer_params *p, double rate, double factor, double *v);
} optimizer;

static double adagrad_factor(const optimizer_params *p, double step) {
    return 1 / (1 + step * p->decay_factor);
}

static void adagrad(const optimizer_params *p, double rate, double factor, double *v) {
    v[STATE] += v[GRADIENT] * v[GRADIENT];
    v[WEIGHT] -= rate * factor * v[GRADIENT] / (sqrt(v[STATE]) + p->epsilon);
}

static double adam_factor(const optimizer_params *p, double step) {
    return step > 0 ? sqrt(1 - pow(p->beta, step)) / (1 - pow(p->alpha, step)) : 1;
}

static void adam(const optimizer_params *p, double rate, double factor, double *v) {
    v[STATE] = p->alpha * v[STATE] + (1.0 - p->alpha) * v[GRADIENT];
    v[SECOND_STATE] = p->beta * v[SECOND_STATE] + (1.0 - p->beta) * v[GRADIENT] * v[GRADIENT];
    v[WEIGHT] -= rate * factor * v[STATE] / (sqrt(v[SECOND_STATE]) + p->epsilon);
    v[WEIGHT] *= 1.0 - p->norm_coefficient_post;
}

static double momentum_factor(const optimizer_params *p, double step) {
    return step > 0 ? p->beta : 1;
}

static void momentum(const optimizer_params *p, double rate, double factor, double *v) {
    v[STATE] = p->alpha * v[STATE] + factor * v[GRADIENT];
    v[WEIGHT] -= rate * (p->mode ? v[GRADIENT] + p->alpha * v[STATE] : v[STATE]);
}

static size_t weight_count(const node *n) {
    return (n->input_count - FIRST_TENSOR) / ((const optimizer *)n->op->detail)->kinds;
}

static linnet_status *check_optimizer(const node *n) {
    size_t kinds = ((const optimizer *)n->op->detail)->kinds, count = weight_count(n);
    return n->input_count == FIRST_TENSOR + kinds * count && n->output_count == (kinds - 1) * count
               ? NULL
               : BAD_MODEL("it needs %zu inputs and %zu outputs for each weight", kinds, kinds - 1);
}

static linnet_status *infer_optimizer(op_call *c) {
    size_t count = weight_count(c->node);
    TRY(op_expect_scalar(c, RATE));
    TRY(op_expect_scalar(c, STEP));
    for (size_t i = 0; i < c->node->input_count - FIRST_TENSOR; i++) {
        const tensor *weight = c->in[FIRST_TENSOR + i % count];
        TRY(op_expect_broadcast(c->in[FIRST_TENSOR + i], weight));
        if (i < c->node->output_count)
            tensor_copy_shape(c->out[i], weight);
    }
    return NULL;
}

static linnet_status *run_optimizer(const op_call *c) {
    const optimizer *o = c->node->op->detail;
    const optimizer_params *p = c->params;
    double rate = real_at(c->in[RATE], 0), factor = o->factor(p, real_at(c->in[STEP], 0));
    for (size_t i = 0, count = weight_count(c->node); i < count; i++) {
        const tensor *weight = c->in[FIRST_TENSOR + i], *in[MOST_KINDS] = {0};
        for (size_t kind = GRADIENT; kind < o->kinds; kind++)
            in[kind] = c->in[FIRST_TENSOR + kind * count + i];
        walk w;
        walk_cursor at;
        walk_broadcast(&w, weight, weight->rank, in + GRADIENT, MOST_KINDS - GRADIENT, 0);
        for (walk_seek(&w, (range){0, tensor_count(weight)}, &at); walk_next(&w, &at, 1);) {
            double v[MOST_KINDS] = {number_at(weight, at.position)};
            for (size_t kind = GRADIENT; kind < MOST_KINDS && in[kind]; kind++)
                v[kind] = number_at(in[kind], at.offset[kind - GRADIENT]);
            v[GRADIENT] += p->norm_coefficient * v[WEIGHT];
            o->update(p, rate, factor, v);
            set_number(c->out[i], at.position, v[WEIGHT]);
            for (size_t kind = STATE; kind < MOST_KINDS && in[kind]; kind++)
                set_number(c->out[(kind - 1) * count + i], at.position, v[kind]);
        }
    }
    return NULL;
}

#define OPTIMIZER(kinds, factor, update, ...)                                                      \
    1, "fiT+>T+", TYPES_FLOAT, infer_optimizer, run_optimizer,                                     \
        .detail = &(const optimizer){kinds, factor, update}, .check = check_optimizer,             \
        .domain = "ai.onnx.preview.training",                                                      \
        PARAMS(optimizer_params, SETTING(norm_coefficient, 0), __VA_ARGS__)
#define SETTING(field, value) FLOAT_OR(optimizer_params, field, value)
#define NEEDED(field)                                                                              \
    { ATTRIBUTE(optimizer_params, field, ATTRIBUTE_FLOAT), .required = true }

const op *const optimizer_ops[] = {
    OP(Adagrad,
       OPTIMIZER(3, adagrad_factor, adagrad, SETTING(decay_factor, 0), SETTING(epsilon, 1e-6))),
    OP(Adam, OPTIMIZER(4, adam_factor, adam, SETTING(alpha, 0.9), SETTING(beta, 0.999),
                       SETTING(epsilon, 1e-6), SETTING(norm_coefficient_post, 0))),
    OP(Momentum, OPTIMIZER(3, momentum_factor, momentum, NEEDED(alpha), NEEDED(beta),
                           CHOICE(optimizer_params, mode, "standard|nesterov"))),
    NULL,
};

/* The element-wise nodes that can be the epilogue of a convolution or a product. */
#include "ops/fused.h"

#include "ops/params.h"

#include <math.h>

static bool clip_activation(const node *n, activation *a) {
    const tensor *bounds[2];
    for (size_t i = 0; i < 2; i++) {
        bounds[i] = n->inputs[i + 1] ? &n->inputs[i + 1]->t : NULL;
        if (bounds[i] && (!bounds[i]->known || tensor_count(bounds[i]) != 1))
            return false;
    }
    double limits[2];
    clip_limits(n, bounds[0], bounds[1], limits);
    *a = (activation){ACTIVATION_CLAMP, (float)limits[0], (float)limits[1]};
    return true;
}

bool activation_of(const node *n, activation *a) {
    static const struct {
        const char *op_type;
        activation_kind kind;
    } kinds[] = {
        {"Relu", ACTIVATION_CLAMP},
        {"LeakyRelu", ACTIVATION_LEAKY_RELU},
        {"HardSigmoid", ACTIVATION_HARD_SIGMOID},
        {"HardSwish", ACTIVATION_HARD_SWISH},
        {"Sigmoid", ACTIVATION_SIGMOID},
        {"Swish", ACTIVATION_SWISH},
        {"Tanh", ACTIVATION_TANH},
        {"Gelu", ACTIVATION_GELU},
        {"Erf", ACTIVATION_ERF},
        {"Exp", ACTIVATION_EXP},
        {"Sqrt", ACTIVATION_SQRT},
        {"Reciprocal", ACTIVATION_RECIPROCAL},
        {"Abs", ACTIVATION_ABS},
        {"Neg", ACTIVATION_NEGATE},
    };
    if (n->outputs[0]->t.type != LINNET_FLOAT32)
        return false;
    if (node_is(n, "Clip"))
        return clip_activation(n, a);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!node_is(n, kinds[i].op_type))
            continue;
        *a = (activation){kinds[i].kind, 0, INFINITY};
        const unary_params *p = n->params;
        if (n->op->params_size)
            *a = (activation){p->approximate ? ACTIVATION_GELU_TANH : a->kind, p->alpha, p->beta};
        return true;
    }
    return false;
}

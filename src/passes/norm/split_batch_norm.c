#include "passes/rewrite.h"

#include <math.h>

enum { INPUT, SCALE, BIAS, MEAN, VARIANCE, SLOTS };

static double factor_of(const node *n, size_t channel) {
    return real_at(&n->inputs[SCALE]->t, channel) / sqrt(real_at(&n->inputs[VARIANCE]->t, channel) +
                                                         ((const norm_params *)n->params)->epsilon);
}

static bool can_split(const node *n) {
    const norm_params *p = n->params;
    if (p->training_mode || !p->spatial)
        return false;
    for (size_t i = SCALE; i < SLOTS; i++)
        if (!n->inputs[i]->t.known || !tensor_same_shape(&n->inputs[i]->t, &n->inputs[SCALE]->t))
            return false;
    /* An infinite factor would meet the input and the mean apart, and give NaN. */
    for (size_t i = 0; i < tensor_count(&n->inputs[SCALE]->t); i++)
        if (!isfinite((float)factor_of(n, i)))
            return false;
    /* With free channels, the pair would broadcast where the original refuses. */
    const tensor *x = &n->inputs[INPUT]->t;
    return x->type == LINNET_FLOAT32 && x->rank >= 2 && !dim_is_symbolic(x->dims[1]);
}

static linnet_status *split(graph *g, node *n) {
    value *const *in = n->inputs, *factor, *offset, *result;
    tensor shape = {in[INPUT]->t.type, in[INPUT]->t.rank - 1};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis ? 1 : in[SCALE]->t.dims[0];
    TRY(graph_add_constant(g, &shape, NULL, &factor));
    TRY(graph_add_constant(g, &shape, NULL, &offset));
    for (size_t i = 0; i < tensor_count(&shape); i++) {
        double scale = factor_of(n, i);
        set_real(&factor->t, i, scale);
        set_real(&offset->t, i, real_at(&in[BIAS]->t, i) - real_at(&in[MEAN]->t, i) * scale);
    }
    TRY(add_binary(g, n, "Mul", in[INPUT], factor, &result));
    TRY(add_binary(g, n, "Add", result, offset, &result));
    replace_result(g, n, result);
    return NULL;
}

linnet_status *split_batch_norms(graph *g) {
    FOR_EACH_NODE (n, g)
        if (node_is(n, "BatchNormalization") && can_split(n))
            TRY(split(g, n));
    return NULL;
}

#include "lower.h"

enum { SQUARE = 32 };

/* Matrices of [rows, columns] become [columns, rows], a square at a time for the cache's sake. */
static void transpose(float *to, const char *from, size_t matrices, size_t rows, size_t columns) {
    for (size_t start = 0; start < matrices * rows * columns; start += rows * columns)
        for (size_t top = 0; top < rows; top += SQUARE)
            for (size_t column = 0; column < columns; column++)
                for (size_t row = top; row < min_size(top + SQUARE, rows); row++)
                    memcpy(to + start + column * rows + row,
                           from + (start + row * columns + column) * sizeof *to, sizeof *to);
}

/* Weight i belongs to channel i / run % channels. */
static void fold_scale(graph *g, node *n, const tensor *weights, size_t run) {
    value *scale = n->inputs[LINEAR_SCALE];
    float *w = weights->data;
    for (size_t i = 0; scale && i < tensor_count(weights); i += run) {
        float factor = (float)real_at(&scale->t, i / run % tensor_count(&scale->t));
        for (size_t j = i; j < i + run; j++)
            w[j] *= factor;
    }
    node_set_input(n, LINEAR_SCALE, NULL);
    graph_prune(g, scale);
}

static linnet_status *rearrange(graph *g, node *n, const tensor *shape, const size_t sizes[3],
                                size_t run) {
    value *old = n->inputs[LINEAR_WEIGHTS], *arranged;
    TRY(graph_add_constant(g, shape, NULL, &arranged));
    transpose(arranged->t.data, old->t.data, sizes[0], sizes[1], sizes[2]);
    fold_scale(g, n, &arranged->t, run);
    node_set_input(n, LINEAR_WEIGHTS, arranged);
    graph_prune(g, old);
    return NULL;
}

static linnet_status *arrange_filters(graph *g, node *n) {
    const tensor w = n->inputs[LINEAR_WEIGHTS]->t;
    size_t filters = (size_t)w.dims[0], channels = (size_t)w.dims[1],
           taps = tensor_span(&w, 2, w.rank);
    if (!w.known)
        return UNSUPPORTED("its weights are not a constant");
    return is_depthwise(n)
               ? rearrange(g, n, &w, (size_t[]){1, filters, taps}, 1)
               : rearrange(g, n, &w, (size_t[]){filters, channels, taps}, channels * taps);
}

/* Tensor cores want both factors to run along the sum. Shared weights stay shared. */
static linnet_status *arrange_matrix(graph *g, node *n) {
    const value *weights = n->inputs[LINEAR_WEIGHTS];
    const tensor w = weights->t;
    bool *transposed = &((linear_params *)n->params)->transposed;
    if (!w.known || w.rank != 2 || !tensor_count(&w) || !value_has_one_use(weights) ||
        (*transposed && !n->inputs[LINEAR_SCALE]))
        return NULL;
    if (*transposed)
        return rearrange(g, n, &w, (size_t[]){1, 1, tensor_count(&w)}, (size_t)w.dims[1]);
    *transposed = true;
    return rearrange(g, n, &(tensor){w.type, 2, .dims = {w.dims[1], w.dims[0]}},
                     (size_t[]){1, (size_t)w.dims[0], (size_t)w.dims[1]}, (size_t)w.dims[0]);
}

linnet_status *arrange_weights(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (n->op == &fused_conv_op)
            TRY(node_failure(n, arrange_filters(g, n)));
        else if (n->op == &fused_matmul_op)
            TRY(arrange_matrix(g, n));
    }
    return NULL;
}

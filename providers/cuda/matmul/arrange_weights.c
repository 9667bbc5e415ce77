#include "lower.h"

/* Element i of the arranged weights belongs to channel i / run. */
static linnet_status *fold_scale(graph *g, node *n, recipe *r, size_t run) {
    value *scale = n->inputs[LINEAR_SCALE];
    if (!scale)
        return NULL;
    r->scale_run = run;
    r->scale_count = tensor_count(&scale->t);
    NEED(r->parts[0].scale = region_copy(&g->memory, scale->t.data, r->scale_count, sizeof(float)));
    node_set_input(n, LINEAR_SCALE, NULL);
    graph_prune(g, scale);
    return NULL;
}

/* Transposes each matrix of `rows` by `columns`. */
static linnet_status *rearrange(graph *g, recipe_book *book, node *n, const tensor *shape,
                                size_t rows, size_t columns, size_t run) {
    recipe *r;
    TRY(derive_constant(g, book, n->inputs[LINEAR_WEIGHTS], shape, &r));
    r->rows = rows;
    r->columns = columns;
    TRY(fold_scale(g, n, r, run));
    replace_input(g, n, LINEAR_WEIGHTS, r->result);
    return NULL;
}

static linnet_status *arrange_filters(graph *g, recipe_book *book, node *n) {
    const tensor w = n->inputs[LINEAR_WEIGHTS]->t;
    size_t filters = (size_t)w.dims[0], channels = (size_t)w.dims[1],
           taps = tensor_span(&w, 2, w.rank);
    if (!is_constant(book, n->inputs[LINEAR_WEIGHTS]))
        return UNSUPPORTED("its weights are not a constant");
    return is_depthwise(n) ? rearrange(g, book, n, &w, filters, taps, 1)
                           : rearrange(g, book, n, &w, channels, taps, channels * taps);
}

/* Tensor cores want both factors to run along the sum. Shared weights stay shared. */
static linnet_status *arrange_matrix(graph *g, recipe_book *book, node *n) {
    value *weights = n->inputs[LINEAR_WEIGHTS];
    const tensor w = weights->t;
    bool *transposed = &((linear_params *)n->params)->transposed, scales = n->inputs[LINEAR_SCALE];
    if (!is_constant(book, weights) || w.rank != 2 || !tensor_count(&w) ||
        (scales ? !value_has_one_use(weights) : *transposed))
        return NULL;
    if (*transposed)
        return rearrange(g, book, n, &w, 1, 1, (size_t)w.dims[1]);
    *transposed = true;
    for (const recipe *r = book->latest; !scales && r; r = r->earlier)
        if (r->transpose_of == weights) {
            replace_input(g, n, LINEAR_WEIGHTS, r->result);
            return NULL;
        }
    TRY(rearrange(g, book, n, &(tensor){w.type, 2, .dims = {w.dims[1], w.dims[0]}},
                  (size_t)w.dims[0], (size_t)w.dims[1], (size_t)w.dims[0]));
    book->latest->transpose_of = scales ? NULL : weights;
    return NULL;
}

linnet_status *arrange_weights(graph *g, recipe_book *book) {
    FOR_EACH_NODE (n, g) {
        if (n->op == &fused_conv_op)
            TRY(node_failure(n, arrange_filters(g, book, n)));
        else if (n->op == &fused_matmul_op)
            TRY(arrange_matrix(g, book, n));
    }
    return NULL;
}

/* Constant folding. */
#include "passes/quantize/fuse.h"

/* A result much larger than what it is made from is cheaper to make on each run than to keep. */
enum { ALWAYS_FOLDED_BYTES = 1 << 20, GROWTH_LIMIT = 4 };

/* Results that each stay within that could still grow without end, one after another. */
static bool can_afford(graph *g, size_t growth) {
    enum { FREE_GROWTH = 64 << 20 };
    if (!g->foldable_bytes) {
        g->foldable_bytes = FREE_GROWTH;
        for (size_t i = 0; i < g->value_count; i++)
            g->foldable_bytes +=
                g->values[i]->t.known ? GROWTH_LIMIT * tensor_bytes(&g->values[i]->t) : 0;
    }
    if (growth > g->foldable_bytes - g->folded_bytes)
        return false;
    g->folded_bytes += growth;
    return true;
}

/* Whether only constants meet the value until one of at least its size does, as in w + a @ b * s.
 * All of that then folds into that one's place. */
static bool is_absorbed(const value *v, size_t bytes) {
    enum { MOST_STEPS = 4 };
    for (size_t step = 0; step < MOST_STEPS && v && value_has_one_use(v); step++) {
        const node *reader = v->uses->reader;
        size_t largest = 0;
        if (!reader->output_count)
            return false;
        for (size_t i = 0; i < reader->input_count; i++) {
            const value *x = reader->inputs[i];
            if (x && x != v && !x->t.known)
                return false;
            largest = max_size(largest, x && x != v ? tensor_bytes(&x->t) : 0);
        }
        if (largest >= bytes)
            return true;
        v = reader->outputs[0];
    }
    return false;
}

static bool is_worth_folding(graph *g, const node *n) {
    /* Providers look for these in front of a product, to keep its weights quantised. */
    if (is_dequantize(n) ||
        (IS_BUILT(pass_keep_half_weights) && g->keeps_half_weights && waits_to_widen(n)))
        return false;
    size_t read = 0, largest = 0, written = 0;
    for (size_t i = 0; i < n->input_count; i++) {
        if (n->inputs[i] && !n->inputs[i]->t.known)
            return false;
        size_t size = n->inputs[i] ? tensor_bytes(&n->inputs[i]->t) : 0;
        read += size;
        largest = max_size(largest, size);
    }
    for (size_t i = 0; i < n->output_count; i++) {
        if (n->outputs[i] && !has_fixed_shape(&n->outputs[i]->t))
            return false;
        written += n->outputs[i] ? tensor_bytes(&n->outputs[i]->t) : 0;
    }
    bool is_small = written <= max_size(ALWAYS_FOLDED_BYTES, GROWTH_LIMIT * read);
    return op_can_run_early(n) && (is_small || is_absorbed(n->outputs[0], written)) &&
           (written <= largest || can_afford(g, written - largest));
}

static linnet_status *evaluate(graph *g, node *n) {
    if (n->op->flags & OP_VIEW) {
        value *x = n->inputs[0], *y = n->outputs[0];
        y->memory = buffer_retain(x->memory);
        y->t.data = x->t.data;
        y->t.known = true;
        return NULL;
    }
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i])
            TRY(value_allocate(n->outputs[i]));
    op_call c;
    TRY(call_in_graph(g, n, &c));
    c.dims = NULL;
    if (!op_has_work(&c))
        return NULL;
    buffer *scratch = NULL;
    if (n->op->scratch_size)
        TRY(buffer_create(n->op->scratch_size(&c), &scratch));
    c.scratch = scratch ? scratch->data : NULL;
    linnet_status *status = op_run(&c);
    buffer_release(scratch);
    return status_blame_model(node_failure(n, status));
}

static bool has_numeric_contents(const value *v) {
    for (size_t i = 0; v->contents && i < tensor_count(&v->t); i++)
        if (dim_is_symbolic(v->contents[i]))
            return false;
    return v->contents;
}

linnet_status *fold_node(graph *g, node *n, bool *folded) {
    value *y = n->outputs[0];
    *folded = true;
    if (has_numeric_contents(y)) {
        TRY(value_allocate(y));
        store_ints(y->t.type, y->t.data, 0, y->contents, tensor_count(&y->t));
    } else if (is_worth_folding(g, n)) {
        TRY(evaluate(g, n));
    } else {
        *folded = false;
        return NULL;
    }
    graph_remove(g, n);
    return NULL;
}

linnet_status *force_fold(graph *g, node *n) {
    TRY(evaluate(g, n));
    graph_remove(g, n);
    return NULL;
}

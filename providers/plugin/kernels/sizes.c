#include "plugin/kernels/sizes.h"

enum { MOST_NUMBERS = 64 };

bool is_cheap_on_host(const node *n) {
    if (!runs_on_host(n) || reads_only_shapes(n))
        return runs_on_host(n);
    for (size_t i = 0; i < n->output_count; i++) {
        const value *y = n->outputs[i];
        if (y && (!has_fixed_shape(&y->t) || tensor_count(&y->t) > MOST_NUMBERS))
            return false;
    }
    return true;
}

bool follows_from_sizes(const node *n, const bool *is_size) {
    bool reads_sizes = false;
    for (size_t i = 0; i < n->input_count; i++) {
        const value *x = n->inputs[i];
        if (x && !x->t.known && !is_size[x->id])
            return false;
        reads_sizes |= x && is_size[x->id];
    }
    return reads_sizes && is_cheap_on_host(n);
}

void mark_sizes(const node *n, bool *is_size) {
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i])
            is_size[n->outputs[i]->id] = true;
}

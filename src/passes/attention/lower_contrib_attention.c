/* com.microsoft's Attention becomes its input projection, and attention over the result. */
#include "ops/attention/attention.h"
#include "passes/build.h"

#include <string.h>

static linnet_status *lower_attention(graph *g, node *n) {
    value *inputs[PROJECTED_SLOTS], *results[2] = {NULL};
    memcpy(inputs, n->inputs + 2, sizeof inputs);
    TRY(add_binary(g, n, "MatMul", n->inputs[0], n->inputs[1], &inputs[PROJECTED_INPUT]));
    TRY(add_addend(g, n, &inputs[PROJECTED_INPUT], n->inputs[2]));
    TRY(add_with_second_output(g, n, &projected_attention_op, inputs, PROJECTED_SLOTS, results));
    replace_outputs(g, n, results, COUNT_OF(results));
    return NULL;
}

linnet_status *lower_contrib_attention(graph *g) {
    FOR_EACH_NODE (n, g)
        if (node_is_contrib(n, "Attention"))
            TRY(lower_in_float32(g, n, lower_attention));
    return NULL;
}

/* Sum, Mean, and Max and Min of many inputs become nodes of two, which have tuned kernels. */
#include "passes/build.h"

static linnet_status *lower_variadic(graph *g, node *n, value **y) {
    const char *pairwise = node_is(n, "Sum") || node_is(n, "Mean") ? "Add" : n->op_type;
    *y = n->inputs[0];
    for (size_t i = 1; i < n->input_count; i++)
        TRY(add_binary(g, n, pairwise, *y, n->inputs[i], y));
    return add_with_number(g, n, "Div", *y, node_is(n, "Mean") ? (double)n->input_count : 1, y);
}

linnet_status *lower_variadics(graph *g) {
    FOR_EACH_NODE (n, g) {
        bool is_extreme = node_is(n, "Max") || node_is(n, "Min");
        if (!node_is(n, "Sum") && !node_is(n, "Mean") && !(is_extreme && n->input_count > 2))
            continue;
        value *y;
        TRY(lower_variadic(g, n, &y));
        replace_result(g, n, y);
    }
    return NULL;
}

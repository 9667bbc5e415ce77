/* A Gemm in float64 becomes a MatMul, which has a tuned kernel for that type. */
#include "passes/build.h"

static linnet_status *lower_double_gemm(graph *g, node *n, value **y) {
    const gemm_params *p = n->params;
    value *a = n->inputs[0], *b = n->inputs[1], *addend;
    if (p->transA)
        TRY(add_transpose(g, n, a, 2, (int[]){1, 0}, &a));
    if (p->transB)
        TRY(add_transpose(g, n, b, 2, (int[]){1, 0}, &b));
    TRY(add_binary(g, n, "MatMul", a, b, y));
    TRY(add_with_number(g, n, "Mul", *y, p->alpha, y));
    if (!n->inputs[2] || p->beta == 0)
        return NULL;
    TRY(add_with_number(g, n, "Mul", n->inputs[2], p->beta, &addend));
    return add_binary(g, n, "Add", *y, addend, y);
}

linnet_status *lower_double_gemms(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (!node_is(n, "Gemm") || n->outputs[0]->t.type != LINNET_FLOAT64 ||
            n->inputs[1]->t.rank != 2)
            continue;
        value *y;
        TRY(lower_double_gemm(g, n, &y));
        replace_result(g, n, y);
    }
    return NULL;
}

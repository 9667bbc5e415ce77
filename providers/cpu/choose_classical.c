#include "cpu/ml/row_blocks.h"

linnet_status *choose_classical(compiler *cc, node *n, const kernel **chosen, const void **state) {
    if (n->op->infer != infer_prediction)
        return choose_features(cc, n, chosen, state);
    const predictor *p = n->params;
    if (p->forest)
        return choose_trees(cc, n, chosen, state);
    return (p->linear ? choose_linear_model : choose_svm)(cc, n, chosen, state);
}

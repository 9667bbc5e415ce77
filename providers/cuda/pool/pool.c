/* Channels-last pools. */
#include "conv/window.h"

static linnet_status *launch_pool(const call *c) {
    window w;
    window_args a;
    TRY(window_of(&c->op, NULL, &w));
    TRY(describe_window(c, &w, &a));
    if (c->op.node->op == &fused_average_pool_op)
        a.pooling = ((const window_params *)c->op.params)->count_include_pad
                        ? POOL_MEAN_WITH_PADDING
                        : POOL_MEAN;
    return launch_in_fours(c, KERNEL_pool, KERNEL_pool4, &a);
}

const method pool_method = {launch_pool};

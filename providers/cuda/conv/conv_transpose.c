/* The second half of a ConvTranspose: the sum of where the taps of its product land. */
#include "conv/window.h"

/* spread_window describes a window over the output, so input and output sizes are swapped back. */
static linnet_status *launch_spread(const call *c) {
    window w;
    window_args a;
    TRY(spread_window(&c->op, &w));
    TRY(describe_window(c, &w, &a));
    for (int i = 0; i < WINDOW_AXES; i++) {
        a.axes[i].in = (int32_t)w.axes[i].out;
        a.axes[i].out = divisor_of((size_t)w.axes[i].in);
    }
    return launch_each(c, KERNEL_spread, a.count, &a);
}

const method spread_method = {launch_spread};

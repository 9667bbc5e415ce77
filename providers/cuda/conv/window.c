#include "conv/window.h"

/* Keeps the kernels' sums of positions, taps and pads within 32 bits. */
enum { FARTHEST_REACH = 1 << 28 };

linnet_status *describe_slide(const window_axis *x, slide *s) {
    if ((double)x->in + (double)x->before + (double)x->after + (double)x->out * (double)x->stride +
            (double)x->kernel * (double)x->dilation >
        FARTHEST_REACH)
        return UNSUPPORTED("its window reaches too far");
    *s = (slide){
        (int32_t)x->in,     (int32_t)x->kernel, (int32_t)x->stride,        (int32_t)x->dilation,
        (int32_t)x->before, (int32_t)x->after,  divisor_of((size_t)x->out)};
    return NULL;
}

linnet_status *describe_window(const call *c, const window *w, window_args *a) {
    const tensor *y = c->op.out[0];
    *a = (window_args){output_at(c, 0),
                       input_at(c, 0),
                       .type = (int)y->type,
                       .count = (uint32_t)tensor_count(y),
                       .channels = (uint32_t)w->channels,
                       .filters = divisor_of((size_t)y->dims[y->rank - 1])};
    for (int i = 0; i < WINDOW_AXES; i++)
        TRY(describe_slide(&w->axes[i], &a->axes[i]));
    return NULL;
}

linnet_status *launch_in_fours(const call *c, kernel_id one, kernel_id four, window_args *a) {
    bool takes_four = a->channels % 4 == 0;
    a->count /= takes_four ? 4 : 1;
    return launch_each(c, takes_four ? four : one, a->count, a);
}

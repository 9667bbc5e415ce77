/* The geometry of a sliding window, for convolutions and pools in either layout. */
#ifndef LINNET_OPS_WINDOW_H
#define LINNET_OPS_WINDOW_H

#include "ops/op.h"

enum { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID };

typedef struct {
    int auto_pad;
    int_list kernel_shape, strides, dilations, pads, output_padding, output_shape;
    int64_t group, ceil_mode, count_include_pad, storage_order, p;
    unsigned padded_axes; /* bits of the spatial axes whose pads include those of a Pad node */
} window_params;

#define WINDOW_ATTRIBUTES                                                                          \
    CHOICE(window_params, auto_pad, "NOTSET|SAME_UPPER|SAME_LOWER|VALID"),                         \
        INTS(window_params, kernel_shape), INTS(window_params, strides),                           \
        INTS(window_params, dilations), INTS(window_params, pads)

/* By `strides` and `pads` alone: `auto_pad` may still pad a kernel that is larger than 1. */
static inline bool window_is_unstrided_and_unpadded(const window_params *p) {
    for (size_t i = 0; i < p->strides.count; i++)
        if (p->strides.at[i] != 1)
            return false;
    for (size_t i = 0; i < p->pads.count; i++)
        if (p->pads.at[i] != 0)
            return false;
    return true;
}

enum { WINDOW_AXES = 3 };

typedef struct {
    dim in, out, kernel, stride, dilation, before, after;
} window_axis;

/* From the first tap to the last. */
static inline size_t window_reach(const window_axis *a) {
    return size_product((size_t)a->kernel - 1, (size_t)a->dilation);
}

/* Always depth, height and width: with fewer axes, the leading ones have size 1. */
typedef struct {
    dim batch, channels;
    int rank; /* of the real spatial axes */
    window_axis axes[WINDOW_AXES];
} window;

linnet_status *window_check(const node *n);
/* What the attributes say of each of any number of spatial axes. `in` and `out` are left 0. */
linnet_status *window_expect_axes(const window_params *p, int rank);
window_axis window_given_axis(const window_params *p, int rank, int index);
/* The window over the first input. `weights` is null for a pool. */
linnet_status *window_of(const op_call *c, const tensor *weights, window *w);
/* For ConvTranspose, whose output is the side that the window slides over: `in` and `out` swap. */
linnet_status *window_of_transposed(const op_call *c, const tensor *weights, window *w);
/* Sets `y` to the batch, these channels and the `out` sizes, in the node's layout. */
void window_result(const op_call *c, const window *w, dim channels, tensor *y);
void window_result_transposed(const op_call *c, window w, dim channels, tensor *y);

typedef struct {
    size_t in, out, kernel;
} window_volumes;

window_volumes window_volumes_of(const window *w);

/* The taps that land inside the input at one output position. Tap t reads `origin + t * dilation`.
 */
typedef struct {
    int64_t origin, begin, end;
} window_taps;

static inline window_taps window_taps_at(const window_axis *a, int64_t position) {
    window_taps taps = {position * a->stride - a->before, 0, a->kernel};
    if (taps.origin < 0)
        taps.begin = min_int((a->dilation - 1 - taps.origin) / a->dilation, a->kernel);
    if (taps.origin + (a->kernel - 1) * a->dilation >= a->in)
        taps.end = max_int((a->in - taps.origin + a->dilation - 1) / a->dilation, taps.begin);
    return taps;
}

/* How many output positions from this one on have all their taps inside the input. At least 1. */
static inline size_t window_run_at(const window_axis *a, int64_t position) {
    int64_t origin = position * a->stride - a->before,
            room = a->in - 1 - (a->kernel - 1) * a->dilation - origin;
    return origin < 0 || room < 0 ? 1 : (size_t)min_int(room / a->stride + 1, a->out - position);
}

/* Goes through the taps that land inside the input, for one output position of one image. */
typedef struct {
    window_taps taps[WINDOW_AXES];
    int64_t at[WINDOW_AXES];
    size_t count, left;
    size_t input, tap; /* flat positions in the input and in the kernel */
} window_cursor;

void window_seek(const window *w, size_t position, window_cursor *at);
bool window_next(const window *w, window_cursor *at);
/* How many taps from `origin` on land in the input or its padding. */
size_t window_padded_taps(const window_axis *a, int64_t origin);
/* What an average over the cursor's window divides by. */
size_t window_divisor(const window *w, const window_cursor *at, bool count_padding);

/* Shape rules that the fused operators share. */
linnet_status *infer_conv(op_call *c);
linnet_status *infer_pool(op_call *c);

#endif

#include "ops/window.h"

#include <inttypes.h>

static linnet_status *check_range(int_list list, const char *name, int64_t lowest) {
    for (size_t i = 0; i < list.count; i++)
        if (list.at[i] < lowest || list.at[i] > INT32_MAX)
            return BAD_MODEL("%s holds %" PRId64 ", which is out of range", name, list.at[i]);
    return NULL;
}

linnet_status *window_check(const node *n) {
    const window_params *p = n->params;
    TRY(check_range(p->kernel_shape, "kernel_shape", 1));
    TRY(check_range(p->strides, "strides", 1));
    TRY(check_range(p->dilations, "dilations", 1));
    TRY(check_range(p->pads, "pads", 0));
    TRY(check_range(p->output_padding, "output_padding", 0));
    return check_range(p->output_shape, "output_shape", 0);
}

static int64_t item_or(int_list list, int index, int64_t fallback) {
    return list.count ? list.at[index] : fallback;
}
static bool fits_rank(int_list list, int count) {
    return !list.count || list.count == (size_t)count;
}

linnet_status *window_expect_axes(const window_params *p, int rank) {
    return fits_rank(p->kernel_shape, rank) && fits_rank(p->strides, rank) &&
                   fits_rank(p->dilations, rank) && fits_rank(p->pads, 2 * rank) &&
                   fits_rank(p->output_padding, rank)
               ? NULL
               : INVALID("its attributes are not all for %d spatial axes", rank);
}

window_axis window_given_axis(const window_params *p, int rank, int index) {
    bool padded = p->auto_pad == PAD_AS_GIVEN;
    return (window_axis){.kernel = item_or(p->kernel_shape, index, 1),
                         .stride = item_or(p->strides, index, 1),
                         .dilation = item_or(p->dilations, index, 1),
                         .before = padded ? item_or(p->pads, index, 0) : 0,
                         .after = padded ? item_or(p->pads, rank + index, 0) : 0};
}

/* Fills in all but `out`. An input of unknown rank gets sizes that are not known yet. */
static linnet_status *read_window(const op_call *c, const tensor *weights, window *w) {
    const window_params *p = c->params;
    int rank = weights ? weights->rank - 2 : (int)p->kernel_shape.count;
    if (rank < 1)
        return INVALID("its kernel has no spatial axes");
    if (rank > WINDOW_AXES)
        return UNSUPPORTED("more than %d spatial axes are not supported", WINDOW_AXES);
    TRY(window_expect_axes(p, rank));
    tensor x = *c->in[0];
    if (x.rank == UNKNOWN_RANK)
        TRY(op_unknown_dims(c, &x, rank + 2));
    TRY(op_expect_rank(&x, rank + 2, rank + 2));
    bool last = c->node->channels_last;
    *w = (window){x.dims[0], x.dims[last ? rank + 1 : 1], rank};
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        int i = axis - (WINDOW_AXES - rank);
        window_axis *a = &w->axes[axis];
        *a = (window_axis){1, 1, 1, 1, 1, 0, 0};
        if (i < 0)
            continue;
        *a = window_given_axis(p, rank, i);
        a->in = x.dims[i + (last ? 1 : 2)];
        a->kernel = weights ? weights->dims[i + 2] : p->kernel_shape.at[i];
        if (dims_conflict(a->kernel, item_or(p->kernel_shape, i, a->kernel)) || a->kernel == 0 ||
            a->kernel > INT32_MAX)
            return INVALID("its weights do not have the shape of its kernel");
    }
    return NULL;
}

static dim reach_of(dim_pool *dims, const window_axis *a) {
    return dim_add(dims, dim_mul(dims, dim_sub(dims, a->kernel, 1), a->dilation), 1);
}

/* The input that `count` window positions cover. */
static dim cover_of(dim_pool *dims, const window_axis *a, dim count) {
    return dim_add(dims, dim_mul(dims, dim_sub(dims, count, 1), a->stride), reach_of(dims, a));
}

static void split_padding(dim_pool *dims, window_axis *a, dim total, bool extra_after) {
    dim half = dim_div(dims, total, 2);
    a->before = extra_after ? half : dim_sub(dims, total, half);
    a->after = dim_sub(dims, total, a->before);
}

/* ONNX Runtime and ONNX's shape rule round a pool's negative room towards zero, so a window that
 * overhangs by less than a stride still gives a result. Models rely on that for small inputs. */
static dim count_steps(const op_call *c, const window_axis *a, dim room, bool pool) {
    dim_pool *dims = c->dims;
    if (((const window_params *)c->params)->ceil_mode)
        return dim_div_up(dims, room, a->stride);
    if (!pool || a->stride == 1 || a->before + a->after >= reach_of(dims, a) - 1)
        return dim_div(dims, room, a->stride);
    return dim_add(dims, dim_div(dims, dim_max(dims, room, 0), a->stride),
                   dim_div_up(dims, dim_min(dims, room, 0), a->stride));
}

static linnet_status *slide(const op_call *c, window_axis *a, bool pool, bool was_padded) {
    const window_params *p = c->params;
    dim_pool *dims = c->dims;
    if (p->auto_pad == PAD_SAME_UPPER || p->auto_pad == PAD_SAME_LOWER) {
        a->out = dim_div_up(dims, a->in, a->stride);
        split_padding(dims, a, dim_max(dims, dim_sub(dims, cover_of(dims, a, a->out), a->in), 0),
                      p->auto_pad == PAD_SAME_UPPER);
        return NULL;
    }
    dim room = dim_sub(dims, dim_add(dims, a->in, a->before + a->after), reach_of(dims, a));
    a->out = dim_add(dims, count_steps(c, a, room, pool), 1);
    /* Rounding up never adds a window that starts in the padding. */
    if (p->ceil_mode)
        a->out =
            dim_min(dims, a->out, dim_div_up(dims, dim_add(dims, a->in, a->before), a->stride));
    if (dim_is_symbolic(a->out) || a->out > 0 ||
        (a->out == 0 && (pool || (a->in == 0 && !was_padded))))
        return NULL;
    return INVALID("its window does not fit in an input of shape %s", shape_text(c->in[0]).text);
}

linnet_status *window_of(const op_call *c, const tensor *weights, window *w) {
    TRY(read_window(c, weights, w));
    unsigned padded = ((const window_params *)c->params)->padded_axes;
    for (int i = 0; i < w->rank; i++)
        TRY(slide(c, &w->axes[WINDOW_AXES - w->rank + i], !weights, padded >> i & 1));
    return NULL;
}

linnet_status *window_of_transposed(const op_call *c, const tensor *weights, window *w) {
    const window_params *p = c->params;
    dim_pool *dims = c->dims;
    TRY(read_window(c, weights, w));
    if (p->output_shape.count && p->output_shape.count < (size_t)w->rank)
        return INVALID("output_shape has too few axes");
    for (int i = 0; i < w->rank; i++) {
        window_axis *a = &w->axes[WINDOW_AXES - w->rank + i];
        a->out = a->in;
        dim full = dim_add(dims, cover_of(dims, a, a->out), item_or(p->output_padding, i, 0));
        if (!p->output_shape.count && p->auto_pad != PAD_SAME_UPPER &&
            p->auto_pad != PAD_SAME_LOWER) {
            a->in = dim_sub(dims, full, a->before + a->after);
            continue;
        }
        a->in = item_or(p->output_shape, (int)p->output_shape.count - w->rank + i,
                        dim_mul(dims, a->out, a->stride));
        split_padding(dims, a, dim_max(dims, dim_sub(dims, full, a->in), 0),
                      p->auto_pad == PAD_SAME_UPPER);
    }
    return NULL;
}

void window_result(const op_call *c, const window *w, dim channels, tensor *y) {
    bool last = c->node->channels_last;
    y->rank = w->rank + 2;
    y->dims[0] = w->batch;
    y->dims[last ? w->rank + 1 : 1] = channels;
    for (int i = 0; i < w->rank; i++)
        y->dims[i + (last ? 1 : 2)] = w->axes[WINDOW_AXES - w->rank + i].out;
}

void window_result_transposed(const op_call *c, window w, dim channels, tensor *y) {
    for (int axis = 0; axis < WINDOW_AXES; axis++)
        w.axes[axis].out = w.axes[axis].in;
    window_result(c, &w, channels, y);
}

window_volumes window_volumes_of(const window *w) {
    window_volumes v = {1, 1, 1};
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        v.in *= (size_t)w->axes[axis].in;
        v.out *= (size_t)w->axes[axis].out;
        v.kernel *= (size_t)w->axes[axis].kernel;
    }
    return v;
}

void window_seek(const window *w, size_t position, window_cursor *at) {
    at->count = 1;
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        size_t out = (size_t)max_int(w->axes[axis].out, 1);
        at->taps[axis] =
            window_taps_at(&w->axes[axis], (int64_t)(position < out ? position : position % out));
        at->at[axis] = at->taps[axis].begin;
        at->count *= (size_t)(at->taps[axis].end - at->taps[axis].begin);
        position = position < out ? 0 : position / out;
    }
    at->left = at->count;
}

bool window_next(const window *w, window_cursor *at) {
    if (!at->left)
        return false;
    at->left--;
    at->input = at->tap = 0;
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const window_axis *a = &w->axes[axis];
        at->input = at->input * (size_t)a->in +
                    (size_t)(at->taps[axis].origin + at->at[axis] * a->dilation);
        at->tap = at->tap * (size_t)a->kernel + (size_t)at->at[axis];
    }
    for (int axis = WINDOW_AXES - 1; axis >= 0 && ++at->at[axis] == at->taps[axis].end; axis--)
        at->at[axis] = at->taps[axis].begin;
    return true;
}

size_t window_padded_taps(const window_axis *a, int64_t origin) {
    return (size_t)min_int(a->kernel, (a->in + a->after - origin + a->dilation - 1) / a->dilation);
}

size_t window_divisor(const window *w, const window_cursor *at, bool count_padding) {
    size_t count = count_padding ? 1 : at->count;
    for (int axis = 0; count_padding && axis < WINDOW_AXES; axis++)
        count *= window_padded_taps(&w->axes[axis], at->taps[axis].origin);
    return count;
}

/* Convolutions and pools, all channels-last. A 1x1 convolution is a matrix product, a depthwise one
 * has our own kernel, and the rest go to cuDNN. */
#include "steps/steps.h"

#include "passes/gpu_passes.h"

/* Keeps the kernels' sums of positions, taps and pads within 32 bits. */
enum { FARTHEST_REACH = 1 << 28 };

static linnet_status *describe_window(const call *c, const window *w, window_args *a) {
    const tensor *y = c->op.out[0];
    *a = (window_args){output_at(c, 0),
                       input_at(c, 0),
                       .type = (int)y->type,
                       .count = (uint32_t)tensor_count(y),
                       .channels = (uint32_t)w->channels,
                       .filters = divisor_of((size_t)y->dims[y->rank - 1])};
    for (int i = 0; i < WINDOW_AXES; i++) {
        const window_axis *x = &w->axes[i];
        if ((double)x->in + (double)x->before + (double)x->after +
                (double)x->out * (double)x->stride + (double)x->kernel * (double)x->dilation >
            FARTHEST_REACH)
            return UNSUPPORTED("its window reaches too far");
        a->axes[i] = (slide){
            (int32_t)x->in,     (int32_t)x->kernel, (int32_t)x->stride,        (int32_t)x->dilation,
            (int32_t)x->before, (int32_t)x->after,  divisor_of((size_t)x->out)};
    }
    return NULL;
}

static linnet_status *launch_in_fours(const call *c, kernel_id one, kernel_id four,
                                      window_args *a) {
    bool takes_four = a->channels % 4 == 0;
    a->count /= takes_four ? 4 : 1;
    return launch_each(c, takes_four ? four : one, a->count, a);
}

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

/* Its window slides over the output, so the two sides swap back here. */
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

/* ---- Convolutions ---- */

static bool all_are(int_list list, int64_t number) {
    for (size_t i = 0; i < list.count; i++)
        if (list.at[i] != number)
            return false;
    return true;
}

static bool is_pointwise(const node *n) {
    const window_params *p = n->params;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return !is_depthwise(n) && p->group == 1 && tensor_span(w, 2, w->rank) == 1 &&
           all_are(p->strides, 1) && all_are(p->pads, 0);
}

static linnet_status *load_conv(executable *e, const node *n) {
    if (is_depthwise(n))
        return NULL;
    return is_pointwise(n) ? start_blas(e) : start_dnn(e);
}

typedef struct {
    window window;
    conv_problem problem;
    const library_plan *library; /* null for our own kernels */
    size_t padded_bytes;         /* of the input's padded copy, which starts the scratch; or 0 */
} conv_plan;

/* cuDNN's fast engines pad both sides alike. Where that gives other windows, it gets a padded copy.
 */
static void describe_conv(const call *c, conv_plan *p) {
    const window *w = &p->window;
    const tensor *weights = c->op.in[LINEAR_WEIGHTS];
    conv_problem *q = &p->problem;
    bool is_even = true;
    *q = (conv_problem){weights->type, w->batch, w->channels, weights->dims[0], weights->dims[1]};
    for (const window_axis *a = w->axes; a < w->axes + WINDOW_AXES; a++) {
        int64_t slack = a->in + 2 * a->before - (a->kernel - 1) * a->dilation - 1;
        is_even &= slack >= 0 && slack / a->stride + 1 == a->out;
    }
    size_t padded = size_product((size_t)w->batch, (size_t)w->channels);
    for (int i = 0; i < WINDOW_AXES; i++) {
        const window_axis *a = &w->axes[i];
        q->in[i] = is_even ? a->in : a->before + a->in + a->after;
        q->padding[i] = is_even ? a->before : 0;
        q->out[i] = a->out;
        q->kernel[i] = a->kernel;
        q->stride[i] = a->stride;
        q->dilation[i] = a->dilation;
        padded = size_product(padded, (size_t)q->in[i]);
    }
    if (!is_even)
        p->padded_bytes = round_up(padded * linnet_type_size(weights->type), PLACEMENT_UNIT);
}

static linnet_status *choose_engine(call *c, conv_plan *p) {
    conv_problem *q = &p->problem;
    /* cuDNN's compiled engines fuse a bias, and with it a residual. Their ReLU may turn NaN into 0:
     * only the last resort among them has the note STRICT_NAN_PROP. */
    q->has_bias = c->in[LINEAR_BIAS] != NULL;
    q->has_residual = q->has_bias && c->in[LINEAR_RESIDUAL];
    TRY(plan_convolution(c->e, q, &p->library));
    if (!p->library->is_usable) {
        q->has_bias = q->has_residual = 0;
        TRY(plan_convolution(c->e, q, &p->library));
    }
    if (!p->library->is_usable) {
        p->library = NULL;
        return NULL;
    }
    c->calls_library = true;
    c->scratch = p->padded_bytes + p->library->workspace;
    c->means = q->has_bias ? "cuDNN, fused" : "cuDNN";
    return NULL;
}

static linnet_status *prepare_conv(call *c) {
    const tensor *w = c->op.in[LINEAR_WEIGHTS];
    if (is_pointwise(c->op.node))
        return prepare_product(c, &(tensor){w->type, 2, .dims = {w->dims[0], w->dims[1]}}, true);
    conv_plan *p = c->memo = REGION_NEW(&c->plan->memory, conv_plan, 1);
    NEED(p);
    TRY(window_of(&c->op, w, &p->window));
    c->flops = 2.0 * (double)tensor_count(c->op.out[0]) * (double)tensor_span(w, 1, w->rank);
    c->means = is_depthwise(c->op.node) ? "depthwise" : "direct";
    if (is_depthwise(c->op.node) || !tensor_count(c->op.in[LINEAR_INPUT]))
        return NULL;
    describe_conv(c, p);
    return p->padded_bytes > INT32_MAX ? NULL : choose_engine(c, p);
}

/* A sum over windows of one pixel. */
static linnet_status *launch_padding(const call *c, const conv_plan *p, window_args a) {
    a.y = scratch_at(c);
    a.pooling = POOL_SUM;
    a.filters = divisor_of(a.channels);
    a.count = (uint32_t)p->window.batch * a.channels;
    for (int i = 0; i < WINDOW_AXES; i++) {
        a.axes[i].kernel = a.axes[i].stride = 1;
        a.axes[i].out = divisor_of((size_t)p->problem.in[i]);
        a.count *= a.axes[i].out.size;
    }
    return launch_in_fours(c, KERNEL_pool, KERNEL_pool4, &a);
}

static linnet_status *launch_engine(const call *c, const conv_plan *p, window_args *a) {
    const conv_problem *q = &p->problem;
    void *tensors[DNN_TENSORS] = {[DNN_X] = p->padded_bytes ? scratch_at(c) : (void *)a->x,
                                  [DNN_WEIGHTS] = (void *)a->weights,
                                  [DNN_BIAS] = q->has_bias ? (void *)a->then.bias : NULL,
                                  [DNN_Y] = a->y,
                                  [DNN_RESIDUAL] =
                                      q->has_residual ? (void *)a->then.residual : NULL};
    if (p->padded_bytes)
        TRY(launch_padding(c, p, *a));
    TRY(run_dnn(c, p->library, tensors,
                p->library->workspace ? scratch_at(c) + p->padded_bytes : NULL));
    if (q->has_bias)
        a->then.bias = a->then.residual = NULL;
    return launch_finish(c, &a->then, false);
}

static linnet_status *launch_conv(const call *c) {
    if (is_pointwise(c->op.node))
        return launch_product(c);
    const conv_plan *p = c->memo;
    window_args a;
    TRY(describe_window(c, &p->window, &a));
    TRY(epilogue_of(c, &a.then));
    a.weights = input_at(c, LINEAR_WEIGHTS);
    a.group_channels = (uint32_t)c->op.in[LINEAR_WEIGHTS]->dims[1];
    a.group_filters = a.filters.size / (uint32_t)((const window_params *)c->op.params)->group;
    if (is_depthwise(c->op.node))
        return launch_in_fours(c, KERNEL_depthwise, KERNEL_depthwise4, &a);
    return p->library ? launch_engine(c, p, &a) : launch_each(c, KERNEL_convolve, a.count, &a);
}

const method conv_method = {launch_conv, prepare_conv, load_conv};

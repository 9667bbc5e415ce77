/* Channels-last convolutions: by cuBLASLt, by cuDNN, or by our own kernels. */
#include "claim.h"
#include "conv/window.h"
#include "lower.h"

#include <math.h>

/* ---- 1x1, as a matrix product ---- */

bool is_pointwise(const node *n) {
    const window_params *p = n->params;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return !is_depthwise(n) && p->group == 1 && tensor_span(w, 2, w->rank) == 1 &&
           window_is_unstrided_and_unpadded(p);
}

static linnet_status *prepare_pointwise(call *c) {
    const tensor *w = c->op.in[LINEAR_WEIGHTS];
    return prepare_product(c, &(tensor){w->type, 2, .dims = {w->dims[0], w->dims[1]}}, true);
}

const method pointwise_method = {launch_product, prepare_pointwise, load_blas_for,
                                 .accepts = is_pointwise};

/* ---- Our own kernels ---- */

typedef struct {
    window window;
    conv_problem problem;
    const library_plan *library; /* this and `problem` are cuDNN's */
    size_t padded_bytes;         /* of the input's padded copy, which starts the scratch; or 0 */
    bool takes_strips;
} conv_plan;

static linnet_status *prepare_window(call *c, const char *variant) {
    const tensor *w = c->op.in[LINEAR_WEIGHTS];
    conv_plan *p = c->state = REGION_NEW(&c->plan->memory, conv_plan, 1);
    NEED(p);
    c->flops = 2.0 * (double)tensor_count(c->op.out[0]) * (double)tensor_span(w, 1, w->rank);
    c->variant = variant;
    return window_of(&c->op, w, &p->window);
}

static linnet_status *describe_arguments(const call *c, window_args *a) {
    TRY(describe_window(c, &((const conv_plan *)c->state)->window, a));
    a->weights = input_at(c, LINEAR_WEIGHTS);
    a->group_channels = (uint32_t)c->op.in[LINEAR_WEIGHTS]->dims[1];
    a->group_filters = a->filters.size / (uint32_t)((const window_params *)c->op.params)->group;
    return epilogue_of(c, &a->then);
}

/* A strip saves loads, but takes longer than a pixel, which shows if the GPU is not full. */
static bool suits_strips(const call *c, const window *w) {
    const window_axis *across = &w->axes[2];
    size_t threads = tensor_count(c->op.out[0]) / 4 / STRIP_PIXELS;
    bool fills_gpu = threads >= c->e->gpu->multiprocessors * BLOCK_THREADS;
    return c->op.out[0]->rank <= 4 && w->channels % 4 == 0 && across->dilation == 1 &&
           across->stride <= 2 &&
           (across->kernel == 3 ? fills_gpu : across->kernel == 5 || across->kernel == 7);
}

static linnet_status *prepare_depthwise(call *c) {
    TRY(prepare_window(c, "depthwise"));
    conv_plan *p = c->state;
    p->takes_strips = suits_strips(c, &p->window);
    c->variant = p->takes_strips ? "depthwise strips" : c->variant;
    return NULL;
}

static linnet_status *launch_depthwise(const call *c) {
    window_args a;
    TRY(describe_arguments(c, &a));
    if (!((const conv_plan *)c->state)->takes_strips)
        return launch_in_fours(c, KERNEL_depthwise, KERNEL_depthwise4, &a);
    a.out_width = a.axes[2].out.size;
    a.axes[2].out = divisor_of(divide_up(a.out_width, STRIP_PIXELS));
    a.count = a.count / 4 / a.out_width * a.axes[2].out.size;
    return launch_each(c, KERNEL_depthwise_strip, a.count, &a);
}

const method depthwise_method = {launch_depthwise, prepare_depthwise, .accepts = is_depthwise};

static linnet_status *prepare_direct(call *c) {
    return prepare_window(c, "direct");
}

static linnet_status *launch_direct(const call *c) {
    window_args a;
    TRY(describe_arguments(c, &a));
    return launch_each(c, KERNEL_convolve, a.count, &a);
}

const method direct_conv_method = {launch_direct, prepare_direct};

/* ---- cuDNN ---- */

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
    c->declined = !p->library->is_usable;
    if (c->declined)
        return NULL;
    c->calls_library = true;
    c->scratch = p->padded_bytes + p->library->workspace;
    c->variant = q->has_bias ? "cuDNN, fused" : "cuDNN";
    return NULL;
}

static linnet_status *prepare_engine(call *c) {
    TRY(prepare_window(c, "cuDNN"));
    conv_plan *p = c->state;
    c->declined = !tensor_count(c->op.in[LINEAR_INPUT]);
    if (c->declined)
        return NULL;
    describe_conv(c, p);
    c->declined = p->padded_bytes > INT32_MAX;
    return c->declined ? NULL : choose_engine(c, p);
}

/* Makes the padded copy with the pool kernel, as a sum over windows of one pixel. */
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

static linnet_status *launch_engine(const call *c) {
    const conv_plan *p = c->state;
    window_args a;
    TRY(describe_arguments(c, &a));
    const conv_problem *q = &p->problem;
    void *tensors[DNN_TENSORS] = {[DNN_X] = p->padded_bytes ? scratch_at(c) : (void *)a.x,
                                  [DNN_WEIGHTS] = (void *)a.weights,
                                  [DNN_BIAS] = q->has_bias ? (void *)a.then.bias : NULL,
                                  [DNN_Y] = a.y,
                                  [DNN_RESIDUAL] =
                                      q->has_residual ? (void *)a.then.residual : NULL};
    if (p->padded_bytes)
        TRY(launch_padding(c, p, a));
    TRY(run_dnn(c, p->library, tensors,
                p->library->workspace ? scratch_at(c) + p->padded_bytes : NULL));
    if (q->has_bias)
        a.then.bias = a.then.residual = NULL;
    return launch_finish(c, &a.then, false);
}

static linnet_status *load_engine(executable *e, const node *n) {
    (void)n;
    return start_dnn(e);
}

const method dnn_conv_method = {launch_engine, prepare_engine, load_engine, .may_decline = true};

/* ---- Claiming ---- */

static bool is_filled_constant(const linnet_value *v) {
    for (int axis = 0; v->data && axis < v->rank; axis++)
        if (!v->dims[axis])
            return false;
    return v->data;
}

static bool is_finite(const tensor *t) {
    double some[CHUNK];
    bool finite = true;
    for (size_t first = 0, total = tensor_count(t); first < total; first += CHUNK) {
        size_t count = min_size(CHUNK, total - first);
        load_reals(some, t->type, t->data, first, 1, count);
        for (size_t i = 0; i < count; i++)
            finite &= isfinite(some[i]) != 0;
    }
    return finite;
}

/* Kernels may skip the padding, whose zeros an infinite weight would turn into NaN. */
const char *conv_objection(const linnet_node *n) {
    if (!is_filled_constant(n->inputs[1]))
        return "its weights are not a constant";
    tensor weights = constant_of(n->inputs[1]);
    return is_finite(&weights) ? NULL : "a weight is not finite";
}

const char *transposed_objection(const linnet_node *n) {
    return int_of(n, "group", 1) == 1 ? conv_objection(n) : "it has groups";
}

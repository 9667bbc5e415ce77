/* DeformConv: a convolution whose taps move by offsets that come from data. */
#include "ops/conv/deform.h"

static linnet_status *expect_per_tap(const op_call *c, size_t input, dim each, const char *what) {
    const tensor *weights = c->in[DEFORM_WEIGHTS];
    tensor like = *c->out[0];
    like.dims[1] =
        dim_mul(c->dims, dim_mul(c->dims, each, ((const deform_params *)c->params)->offset_group),
                dim_product(c->dims, weights->dims, 2, weights->rank));
    return expect_shape(c->in[input], &like, what);
}

static linnet_status *infer_deform(op_call *c) {
    int64_t groups = ((const deform_params *)c->params)->offset_group;
    op_call as_conv = *c;
    as_conv.in = (tensor *[]){c->in[DEFORM_INPUT], c->in[DEFORM_WEIGHTS], NULL};
    TRY(infer_conv(&as_conv));
    TRY(op_expect_vector(c, DEFORM_BIAS, c->out[0]->dims[1]));
    dim channels = c->in[DEFORM_INPUT]->dims[1];
    if (groups < 1 || (!dim_is_symbolic(channels) && channels % groups))
        return INVALID("the channels do not divide into %" PRId64 " offset groups", groups);
    TRY(expect_per_tap(c, DEFORM_OFFSETS, c->out[0]->rank - 2, "the offsets"));
    return expect_per_tap(c, DEFORM_MASK, 1, "the mask");
}

linnet_status *deformation_of(const op_call *c, deformation *d) {
    const deform_params *p = c->params;
    const tensor *weights = c->in[DEFORM_WEIGHTS];
    TRY(window_of(c, weights, &d->window));
    d->volumes = window_volumes_of(&d->window);
    d->groups = (size_t)p->window.group;
    d->offset_groups = (size_t)p->offset_group;
    d->depth = (size_t)weights->dims[1];
    d->filters = (size_t)weights->dims[0] / d->groups;
    d->sharing = (size_t)d->window.channels / d->offset_groups;
    return NULL;
}

size_t deformed_taps(const op_call *c, const deformation *d, size_t channel, size_t tap,
                     size_t position, pixel_tap corners[DEFORM_CORNERS]) {
    size_t axes = (size_t)d->window.rank, out = d->volumes.out,
           plane = channel / d->sharing * d->volumes.kernel + tap, count = 1;
    const window_axis *first = d->window.axes + WINDOW_AXES - axes;
    double places[WINDOW_AXES] = {0};
    for (size_t i = axes, rest = position; i--;
         rest /= (size_t)first[i].out, tap /= (size_t)first[i].kernel)
        places[i] = (double)((int64_t)rest % first[i].out * first[i].stride - first[i].before +
                             (int64_t)tap % first[i].kernel * first[i].dilation) +
                    number_at(c->in[DEFORM_OFFSETS], (plane * axes + i) * out + position);
    corners[0] = (pixel_tap){
        0, c->in[DEFORM_MASK] ? number_at(c->in[DEFORM_MASK], plane * out + position) : 1};
    for (size_t i = 0; i < axes; i++) {
        pixel_tap more[2];
        size_t added = linear_taps(more, places[i], first[i].in);
        count = multiply_taps(corners, count, more, added, (size_t)first[i].in);
    }
    return count;
}

static size_t deform_scratch(const op_call *c) {
    const tensor *weights = c->in[DEFORM_WEIGHTS];
    return size_product(tensor_span(weights, 1, weights->rank), sizeof(double));
}

/* What one group's filters see at a position, in the order of their weights. */
static void sample_patch(const op_call *c, const deformation *d, size_t first, size_t position,
                         double *patch) {
    pixel_tap corners[DEFORM_CORNERS];
    for (size_t tap = 0, count = 0; d->depth && tap < d->volumes.kernel; tap++) {
        for (size_t i = 0; i < d->depth; i++) {
            if (!i || (first + i) % d->sharing == 0)
                count = deformed_taps(c, d, first + i, tap, position, corners);
            sum_taps(c->in[DEFORM_INPUT], (first + i) * d->volumes.in, 0, 1, corners, count,
                     patch + i * d->volumes.kernel + tap);
        }
    }
}

static linnet_status *run_deform(const op_call *c) {
    deformation d;
    TRY(deformation_of(c, &d));
    size_t length = d.depth * d.volumes.kernel;
    double *patch = c->scratch;
    for (size_t at = 0; at < (size_t)d.window.batch * d.groups * d.volumes.out && !stop_due();
         at++) {
        size_t group = at / d.volumes.out, position = at % d.volumes.out;
        sample_patch(c, &d, group * d.depth, position, patch);
        for (size_t i = 0, filter = group % d.groups * d.filters;
             i < d.filters && !stop_due_at(i, length); i++, filter++) {
            double total = c->in[DEFORM_BIAS] ? number_at(c->in[DEFORM_BIAS], filter) : 0;
            for (size_t j = 0; j < length; j++)
                total += patch[j] * number_at(c->in[DEFORM_WEIGHTS], filter * length + j);
            set_number(c->out[0], (group * d.filters + i) * d.volumes.out + position, total);
        }
    }
    return NULL;
}

const op *const deform_ops[] = {
    OP(DeformConv, 19, "TTT?TT>T", TYPES_FLOAT, infer_deform, run_deform, .check = window_check,
       .scratch_size = deform_scratch,
       PARAMS(deform_params, WINDOW_ATTRIBUTES, INT_OR(window_params, group, 1),
              INT_OR(deform_params, offset_group, 1))),
    NULL,
};

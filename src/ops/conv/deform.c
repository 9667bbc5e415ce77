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

static size_t deformed_taps(const op_call *c, const deformation *d, size_t channel, size_t tap,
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

static void find_in_plane(const op_call *c, const deformation *d, size_t channel, size_t tap,
                          range positions, deformed_tap *found) {
    const window_axis h = d->window.axes[1], w = d->window.axes[2];
    const tensor offsets = *c->in[DEFORM_OFFSETS], *mask = c->in[DEFORM_MASK];
    size_t plane = (channel / d->sharing * d->volumes.kernel + tap) * d->volumes.out,
           out = d->volumes.out;
    int64_t row = (int64_t)positions.begin / w.out, column = (int64_t)positions.begin % w.out,
            top = (int64_t)tap / w.kernel * h.dilation - h.before,
            left = (int64_t)tap % w.kernel * w.dilation - w.before;
    for (size_t at = positions.begin; at < positions.end; at++, found++) {
        found->count = bilinear_taps(
            found->corners, (double)(top + row * h.stride) + number_at(&offsets, 2 * plane + at),
            (double)(left + column * w.stride) + number_at(&offsets, 2 * plane + out + at), h.in,
            w.in, mask ? number_at(mask, plane + at) : 1);
        if (++column < w.out)
            continue;
        column = 0;
        row++;
    }
}

void find_deformed_taps(const op_call *c, const deformation *d, size_t channel, size_t tap,
                        range positions, deformed_tap *found) {
    if (d->window.rank == 2)
        find_in_plane(c, d, channel, tap, positions, found);
    else
        for (size_t at = positions.begin; at < positions.end; at++, found++)
            found->count = deformed_taps(c, d, channel, tap, at, found->corners);
}

size_t patches_size(const op_call *c) {
    const tensor *weights = c->in[DEFORM_WEIGHTS];
    return size_product(tensor_span(weights, 1, weights->rank),
                        DEFORMED_POSITIONS * sizeof(double));
}

void sample_patches(const op_call *c, const deformation *d, size_t group, range positions,
                    double *patches) {
    const tensor x = *c->in[DEFORM_INPUT];
    size_t count = positions.end - positions.begin, first = group * d->depth, plane = d->volumes.in,
           leap = d->volumes.kernel * count;
    deformed_tap found[DEFORMED_POSITIONS];
    for (size_t tap = 0; d->depth && tap < d->volumes.kernel && !stop_due(); tap++)
        for (size_t i = 0, some; i < d->depth; i += some) {
            size_t shared = (first + i) % d->sharing;
            double *row = patches + i * leap + tap * count;
            some = min_size(min_size(TAP_CHANNELS, d->depth - i), d->sharing - shared);
            if (!i || !shared)
                find_deformed_taps(c, d, first + i, tap, positions, found);
            for (size_t at = 0; at < count; at++) {
                double sums[TAP_CHANNELS];
                sum_taps(&x, (first + i) * plane, plane, some, found[at].corners, found[at].count,
                         sums);
#pragma GCC unroll 4
                for (size_t j = 0; j < TAP_CHANNELS; j++)
                    if (j < some)
                        row[j * leap + at] = sums[j];
            }
        }
}

static void apply_filter(const op_call *c, const deformation *d, size_t filter, size_t count,
                         double *totals) {
    size_t length = d->depth * d->volumes.kernel;
    for (size_t at = 0; at < count; at++)
        totals[at] = c->in[DEFORM_BIAS] ? number_at(c->in[DEFORM_BIAS], filter) : 0;
    for (size_t i = 0; i < length; i++) {
        double weight = number_at(c->in[DEFORM_WEIGHTS], filter * length + i);
        for (size_t at = 0; at < count; at++)
            totals[at] += weight * ((const double *)c->scratch)[i * count + at];
    }
}

static linnet_status *run_deform(const op_call *c) {
    deformation d;
    TRY(deformation_of(c, &d));
    const tensor *y = c->out[0];
    for (size_t group = 0; group < (size_t)d.window.batch * d.groups && !stop_due(); group++)
        for (size_t at = 0, count; at < d.volumes.out && !stop_due(); at += count) {
            count = min_size(DEFORMED_POSITIONS, d.volumes.out - at);
            sample_patches(c, &d, group, (range){at, at + count}, c->scratch);
            for (size_t i = 0; i < d.filters && !stop_due(); i++) {
                double totals[DEFORMED_POSITIONS];
                apply_filter(c, &d, group % d.groups * d.filters + i, count, totals);
                store_reals(y->type, y->data, (group * d.filters + i) * d.volumes.out + at, totals,
                            count);
            }
        }
    return NULL;
}

const op *const deform_ops[] = {
    OP(DeformConv, 19, "TTT?TT>T", TYPES_FLOAT, infer_deform, run_deform, .check = window_check,
       .scratch_size = patches_size,
       PARAMS(deform_params, WINDOW_ATTRIBUTES, INT_OR(window_params, group, 1),
              INT_OR(deform_params, offset_group, 1))),
    NULL,
};

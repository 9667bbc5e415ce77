/* FusedConv as a matrix product for each group, with pixels as rows. Channels are last, so a 1x1
 * convolution reads its input in place. Others read it through a table of where each tap is, or
 * gather one cache-sized block of windows at a time. */
#include "cpu/conv/conv.h"
#include "cpu/microkernels/reduce/reduce.h"

#include "cpu/conv/winograd_tiles.h"
#include "cpu/matmul/paired.h"
#include "cpu/registry.h"
#include "ops/built.h"

#include <math.h>
#include <string.h>

enum { CROWDED_FLOATS = 256 };

weight_source conv_weights(const node *n, const tensor *w) {
    const value *scale = n->inputs[LINEAR_SCALE];
    size_t groups = (size_t)((const window_params *)n->params)->group;
    size_t filters = (size_t)w->dims[0] / groups, depth = (size_t)w->dims[1],
           taps = tensor_span(w, 2, w->rank);
    return (weight_source){w->data, groups,       taps,
                           depth,   filters,      filters * depth * taps,
                           taps,    depth * taps, scale ? scale->t.data : NULL,
                           filters};
}

double conv_flops(const op_call *c) {
    const tensor *w = c->in[LINEAR_WEIGHTS];
    return 2.0 * (double)tensor_count(c->out[0]) * (double)tensor_span(w, 1, w->rank);
}

static bool reads_in_place(const window *w) {
    for (int axis = 0; axis < WINDOW_AXES; axis++) {
        const window_axis *a = &w->axes[axis];
        if (a->kernel != 1 || a->stride != 1 || a->in != a->out)
            return false;
    }
    return true;
}

/* Of `count` pixels whose tap reads column `first` and on, those for which that is in the image. */
static range pixels_inside(const window_axis *a, int64_t first, size_t count) {
    int64_t begin = first < 0 ? (a->stride - 1 - first) / a->stride : 0,
            end = (a->in - first + a->stride - 1) / a->stride;
    return (range){(size_t)begin, (size_t)clamp_int(end, 0, (int64_t)count)};
}

/* The share of all windows' taps that land in the image. */
static double share_inside(const window *w) {
    double share = 1;
    for (const window_axis *a = w->axes; a < w->axes + WINDOW_AXES; a++) {
        double count = 0;
        for (int64_t tap = 0; tap < a->kernel; tap++) {
            range inside = pixels_inside(a, tap * a->dilation - a->before, (size_t)a->out);
            count += (double)(max_size(inside.end, inside.begin) - inside.begin);
        }
        share *= count / ((double)a->kernel * (double)a->out);
    }
    return share;
}

/* A copy makes short taps into one long row, and packs together pixels that lie so far apart that
 * they would crowd a few sets of the cache. Many filters make either worth its cost. But only a
 * table lets padding be skipped. */
static bool is_worth_gathering(const conv_plan *p) {
    size_t apart = (size_t)(p->window.channels * p->window.axes[2].stride);
    if (p->weights.matrices == 1 && p->weights.depth < LINE_FLOATS)
        return true;
    return p->weights.columns >= COLUMNS_WORTH_A_COPY &&
           (apart > CROWDED_FLOATS || (p->shape.paired && p->shape.rows >= FEWEST_PAIRED_ROWS)) &&
           share_inside(&p->window) > 0.75;
}

static linnet_status *plan_conv(const op_call *c, step_needs *needs) {
    const linear_state *state = c->state;
    conv_plan *p = c->plan;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &p->window));
    p->weights = conv_weights(c->node, c->in[LINEAR_WEIGHTS]);
    size_t pixels = tensor_span(c->out[0], 0, c->out[0]->rank - 1);
    p->shape = (gemm_shape){state->weights.gemm,
                            p->weights.matrices,
                            pixels,
                            p->weights.columns,
                            p->weights.taps * p->weights.depth,
                            .paired = state->weights.paired};
    if (!reads_in_place(&p->window)) {
        p->shape.gathers = p->shape.gemm->pack_a || is_worth_gathering(p);
        p->shape.taps = p->shape.gathers ? 0 : p->weights.taps;
    }
    gemm_plan(state->target, c->team->size, &p->shape);
    gemm_needs(c, &p->shape, state->weights.data ? NULL : &p->weights, needs);
    needs->takes_out_stride = !c->in[LINEAR_RESIDUAL];
    return NULL;
}

static void locate_group(const gemm_job *job, size_t group, gemm_operands *o) {
    const op_call *c = job->call;
    const conv_plan *p = c->plan;
    size_t first = group * p->shape.columns;
    *o = (gemm_operands){
        .a = floats_of(c->in[LINEAR_INPUT]) + group * p->weights.depth,
        .packed_b =
            job->packed_b + group * packed_size(p->shape.gemm, p->shape.depth, p->shape.columns),
        .bias = c->in[LINEAR_BIAS] ? floats_of(c->in[LINEAR_BIAS]) + first : NULL,
        .residual = c->in[LINEAR_RESIDUAL] ? floats_of(c->in[LINEAR_RESIDUAL]) + first : NULL,
        .c = (float *)c->out[0]->data + first,
        .a_stride = (size_t)p->window.channels,
        .c_stride = output_pixel_stride(c)};
}

/* Part of a window, to be copied for each pixel of a run along an output row. */
typedef struct {
    float *out;
    size_t out_stride, pixels;
    size_t first, count; /* floats within one row of the kernel */
} piece;

/* `count` floats of each pixel, as so many moves of four. The last may overlap the one before. */
static inline void move_quads(float *out, size_t out_stride, const float *in, size_t in_stride,
                              size_t pixels, size_t count, size_t moves) {
    for (; pixels; pixels--, out += out_stride, in += in_stride) {
#pragma GCC unroll 8
        for (size_t at = 0; at < 4 * (moves - 1); at += 4)
            memcpy(out + at, in + at, 4 * sizeof(float));
        memcpy(out + count - 4, in + count - 4, 4 * sizeof(float));
    }
}

/* The same floats of each pixel's window. Those of the pixels outside `inside` are padding. */
static void copy_spaced(const piece *part, size_t done, size_t count, range inside, const float *in,
                        size_t in_stride) {
    size_t stride = part->out_stride, pixels = inside.end - inside.begin;
    float *out = part->out + done;
    for (size_t pixel = 0; pixel < inside.begin; pixel++)
        memset(out + pixel * stride, 0, count * sizeof(float));
    for (size_t pixel = inside.end; pixel < part->pixels; pixel++)
        memset(out + pixel * stride, 0, count * sizeof(float));
    out += inside.begin * stride;
    /* The first layers have short pieces, where a call would cost more than the copy. */
#pragma GCC unroll 8
    for (size_t moves = 1; moves <= 8; moves++)
        if (count >= 4 && divide_up(count, 4) == moves) {
            move_quads(out, stride, in, in_stride, pixels, count, moves);
            return;
        }
    for (size_t pixel = 0; pixel < pixels; pixel++)
        memcpy(out + pixel * stride, in + pixel * in_stride, count * sizeof(float));
}

/* Tap by tap, with zeros outside the row, or everywhere if `row` is null. */
static void gather_taps(const conv_plan *p, const float *row, int64_t origin, const piece *part) {
    const window_axis *a = &p->window.axes[2];
    size_t depth = p->weights.depth, tap = part->first / depth, channel = part->first % depth,
           channels = (size_t)p->window.channels;
    for (size_t done = 0, count; done < part->count; done += count, tap++, channel = 0) {
        int64_t first = origin + (int64_t)tap * a->dilation;
        range inside = row ? pixels_inside(a, first, part->pixels) : (range){0};
        const float *in =
            inside.begin < inside.end
                ? row + (size_t)(first + (int64_t)inside.begin * a->stride) * channels + channel
                : NULL;
        count = min_size(depth - channel, part->count - done);
        if (in)
            copy_spaced(part, done, count, inside, in, (size_t)a->stride * channels);
        else
            copy_spaced(part, done, count, (range){0}, part->out, 0);
    }
}

static piece pixels_of(const piece *part, size_t begin, size_t end) {
    return (piece){part->out + begin * part->out_stride, part->out_stride, end - begin, part->first,
                   part->count};
}

/* Where a kernel row's taps are adjacent in the image and all inside it, they are one copy. */
static void gather_piece(const conv_plan *p, const float *row, int64_t x, const piece *part) {
    const window_axis *a = &p->window.axes[2];
    int64_t origin = x * a->stride - a->before;
    size_t begin = pixels_inside(a, origin, part->pixels).begin,
           end = pixels_inside(a, origin + a->kernel - 1, part->pixels).end;
    if (!row || a->dilation != 1 || p->shape.batches != 1 || begin >= end) {
        gather_taps(p, row, origin, part);
        return;
    }
    piece left = pixels_of(part, 0, begin), middle = pixels_of(part, begin, end),
          right = pixels_of(part, end, part->pixels);
    const float *in =
        row + (origin + (int64_t)begin * a->stride) * p->window.channels + part->first;
    if (left.pixels)
        gather_taps(p, row, origin, &left);
    copy_spaced(&middle, 0, part->count, (range){0, middle.pixels}, in,
                (size_t)(a->stride * p->window.channels));
    if (right.pixels)
        gather_taps(p, row, origin + (int64_t)end * a->stride, &right);
}

/* The input row that one row of the kernel covers, for one output row. Null if it is padding. */
static const float *input_row(const window *w, const float *input, size_t output_row,
                              size_t kernel_row) {
    const window_axis *d = &w->axes[0], *h = &w->axes[1];
    int64_t plane = (int64_t)output_row / h->out, tap = (int64_t)kernel_row;
    int64_t z = plane % d->out * d->stride - d->before + tap / h->kernel * d->dilation;
    int64_t y =
        (int64_t)output_row % h->out * h->stride - h->before + tap % h->kernel * h->dilation;
    if (z < 0 || z >= d->in || y < 0 || y >= h->in)
        return NULL;
    return input + ((plane / d->out * d->in + z) * h->in + y) * w->axes[2].in * w->channels;
}

static void gather_windows(const gemm_job *job, const float *input, range pixels, range depth,
                           float *out, size_t stride) {
    const conv_plan *p = job->call->plan;
    size_t width = (size_t)p->window.axes[2].out,
           row_floats = (size_t)p->window.axes[2].kernel * p->weights.depth;
    piece part = {.out_stride = stride};
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel += part.pixels) {
        part.pixels = min_size(width - pixel % width, pixels.end - pixel);
        for (size_t k = depth.begin; k < depth.end; k += part.count) {
            part.first = k % row_floats;
            part.count = min_size(row_floats - part.first, depth.end - k);
            part.out = out + (pixel - pixels.begin) * stride + (k - depth.begin);
            gather_piece(p, input_row(&p->window, input, pixel / width, k / row_floats),
                         (int64_t)(pixel % width), &part);
        }
    }
}

static void point_at_taps(const gemm_job *job, range pixels, const float *zeros,
                          const float **table) {
    const conv_plan *p = job->call->plan;
    const window_axis *a = &p->window.axes[2];
    size_t width = (size_t)a->out, total = pixels.end - pixels.begin;
    for (size_t pixel = pixels.begin, count; pixel < pixels.end; pixel += count, table += count) {
        count = min_size(width - pixel % width, pixels.end - pixel);
        const float **entries = table;
        for (size_t kernel_row = 0; kernel_row < p->weights.taps / (size_t)a->kernel;
             kernel_row++) {
            const float *row =
                input_row(&p->window, job->call->in[LINEAR_INPUT]->data, pixel / width, kernel_row);
            for (int64_t tap = 0; tap < a->kernel; tap++, entries += total) {
                int64_t x = (int64_t)(pixel % width) * a->stride - a->before + tap * a->dilation;
                for (size_t i = 0; i < count; i++, x += a->stride)
                    entries[i] = row && x >= 0 && x < a->in ? row + x * p->window.channels : zeros;
            }
        }
    }
}

static linnet_status *convolve(const op_call *c, bool skips_padding) {
    const linear_state *state = c->state;
    const conv_plan *p = c->plan;
    const window_axis *width = &p->window.axes[2];
    gemm_job job = {&p->shape,
                    c,
                    &((const linear_params *)c->params)->activation,
                    state->weights.data,
                    .locate = locate_group,
                    .gather = gather_windows,
                    .point = point_at_taps,
                    .skips_padding = skips_padding,
                    .tap_period = (size_t)max_int(width->kernel / width->stride, 1)};
    gemm_run(&job, &p->weights);
    return NULL;
}

static linnet_status *run_conv(const op_call *c) {
    return convolve(c, true);
}

static linnet_status *run_with_padding(const op_call *c) {
    return convolve(c, false);
}

static float sum_of(instruction_set isa, const tensor *w) {
    size_t count = tensor_count(w);
    if (!IS_BUILT(pass_keep_half_weights) || w->type == LINNET_FLOAT32)
        return sum_config_for(isa)->sum(w->data, count);
    float total = 0, wide[LONGEST_SUM];
    for (size_t at = 0, some; at < count && !stop_due_at(at, 1); at += some) {
        some = min_size(COUNT_OF(wide), count - at);
        half_config_for(isa)->widen(w->type, wide, (const char *)w->data + type_bytes(w->type, at),
                                    some);
        total += sum_config_for(isa)->sum(wide, some);
    }
    return total;
}

/* The cache keeps the answer, which spares a later load from reading the weights. */
static linnet_status *check_finite(compiler *cc, const tensor *w, bool *finite) {
    float *total;
    TRY(store_weights(cc, 1, &total));
    if (must_pack(cc))
        *total = sum_of(cc->target.isa, w);
    *finite = isfinite(*total);
    return NULL;
}

static bool may_pad(const window_params *p) {
    for (size_t i = 0; i < p->pads.count; i++)
        if (p->pads.at[i])
            return true;
    return p->auto_pad == PAD_SAME_UPPER || p->auto_pad == PAD_SAME_LOWER;
}

static bool accepts_padded_igemm(const cpu_target *target, const node *n) {
    (void)target;
    return !n->inputs[LINEAR_WEIGHTS]->t.known || may_pad(n->params) || can_tile(n) ||
           line_axis(n) >= 0;
}

/* Skipping the padding, and Winograd's transforms, are right only for finite weights. This takes
 * the nodes whose weights may not be, so the candidates after it see only safe constants. */
static linnet_status *prepare_padded_igemm(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel with_padding = {NULL, sizeof(conv_plan), plan_conv, run_with_padding};
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    bool is_finite = false;
    if (w->known)
        TRY(check_finite(cc, w, &is_finite));
    if (is_finite)
        return NULL;
    *chosen = &with_padding;
    return make_linear_state(cc, n, conv_weights, state);
}

const kernel igemm_kernel = {NULL, sizeof(conv_plan), plan_conv, run_conv};

static linnet_status *prepare_igemm(compiler *cc, node *n, const kernel **chosen,
                                    const void **state) {
    static const kernel narrow = {"16-bit weights", sizeof(conv_plan), plan_conv, run_conv};
    *chosen = n->inputs[LINEAR_WEIGHTS]->t.type == LINNET_FLOAT32 ? &igemm_kernel : &narrow;
    return make_linear_state(cc, n, conv_weights, state);
}

const kernel_candidate padded_igemm_candidate = {"padded_igemm",
                                                 "weights that are not constant, or not finite",
                                                 accepts_padded_igemm, prepare_padded_igemm};
const kernel_candidate igemm_candidate = {"igemm", "", NULL, prepare_igemm};

/* DeformConv as a product. In float32 its rows are sampled from a channels-last copy of the input.
 */

#include "ops/conv/deform.h"
#include "cpu/matmul/gemm.h"
#include "cpu/microkernels/resample/resample.h"
#include "cpu/registry.h"

typedef struct {
    deformation d;
    gemm_shape shape;
    weight_source weights;
    size_t pixels, results; /* where the channels-last input and output are in the scratch */
} deform_plan;

static weight_source describe_filters(const node *n, const tensor *w) {
    size_t groups = (size_t)((const window_params *)n->params)->group,
           taps = tensor_span(w, 2, w->rank), depth = (size_t)w->dims[1],
           filters = (size_t)w->dims[0] / groups;
    return (weight_source){w->data, groups,      taps, depth, filters, filters * depth * taps,
                           taps,    depth * taps};
}

static linnet_status *plan_deform(const op_call *c, step_needs *needs) {
    const linear_state *state = c->state;
    deform_plan *p = c->plan;
    TRY(deformation_of(c, &p->d));
    p->weights = describe_filters(c->node, c->in[DEFORM_WEIGHTS]);
    p->shape =
        (gemm_shape){state->weights.gemm, (size_t)p->d.window.batch * p->d.groups, p->d.volumes.out,
                     p->d.filters,        p->d.depth * p->d.volumes.kernel,        .gathers = true};
    gemm_plan(state->target, c->team->size, &p->shape);
    gemm_needs(c, &p->shape, state->weights.data ? NULL : &p->weights, needs);
    p->pixels = round_up(needs->scratch / sizeof(float), LINE_FLOATS);
    p->results = p->pixels + round_up(tensor_count(c->in[DEFORM_INPUT]), LINE_FLOATS);
    needs->scratch = size_product(p->results + tensor_count(c->out[0]), sizeof(float));
    needs->overwrite = 0;
    return NULL;
}

/* Each group of each image is a matrix of its own, in both copies. */
static void locate_group(const gemm_job *job, size_t batch, gemm_operands *o) {
    const deform_plan *p = job->call->plan;
    const float *bias = floats_of(job->call->in[DEFORM_BIAS]);
    float *scratch = job->call->scratch;
    size_t group = batch % p->d.groups;
    *o = (gemm_operands){.a = scratch + p->pixels + batch * p->d.volumes.in * p->d.depth,
                         .packed_b =
                             job->packed_b +
                             group * packed_size(p->shape.gemm, p->shape.depth, p->d.filters),
                         .bias = bias ? bias + group * p->d.filters : NULL,
                         .c = scratch + p->results + batch * p->d.volumes.out * p->d.filters,
                         .c_stride = p->d.filters};
}

static void sample_rows(const gemm_job *job, const float *pixels, range rows, range depth,
                        float *out, size_t stride) {
    const deform_plan *p = job->call->plan;
    const deformation *d = &p->d;
    const deform_config *kernels = deform_config_for(p->shape.gemm->isa);
    size_t first = (size_t)(pixels - ((const float *)job->call->scratch + p->pixels)) /
                   max_size(d->volumes.in, 1);
    for (size_t k = depth.begin, count; k < depth.end; k += count) {
        size_t tap = k / d->depth, channel = k % d->depth;
        count = min_size(min_size(depth.end - k, d->depth - channel),
                         d->sharing - (first + channel) % d->sharing);
        for (size_t row = rows.begin, some; row < rows.end; row += some) {
            deformed_tap found[DEFORMED_POSITIONS];
            some = min_size(DEFORMED_POSITIONS, rows.end - row);
            find_deformed_taps(job->call, d, first + channel, tap, (range){row, row + some}, found);
            kernels->sample(out + (row - rows.begin) * stride + k - depth.begin, stride,
                            pixels + channel, d->depth, found, some, count);
        }
    }
}

/* Swaps the last two axes of [matrices, rows, columns], for a part of all their columns. */
static void turn(const op_call *c, range part, float *y, const float *x, size_t rows,
                 size_t columns) {
    instruction_set isa = ((const linear_state *)c->state)->target->isa;
    for (size_t at = part.begin, count; at < part.end; at += count) {
        count = min_size(columns - at % columns, part.end - at);
        transpose_floats(isa, y + at * rows, rows, x + at / columns * rows * columns + at % columns,
                         columns, rows, count);
    }
}

static void turn_input(const op_call *c, range part, size_t thread) {
    const deform_plan *p = c->plan;
    turn(c, part, (float *)c->scratch + p->pixels, c->in[DEFORM_INPUT]->data, p->d.depth,
         p->d.volumes.in);
    (void)thread;
}

static void turn_output(const op_call *c, range part, size_t thread) {
    const deform_plan *p = c->plan;
    turn(c, part, c->out[0]->data, (const float *)c->scratch + p->results, p->d.volumes.out,
         p->d.filters);
    (void)thread;
}

static linnet_status *run_deform(const op_call *c) {
    static const activation none;
    const linear_state *state = c->state;
    const deform_plan *p = c->plan;
    size_t pixels = p->shape.batches * p->d.volumes.in, planes = p->shape.batches * p->d.filters;
    gemm_job job = {
        &p->shape, c, &none, state->weights.data, .locate = locate_group, .gather = sample_rows};
    run_in_parts(c, pixels,
                 task_count(c->team, pixels, tensor_count(c->in[DEFORM_INPUT]), ELEMENTS_PER_TASK),
                 turn_input);
    gemm_run(&job, &p->weights);
    run_in_parts(c, planes, task_count(c->team, planes, tensor_count(c->out[0]), ELEMENTS_PER_TASK),
                 turn_output);
    return NULL;
}

/* Packing needs weights that the shape rule has seen. */
static bool accepts_deform_conv(const cpu_target *target, const node *n) {
    return accepts_float32(target, n) && n->outputs[0]->t.rank != UNKNOWN_RANK;
}

static linnet_status *prepare_deform_conv(compiler *cc, node *n, const kernel **chosen,
                                          const void **state) {
    static const kernel deform = {NULL, sizeof(deform_plan), plan_deform, run_deform};
    *chosen = &deform;
    return make_linear_state(cc, n, describe_filters, state);
}

const kernel_candidate deform_conv_candidate = {"deform_conv", "float32 of known rank",
                                                accepts_deform_conv, prepare_deform_conv};

/* ---- float64, as the weights times the plain kernel's patches ---- */

typedef struct {
    deformation d;
    size_t blocks, items, tasks; /* the blocks of positions are of one group */
} patches_plan;

static linnet_status *plan_patches(const op_call *c, step_needs *needs) {
    patches_plan *p = c->plan;
    TRY(deformation_of(c, &p->d));
    p->blocks = divide_up(p->d.volumes.out, DEFORMED_POSITIONS);
    p->items = (size_t)p->d.window.batch * p->d.groups * p->blocks;
    p->tasks = long_task_count(
        c->team, p->items, size_product(tensor_count(c->out[0]), p->d.depth * p->d.volumes.kernel),
        PRODUCTS_PER_TASK);
    needs->own_scratch =
        size_sum(patches_size(c), size_product(p->d.filters, DEFORMED_POSITIONS * sizeof(double)));
    return NULL;
}

static void multiply_patches(const op_call *c, range items, size_t thread) {
    const patches_plan *p = c->plan;
    const deformation *d = &p->d;
    size_t length = d->depth * d->volumes.kernel;
    double *patches = scratch_of(c, thread), *sums = patches + length * DEFORMED_POSITIONS;
    for (size_t item = items.begin; item < items.end && !stop_due(); item++) {
        size_t group = item / p->blocks, at = item % p->blocks * DEFORMED_POSITIONS,
               count = min_size(DEFORMED_POSITIONS, d->volumes.out - at),
               filter = group % d->groups * d->filters;
        sample_patches(c, d, group, (range){at, at + count}, patches);
        typed_gemm_config_for(isa_of(c))->multiply(&(typed_product){
            LINNET_FLOAT64, d->filters, count, length,
            (const double *)c->in[DEFORM_WEIGHTS]->data + filter * length, patches, sums});
        for (size_t i = 0; i < d->filters; i++) {
            double bias = c->in[DEFORM_BIAS] ? number_at(c->in[DEFORM_BIAS], filter + i) : 0,
                   *y = (double *)c->out[0]->data + (group * d->filters + i) * d->volumes.out + at;
            for (size_t j = 0; j < count; j++)
                y[j] = sums[i * count + j] + bias;
        }
    }
}

static linnet_status *run_patches(const op_call *c) {
    const patches_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, multiply_patches);
    return NULL;
}

const kernel_candidate double_deform_candidate = {
    "double_deform", "float64", accepts_float64,
    .kernel = &(const kernel){NULL, sizeof(patches_plan), plan_patches, run_patches}};

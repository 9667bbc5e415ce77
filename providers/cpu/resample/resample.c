/* Resize of float32 and uint8, and GridSample's usual form. */

#include "cpu/microkernels/resample/resample.h"
#include "cpu/registry.h"
#include "ops/resample/resize.h"

static linnet_status *plan_resize(const op_call *c, step_needs *needs) {
    needs->scratch = c->node->op->scratch_size(c);
    return NULL;
}

static void add_float_row(const resized_row *row, size_t offset, double weight) {
    const op_call *c = row->s->call;
    ((const interpolate_config *)c->state)
        ->mix(row->sums, row->sums, floats_of(c->in[0]), &(pixel_tap){offset, weight}, 1, 1,
              source_length(row->s));
}

/* Loops of a fixed length let the compiler use vectors. */
static void add_byte_row(const resized_row *row, size_t offset, double weight) {
    const op_call *c = row->s->call;
    for (size_t at = 0, length = source_length(row->s); at < length; at += CHUNK) {
        size_t count = min_size(CHUNK, length - at);
        uint8_t bytes[CHUNK] = {0};
        float values[CHUNK], *sums = (float *)row->sums + at;
        memcpy(bytes, (const uint8_t *)c->in[0]->data + offset + at, count);
        for (size_t i = 0; i < CHUNK; i++)
            values[i] = bytes[i];
        ((const interpolate_config *)c->state)
            ->mix(sums, sums, values, &(pixel_tap){0, weight}, 1, 1, count);
    }
}

static void sum_sources(const resized_row *row, row_adder *add) {
    memset(row->sums, 0, (source_length(row->s) + row->s->block) * sizeof(float));
    for_each_source(row, add);
}

/* Some elements of the row, from the summed sources. */
static void blend_along(const resized_row *row, range part, float *y) {
    const resampler *s = row->s;
    const interpolate_config *kernels = s->call->state;
    size_t taps = s->taps[s->last], within = part.begin % s->block, length = part.end - part.begin;
    const pixel_tap *table = s->tables[s->last] + part.begin / s->block * taps;
    if (s->block == 1) {
        kernels->filter(y, row->sums, table, taps, length);
        return;
    }
    for (size_t at = 0, count; at < length; at += count, table += taps, within = 0) {
        count = min_size(s->block - within, length - at);
        kernels->mix(y + at, NULL, (const float *)row->sums + within, table, taps, 1, count);
    }
}

static size_t result_length(const resampler *s) {
    return (size_t)s->call->out[0]->dims[s->last] * s->block;
}

/* Antialiasing can make a filter too long to sum in float32. */
static bool has_long_filter(const resampler *s) {
    size_t rows = 1;
    for (int axis = 0; axis < s->last; axis++)
        rows = size_product(rows, s->taps[axis]);
    return max_size(rows, s->taps[s->last]) > LONGEST_SUM;
}

static void blend_float_row(const resized_row *row) {
    if (has_long_filter(row->s)) {
        blend_any_row(row);
        return;
    }
    sum_sources(row, add_float_row);
    blend_along(row, (range){0, result_length(row->s)},
                (float *)row->s->call->out[0]->data + row->first);
}

static void blend_byte_row(const resized_row *row) {
    sum_sources(row, add_byte_row);
    for (size_t at = 0, length = result_length(row->s); at < length; at += CHUNK) {
        size_t count = min_size(CHUNK, length - at);
        float values[CHUNK] = {0};
        uint8_t bytes[CHUNK];
        blend_along(row, (range){at, at + count}, values);
        /* Adding 2^23 rounds to a whole number. */
        for (size_t i = 0; i < CHUNK; i++) {
            float x = values[i] + 0x1p23f - 0x1p23f;
            x = x > 0 ? x : 0;
            bytes[i] = (uint8_t)(int)(x < 255 ? x : 255);
        }
        memcpy((uint8_t *)row->s->call->out[0]->data + row->first + at, bytes, count);
    }
}

static linnet_status *run_resize(const op_call *c) {
    return resize_with(c, c->in[0]->type == LINNET_UINT8 ? blend_byte_row : blend_float_row);
}

static linnet_status *plan_grid(const op_call *c, step_needs *needs) {
    const tensor *x = c->in[0];
    /* Offsets are 32-bit, and positions must be exact in float32. */
    needs->declined = x->rank != 4 || !tensor_count(x) || tensor_span(x, 2, 4) > INT32_MAX ||
                      max_int(x->dims[2], x->dims[3]) > 1 << 22;
    return NULL;
}

static void sample_points(const op_call *c, range part, size_t thread) {
    const grid_params *p = c->params;
    const tensor *x = c->in[0];
    size_t points = tensor_span(c->out[0], 2, 4);
    grid_strip s = {.channels = (size_t)x->dims[1],
                    .height = (size_t)x->dims[2],
                    .width = (size_t)x->dims[3],
                    .y_stride = points,
                    .aligned = p->align_corners,
                    .border = p->padding_mode == OUTSIDE_BORDER};
    for (size_t at = part.begin; at < part.end; at += s.points) {
        s.x = floats_of(x) + at / points * tensor_span(x, 1, 4);
        s.grid = floats_of(c->in[1]) + 2 * at;
        s.y = (float *)c->out[0]->data + at / points * s.channels * points + at % points;
        s.points = min_size(points - at % points, part.end - at);
        ((const grid_sample_config *)c->state)->sample(&s);
    }
    (void)thread;
}

static linnet_status *run_grid(const op_call *c) {
    size_t points = tensor_count(c->in[1]) / 2;
    run_in_parts(c, points,
                 task_count(c->team, points, 4 * tensor_count(c->out[0]), ELEMENTS_PER_TASK),
                 sample_points);
    return NULL;
}

static bool is_bilinear(const node *n) {
    const grid_params *p = n->params;
    return p->mode == GRID_LINEAR && p->padding_mode != OUTSIDE_REFLECTION &&
           n->inputs[0]->t.type == LINNET_FLOAT32 && n->inputs[1]->t.type == LINNET_FLOAT32;
}

static bool accepts_resize(const cpu_target *target, const node *n) {
    (void)target;
    return type_in(n->inputs[0]->t.type, TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_UINT8));
}

static linnet_status *prepare_resize(compiler *cc, node *n, const kernel **chosen,
                                     const void **state) {
    static const kernel tuned = {NULL, 0, plan_resize, run_resize};
    (void)n;
    *chosen = &tuned;
    *state = interpolate_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate resize_candidate = {"resize", "float32 or uint8", accepts_resize,
                                           prepare_resize};

static bool accepts_grid_sample(const cpu_target *target, const node *n) {
    (void)target;
    return is_bilinear(n);
}

static linnet_status *prepare_grid_sample(compiler *cc, node *n, const kernel **chosen,
                                          const void **state) {
    static const kernel tuned = {NULL, 0, plan_grid, run_grid};
    (void)n;
    *chosen = &tuned;
    *state = grid_sample_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate grid_sample_candidate = {"grid_sample", "bilinear in float32",
                                                accepts_grid_sample, prepare_grid_sample};

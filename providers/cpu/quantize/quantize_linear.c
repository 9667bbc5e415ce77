/* Quantising, dequantising, and other steps that take quantised values one at a time. */
#include "cpu/quantize/quantized.h"
#include "cpu/registry.h"
#include "ops/walk.h"

#include <string.h>

#define TYPES_TUNED (TYPES_BYTE | TYPE_BIT(LINNET_INT16) | TYPE_BIT(LINNET_UINT16))

enum { HALF_CHUNK = 1024 };

typedef struct {
    size_t items, tasks;
    range_function *function;
    union {
        scale_map scales;
        walk operands;
        window window;
    };
} elements_plan;

static linnet_status *run_elements(const op_call *c) {
    const elements_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, p->function);
    return NULL;
}

static elements_plan *share_elements(const op_call *c, range_function *function) {
    elements_plan *p = c->plan;
    p->items = tensor_count(c->out[0]);
    p->tasks = task_count(c->team, p->items, p->items, 2 * (size_t)ELEMENTS_PER_TASK);
    p->function = function;
    return p;
}

/* ---- QuantizeLinear and DequantizeLinear ---- */

static void convert_span(const op_call *c, size_t at, size_t count, quantization q) {
    const quantize_config *kernels = c->state;
    const tensor *x = c->in[0], *y = c->out[0];
    if (y->type == LINNET_FLOAT32) {
        quantized_operand quantized = {(const char *)x->data + at * linnet_type_size(x->type),
                                       x->type, q};
        kernels->dequantize((float *)y->data + at, &quantized, count);
        return;
    }
    quantized_range to = quantized_range_of(y->type, q.zero_point);
    kernels->quantize((char *)y->data + at * linnet_type_size(y->type), &to, q.scale,
                      floats_of(x) + at, count);
}

static void convert_part(const op_call *c, range part, size_t thread) {
    scale_run run;
    for (size_t at = part.begin; at < part.end; at += run.count) {
        run = scale_run_at(&((const elements_plan *)c->plan)->scales, at, part.end - at);
        convert_span(c, at, run.count,
                     (quantization){floats_of(c->in[1])[run.first],
                                    c->in[2] ? (int32_t)int_at(c->in[2], run.first) : 0});
    }
    (void)thread;
}

/* Where each element has a scale of its own, the kernels convert with a scale of 1. */
static void convert_varied(const op_call *c, range part, size_t thread) {
    const quantize_config *kernels = c->state;
    const tensor *x = c->in[0], *y = c->out[0], *zero_points = c->in[2];
    bool quantizes = x->type == LINNET_FLOAT32;
    size_t size = linnet_type_size(quantizes ? y->type : x->type);
    float shifts[CHUNK] = {0}, numbers[CHUNK];
    scale_run run;
    for (size_t at = part.begin; at < part.end; at += run.count) {
        run = scale_run_at(&((const elements_plan *)c->plan)->scales, at,
                           min_size(CHUNK, part.end - at));
        const float *scales = floats_of(c->in[1]) + run.first;
        if (zero_points)
            kernels->dequantize(shifts,
                                &(quantized_operand){(char *)zero_points->data + run.first * size,
                                                     zero_points->type,
                                                     {1}},
                                run.count);
        if (quantizes) {
            /* Past 2^22 this no longer rounds, but the result is then out of range anyway. */
            for (size_t i = 0; i < run.count; i++)
                numbers[i] = floats_of(x)[at + i] / scales[i] + 0x1.8p23f - 0x1.8p23f + shifts[i];
            quantized_range to = quantized_range_of(y->type, 0);
            kernels->quantize((char *)y->data + at * size, &to, 1, numbers, run.count);
            continue;
        }
        convert_span(c, at, run.count, (quantization){1});
        for (float *out = (float *)y->data + at, *zero_point = shifts;
             zero_point < shifts + run.count; out++)
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the scales are required
            *out = (*out - *zero_point++) * *scales++;
    }
    (void)thread;
}

/* The quotient is rounded to float16 before it is rounded to a whole number. */
static void convert_halves(const op_call *c, size_t at, size_t count, quantization q) {
    const quantize_config *kernels = c->state;
    const tensor *x = c->in[0], *y = c->out[0];
    const half_config *halves = half_config_for(kernels->isa);
    float wide[HALF_CHUNK];
    uint16_t narrow[HALF_CHUNK];
    if (y->type == LINNET_FLOAT16) {
        kernels->dequantize(wide, &(quantized_operand){(const char *)x->data + at, x->type, q},
                            count);
        halves->narrow(y->type, (uint16_t *)y->data + at, wide, count);
        return;
    }
    quantized_range to = quantized_range_of(y->type, q.zero_point);
    halves->widen(x->type, wide, (const uint16_t *)x->data + at, count);
    apply_binary(kernels->isa, BINARY_DIVIDE, wide, wide, 1, &q.scale, 0, count);
    halves->narrow(x->type, narrow, wide, count);
    halves->widen(x->type, wide, narrow, count);
    kernels->quantize((char *)y->data + at, &to, 1, wide, count);
}

static void convert_half_part(const op_call *c, range part, size_t thread) {
    scale_run run;
    for (size_t at = part.begin; at < part.end; at += run.count) {
        run = scale_run_at(&((const elements_plan *)c->plan)->scales, at,
                           min_size(HALF_CHUNK, part.end - at));
        convert_halves(c, at, run.count,
                       (quantization){(float)real_at(c->in[1], run.first),
                                      c->in[2] ? (int32_t)int_at(c->in[2], run.first) : 0});
    }
    (void)thread;
}

static linnet_status *plan_convert(const op_call *c, step_needs *needs) {
    elements_plan *p = share_elements(c, convert_part);
    TRY(scale_map_of(c, &p->scales));
    bool varies = scale_run_at(&p->scales, 0, 1).step, is_half = c->in[1]->type == LINNET_FLOAT16;
    if (varies || is_half)
        p->function = is_half ? convert_half_part : convert_varied;
    bool has_wide_zeros = c->in[0]->type == LINNET_INT32 && c->in[2];
    needs->declined = (varies && is_half) || has_wide_zeros;
    return NULL;
}

static bool accepts_quantize_linear(const cpu_target *target, const node *n) {
    (void)target;
    int64_t precision = ((const quantize_params *)n->params)->precision;
    const value *real = is_quantize(n) ? n->inputs[0] : n->outputs[0],
                *quantized = is_quantize(n) ? n->outputs[0] : n->inputs[0];
    linnet_type type = real->t.type;
    type_set tuned = type == LINNET_FLOAT32   ? TYPES_TUNED | TYPE_BIT(LINNET_INT32)
                     : type == LINNET_FLOAT16 ? TYPES_BYTE
                                              : 0;
    return n->inputs[1]->t.type == type && type_in(quantized->t.type, tuned) &&
           (!precision || precision == type);
}

/* ---- DynamicQuantizeLinear ---- */

static void measure_part(const op_call *c, range part, size_t thread) {
    ((const quantize_config *)c->state)
        ->extend_limits((float *)c->scratch + thread * LINE_FLOATS,
                        floats_of(c->in[0]) + part.begin, part.end - part.begin);
}

static void dynamic_part(const op_call *c, range part, size_t thread) {
    convert_span(c, part.begin, part.end - part.begin, quantization_of(c->out[1], c->out[2]));
    (void)thread;
}

static linnet_status *plan_dynamic(const op_call *c, step_needs *needs) {
    share_elements(c, dynamic_part);
    needs->scratch = c->team->size * CACHE_LINE;
    return NULL;
}

static linnet_status *run_dynamic(const op_call *c) {
    const elements_plan *p = c->plan;
    float *limits = memset(c->scratch, 0, c->team->size * CACHE_LINE);
    run_in_parts(c, p->items, p->tasks, measure_part);
    for (size_t thread = 1; thread < c->team->size; thread++)
        ((const quantize_config *)c->state)
            ->extend_limits(limits, limits + thread * LINE_FLOATS, 2);
    quantization q = quantization_for(limits[0], limits[1]);
    set_real(c->out[1], 0, q.scale);
    set_int(c->out[2], 0, q.zero_point);
    return run_elements(c);
}

/* ---- Lookup and Combine ---- */

static void lookup_part(const op_call *c, range part, size_t thread) {
    ((const byte_elementwise_config *)c->state)
        ->look_up(c->params, (uint8_t *)c->out[0]->data + part.begin,
                  (const uint8_t *)c->in[0]->data + part.begin, part.end - part.begin);
    (void)thread;
}

static linnet_status *plan_lookup(const op_call *c, step_needs *needs) {
    share_elements(c, lookup_part);
    needs->overwrite = 1;
    return NULL;
}

static void combine_part(const op_call *c, range part, size_t thread) {
    static const binary_kind kinds[] = {BINARY_ADD, BINARY_SUBTRACT, BINARY_MULTIPLY};
    const combine_params *p = c->params;
    const walk *w = &((const elements_plan *)c->plan)->operands;
    walk_cursor at;
    for (walk_seek(w, part, &at); walk_next(w, &at, SIZE_MAX);) {
        quantized_operand operands[2];
        for (size_t i = 0; i < 2; i++)
            operands[i] =
                (quantized_operand){(const uint8_t *)c->in[i]->data + at.offset[i], c->in[i]->type,
                                    p->operands[i], (size_t)walk_step(w, i)};
        ((const byte_elementwise_config *)c->state)
            ->combine(kinds[p->kind], (uint8_t *)c->out[0]->data + at.position, &p->result,
                      p->scale, operands, at.count);
    }
    (void)thread;
}

static linnet_status *plan_combine(const op_call *c, step_needs *needs) {
    walk_broadcast(&share_elements(c, combine_part)->operands, c->out[0], c->out[0]->rank,
                   (const tensor *const *)c->in, 2, 0);
    needs->overwrite = 3;
    return NULL;
}

/* ---- BytePool ---- */

static void pool_part(const op_call *c, range pixels, size_t thread) {
    const window *w = &((const elements_plan *)c->plan)->window;
    window_volumes v = window_volumes_of(w);
    size_t channels = (size_t)w->channels;
    bool is_signed = c->in[0]->type == LINNET_INT8;
    const window_axis *width = &w->axes[WINDOW_AXES - 1];
    const byte_elementwise_config *kernels = c->state;
    for (size_t pixel = pixels.begin, count; pixel < pixels.end && !stop_due(); pixel += count) {
        uint8_t *y = (uint8_t *)c->out[0]->data + pixel * channels;
        const uint8_t *image = (const uint8_t *)c->in[0]->data + pixel / v.out * v.in * channels;
        window_cursor at;
        count = min_size(pixels.end - pixel, window_run_at(width, (int64_t)pixel % width->out));
        memset(y, is_signed ? 0x80 : 0, count * channels);
        for (window_seek(w, pixel % v.out, &at);
             window_next(w, &at) && !stop_due_at(at.tap, count * channels);)
            for (size_t i = 0; i < count; i++)
                kernels->keep_larger(y + i * channels,
                                     image + (at.input + i * (size_t)width->stride) * channels,
                                     channels, is_signed);
    }
    (void)thread;
}

static linnet_status *plan_pool(const op_call *c, step_needs *needs) {
    elements_plan *p = share_elements(c, pool_part);
    TRY(window_of(c, NULL, &p->window));
    p->items /= (size_t)p->window.channels;
    p->tasks = min_size(p->tasks, p->items);
    (void)needs;
    return NULL;
}

static linnet_status *prepare_quantize_linear(compiler *cc, node *n, const kernel **chosen,
                                              const void **state) {
    static const kernel tuned = {NULL, sizeof(elements_plan), plan_convert, run_elements};
    (void)n;
    *chosen = &tuned;
    *state = quantize_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate quantize_linear_candidate = {
    "quantize_linear", "between float32 and a tuned integer type, or float16 and bytes",
    accepts_quantize_linear, prepare_quantize_linear};

static linnet_status *prepare_dynamic_quantize(compiler *cc, node *n, const kernel **chosen,
                                               const void **state) {
    static const kernel tuned = {NULL, sizeof(elements_plan), plan_dynamic, run_dynamic};
    (void)n;
    *chosen = &tuned;
    *state = quantize_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate dynamic_quantize_candidate = {"dynamic_quantize", "", NULL,
                                                     prepare_dynamic_quantize};

static linnet_status *prepare_lookup(compiler *cc, node *n, const kernel **chosen,
                                     const void **state) {
    static const kernel tuned = {NULL, sizeof(elements_plan), plan_lookup, run_elements};
    (void)n;
    *chosen = &tuned;
    *state = byte_elementwise_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate lookup_candidate = {"lookup", "", NULL, prepare_lookup};

static linnet_status *prepare_integer_binary(compiler *cc, node *n, const kernel **chosen,
                                             const void **state) {
    static const kernel tuned = {"bytes", sizeof(elements_plan), plan_combine, run_elements};
    (void)n;
    *chosen = &tuned;
    *state = byte_elementwise_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate integer_binary_candidate = {"integer_binary", "", NULL,
                                                   prepare_integer_binary};

static linnet_status *prepare_integer_pool(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel tuned = {"bytes", sizeof(elements_plan), plan_pool, run_elements};
    (void)n;
    *chosen = &tuned;
    *state = byte_elementwise_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate integer_pool_candidate = {"integer_pool", "", NULL, prepare_integer_pool};

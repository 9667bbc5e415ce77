/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. */
#include "ops/params.h"
#include "ops/quantize/quantized.h"

#include "device/small_floats.h"

#include <inttypes.h>
#include <math.h>

#define TYPES_QUANTIZED                                                                            \
    (TYPES_BYTE | TYPE_BIT(LINNET_INT16) | TYPE_BIT(LINNET_UINT16) | TYPES_PACKED |                \
     (TYPES_FLOAT8 & ~TYPE_BIT(LINNET_FLOAT8E8M0)))
#define TYPES_REAL (TYPES_FLOAT | TYPE_BIT(LINNET_INT32))
#define TYPES_SCALE (TYPES_REAL | TYPE_BIT(LINNET_FLOAT8E8M0))

static linnet_type named_type(int64_t number) {
    return (linnet_type)clamp_int(number, 0, INT32_MAX);
}

static linnet_type quantized_type(const node *n) {
    linnet_type named = named_type(((const quantize_params *)n->params)->output_dtype);
    if (named)
        return named;
    return n->inputs[2] ? n->inputs[2]->t.type : LINNET_UINT8;
}

static linnet_type dequantized_type(const node *n) {
    linnet_type named = named_type(((const quantize_params *)n->params)->output_dtype);
    return named ? named : n->inputs[1]->t.type;
}

static linnet_status *expect_type(linnet_type type, type_set allowed, const char *what) {
    return type_in(type, allowed)
               ? NULL
               : UNSUPPORTED("%s of type %s is not supported", what, type_text(type).text);
}

static linnet_status *check_quantize_types(const node *n) {
    linnet_type type = n->outputs[0]->t.type,
                precision = named_type(((const quantize_params *)n->params)->precision);
    TRY(expect_type(n->inputs[1]->t.type, TYPES_SCALE, "a scale"));
    TRY(expect_type(type, TYPES_QUANTIZED, "a result"));
    if (n->inputs[2] && n->inputs[2]->t.type != type)
        return BAD_MODEL("output_dtype is %s, but the zero point is %s", linnet_type_name(type),
                         linnet_type_name(n->inputs[2]->t.type));
    return precision ? expect_type(precision, TYPES_FLOAT, "a precision") : NULL;
}

static linnet_status *check_dequantize_types(const node *n) {
    TRY(expect_type(n->inputs[1]->t.type, TYPES_SCALE, "a scale"));
    return expect_type(n->outputs[0]->t.type, TYPES_FLOAT, "a result");
}

static bool is_per_tensor(const op_call *c) {
    return op_length(c, 1) == 1;
}

static linnet_status *check_blocks(const op_call *c, int axis) {
    const tensor *x = c->in[0], *scale = c->in[1];
    int64_t block = ((const quantize_params *)c->params)->block_size;
    bool fits = scale->rank == x->rank;
    for (int i = 0; fits && i < x->rank; i++)
        fits = !dims_conflict(scale->dims[i],
                              i == axis ? dim_div_up(c->dims, x->dims[i], block) : x->dims[i]);
    return fits ? NULL
                : INVALID("scales of shape %s do not fit blocks of %" PRId64 " on axis %d of %s",
                          shape_text(scale).text, block, axis, shape_text(x).text);
}

static linnet_status *infer_scaled(op_call *c) {
    const quantize_params *p = c->params;
    const tensor *scale = c->in[1], *zero_point = c->in[2];
    tensor_copy_shape(c->out[0], c->in[0]);
    if (p->block_size < 0 || p->block_size > INT32_MAX)
        return INVALID("block_size is %" PRId64 ", which is out of range", p->block_size);
    if (is_per_tensor(c))
        return op_expect_scalar(c, 2);
    if (op_length(c, 1) < 0)
        return NULL;
    bool fits = !zero_point || zero_point->rank == scale->rank;
    for (int i = 0; fits && zero_point && i < zero_point->rank; i++)
        fits = !dims_conflict(zero_point->dims[i], scale->dims[i]);
    if (!fits)
        return INVALID("the scale has shape %s, but the zero point has shape %s",
                       shape_text(scale).text, shape_text(zero_point).text);
    int axis;
    TRY(op_axis(c, p->axis, c->in[0]->rank, &axis));
    return p->block_size ? check_blocks(c, axis) : op_expect_vector(c, 1, c->in[0]->dims[axis]);
}

linnet_status *scale_map_of(const op_call *c, scale_map *scales) {
    const quantize_params *p = c->params;
    size_t count = tensor_count(c->in[0]), block = (size_t)p->block_size;
    *scales = (scale_map){count, 1, count};
    if (is_per_tensor(c))
        return NULL;
    int axis;
    TRY(op_axis(c, p->axis, c->in[0]->rank, &axis));
    lanes l = lanes_of(c->in[0], axis, axis + 1);
    *scales =
        block ? (scale_map){l.size, l.inner, block, divide_up(l.size, block) * l.inner, l.inner, 1}
              : (scale_map){l.size, l.inner, 1, 0, 1, 0};
    return NULL;
}

scale_run scale_run_at(const scale_map *m, size_t index, size_t limit) {
    size_t inner = index % m->inner, row = index / m->inner, place = row % m->size;
    scale_run run = {row / m->size * m->outer_stride + place / m->block * m->block_stride +
                         inner * m->inner_stride,
                     m->inner - inner, (ptrdiff_t)m->inner_stride};
    if (m->inner == 1) {
        run.step = m->block == 1 ? (ptrdiff_t)m->block_stride : 0;
        run.count = min_size(m->size - place, run.step ? SIZE_MAX : m->block - place % m->block);
    }
    run.count = min_size(run.count, limit);
    return run;
}

void set_quantized(const tensor *y, size_t index, double x, double zero_point, bool saturate) {
    if (type_in(y->type, TYPES_SMALL_FLOAT)) {
        /* Adding a zero would lose the sign of a negative one. */
        store_element_bits(
            y->type, y->data, index,
            real_to_small_float(y->type, zero_point != 0 ? x + zero_point : x, saturate, ROUND_UP));
        return;
    }
    double levels = (double)((uint64_t)1 << linnet_type_bits(y->type));
    bool is_signed = type_in(y->type, TYPES_SIGNED_QUANTIZED);
    double lowest = is_signed ? -levels / 2 : 0;
    set_real(y, index, fmin(fmax(rint(x) + zero_point, lowest), lowest + levels - 1));
}

static void round_to(linnet_type type, double *x, size_t count) {
    double narrow[CHUNK];
    store_reals(type, narrow, 0, x, count);
    load_reals(x, type, narrow, 0, 1, count);
}

typedef struct {
    double x[CHUNK], scale[CHUNK], zero_point[CHUNK];
} scaled_chunk;

/* Gives how many elements it has read, from `first` on. */
static size_t load_chunk(const op_call *c, const scale_map *scales, size_t first, size_t end,
                         scaled_chunk *chunk) {
    scale_run run = scale_run_at(scales, first, min_size(CHUNK, end - first));
    load_reals(chunk->x, c->in[0]->type, c->in[0]->data, first, 1, run.count);
    load_reals(chunk->scale, c->in[1]->type, c->in[1]->data, run.first, run.step, run.count);
    if (c->in[2])
        load_reals(chunk->zero_point, c->in[2]->type, c->in[2]->data, run.first, run.step,
                   run.count);
    return run.count;
}

static linnet_type division_type(const op_call *c) {
    linnet_type named = named_type(((const quantize_params *)c->params)->precision),
                scale = c->in[1]->type;
    if (named || type_in(scale, TYPES_FLOAT))
        return named ? named : scale;
    return LINNET_FLOAT64;
}

static linnet_status *run_quantize(const op_call *c) {
    bool saturate = ((const quantize_params *)c->params)->saturate;
    linnet_type precision = division_type(c);
    scaled_chunk chunk = {0};
    scale_map scales;
    TRY(scale_map_of(c, &scales));
    for (size_t at = 0, end = tensor_count(c->out[0]), count; at < end && !stop_due();
         at += count) {
        count = load_chunk(c, &scales, at, end, &chunk);
        round_to(precision, chunk.x, count);
        round_to(precision, chunk.scale, count);
        for (size_t i = 0; i < count; i++)
            chunk.x[i] /= chunk.scale[i];
        round_to(precision, chunk.x, count);
        for (size_t i = 0; i < count; i++)
            set_quantized(c->out[0], at + i, chunk.x[i], chunk.zero_point[i], saturate);
    }
    return NULL;
}

static linnet_status *run_dequantize(const op_call *c) {
    scaled_chunk chunk = {0};
    scale_map scales;
    TRY(scale_map_of(c, &scales));
    for (size_t at = 0, end = tensor_count(c->out[0]), count; at < end && !stop_due();
         at += count) {
        count = load_chunk(c, &scales, at, end, &chunk);
        for (size_t i = 0; i < count; i++)
            chunk.x[i] = (chunk.x[i] - chunk.zero_point[i]) * chunk.scale[i];
        store_reals(c->out[0]->type, c->out[0]->data, at, chunk.x, count);
    }
    return NULL;
}

bool is_quantize(const node *n) {
    return n && n->op && n->op->run == run_quantize;
}
bool is_dequantize(const node *n) {
    return n && n->op && n->op->run == run_dequantize;
}

quantization quantization_of(const tensor *scale, const tensor *zero_point) {
    return (quantization){(float)real_at(scale, 0),
                          zero_point ? (int32_t)int_at(zero_point, 0) : 0};
}

quantization quantization_for(float lowest, float highest) {
    float scale = highest == lowest ? 1 : (highest - lowest) / UINT8_MAX;
    return (quantization){scale, (int32_t)rintf(fminf(fmaxf(-lowest / scale, 0), UINT8_MAX))};
}

quantization dynamic_quantization(const tensor *x) {
    float lowest = 0, highest = 0;
    for (size_t i = 0, count = tensor_count(x); i < count && !stop_due_at(i, 1); i++) {
        lowest = fminf(lowest, (float)real_at(x, i));
        highest = fmaxf(highest, (float)real_at(x, i));
    }
    return quantization_for(lowest, highest);
}

quantization quantize_dynamically(const tensor *x, const tensor *y) {
    quantization q = dynamic_quantization(x);
    for (size_t i = 0, count = tensor_count(x); i < count && !stop_due_at(i, 1); i++)
        set_quantized(y, i, (float)real_at(x, i) / q.scale, q.zero_point, true);
    return q;
}

static linnet_type uint8_type(const node *n) {
    (void)n;
    return LINNET_UINT8;
}

static linnet_status *infer_dynamic(op_call *c) {
    c->out[1]->rank = c->out[2]->rank = 0;
    return infer_same_shape(c);
}

static linnet_status *run_dynamic(const op_call *c) {
    quantization q = quantize_dynamically(c->in[0], c->out[0]);
    set_real(c->out[1], 0, q.scale);
    set_int(c->out[2], 0, q.zero_point);
    return NULL;
}

#define GRANULARITY                                                                                \
    INT_OR(quantize_params, axis, 1), INT_OR(quantize_params, block_size, 0),                      \
        INT_OR(quantize_params, output_dtype, 0)
#define QUANTIZE                                                                                   \
    "T*?*>R", TYPES_REAL, infer_scaled, run_quantize,                                              \
        .result_type = quantized_type, .set_types = check_quantize_types,                          \
        PARAMS(quantize_params, GRANULARITY, INT_OR(quantize_params, precision, 0),                \
               INT_OR(quantize_params, saturate, 1))
#define DEQUANTIZE                                                                                 \
    "T*?T>R", TYPES_QUANTIZED | TYPE_BIT(LINNET_INT32), infer_scaled, run_dequantize,              \
        .result_type = dequantized_type, .set_types = check_dequantize_types,                      \
        PARAMS(quantize_params, GRANULARITY)

const op *const quantize_ops[] = {
    OP(DequantizeLinear, 10, DEQUANTIZE),
    OP(DequantizeLinear, 1, DEQUANTIZE, MICROSOFT),
    OP(DynamicQuantizeLinear, 11, "F>RFR", 0, infer_dynamic, run_dynamic,
       .result_type = uint8_type),
    OP(QuantizeLinear, 10, QUANTIZE),
    OP(QuantizeLinear, 1, QUANTIZE, MICROSOFT),
    NULL,
};

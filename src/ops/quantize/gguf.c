/* DequantizePacked and GatherPacked: the block formats of GGUF files. Each decoder gives element
 * `i` of a block. */
#include "ops/expect_shape.h"

#include <inttypes.h>
#include <math.h>

typedef struct {
    int format;
    int_list shape;
    int64_t output_dtype;
    int64_t packed_type, K; /* GatherPacked's */
} packed_params;

static float half_at(const uint8_t *at) {
    return (float)real_at(&(tensor){LINNET_FLOAT16, .data = (void *)at}, 0);
}

/* Each `span` bytes hold that many fields in their lowest bits, then as many in the next bits. */
static int field(const uint8_t *at, unsigned bits, unsigned span, unsigned i) {
    unsigned planes = 8 / bits;
    return at[i / (span * planes) * span + i % span] >> (i / span % planes * bits) &
           ((1 << bits) - 1);
}

static float curved_level(int quant) {
    static const int8_t levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
    return levels[quant];
}

/* Twice the value of a float4e2m1, with no negative zero. */
static float doubled_float4(int quant) {
    static const int sizes[] = {0, 1, 2, 3, 4, 6, 8, 12};
    return (float)(quant & 8 ? -sizes[quant & 7] : sizes[quant]);
}

/* Four bytes of fifth bits, and then the nibbles. */
static int five_bits(const uint8_t *at, unsigned i) {
    return field(at + 4, 4, 16, i) | field(at, 1, 1, i) << 4;
}

static float q4_0(const uint8_t *b, unsigned i) {
    return half_at(b) * (float)(field(b + 2, 4, 16, i) - 8);
}
static float q4_1(const uint8_t *b, unsigned i) {
    return half_at(b) * (float)field(b + 4, 4, 16, i) + half_at(b + 2);
}
static float q5_0(const uint8_t *b, unsigned i) {
    return half_at(b) * (float)(five_bits(b + 2, i) - 16);
}
static float q5_1(const uint8_t *b, unsigned i) {
    return half_at(b) * (float)five_bits(b + 4, i) + half_at(b + 2);
}
static float q8_0(const uint8_t *b, unsigned i) {
    return half_at(b) * (float)(int8_t)b[2 + i];
}
static float q8_1(const uint8_t *b, unsigned i) {
    return half_at(b) * (float)(int8_t)b[4 + i];
}

static float q2_k(const uint8_t *b, unsigned i) {
    return half_at(b + 80) * (float)(b[i / 16] & 15) * (float)field(b + 16, 2, 32, i) -
           half_at(b + 82) * (float)(b[i / 16] >> 4);
}

static float q3_k(const uint8_t *b, unsigned i) {
    int scale = field(b + 96, 4, 8, i / 16) | field(b + 104, 2, 4, i / 16) << 4,
        quant = field(b + 32, 2, 32, i) | field(b, 1, 32, i) << 2;
    return half_at(b + 108) * (float)(scale - 32) * (float)(quant - 4);
}

/* Twelve bytes hold a scale and an offset of six bits for each 32 elements. */
static float with_six_bit_scales(const uint8_t *b, unsigned i, int quant) {
    const uint8_t *at = b + 4 + i / 32 % 4;
    int scale = i < 128 ? at[0] & 63 : (at[8] & 15) | at[0] >> 6 << 4,
        offset = i < 128 ? at[4] & 63 : at[8] >> 4 | at[4] >> 6 << 4;
    return half_at(b) * (float)scale * (float)quant - half_at(b + 2) * (float)offset;
}

static float q4_k(const uint8_t *b, unsigned i) {
    return with_six_bit_scales(b, i, field(b + 16, 4, 32, i));
}
static float q5_k(const uint8_t *b, unsigned i) {
    return with_six_bit_scales(b, i, field(b + 48, 4, 32, i) | field(b + 16, 1, 32, i) << 4);
}
static float q6_k(const uint8_t *b, unsigned i) {
    int quant = field(b, 4, 64, i) | field(b + 128, 2, 32, i) << 4;
    return half_at(b + 208) * (float)(int8_t)b[192 + i / 16] * (float)(quant - 32);
}
static float q8_k(const uint8_t *b, unsigned i) {
    return (float)real_at(&(tensor){LINNET_FLOAT32, .data = (void *)b}, 0) *
           (float)(int8_t)b[4 + i];
}

static float iq4_nl(const uint8_t *b, unsigned i) {
    return half_at(b) * curved_level(field(b + 2, 4, 16, i));
}
static float iq4_xs(const uint8_t *b, unsigned i) {
    int scale = field(b + 4, 4, 1, i / 32) | field(b + 2, 2, 1, i / 32) << 4;
    return half_at(b) * (float)(scale - 32) * curved_level(field(b + 8, 4, 16, i));
}

/* Each byte is a fraction in base 3. There are runs of 32, 16 and 4 bytes. */
static float tq1_0(const uint8_t *b, unsigned i) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    unsigned first = 0, span = 32;
    if (i >= 160) {
        first = i < 240 ? 32 : 48;
        span = i < 240 ? 16 : 4;
    }
    i -= 5 * first;
    int digit = (uint8_t)(b[first + i % span] * powers[i / span]) * 3 >> 8;
    return half_at(b + 52) * (float)(digit - 1);
}

static float tq2_0(const uint8_t *b, unsigned i) {
    return half_at(b + 64) * (float)(field(b, 2, 32, i) - 1);
}
static float mxfp4(const uint8_t *b, unsigned i) {
    return ldexpf(1, b[0] - 128) * doubled_float4(field(b + 1, 4, 16, i));
}

static float nvfp4(const uint8_t *b, unsigned i) {
    int quant = b[i / 16], exponent = quant >> 3 & 15;
    float scale = ldexpf((float)((quant & 7) + (exponent ? 8 : 0)), (exponent ? exponent : 1) - 11);
    return (quant == 127 ? 0 : scale) * doubled_float4(field(b + 4, 4, 8, i));
}

static float q1_0(const uint8_t *b, unsigned i) {
    return field(b + 2, 1, 1, i) ? half_at(b) : -half_at(b);
}
static float q2_0(const uint8_t *b, unsigned i) {
    return half_at(b) * (float)(field(b + 2, 2, 1, i) - 1);
}

/* The names and the rows are in the same order. */
#define FORMAT_NAMES                                                                               \
    "gguf:q4_0|gguf:q4_1|gguf:q5_0|gguf:q5_1|gguf:q8_0|gguf:q8_1|gguf:q2_k|gguf:q3_k|gguf:q4_k|"   \
    "gguf:q5_k|gguf:q6_k|gguf:q8_k|gguf:iq4_nl|gguf:iq4_xs|gguf:tq1_0|gguf:tq2_0|gguf:mxfp4|"      \
    "gguf:nvfp4|gguf:q1_0|gguf:q2_0"

typedef struct {
    float (*decode)(const uint8_t *block, unsigned i);
    int64_t elements, bytes;
} block_format;

static const block_format formats[] = {
    {q4_0, 32, 18},   {q4_1, 32, 20},   {q5_0, 32, 22},   {q5_1, 32, 24},     {q8_0, 32, 34},
    {q8_1, 32, 36},   {q2_k, 256, 84},  {q3_k, 256, 110}, {q4_k, 256, 144},   {q5_k, 256, 176},
    {q6_k, 256, 210}, {q8_k, 256, 292}, {iq4_nl, 32, 18}, {iq4_xs, 256, 136}, {tq1_0, 256, 54},
    {tq2_0, 256, 66}, {mxfp4, 32, 17},  {nvfp4, 64, 36},  {q1_0, 128, 18},    {q2_0, 64, 18},
};

static linnet_type decoded_type(const node *n) {
    linnet_type type =
        (linnet_type)clamp_int(((const packed_params *)n->params)->output_dtype, 0, INT32_MAX);
    return type_in(type, TYPES_FLOAT) ? type : LINNET_UNDEFINED;
}

static linnet_status *infer_packed(op_call *c) {
    const packed_params *p = c->params;
    tensor *y = c->out[0];
    int64_t elements = formats[p->format].elements;
    y->rank = 0;
    for (size_t i = 0; i < p->shape.count; i++)
        TRY(op_append_dim(y, dim_from_number(p->shape.at[i])));
    TRY(tensor_check_size(y));
    if (!y->rank || y->dims[y->rank - 1] % elements)
        return INVALID("shape %s does not end in whole blocks of %" PRId64, shape_text(y).text,
                       elements);
    return op_expect_vector(c, 0, (dim)tensor_count(y) / elements * formats[p->format].bytes);
}

static void decode_blocks(const block_format *format, const uint8_t *block, const tensor *y,
                          range part) {
    for (size_t at = part.begin; at < part.end && !stop_due(); block += format->bytes)
        for (unsigned i = 0; i < format->elements; i++)
            set_real(y, at++, format->decode(block, i));
}

static linnet_status *run_packed(const op_call *c) {
    decode_blocks(&formats[((const packed_params *)c->params)->format], c->in[0]->data, c->out[0],
                  (range){0, tensor_count(c->out[0])});
    return NULL;
}

/* ---- GatherPacked ---- */

static float f32(const uint8_t *b, unsigned i) {
    return (float)real_at(&(tensor){LINNET_FLOAT32, .data = (void *)b}, i);
}
static float f16(const uint8_t *b, unsigned i) {
    return (float)real_at(&(tensor){LINNET_FLOAT16, .data = (void *)b}, i);
}
static float bf16(const uint8_t *b, unsigned i) {
    return (float)real_at(&(tensor){LINNET_BFLOAT16, .data = (void *)b}, i);
}

/* By ggml's number for it. Null if it is not supported. */
static const block_format *numbered_format(int64_t number) {
    static const block_format floats[] = {{f32, 1, 4}, {f16, 1, 2}, {bf16, 1, 2}};
    static const struct {
        int64_t number;
        const block_format *format;
    } known[] = {{0, &floats[0]},    {1, &floats[1]},   {2, &formats[0]},   {6, &formats[2]},
                 {8, &formats[4]},   {13, &formats[9]}, {14, &formats[10]}, {20, &formats[12]},
                 {23, &formats[13]}, {30, &floats[2]},  {42, &formats[19]}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].number == number)
            return known[i].format;
    return NULL;
}

static linnet_status *check_gathered(const node *n) {
    const packed_params *p = n->params;
    const block_format *format = numbered_format(p->packed_type);
    if (!format)
        return UNSUPPORTED("packed_type %" PRId64 " is not supported", p->packed_type);
    return p->K > 0 && p->K <= INT32_MAX && p->K % format->elements == 0
               ? NULL
               : BAD_MODEL("K is %" PRId64 ", but must be a positive multiple of %" PRId64, p->K,
                           format->elements);
}

static linnet_status *infer_gathered(op_call *c) {
    const packed_params *p = c->params;
    const block_format *format = numbered_format(p->packed_type);
    TRY(op_expect_rank(c->in[0], 2, 2));
    TRY(require_shape(c->in[0], "the table",
                      SHAPE(c->in[0]->dims[0], p->K / format->elements * format->bytes)));
    tensor_copy_shape(c->out[0], c->in[1]);
    return op_append_dim(c->out[0], p->K);
}

static linnet_status *run_gathered(const op_call *c) {
    const packed_params *p = c->params;
    const tensor *table = c->in[0];
    if (!table->dims[0])
        return INVALID("the table has no rows");
    for (size_t i = 0, count = tensor_count(c->in[1]); i < count && !stop_due(); i++) {
        int64_t index = int_at(c->in[1], i);
        /* This operator is defined to give the first row for an index out of range. */
        int64_t row = index >= 0 && index < table->dims[0] ? index : 0;
        decode_blocks(numbered_format(p->packed_type),
                      (const uint8_t *)table->data + row * table->dims[1], c->out[0],
                      (range){i * (size_t)p->K, (i + 1) * (size_t)p->K});
    }
    return NULL;
}

const op *const gguf_ops[] = {
    OP(DequantizePacked, 29, "T>R", TYPE_BIT(LINNET_UINT8), infer_packed, run_packed,
       .result_type = decoded_type,
       PARAMS(packed_params,
              {ATTRIBUTE(packed_params, format, ATTRIBUTE_STRING), .choices = FORMAT_NAMES,
               .required = true},
              INTS(packed_params, shape), INT_OR(packed_params, output_dtype, LINNET_FLOAT32))),
    OP(GatherPacked, 1, "Ti>R", TYPE_BIT(LINNET_UINT8), infer_gathered, run_gathered,
       .check = check_gathered, .result_type = decoded_type, MICROSOFT,
       PARAMS(packed_params, INT_REQUIRED(packed_params, packed_type),
              INT_REQUIRED(packed_params, K),
              INT_OR(packed_params, output_dtype, LINNET_BFLOAT16))),
    NULL,
};

#include "ops/quantize/fused.h"

quantized_range quantized_range_of(linnet_type type, int32_t zero_point) {
    int32_t levels = 1 << linnet_type_bits(type),
            low = type_in(type, TYPES_SIGNED) ? -levels / 2 : 0;
    return (quantized_range){type, zero_point, low, low + levels - 1};
}

static linnet_type integer_type(const node *n) {
    const integer_params *p = n->params;
    return p->addition.result.type ? p->addition.result.type : p->result.type;
}

static linnet_status *infer_integer_conv(op_call *c) {
    return fused_conv_op.infer(c);
}
static linnet_status *infer_integer_matmul(op_call *c) {
    return fused_matmul_op.infer(c);
}

static linnet_status *infer_blocks(op_call *c) {
    const blocks_params *p = c->params;
    tensor weights = {.rank = 2};
    weights.dims[p->linear.transposed] = p->shape.K;
    weights.dims[!p->linear.transposed] = p->shape.N;
    op_call as_floats = *c;
    as_floats.in = (tensor *[LINEAR_SLOTS]){c->in[LINEAR_INPUT], &weights, c->in[LINEAR_BIAS],
                                            c->in[LINEAR_RESIDUAL]};
    return fused_matmul_op.infer(&as_floats);
}

static linnet_type lookup_type(const node *n) {
    return ((const lookup_params *)n->params)->type;
}

void look_up_bytes(const lookup_params *p, uint8_t *y, const uint8_t *x, size_t count) {
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        y[i] = p->table[x[i]];
}

static linnet_status *run_lookup(const op_call *c) {
    look_up_bytes(c->params, c->out[0]->data, c->in[0]->data, tensor_count(c->out[0]));
    return NULL;
}

static linnet_type combined_type(const node *n) {
    return ((const combine_params *)n->params)->result.type;
}

static linnet_status *infer_combine(op_call *c) {
    tensor_copy_shape(c->out[0], c->in[0]);
    return broadcast_shape(c->dims, c->out[0], c->in[1], c->in[1]->rank)
               ? NULL
               : INVALID("shapes %s and %s do not broadcast", shape_text(c->in[0]).text,
                         shape_text(c->in[1]).text);
}

#define INTEGER_SIGNATURE "qq?F*FFqqI>R", 0
#define INTEGER_RESULT .params_size = sizeof(integer_params), .result_type = integer_type

const op integer_conv_op = {
    "IntegerConv", 1, INTEGER_SIGNATURE, infer_integer_conv, .flags = OP_ANY_RANK | OP_LINEAR,
    INTEGER_RESULT};
const op integer_matmul_op = {"IntegerMatMul",    1,
                              INTEGER_SIGNATURE,  infer_integer_matmul,
                              .flags = OP_LINEAR, INTEGER_RESULT};
const op blocks_matmul_op = {"BlocksMatMul",
                             1,
                             "F*?FFF**>F",
                             0,
                             infer_blocks,
                             .flags = OP_LINEAR,
                             .params_size = sizeof(blocks_params)};
const op lookup_op = {"Lookup",
                      1,
                      "q>R",
                      0,
                      infer_same_shape,
                      run_lookup,
                      OP_ELEMENTWISE,
                      .params_size = sizeof(lookup_params),
                      .result_type = lookup_type};
const op combine_op = {"Combine",
                       1,
                       "qq>R",
                       0,
                       infer_combine,
                       .flags = OP_ELEMENTWISE,
                       .params_size = sizeof(combine_params),
                       .result_type = combined_type};
const op byte_pool_op = {"BytePool",
                         1,
                         "T>T",
                         TYPES_BYTE,
                         infer_pool,
                         .flags = OP_ANY_RANK,
                         .params_size = sizeof(window_params)};

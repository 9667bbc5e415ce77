/* Makes BlocksMatMul, for products in which only the weights are quantised. */
#include "ops/quantize/block_quantized.h"
#include "passes/quantize/fuse.h"

#include <string.h>

static linnet_status *replace_with_blocks(graph *g, node *n, value **in, const blocks_params *p) {
    linnet_type type = n->outputs[0]->t.type;
    node *fused;
    value *result;
    TRY(add_float32(g, n, in[LINEAR_INPUT], &in[LINEAR_INPUT]));
    TRY(add_float32(g, n, in[LINEAR_BIAS], &in[LINEAR_BIAS]));
    TRY(add_node(g, n, &blocks_matmul_op, in, BLOCKS_SLOTS, &fused));
    memcpy(fused->params, p, sizeof *p);
    fused->summary = n->op_type;
    TRY(finish_node(g, fused, &result));
    if (type != LINNET_FLOAT32)
        TRY(add_cast(g, n, result, type, &result));
    replace_result(g, n, result);
    return NULL;
}

static bool has_constant_weights(value *const *in) {
    return in[LINEAR_INPUT]->t.type != LINNET_FLOAT64 && in[LINEAR_WEIGHTS]->t.known &&
           tensor_count(&in[LINEAR_WEIGHTS]->t) && in[BLOCKS_SCALES]->t.known &&
           is_absent_or_constant(in[BLOCKS_ZERO_POINTS]);
}

linnet_status *lower_nbits(graph *g, node *n) {
    const nbits_params *p = n->params;
    value *in[BLOCKS_SLOTS] = {n->inputs[NBITS_INPUT], n->inputs[NBITS_WEIGHTS],
                               n->inputs[NBITS_BIAS], [BLOCKS_SCALES] = n->inputs[NBITS_SCALES],
                               n->inputs[NBITS_ZERO_POINTS]};
    if (!has_constant_weights(in) || n->inputs[NBITS_GROUPS] ||
        (in[LINEAR_BIAS] && !has_fixed_shape(&in[LINEAR_BIAS]->t)))
        return NULL;
    size_t blocks = divide_up((size_t)p->K, (size_t)p->block_size);
    return replace_with_blocks(g, n, in,
                               &(blocks_params){.shape = *p,
                                                .is_nbits = true,
                                                .weights = {blocks * (size_t)p->block_size, 1},
                                                .scales = {blocks, 1}});
}

static linnet_status *expand_bnb4(graph *g, node *n) {
    const bnb4_params *p = n->params;
    value *w, *y;
    size_t rows = (size_t)(p->transB ? p->K : p->N), columns = (size_t)(p->transB ? p->N : p->K);
    TRY(graph_add_constant(
        g, &(tensor){n->outputs[0]->t.type, 2, .dims = {(dim)rows, (dim)columns}}, NULL, &w));
    for (size_t i = 0; i < rows * columns && !stop_due_at(i, 8); i++)
        set_real(&w->t, i,
                 bnb4_weight(p, &n->inputs[BNB4_WEIGHTS]->t, &n->inputs[BNB4_SCALES]->t,
                             p->transB ? i % columns * rows + i / columns : i));
    TRY(check_stop());
    TRY(add_binary(g, n, "MatMul", n->inputs[BNB4_INPUT], w, &y));
    replace_result(g, n, y);
    return NULL;
}

linnet_status *lower_bnb4(graph *g, node *n) {
    value *in[BLOCKS_SLOTS] = {n->inputs[BNB4_INPUT],
                               n->inputs[BNB4_WEIGHTS], [BLOCKS_SCALES] = n->inputs[BNB4_SCALES]};
    if (!has_constant_weights(in))
        return NULL;
    return expand_bnb4(g, n);
}

linnet_status *lower_fpq4(graph *g, node *n) {
    const tensor *blob = &n->inputs[FPQ4_WEIGHTS]->t, *shape = &n->inputs[FPQ4_SHAPE]->t;
    if (!blob->known || !tensor_count(blob) || !shape->known)
        return NULL;
    nbits_params p = {int_at(shape, 0), int_at(shape, 1), 4, FPQ4_DEPTH};
    size_t blocks = divide_up((size_t)p.K, FPQ4_DEPTH), count = (size_t)p.N * blocks;
    value *in[BLOCKS_SLOTS] = {n->inputs[FPQ4_INPUT]};
    tensor codes = {LINNET_UINT8, 2, .dims = {(dim)count, FPQ4_DEPTH / 2}},
           numbers = {LINNET_FLOAT32, 1, .dims = {(dim)count}};
    TRY(graph_add_constant(g, &codes, NULL, &in[LINEAR_WEIGHTS]));
    TRY(graph_add_constant(g, &numbers, NULL, &in[BLOCKS_SCALES]));
    TRY(graph_add_constant(g, &numbers, NULL, &in[BLOCKS_ZERO_POINTS]));
    uint8_t *out = in[LINEAR_WEIGHTS]->t.data;
    for (size_t i = 0; i < count; i++) {
        fpq4_block block = fpq4_block_at(n, blob, i);
        set_real(&in[BLOCKS_SCALES]->t, i, block.scale);
        set_real(&in[BLOCKS_ZERO_POINTS]->t, i, block.zero_point);
        for (size_t k = 0; k < FPQ4_DEPTH; k += 2)
            *out++ = (uint8_t)(block.codes[k] | block.codes[k + 1] << 4);
    }
    return replace_with_blocks(
        g, n, in,
        &(blocks_params){.shape = p, .weights = {blocks * FPQ4_DEPTH, 1}, .scales = {blocks, 1}});
}

static matrix_strides strides_of(const tensor *t, bool transposed) {
    size_t row = (size_t)t->dims[1];
    return transposed ? (matrix_strides){row, 1} : (matrix_strides){1, row};
}

/* False unless there is one scale, one for each column, or one for each block of each column. */
static bool describe_scales(const node *dequantize, bool transposed, blocks_params *p) {
    const value *scales = dequantize->inputs[1];
    int64_t block = ((const quantize_params *)dequantize->params)->block_size;
    bool along_depth = scaled_axis(dequantize) == transposed;
    p->shape.block_size = p->shape.K;
    if (is_single(scales))
        return true;
    if (!block) {
        p->scales.column = 1;
        return !along_depth;
    }
    p->shape.block_size = block;
    p->scales = strides_of(&scales->t, transposed);
    return along_depth && (block % 16 == 0 || block >= p->shape.K);
}

linnet_status *fuse_dequantized_weights(graph *g, node *n) {
    bool transposed;
    const node *source = weights_dequantizer(n->inputs[1], &transposed);
    if (!node_is(n, "MatMul") || !source)
        return NULL;
    value *in[BLOCKS_SLOTS] = {n->inputs[0], source->inputs[0], [BLOCKS_SCALES] = source->inputs[1],
                               source->inputs[2]};
    const tensor *weights = &source->inputs[0]->t;
    if (!has_constant_weights(in) || weights->rank != 2 ||
        !type_in(weights->type, TYPES_BYTE | TYPES_PACKED_INTEGER))
        return NULL;
    blocks_params p = {.shape = {weights->dims[transposed], weights->dims[!transposed],
                                 (int64_t)linnet_type_bits(weights->type)},
                       .is_signed = type_in(weights->type, TYPES_SIGNED_QUANTIZED),
                       .weights = strides_of(weights, transposed)};
    return describe_scales(source, transposed, &p) ? replace_with_blocks(g, n, in, &p) : NULL;
}

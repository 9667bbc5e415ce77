/* MatMulNBits. A few rows read the codes themselves. For more, the step before writes the weights
 * as floats, in memory that the next step reuses, and the product is an ordinary one. */
#include "claim.h"
#include "lower.h"
#include "matmul/gemv.h"
#include "ops/common.h"
#include "passes/build.h"
#include "steps.h"

enum { MOST_GEMV_ROWS = 2 * GEMV_ROWS, BLOCKS_CODES = BLOCKS_SLOTS };
enum { DEQUANTIZED_FOR, DEQUANTIZED_CODES, DEQUANTIZED_SCALES, DEQUANTIZED_ZERO_POINTS };

/* ---- Lowering ---- */

static linnet_status *lower_nbits(graph *g, node *n) {
    value *const *in = n->inputs,
                 *inputs[BLOCKS_SLOTS] = {in[NBITS_INPUT], in[NBITS_WEIGHTS],
                                          in[NBITS_BIAS], [BLOCKS_SCALES] = in[NBITS_SCALES],
                                          in[NBITS_ZERO_POINTS]};
    const blocks_params p = {.shape = *(const nbits_params *)n->params, .is_nbits = true};
    value *y;
    TRY(add_with_params(g, n, &blocks_matmul_op, inputs, BLOCKS_SLOTS, &p, &y));
    y->producer->summary = n->op_type;
    replace_result(g, n, y);
    return NULL;
}

linnet_status *lower_block_products(graph *g) {
    FOR_EACH_NODE (n, g)
        if (node_is_contrib(n, "MatMulNBits"))
            TRY(lower_nbits(g, n));
    return NULL;
}

/* It is empty if the product has few rows. */
static linnet_status *infer_dequantized(op_call *c) {
    const nbits_params *p = c->params;
    const tensor *x = c->in[DEQUANTIZED_FOR];
    bool is_needed = tensor_span(x, 0, x->rank - 1) > MOST_GEMV_ROWS;
    set_shape(c->out[0], 2, (dim[]){is_needed ? p->N : 0, p->K});
    return NULL;
}

static const op dequantize_op = {
    .name = "DequantizeBlocks", .infer = infer_dequantized, .params_size = sizeof(nbits_params)};

static linnet_status *add_dequantizer(graph *g, node *n) {
    blocks_params *p = n->params;
    value *inputs[] = {n->inputs[LINEAR_INPUT], n->inputs[LINEAR_WEIGHTS], n->inputs[BLOCKS_SCALES],
                       n->inputs[BLOCKS_ZERO_POINTS]},
          *weights;
    const tensor like = {n->outputs[0]->t.type, 2, .dims = {p->shape.N, p->shape.K}};
    TRY(insert_step(g, n, &dequantize_op, &p->shape, inputs, COUNT_OF(inputs), &like, &weights));
    NEED(node_widen(g, n, BLOCKS_CODES + 1, 1));
    weights->producer->name = node_label(n);
    node_set_input(n, BLOCKS_CODES, n->inputs[LINEAR_WEIGHTS]);
    node_set_input(n, LINEAR_WEIGHTS, weights);
    p->linear.transposed = true;
    return NULL;
}

linnet_status *add_dequantizers(graph *g) {
    FOR_EACH_NODE (n, g)
        if (n->op == &blocks_matmul_op)
            TRY(add_dequantizer(g, n));
    return NULL;
}

/* ---- Running ---- */

static blocks_args describe_blocks(const call *c, const nbits_params *p, size_t codes,
                                   size_t scales) {
    blocks_args a = {output_at(c, 0),
                     input_at(c, 0),
                     input_at(c, scales),
                     input_at(c, codes),
                     input_at(c, scales + 1),
                     (int)c->op.out[0]->type,
                     (uint32_t)p->bits,
                     .columns = (uint32_t)p->N,
                     .blocks = (uint32_t)divide_up((size_t)p->K, (size_t)p->block_size),
                     .units = divisor_of((size_t)p->K / UNIT_CODES)};
    while ((int64_t)UNIT_CODES << a.block_shift < p->block_size)
        a.block_shift++;
    return a;
}

static linnet_status *launch_dequantize(const call *c) {
    blocks_args a = describe_blocks(c, c->op.params, DEQUANTIZED_CODES, DEQUANTIZED_SCALES);
    return launch_each(c, KERNEL_dequantize, (size_t)a.columns * a.units.size, &a);
}

const method dequantize_method = {launch_dequantize};

static linnet_status *prepare_gemv(call *c) {
    c->declined = tensor_count(c->op.in[LINEAR_WEIGHTS]) != 0;
    c->flops = 2.0 * (double)tensor_count(c->op.out[0]) * (double)c->op.in[LINEAR_WEIGHTS]->dims[1];
    c->variant = "gemv";
    return NULL;
}

static linnet_status *launch_gemv(const call *c) {
    const blocks_params *p = c->op.params;
    return queue_gemv(c, describe_blocks(c, &p->shape, BLOCKS_CODES, BLOCKS_SCALES));
}

const method gemv_method = {launch_gemv, prepare_gemv, .may_decline = true};

/* ---- Claiming ---- */

const char *nbits_objection(const linnet_node *n) {
    const linnet_value *zero_points = input_of(n, NBITS_ZERO_POINTS);
    int64_t bits = int_of(n, "bits", 4), depth = int_of(n, "K", 0);
    if ((bits != 4 && bits != 8) || !depth || depth % UNIT_CODES)
        return "it needs 4 or 8 bits, and a depth that is a multiple of 8";
    if (input_of(n, NBITS_GROUPS) || (zero_points && zero_points->type != LINNET_UINT8))
        return "it has g_idx, or zero points that are floats";
    for (size_t i = NBITS_WEIGHTS; i <= NBITS_ZERO_POINTS; i++)
        if (input_of(n, i) && !n->inputs[i]->data)
            return "its weights are not constants";
    tensor codes = constant_of(n->inputs[NBITS_WEIGHTS]);
    return tensor_count(&codes) ? NULL : "its weights are empty";
}

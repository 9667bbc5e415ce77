/* The shape rules of the convolutions that rewrites make. */
#include "ops/fused.h"

#include "ops/params.h"

static linnet_status *infer_fused_conv(op_call *c) {
    TRY(infer_conv(c));
    return check_epilogue(c);
}

static linnet_status *infer_block(op_call *c) {
    const tensor *first = c->in[BLOCK_WEIGHTS];
    window w;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &w));
    if (dims_conflict(w.channels, first->dims[1]))
        return INVALID("its input's channels do not fit weights of shape %s",
                       shape_text(first).text);
    window_result(c, &w, first->dims[0], c->out[0]);
    return NULL;
}

linnet_status *spread_window(const op_call *c, window *w) {
    return window_of_transposed(c, &((const spread_params *)c->params)->weights, w);
}

static linnet_status *infer_spread(op_call *c) {
    window w;
    TRY(spread_window(c, &w));
    window_result_transposed(c, w, ((const spread_params *)c->params)->weights.dims[1], c->out[0]);
    return NULL;
}

const op fused_conv_op = {"FusedConv",
                          1,
                          "TT?TTT>T",
                          TYPE_BIT(LINNET_FLOAT32),
                          infer_fused_conv,
                          .flags = OP_ANY_RANK | OP_LINEAR,
                          .params_size = sizeof(linear_params)};
const op depthwise_block_op = {"DepthwiseBlock", 1,
                               "TT?TTTTTT>T",    TYPE_BIT(LINNET_FLOAT32),
                               infer_block,      .params_size = sizeof(block_params)};
const op fused_spread_op = {"FusedSpread", 1,
                            "T?T>T",       TYPE_BIT(LINNET_FLOAT32),
                            infer_spread,  .params_size = sizeof(spread_params)};

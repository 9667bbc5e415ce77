/* com.microsoft's FusedConv, which ONNX Runtime's optimiser saves. */
#include "ops/composite.h"
#include "ops/expect_shape.h"

#include <limits.h>
#include <math.h>

static linnet_status *check_conv(const node *n) {
    activated_conv_params *p = n->params;
    float_list given = p->activation_params;
    TRY(window_check(n));
    return find_activation(p->activation, given.count > 0 ? given.at[0] : NAN,
                           given.count > 1 ? given.at[1] : NAN, &p->function);
}

static linnet_status *infer_activated_conv(op_call *c) {
    TRY(infer_conv(c));
    return require_shape(c->in[3], "Z", *c->out[0]);
}

static linnet_status *run_activated_conv(const op_call *c) {
    TRY(run_as(c, op_find("", "Conv", INT_MAX), c->params, c->in, c->out[0]));
    return apply_function(c, &((const activated_conv_params *)c->params)->function, c->out[0],
                          c->in[3]);
}

const op *const activated_conv_ops[] = {
    OP(FusedConv, 1, "TT?TT>T", TYPES_FLOAT, infer_activated_conv, run_activated_conv, MICROSOFT,
       .check = check_conv,
       PARAMS(activated_conv_params, WINDOW_ATTRIBUTES, INT_OR(window_params, group, 1),
              TEXT(activated_conv_params, activation),
              FLOATS(activated_conv_params, activation_params))),
    NULL,
};

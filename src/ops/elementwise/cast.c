/* Operators that change an element's type. */
#include "device/convert.h"
#include "ops/op.h"

typedef struct {
    int64_t to, saturate;
    int round_mode;
} cast_params;

static linnet_type cast_type(const node *n) {
    if (n->input_count > 1 && n->inputs[1])
        return n->inputs[1]->t.type;
    return (linnet_type)clamp_int(((const cast_params *)n->params)->to, 0, INT32_MAX);
}

static linnet_status *run_cast(const op_call *c) {
    const cast_params *p = c->params;
    if (!CASTS_STRINGS && (c->out[0]->type == LINNET_STRING) != (c->in[0]->type == LINNET_STRING))
        return UNSUPPORTED("casting strings needs Cast in this build's LINNET_OPERATORS");
    return (CASTS_STRINGS ? convert_tensor : convert_numbers)(
        c->out[0], c->in[0],
        (conversion){p->saturate, (power_rounding)p->round_mode, c->run ? c->run->objects : NULL});
}

static linnet_status *check_bit_cast(const node *n) {
    linnet_type from = n->inputs[0]->t.type, to = n->outputs[0]->t.type;
    return to != LINNET_STRING && linnet_type_bits(from) == linnet_type_bits(to)
               ? NULL
               : BAD_MODEL("the bits of %s cannot be read as %s", linnet_type_name(from),
                           linnet_type_name(to));
}

#define ROUNDING                                                                                   \
    INT_OR(cast_params, saturate, 1), CHOICE(cast_params, round_mode, "up|down|nearest")

const op *const cast_ops[] = {
    OP(BitCast, 26, "T>R", TYPES_TENSOR & ~TYPES_STRING, infer_same_shape, run_copy, OP_VIEW,
       .result_type = cast_type, .set_types = check_bit_cast,
       PARAMS(cast_params, INT_REQUIRED(cast_params, to))),
    OP(Cast, 6, "T>R", TYPES_TENSOR, infer_same_shape, run_cast, OP_ELEMENTWISE,
       .result_type = cast_type, PARAMS(cast_params, INT_REQUIRED(cast_params, to), ROUNDING)),
    OP(CastLike, 15, "T*>R", TYPES_TENSOR, infer_same_shape, run_cast, .result_type = cast_type,
       PARAMS(cast_params, ROUNDING)),
    NULL,
};

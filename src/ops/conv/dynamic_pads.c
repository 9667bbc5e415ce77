/* ConvTransposeWithDynamicPads: a ConvTranspose whose pads are an input. */
#include "ops/conv/dynamic_pads.h"

#include "ops/window.h"

#include <inttypes.h>

static linnet_status *read_pad(const tensor *pads, size_t index, int64_t *pad) {
    *pad = int_at(pads, index);
    return *pad >= 0 && *pad <= INT32_MAX
               ? NULL
               : INVALID("pads holds %" PRId64 ", which is out of range", *pad);
}

static linnet_status *run_cutting_pads(const op_call *c) {
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count && !stop_due_at(i, 8); i++) {
        int64_t pad;
        TRY(read_pad(c->in[0], i, &pad));
        set_int(c->out[0], i, -pad);
    }
    return NULL;
}

const op cutting_pads_op = {"CuttingPads", 1, "i>i", 0, infer_same_shape, run_cutting_pads};

static const op *standard(void) {
    return op_find("", "ConvTranspose", 1);
}

static linnet_status *call_standard(const op_call *c, bool runs) {
    window_params p = *(const window_params *)c->params;
    int64_t pads[2 * MAX_RANK];
    p.pads = (int_list){pads, c->in[DYNAMIC_PADS] ? tensor_count(c->in[DYNAMIC_PADS]) : 0};
    for (size_t i = 0; i < p.pads.count; i++)
        TRY(read_pad(c->in[DYNAMIC_PADS], i, &pads[i]));
    op_call inner = *c;
    inner.params = &p;
    inner.in = (tensor *[]){c->in[0], c->in[1], c->in[DYNAMIC_PADS_BIAS]};
    return runs ? standard()->run(&inner) : standard()->infer(&inner);
}

static linnet_status *infer_dynamic_pads(op_call *c) {
    int rank = c->in[1]->rank;
    TRY(op_expect_rank(c->in[1], 3, MAX_RANK));
    TRY(op_expect_vector(c, DYNAMIC_PADS, 2 * (dim)(rank - 2)));
    return op_has_numbers(c, DYNAMIC_PADS) ? call_standard(c, false)
                                           : op_unknown_dims(c, c->out[0], rank);
}

static linnet_status *run_dynamic_pads(const op_call *c) {
    return call_standard(c, true);
}

static size_t dynamic_pads_scratch(const op_call *c) {
    return standard()->scratch_size(c);
}

const op *const dynamic_pads_ops[] = {
    OP(ConvTransposeWithDynamicPads, 1, "TT?iT>T", TYPES_FLOAT, infer_dynamic_pads,
       run_dynamic_pads, .check = window_check, .scratch_size = dynamic_pads_scratch, MICROSOFT,
       PARAMS(window_params, CHOICE(window_params, auto_pad, "NOTSET|SAME_UPPER|SAME_LOWER|VALID"),
              INTS(window_params, kernel_shape), INTS(window_params, strides),
              INTS(window_params, dilations), INT_OR(window_params, group, 1),
              INTS(window_params, output_padding))),
    NULL,
};

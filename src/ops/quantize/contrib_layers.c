#include "ops/quantize/contrib_layers.h"

#include "ops/expect_shape.h"
#include "ops/quantize/quantized.h"

#include <math.h>

/* ---- QAttention ---- */

enum { QUANTIZED_BIAS = 2 };

const size_t projection_slots[] = {0, 1, 3, 4, 6, 7, QUANTIZED_BIAS};

const op *projection_op(void) {
    return op_find("com.microsoft", "MatMulIntegerToFloat", 1);
}

/* The two calls. It points into itself, so it must not be moved. */
typedef struct {
    tensor projection;
    tensor *factors[PROJECTION_SLOTS], *in[PROJECTED_SLOTS];
    node node;
    op_call call;
} stages;

static void split_stages(const op_call *c, stages *s) {
    const dim *x = c->in[0]->dims;
    *s = (stages){{c->out[0]->type, 3, .dims = {x[0], x[1], c->in[1]->dims[1]}},
                  .in = {&s->projection, c->in[QUANTIZED_PADDING], c->in[QUANTIZED_PAST]},
                  *c->node,
                  *c};
    for (size_t i = 0; i < PROJECTION_SLOTS; i++)
        s->factors[i] = c->in[projection_slots[i]];
    s->node.op = &projected_attention_op;
    s->call.node = &s->node;
    s->call.in = s->in;
}

static linnet_status *infer_quantized_attention(op_call *c) {
    stages s;
    TRY(op_expect_rank(c->in[0], 3, 3));
    TRY(op_expect_rank(c->in[1], 2, 2));
    TRY(op_expect_vector(c, QUANTIZED_BIAS, c->in[1]->dims[1]));
    split_stages(c, &s);
    TRY(infer_as(c, projection_op(), NULL, s.factors, &s.projection));
    return infer_attention(&s.call);
}

static size_t projection_room(const stages *s) {
    size_t count = size_product(tensor_span(&s->projection, 0, 2), (size_t)s->projection.dims[2]);
    return size_product(count, sizeof(double));
}

static size_t quantized_attention_scratch(const op_call *c) {
    stages s;
    split_stages(c, &s);
    return projection_room(&s) + attention_scratch(&s.call);
}

static linnet_status *run_quantized_attention(const op_call *c) {
    stages s;
    split_stages(c, &s);
    s.projection.data = c->scratch;
    s.call.scratch = (char *)c->scratch + projection_room(&s);
    TRY(run_as(c, projection_op(), NULL, s.factors, &s.projection));
    return run_plain_attention(&s.call);
}

static linnet_status *check_attention_types(const node *n) {
    return type_in(n->inputs[0]->t.type, TYPES_BYTE) && type_in(n->inputs[1]->t.type, TYPES_BYTE)
               ? NULL
               : BAD_MODEL("the input and the weights must be int8 or uint8");
}

/* ---- DynamicQuantizeLSTM ---- */

static linnet_status *infer_quantized_lstm(op_call *c) {
    const recurrent_params *p = c->params;
    TRY(op_expect_rank(c->in[RECURRENT_FEEDBACK], 3, 3));
    dim hidden = p->hidden_size < 0 ? c->in[RECURRENT_FEEDBACK]->dims[1] : p->hidden_size,
        columns = dim_mul(c->dims, CELL_LSTM, hidden), ways = 1 + (p->direction == RUNS_BOTH_WAYS);
    TRY(infer_recurrent_states(c, hidden));
    TRY(require_shape(c->in[RECURRENT_WEIGHTS], "W",
                      SHAPE(ways, c->in[RECURRENT_INPUT]->dims[2], columns)));
    TRY(require_shape(c->in[RECURRENT_FEEDBACK], "R", SHAPE(ways, hidden, columns)));
    for (size_t i = 0; i < 4; i++) {
        const tensor *t = c->in[lstm_scale_slot(RECURRENT_WEIGHTS) + i];
        TRY(require_shape(t, i % 2 ? "a zero point" : "a scale",
                          t->rank == 1 ? SHAPE(ways) : SHAPE(ways, columns)));
    }
    return NULL;
}

/* These follow optional inputs, so the signature cannot require them. */
static linnet_status *check_quantized_lstm(const node *n) {
    for (size_t i = 0, first = lstm_scale_slot(RECURRENT_WEIGHTS); i < 4; i++)
        if (!n->inputs[first + i])
            return BAD_MODEL("input %zu is missing", first + i);
    return check_recurrent(n);
}

/* All rows share one scale. */
static void multiply_quantized(const op_call *c, const plain_product *p) {
    const tensor *weights = c->in[p->slot], *scales = c->in[lstm_scale_slot(p->slot)],
                 *zero_points = c->in[lstm_scale_slot(p->slot) + 1];
    quantization q = dynamic_quantization(
        &(tensor){LINNET_FLOAT64, 1, .data = (void *)p->x, {(int64_t)(p->rows * p->depth)}});
    uint8_t quantized;
    for (size_t row = 0; row < p->rows && !stop_due(); row++) {
        double *y = p->y + row * p->y_stride;
        for (size_t i = p->columns.begin; i < p->columns.end; i++)
            y[i] = 0;
        for (size_t k = 0; k < p->depth && !stop_due_at(k, p->y_stride); k++) {
            set_quantized(&(tensor){LINNET_UINT8, .data = &quantized}, 0,
                          (float)p->x[row * p->depth + k] / q.scale, q.zero_point, true);
            for (size_t i = p->columns.begin; i < p->columns.end; i++)
                y[i] += (quantized - q.zero_point) *
                        (real_at(weights, (p->direction * p->depth + k) * p->y_stride + i) -
                         real_at(zero_points, lstm_place(zero_points, p->direction, i)));
        }
        for (size_t i = p->columns.begin; i < p->columns.end; i++)
            y[i] *= q.scale * real_at(scales, lstm_place(scales, p->direction, i));
    }
}

static linnet_status *run_quantized_lstm(const op_call *c) {
    return run_plain_recurrent(c, multiply_quantized);
}

const op *const quantized_layer_ops[] = {
    OP(DynamicQuantizeLSTM, 1, "FTT?FIFFFFTFT>?FFF", TYPES_BYTE, infer_quantized_lstm,
       run_quantized_lstm, .check = check_quantized_lstm, .scratch_size = recurrent_scratch,
       MICROSOFT,
       PARAMS(recurrent_params, RECURRENT_ATTRIBUTES, INT_OR(recurrent_params, input_forget, 0))),
    OP(QAttention, 1, "UVTTT?IUVT>T?T", TYPES_FLOAT, infer_quantized_attention,
       run_quantized_attention, .check = check_projected_attention,
       .set_types = check_attention_types, .scratch_size = quantized_attention_scratch, MICROSOFT,
       PARAMS(multi_head_params, MULTI_HEAD_ATTRIBUTES, INT_OR(multi_head_params, do_rotary, 0),
              INT_OR(multi_head_params, past_present_share_buffer, 0))),
    NULL,
};

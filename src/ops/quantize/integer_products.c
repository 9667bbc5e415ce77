/* Matrix products and convolutions of quantised numbers. They differ only in which of the roles
 * they have, and in the order of their inputs. */
#include "ops/params.h"
#include "ops/quantize/quantized.h"

typedef struct {
    const tensor *of[ROLES]; /* null for a role that is absent */
} operands;

static operands operands_of(const op_call *c) {
    const int8_t *slots = c->node->op->detail;
    operands o;
    for (size_t role = 0; role < ROLES; role++)
        o.of[role] = slots[role] < 0 ? NULL : c->in[slots[role]];
    return o;
}

/* One result's share of each role. A scale that is absent is 1, and the rest are 0. */
typedef struct {
    double of[ROLES];
} numbers;

static void read_numbers(const operands *o, const size_t places[ROLES], numbers *n) {
    for (size_t role = 0; role < ROLES; role++) {
        const tensor *t = role == ROLE_A || role == ROLE_B ? NULL : o->of[role];
        n->of[role] = t ? real_at(t, tensor_count(t) == 1 ? 0 : places[role])
                        : role == ROLE_A_SCALE || role == ROLE_B_SCALE || role == ROLE_Y_SCALE;
    }
}

/* Sums of integers wrap at 32 bits, and are scaled in float32. */
static void store_sum(const tensor *y, size_t index, double sum, const operands *o,
                      const numbers *n) {
    bool whole_bias = o->of[ROLE_BIAS] && o->of[ROLE_BIAS]->type == LINNET_INT32;
    if (type_in(o->of[ROLE_A]->type, TYPES_BYTE) && type_in(o->of[ROLE_B]->type, TYPES_BYTE))
        sum = (int32_t)(uint32_t)real_to_int(sum + (whole_bias ? n->of[ROLE_BIAS] : 0));
    float scale =
        (float)n->of[ROLE_A_SCALE] * (float)n->of[ROLE_B_SCALE] / (float)n->of[ROLE_Y_SCALE];
    if (y->type == LINNET_INT32)
        set_real(y, index, sum);
    else if (type_in(y->type, TYPES_FLOAT))
        set_real(y, index, (float)sum * scale + (whole_bias ? 0 : (float)n->of[ROLE_BIAS]));
    else
        set_quantized(y, index, (float)sum * scale, n->of[ROLE_Y_ZERO_POINT], true);
}

/* ---- Matrix products ---- */

static gemm_params gemm_params_of(const op_call *c) {
    return c->node->op->params_size ? *(const gemm_params *)c->params : (gemm_params){.alpha = 1};
}

/* The result with the axes that a vector operand takes away. */
static tensor full_result(const operands *o, const tensor *y) {
    tensor full = *y;
    if (o->of[ROLE_B]->rank == 1)
        full.dims[full.rank++] = 1;
    if (o->of[ROLE_A]->rank == 1) {
        full.dims[full.rank] = full.dims[full.rank - 1];
        full.dims[full.rank++ - 1] = 1;
    }
    return full;
}

/* A role's shape as it broadcasts to the result: a vector for A or Y runs down the rows. */
static tensor broadcast_view(const operands *o, size_t role) {
    tensor view = *o->of[role];
    if (view.rank == 1 && (role < ROLE_B || role > ROLE_BIAS))
        view.dims[view.rank++] = 1;
    return view;
}

static linnet_status *infer_product(op_call *c) {
    operands o = operands_of(c);
    gemm_params p = gemm_params_of(c);
    tensor a = *o.of[ROLE_A];
    if (c->node->op->params_size) {
        TRY(op_expect_rank(&a, 2, 2));
        TRY(op_expect_rank(o.of[ROLE_B], 2, 2));
    }
    for (int axis = 0; p.transA && axis < 2; axis++)
        a.dims[axis] = o.of[ROLE_A]->dims[1 - axis];
    TRY(matmul_shape(c->dims, &a, o.of[ROLE_B], p.transB, c->out[0]));
    tensor full = full_result(&o, c->out[0]);
    for (size_t role = 0; role < ROLES; role++) {
        if (!o.of[role] || role == ROLE_A || role == ROLE_B)
            continue;
        tensor view = broadcast_view(&o, role);
        TRY(op_expect_broadcast(&view, &full));
    }
    return NULL;
}

/* Where the element `index` of `full` is found in `t`, which broadcasts to it. With `skip` 2, the
 * same for whole matrices. */
static size_t broadcast_place(const tensor *t, const tensor *full, size_t index, int skip) {
    size_t place = 0, stride = 1;
    for (int back = skip + 1; back <= t->rank; back++) {
        size_t size = (size_t)full->dims[full->rank - back], own = (size_t)t->dims[t->rank - back];
        place += (own == 1 ? 0 : index % size) * stride;
        index /= size;
        stride *= own;
    }
    return place;
}

static void multiply(const op_call *c, const operands *o) {
    const tensor *a = o->of[ROLE_A], *b = o->of[ROLE_B];
    gemm_params p = gemm_params_of(c);
    tensor full = full_result(o, c->out[0]);
    size_t m = (size_t)full.dims[full.rank - 2], n = (size_t)full.dims[full.rank - 1],
           k = (size_t)a->dims[p.transA ? 0 : a->rank - 1], places[ROLES] = {0};
    for (size_t at = 0, count = tensor_count(&full); at < count && !stop_due_at(at, k + 64); at++) {
        for (size_t role = 0; role < ROLES; role++) {
            if (!o->of[role] || role == ROLE_A || role == ROLE_B)
                continue;
            tensor view = broadcast_view(o, role);
            places[role] = broadcast_place(&view, &full, at, 0);
        }
        numbers own;
        read_numbers(o, places, &own);
        own.of[ROLE_A_SCALE] *= p.alpha;
        size_t matrix = at / (m * n), i = at / n % m, j = at % n;
        matrix_line row = {a, broadcast_place(a, &full, matrix, 2) * m * k + (p.transA ? i : i * k),
                           p.transA ? m : 1, own.of[ROLE_A_ZERO_POINT]};
        matrix_line column = {b,
                              broadcast_place(b, &full, matrix, 2) * k * n + (p.transB ? j * k : j),
                              p.transB ? 1 : n, own.of[ROLE_B_ZERO_POINT]};
        store_sum(c->out[0], at, dot_lines(row, column, k), o, &own);
    }
}

static size_t dynamic_scratch(const op_call *c) {
    return tensor_count(c->in[0]);
}

static linnet_status *run_product(const op_call *c) {
    operands o = operands_of(c);
    tensor bytes = *c->in[0];
    quantization q;
    tensor scale, zero_point;
    if (bytes.type == LINNET_FLOAT32) {
        bytes.type = LINNET_UINT8;
        bytes.data = c->scratch;
        q = quantize_dynamically(c->in[0], &bytes);
        scale = (tensor){LINNET_FLOAT32, .data = &q.scale};
        zero_point = (tensor){LINNET_INT32, .data = &q.zero_point};
        o.of[ROLE_A] = &bytes;
        o.of[ROLE_A_SCALE] = &scale;
        o.of[ROLE_A_ZERO_POINT] = &zero_point;
    }
    multiply(c, &o);
    return NULL;
}

/* ---- Convolutions ---- */

static linnet_status *infer_integer_conv(op_call *c) {
    const int8_t *slots = c->node->op->detail;
    op_call plain = *c;
    plain.in = (tensor *[]){c->in[0], c->in[slots[ROLE_B]], NULL};
    TRY(infer_conv(&plain));
    for (size_t role = 0; role < ROLES; role++) {
        size_t slot = (size_t)slots[role];
        if (slots[role] < 0 || !c->in[slot] || role == ROLE_A || role == ROLE_B)
            continue;
        int64_t length = op_length(c, slot);
        if (role < ROLE_B || role > ROLE_BIAS)
            TRY(op_expect_scalar(c, slot));
        else if (plain.in[1]->rank > 0 && (role == ROLE_BIAS || (length >= 0 && length != 1)))
            TRY(op_expect_vector(c, slot, plain.in[1]->dims[0]));
    }
    return NULL;
}

static linnet_status *run_integer_conv(const op_call *c) {
    operands o = operands_of(c);
    const tensor *weights = o.of[ROLE_B];
    window w;
    TRY(window_of(c, weights, &w));
    window_volumes v = window_volumes_of(&w);
    size_t groups = (size_t)((const window_params *)c->params)->group,
           filters = (size_t)weights->dims[0], depth = (size_t)weights->dims[1], places[ROLES];
    for (size_t plane = 0; plane < (size_t)w.batch * filters && !stop_due(); plane++) {
        size_t filter = plane % filters, first_channel = plane / (filters / groups) * depth;
        numbers own;
        for (size_t role = 0; role < ROLES; role++)
            places[role] = filter;
        read_numbers(&o, places, &own);
        for (size_t position = 0; position < v.out && !stop_due(); position++) {
            double sum = 0;
            window_cursor at;
            for (window_seek(&w, position, &at); window_next(&w, &at);)
                sum += dot_lines((matrix_line){c->in[0], first_channel * v.in + at.input, v.in,
                                               own.of[ROLE_A_ZERO_POINT]},
                                 (matrix_line){weights, filter * depth * v.kernel + at.tap,
                                               v.kernel, own.of[ROLE_B_ZERO_POINT]},
                                 depth);
            store_sum(c->out[0], plane * v.out + position, sum, &o, &own);
        }
    }
    return NULL;
}

/* ---- Types ---- */

const int8_t *product_slots(const op *definition) {
    return definition->run == run_product || definition->run == run_integer_conv
               ? definition->detail
               : NULL;
}

static linnet_type role_type(const node *n, size_t role) {
    int slot = (int)product_slots(n->op)[role];
    return slot >= 0 && n->inputs[slot] ? n->inputs[slot]->t.type : LINNET_UNDEFINED;
}

static linnet_type product_type(const node *n) {
    if (role_type(n, ROLE_Y_ZERO_POINT))
        return role_type(n, ROLE_Y_ZERO_POINT);
    return role_type(n, ROLE_B_SCALE) ? role_type(n, ROLE_B_SCALE) : LINNET_INT32;
}

static linnet_status *check_product_types(const node *n) {
    static const product_role quantized[] = {ROLE_B, ROLE_Y_ZERO_POINT};
    for (size_t i = 0; i < COUNT_OF(quantized); i++) {
        linnet_type type = role_type(n, quantized[i]);
        if (type && !type_in(type, (type_set)n->op->types))
            return UNSUPPORTED("quantised numbers of type %s are not supported",
                               type_text(type).text);
    }
    return !role_type(n, ROLE_Y_SCALE) == !role_type(n, ROLE_Y_ZERO_POINT)
               ? NULL
               : BAD_MODEL("the result needs both a scale and a zero point, or neither");
}

#define SLOTS(...)                                                                                 \
    .detail = (const int8_t[ROLES]){__VA_ARGS__}, .result_type = product_type,                     \
    .set_types = check_product_types
#define PRODUCT infer_product, run_product
#define CONVOLUTION                                                                                \
    infer_integer_conv, run_integer_conv, OP_ANY_RANK,                                             \
        .check = window_check,                                                                     \
        PARAMS(window_params, WINDOW_ATTRIBUTES, INT_OR(window_params, group, 1))

const op *const integer_product_ops[] = {
    OP(ConvInteger, 10, "TU?TU>R", TYPES_BYTE, CONVOLUTION, SLOTS(0, -1, 2, 1, -1, 3, -1, -1, -1)),
    OP(DynamicQuantizeMatMul, 1, "FTF?TF>R", TYPES_BYTE, PRODUCT,
       SLOTS(0, -1, -1, 1, 2, 3, 4, -1, -1), .scratch_size = dynamic_scratch, MICROSOFT),
    OP(MatMulInteger, 10, "TU?TU>R", TYPES_BYTE, PRODUCT, SLOTS(0, -1, 2, 1, -1, 3, -1, -1, -1)),
    OP(MatMulIntegerToFloat, 1, "TUff?TUf>R", TYPES_BYTE, PRODUCT,
       SLOTS(0, 2, 4, 1, 3, 5, 6, -1, -1), MICROSOFT),
    OP(QGemm, 1, "TFTUF?UIFq>R", TYPES_BYTE, PRODUCT, SLOTS(0, 1, 2, 3, 4, 5, 6, 7, 8), MICROSOFT,
       PARAMS(gemm_params, FLOAT_OR(gemm_params, alpha, 1), INT_OR(gemm_params, transA, 0),
              INT_OR(gemm_params, transB, 0))),
    OP(QLinearConv, 10, "TFTUFUFq?I>R", TYPES_BYTE, CONVOLUTION, SLOTS(0, 1, 2, 3, 4, 5, 8, 6, 7)),
    OP(QLinearMatMul, 10, "TfTUfUf*>R", TYPES_BYTE | TYPES_FLOAT8, PRODUCT,
       SLOTS(0, 1, 2, 3, 4, 5, -1, 6, 7)),
    NULL,
};

/* FlexAttention: attention whose scores and weights pass through subgraphs. */
#include "ops/control/subgraph.h"
#include "ops/params.h"

#include <math.h>

typedef struct {
    const attribute *score_mod, *prob_mod;
    int64_t softmax_precision;
    float scale;
} flex_params;

static linnet_status *check_flex(const node *n) {
    const flex_params *p = n->params;
    if (p->softmax_precision &&
        !type_in((linnet_type)clamp_int(p->softmax_precision, 0, 0xff), TYPES_FLOAT))
        return BAD_MODEL("softmax_precision is not a type of float");
    if (p->score_mod)
        TRY(expect_body(p->score_mod, 1, 1));
    return p->prob_mod ? expect_body(p->prob_mod, 1, 1) : NULL;
}

static linnet_status *describe_scores(const op_call *c, size_t input, tensor *t) {
    const tensor *q = c->in[0], *k = c->in[1];
    linnet_type type = (linnet_type)((const flex_params *)c->params)->softmax_precision;
    if (!type)
        type = q->type == LINNET_FLOAT64 ? LINNET_FLOAT64 : LINNET_FLOAT32;
    *t = (tensor){type, q->rank == 4 && k->rank == 4 ? 4 : UNKNOWN_RANK,
                  .dims = {q->dims[0], q->dims[1], q->dims[2], k->dims[2]}};
    (void)input;
    return NULL;
}

static linnet_status *infer_flex(op_call *c) {
    const tensor *q = c->in[0], *k = c->in[1], *v = c->in[2];
    for (size_t i = 0; i < 3; i++) {
        if (c->in[i]->rank == UNKNOWN_RANK)
            return op_unknown_dims(c, c->out[0], 4);
        TRY(op_expect_rank(c->in[i], 4, 4));
    }
    bool fits = !dims_conflict(q->dims[0], k->dims[0]) && !dims_conflict(q->dims[3], k->dims[3]);
    for (int axis = 0; axis < 3; axis++)
        fits &= !dims_conflict(k->dims[axis], v->dims[axis]);
    if (!fits ||
        (dims_conflict(q->dims[1], k->dims[1]) && (!k->dims[1] || q->dims[1] % k->dims[1])))
        return INVALID("shapes %s, %s and %s do not fit together", shape_text(q).text,
                       shape_text(k).text, shape_text(v).text);
    tensor_copy_shape(c->out[0], q);
    c->out[0]->dims[3] = v->dims[3];
    return NULL;
}

/* y = a b * scale for each head, where heads of `a` share those of `b`. */
static void multiply(const tensor *y, const tensor *a, const tensor *b, bool transposed,
                     double scale) {
    size_t rows = (size_t)a->dims[2], depth = (size_t)a->dims[3], columns = (size_t)y->dims[3];
    for (size_t at = 0, count = tensor_count(y); at < count; at++) {
        size_t row = at / columns, column = at % columns;
        size_t matrix = row / rows / (size_t)(a->dims[1] / b->dims[1]) * depth * columns;
        double sum = 0, left[CHUNK], right[CHUNK];
        for (size_t k = 0; k < depth; k += CHUNK) {
            size_t n = min_size(CHUNK, depth - k);
            load_reals(left, a->type, a->data, row * depth + k, 1, n);
            load_reals(right, b->type, b->data,
                       matrix + (transposed ? column * depth + k : k * columns + column),
                       transposed ? 1 : (ptrdiff_t)columns, n);
            for (size_t i = 0; i < n; i++)
                sum += left[i] * right[i];
        }
        set_real(y, at, sum * scale);
    }
}

static void softmax(const tensor *t) {
    for (size_t length = (size_t)t->dims[3], start = 0; start < tensor_count(t); start += length) {
        double largest = -INFINITY, sum = 0;
        for (size_t i = start; i < start + length; i++)
            largest = fmax(largest, real_at(t, i));
        for (size_t i = start; i < start + length; i++)
            sum += exp(real_at(t, i) - largest);
        for (size_t i = start; i < start + length; i++)
            set_real(t, i, exp(real_at(t, i) - largest) / sum);
    }
}

static linnet_status *place_modified(void *context, size_t index, tensor *result) {
    const tensor *room = context;
    result->data = room->data;
    (void)index;
    return result->type == room->type && tensor_same_shape(result, room)
               ? NULL
               : INVALID("it must give %s %s", linnet_type_name(room->type), shape_text(room).text);
}

static linnet_status *modify(const op_call *c, const attribute *body, tensor **scores) {
    const tensor *before = *scores;
    if (!body)
        return NULL;
    NEED(*scores = item_create(&c->run->temporary, before, NULL));
    return run_body(c, body, before, place_modified, *scores);
}

static linnet_status *run_flex(const op_call *c) {
    const flex_params *p = c->params;
    tensor shape, *scores;
    TRY(describe_scores(c, 0, &shape));
    TRY(tensor_check_size(&shape));
    NEED(scores = item_create(&c->run->temporary, &shape, NULL));
    multiply(scores, c->in[0], c->in[1], true,
             isnan(p->scale) ? 1 / sqrt((double)c->in[0]->dims[3]) : p->scale);
    TRY(modify(c, p->score_mod, &scores));
    softmax(scores);
    TRY(modify(c, p->prob_mod, &scores));
    TRY(op_make_output(c, 0));
    multiply(c->out[0], scores, c->in[2], false, 1);
    return NULL;
}

const op *const flex_attention_ops[] = {
    OP(FlexAttention, 1, "TTT>T", TYPES_FLOAT, infer_flex, run_flex, FLOW(describe_scores),
       .check = check_flex, .domain = "ai.onnx.preview",
       PARAMS(flex_params, {ATTRIBUTE(flex_params, score_mod, ATTRIBUTE_GRAPH)},
              {ATTRIBUTE(flex_params, prob_mod, ATTRIBUTE_GRAPH)},
              INT_OR(flex_params, softmax_precision, 0), FLOAT_OR(flex_params, scale, NAN))),
    NULL,
};

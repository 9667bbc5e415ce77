/* RotaryEmbedding, ONNX's and com.microsoft's. */
#include "ops/attention/rotary.h"

#include "ops/expect_shape.h"

#include <inttypes.h>

typedef struct {
    int64_t interleaved, num_heads, rotary_embedding_dim;
} rotary_params;

size_t rotation_row(const rotation *r, size_t item, size_t token, size_t start) {
    if (!r->positions)
        return start + token;
    return r->counts_on ? (size_t)int_at(r->positions, 0) + token
                        : (size_t)int_at(r->positions, item * (size_t)r->length + token);
}

linnet_status *check_rotation(const rotation *r, size_t item, size_t tokens, size_t start) {
    for (size_t token = 0; r->cos && token < tokens; token++) {
        size_t row = rotation_row(r, item, token, start),
               rows = tensor_span(r->cos, 0, r->cos->rank - 1);
        if (row >= rows)
            return INVALID("position %" PRId64 " is outside cos_cache, which has %zu rows",
                           (int64_t)row, rows);
    }
    return NULL;
}

void rotate_head(const rotation *r, size_t row, double *head) {
    for (size_t i = 0, pairs = (size_t)r->pairs; i < pairs; i++) {
        double *a = &head[r->interleaved ? 2 * i : i], *b = a + (r->interleaved ? 1 : pairs);
        double cosine = real_at(r->cos, row * pairs + i), sine = real_at(r->sin, row * pairs + i),
               turned = *a * cosine - *b * sine;
        *b = *a * sine + *b * cosine;
        *a = turned;
    }
}

static linnet_status *describe_heads(const op_call *c, rotary_layer *l) {
    const rotary_params *p = c->params;
    const tensor *x = c->in[0];
    l->batch = x->dims[0];
    l->heads_first = x->rank == 4;
    l->rotation.length = x->dims[x->rank - 2];
    if (l->heads_first) {
        l->heads = x->dims[1];
        l->width = x->dims[3];
        return NULL;
    }
    /* com.microsoft's finds the heads' width from the tables. */
    l->heads = !p->num_heads && !p->rotary_embedding_dim && c->node->op->domain
                   ? dim_div(c->dims, x->dims[2], dim_mul(c->dims, 2, l->rotation.pairs))
                   : p->num_heads;
    return split_into_heads(c, x, "num_heads", l->heads, &l->width);
}

linnet_status *describe_rotary(const op_call *c, rotary_layer *l) {
    const rotary_params *p = c->params;
    size_t tables = c->node->op->domain ? 2 : 1;
    rotation *r = &l->rotation;
    *l = (rotary_layer){{c->in[tables], c->in[tables + 1], c->in[c->node->op->domain ? 1 : 3],
                         .interleaved = p->interleaved != 0}};
    int rank = r->positions ? 2 : 3;
    TRY(op_expect_rank(c->in[0], 3, 4));
    TRY(op_expect_rank(r->cos, rank, rank));
    r->pairs = r->cos->dims[rank - 1];
    TRY(describe_heads(c, l));
    dim turned = p->rotary_embedding_dim ? p->rotary_embedding_dim : l->width;
    if (dims_conflict(dim_mul(c->dims, 2, r->pairs), turned) ||
        (dims_conflict(turned, l->width) && turned > l->width))
        return INVALID("cos_cache %s does not fit the heads of input %s and rotary_embedding_dim",
                       shape_text(r->cos).text, shape_text(c->in[0]).text);
    TRY(require_shape(r->sin, "sin_cache", *r->cos));
    if (!r->positions)
        return require_shape(r->cos, "cos_cache", SHAPE(l->batch, r->length, r->pairs));
    r->counts_on = c->node->op->domain && r->positions->rank < 2;
    return r->counts_on ? op_expect_scalar(c, 1)
                        : require_shape(r->positions, "position_ids", SHAPE(l->batch, r->length));
}

linnet_status *check_rotary_positions(const rotary_layer *l) {
    size_t length = (size_t)l->rotation.length;
    for (size_t item = 0; item < (size_t)l->batch; item++)
        TRY(check_rotation(&l->rotation, item, length, item * length));
    return NULL;
}

size_t rotary_row(const rotary_layer *l, size_t head) {
    size_t length = (size_t)l->rotation.length, heads = (size_t)l->heads,
           item = head / (heads * length);
    return rotation_row(&l->rotation, item, (l->heads_first ? head : head / heads) % length,
                        item * length);
}

static linnet_status *infer_rotary(op_call *c) {
    rotary_layer l;
    TRY(describe_rotary(c, &l));
    return infer_same_shape(c);
}

static size_t rotary_scratch(const op_call *c) {
    return size_product((size_t)c->in[0]->dims[c->in[0]->rank - 1], sizeof(double));
}

static linnet_status *run_rotary(const op_call *c) {
    const tensor *x = c->in[0];
    rotary_layer l;
    TRY(describe_rotary(c, &l));
    TRY(check_rotary_positions(&l));
    for (size_t head = 0, width = (size_t)l.width;
         head * width < tensor_count(x) && !stop_due_at(head, width); head++) {
        load_reals(c->scratch, x->type, x->data, head * width, 1, width);
        rotate_head(&l.rotation, rotary_row(&l, head), c->scratch);
        store_reals(x->type, c->out[0]->data, head * width, c->scratch, width);
    }
    return NULL;
}

#define ROTARY TYPES_FLOAT, infer_rotary, run_rotary, .scratch_size = rotary_scratch
#define ROTARY_ATTRIBUTES                                                                          \
    INT_OR(rotary_params, interleaved, 0), INT_OR(rotary_params, num_heads, 0),                    \
        INT_OR(rotary_params, rotary_embedding_dim, 0)

const op *const rotary_ops[] = {
    OP(RotaryEmbedding, 23, "TTT?i>T", ROTARY, PARAMS(rotary_params, ROTARY_ATTRIBUTES)),
    /* Neither of the ignored two changes ONNX Runtime's result. */
    OP(RotaryEmbedding, 1, "TiTT>T", ROTARY, MICROSOFT,
       PARAMS(rotary_params, ROTARY_ATTRIBUTES, IGNORED(is_packed_batching), IGNORED(scale))),
    NULL,
};

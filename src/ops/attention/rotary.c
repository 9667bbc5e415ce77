/* RotaryEmbedding, ONNX's and com.microsoft's, and MRotaryEmbedding. */
#include "ops/attention/rotary.h"

#include "ops/common.h"
#include "ops/expect_shape.h"

enum { POSITION_STREAMS = 3 };

typedef struct {
    int64_t interleaved, num_heads, rotary_embedding_dim;
    int_list mrope_section;
    int64_t mrope_layout;
    float scale;
} rotary_params;

static uint64_t position_of(const rotation *r, size_t item, size_t token, size_t start) {
    if (!r->positions)
        return start + token;
    return r->counts_on ? (uint64_t)int_at(r->positions, 0) + token
                        : (uint64_t)int_at(r->positions, item * (size_t)r->length + token);
}

size_t rotation_row(const rotation *r, size_t item, size_t token, size_t start) {
    return (size_t)position_of(r, item, token, start);
}

linnet_status *check_rotation(const rotation *r, size_t item, size_t tokens, size_t start) {
    for (size_t token = 0; r->cos && token < tokens; token++) {
        uint64_t row = position_of(r, item, token, start);
        size_t rows = tensor_span(r->cos, 0, r->cos->rank - 1);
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

static linnet_status *check_sections(const node *n) {
    const rotary_params *p = n->params;
    bool fits = p->mrope_section.count == POSITION_STREAMS;
    for (size_t i = 0; fits && i < POSITION_STREAMS; i++)
        fits = p->mrope_section.at[i] >= 0 && p->mrope_section.at[i] <= INT32_MAX;
    if (!fits)
        return BAD_MODEL("mrope_section must be three sizes");
    return p->mrope_layout == 0 || p->mrope_layout == 1 ? NULL
                                                        : BAD_MODEL("mrope_layout must be 0 or 1");
}

static linnet_status *describe_mixing(const rotary_params *p, rotary_layer *l) {
    const int64_t *sections = p->mrope_section.at;
    const rotation *r = &l->rotation;
    l->mixes = true;
    if (dims_conflict(sections[0] + sections[1] + sections[2], r->pairs))
        return INVALID("mrope_section must add up to the %" PRId64 " pairs that are turned",
                       r->pairs);
    return require_shape(r->positions, "position_ids",
                         SHAPE(POSITION_STREAMS, l->batch, r->length));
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
    /* ONNX Runtime also takes tables for whole heads, and reads them as if their rows were short.
     */
    if (c->node->op->domain && p->rotary_embedding_dim > 0 &&
        !dims_conflict(r->pairs, dim_div(c->dims, l->width, 2)))
        r->pairs = turned / 2;
    if (dims_conflict(dim_mul(c->dims, 2, r->pairs), turned) ||
        (dims_conflict(turned, l->width) && turned > l->width))
        return INVALID("cos_cache %s does not fit the heads of input %s and rotary_embedding_dim",
                       shape_text(r->cos).text, shape_text(c->in[0]).text);
    TRY(require_shape(r->sin, "sin_cache", *r->cos));
    if (!r->positions)
        return require_shape(r->cos, "cos_cache", SHAPE(l->batch, r->length, r->pairs));
    if (p->mrope_section.at)
        return describe_mixing(p, l);
    r->counts_on = c->node->op->domain && r->positions->rank < 2;
    return r->counts_on ? op_expect_scalar(c, 1)
                        : require_shape(r->positions, "position_ids", SHAPE(l->batch, r->length));
}

size_t mixed_table_size(const rotary_layer *l) {
    return l->mixes ? 2 * (size_t)l->batch * (size_t)l->rotation.length * (size_t)l->rotation.pairs
                    : 0;
}

static size_t stream_of_pair(const rotary_params *p, size_t pair) {
    const int64_t *sections = p->mrope_section.at;
    size_t turn = pair % POSITION_STREAMS;
    if (p->mrope_layout)
        return pair / POSITION_STREAMS < (size_t)sections[turn] ? turn : 0;
    return (size_t)(pair >= (size_t)sections[0]) + (pair >= (size_t)(sections[0] + sections[1]));
}

static void mix_table(const rotary_params *p, const rotary_layer *l, const tensor *from,
                      const tensor *to) {
    size_t pairs = (size_t)l->rotation.pairs, tokens = (size_t)(l->batch * l->rotation.length);
    for (size_t token = 0; token < tokens && !stop_due_at(token, 4 * pairs); token++)
        for (size_t i = 0; i < pairs; i++) {
            size_t row =
                (size_t)index_at(l->rotation.positions, stream_of_pair(p, i) * tokens + token);
            set_number(to, token * pairs + i, number_at(from, row * pairs + i) * p->scale);
        }
}

linnet_status *prepare_rotation(const op_call *c, rotary_layer *l, linnet_type type,
                                tensor mixed[2]) {
    rotation *r = &l->rotation;
    size_t length = (size_t)r->length;
    for (size_t item = 0; item < (size_t)l->batch * (l->mixes ? POSITION_STREAMS : 1); item++)
        TRY(check_rotation(r, item, length, item * length));
    if (!l->mixes)
        return NULL;
    for (size_t i = 0; i < 2; i++) {
        mixed[i] = (tensor){type, .data = (char *)c->scratch +
                                          i * type_bytes(type, mixed_table_size(l) / 2)};
        mix_table(c->params, l, i ? r->sin : r->cos, &mixed[i]);
    }
    r->cos = &mixed[0];
    r->sin = &mixed[1];
    r->positions = NULL;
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
    rotary_layer l;
    /* The shape rule has passed. */
    linnet_status_free(describe_rotary(c, &l));
    return size_product(mixed_table_size(&l) + (size_t)l.width, sizeof(double));
}

static linnet_status *run_rotary(const op_call *c) {
    const tensor *x = c->in[0];
    rotary_layer l;
    TRY(describe_rotary(c, &l));
    tensor mixed[2];
    TRY(prepare_rotation(c, &l, LINNET_FLOAT64, mixed));
    double *row = (double *)c->scratch + mixed_table_size(&l);
    for (size_t head = 0, width = (size_t)l.width;
         head * width < tensor_count(x) && !stop_due_at(head, width); head++) {
        load_reals(row, x->type, x->data, head * width, 1, width);
        rotate_head(&l.rotation, rotary_row(&l, head), row);
        store_reals(x->type, c->out[0]->data, head * width, row, width);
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
    OP(MRotaryEmbedding, 1, "TiTT>T", ROTARY, MICROSOFT, .check = check_sections,
       PARAMS(rotary_params, ROTARY_ATTRIBUTES, IGNORED(is_packed_batching),
              INTS(rotary_params, mrope_section), INT_OR(rotary_params, mrope_layout, 0),
              FLOAT_OR(rotary_params, scale, 1))),
    NULL,
};

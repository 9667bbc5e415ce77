/* MoveRows and PackedAttention. */
#include "ops/attention/packed_rows.h"

#include "ops/common.h"
#include "ops/rows.h"

static void set_tokens(tensor *t, int axis, dim items, dim tokens) {
    t->dims[0] = items;
    t->dims[axis] = axis ? tokens : items * tokens;
}

static void set_dense(tensor *t, int axis, const tensor *set) {
    set_tokens(t, axis, set->dims[0] - 1, rows_in_all(set)->length);
}

/* ---- MoveRows ---- */

static int token_axis(const op_call *c) {
    return (int)((const axis_params *)c->params)->axis;
}

static linnet_status *infer_move_rows(op_call *c) {
    const tensor *x = c->in[MOVED_INPUT], *to = c->in[MOVED_TO], *set = to ? to : c->in[MOVED_FROM];
    tensor *y = c->out[0];
    int axis = token_axis(c);
    if (!op_has_numbers(c, to ? MOVED_TO : MOVED_FROM))
        return NULL;
    tensor_copy_shape(y, x);
    set_dense(y, axis, set);
    if (!c->in[MOVED_FROM])
        TRY(op_expect_broadcast(x, y));
    if (to)
        set_tokens(y, axis, 1, rows_in_all(to)->offset);
    return NULL;
}

/* Where one item's tokens lie in a tensor. Distances are in bytes. */
typedef struct {
    char *first; /* token `tokens.begin`, before any axes between the items and the tokens */
    size_t token_step, plane_step;
    range tokens;
} token_run;

static token_run run_in(const tensor *t, int axis, const tensor *set, size_t item, size_t tokens) {
    size_t unit = tensor_span(t, axis + 1, t->rank) * linnet_type_size(t->type),
           length = (size_t)t->dims[axis];
    token_run run = {t->data, length == 1 ? 0 : unit, length * unit, {0, tokens}};
    if (set) {
        const item_rows *own = rows_of_item(set, item);
        run.first += (size_t)own->offset * unit;
        run.tokens = (range){(size_t)own->begin, (size_t)(own->begin + own->length)};
    } else if (t->dims[0] > 1) {
        run.first += item * (axis ? tensor_span(t, 1, axis) * run.plane_step : tokens * unit);
    }
    return run;
}

static void move_item(const op_call *c, size_t item, size_t tokens) {
    const tensor *x = c->in[MOVED_INPUT], *flags = c->in[MOVED_FLAGS];
    int axis = token_axis(c);
    token_run in = run_in(x, axis, c->in[MOVED_FROM], item, tokens),
              out = run_in(c->out[0], axis, c->in[MOVED_TO], item, tokens);
    size_t unit = tensor_span(x, axis + 1, x->rank) * linnet_type_size(x->type),
           planes = tensor_span(x, 1, axis);
    const uint8_t *is_kept = flags ? (const uint8_t *)flags->data + item * tokens : NULL;
    for (size_t token = out.tokens.begin;
         token < out.tokens.end && !stop_due_at(token, planes * unit); token++) {
        row_set to = {out.first + (token - out.tokens.begin) * unit, out.plane_step, planes};
        if (token >= in.tokens.begin && token < in.tokens.end && (!is_kept || is_kept[token]))
            copy_rows(to, in.first + (token - in.tokens.begin) * in.token_step, in.plane_step,
                      unit);
        else
            fill_rows(to, &(char){0}, 1, unit);
    }
}

static void move_items(void *context, range items, size_t task) {
    const op_call *c = context;
    const tensor *set = c->in[c->in[MOVED_TO] ? MOVED_TO : MOVED_FROM];
    for (size_t item = items.begin; item < items.end && !stop_due(); item++)
        move_item(c, item, (size_t)rows_in_all(set)->length);
    (void)task;
}

static linnet_status *run_move_rows(const op_call *c) {
    size_t items = (size_t)c->in[c->in[MOVED_TO] ? MOVED_TO : MOVED_FROM]->dims[0] - 1;
    op_share(c, op_tasks(c, items, tensor_count(c->out[0]) / 4), items, move_items, (void *)c);
    return NULL;
}

const op move_rows_op = {"MoveRows",
                         1,
                         "T?iib>T",
                         TYPES_UNPACKED,
                         infer_move_rows,
                         run_move_rows,
                         .params_size = sizeof(axis_params)};

/* ---- PackedAttention ---- */

enum { MOST_INPUTS = 12, MOST_OUTPUTS = 4 };

/* A call of the dense node, on other shapes. It points into itself, so it must not be moved. */
typedef struct {
    tensor shapes[ATTENTION_RESULT + 1], *in[MOST_INPUTS], *out[MOST_OUTPUTS];
    op_call call;
} stand_in;

static const tensor *set_of_input(const op_call *c, size_t slot) {
    bool is_query = slot == ATTENTION_QUERY &&
                    !((const packed_attention_params *)c->params)->queries_lie_with_keys;
    return is_query ? packed_queries(c) : packed_keys(c);
}

/* Either with the dense shapes, or with one item and no masks, which gives the packed strides. */
static linnet_status *infer_stand_in(const op_call *c, bool is_dense, stand_in *s) {
    const packed_attention_params *p = c->params;
    *s = (stand_in){.shapes[ATTENTION_RESULT] = *c->out[0],
                    .out = {&s->shapes[ATTENTION_RESULT]},
                    .call = {&p->dense, p->dense.params, s->in, s->out}};
    for (size_t i = 0; i < p->dense.input_count; i++) {
        s->in[i] = is_dense ? c->in[i] : NULL;
        if (i >= ATTENTION_MASK || p->axes[i] < 0)
            continue;
        *(s->in[i] = &s->shapes[i]) = *c->in[i];
        if (!is_dense)
            s->shapes[i].dims[0] = 1;
        else if (set_of_input(c, i))
            set_dense(&s->shapes[i], p->axes[i], set_of_input(c, i));
    }
    return p->dense.op->infer(&s->call);
}

static linnet_status *infer_packed_attention(op_call *c) {
    const packed_attention_params *p = c->params;
    if (!op_has_numbers(c, c->node->input_count - 2) ||
        !op_has_numbers(c, c->node->input_count - 1))
        return NULL;
    stand_in dense;
    TRY(infer_stand_in(c, true, &dense));
    tensor expected = dense.shapes[ATTENTION_RESULT];
    set_dense(&expected, p->axes[ATTENTION_RESULT], packed_queries(c));
    TRY(expect_shape(dense.out[0], &expected, "the result"));
    tensor_copy_shape(c->out[0], &expected);
    set_tokens(c->out[0], p->axes[ATTENTION_RESULT], 1, rows_in_all(packed_queries(c))->offset);
    return NULL;
}

linnet_status *describe_packed_attention(const op_call *c, attention_layer *l) {
    stand_in dense, packed;
    attention_layer strides;
    TRY(infer_stand_in(c, true, &dense));
    TRY(infer_stand_in(c, false, &packed));
    TRY(describe_attention(&dense.call, l));
    TRY(describe_attention(&packed.call, &strides));
    head_view *views[] = {&l->q, &l->memory[KEYS].fresh, &l->memory[VALUES].fresh};
    const head_view others[] = {strides.q, strides.memory[KEYS].fresh,
                                strides.memory[VALUES].fresh};
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        size_t slot = (size_t)(views[i]->t - dense.shapes);
        *views[i] = set_of_input(c, slot) ? others[i] : *views[i];
        views[i]->t = c->in[slot];
    }
    l->y = strides.y;
    l->y.t = c->out[0];
    return NULL;
}

const op packed_attention_op = {.name = "PackedAttention", .infer = infer_packed_attention};

/* Scan. Before opset 9 it had lengths as its first input, and a batch axis on everything. */
#include "ops/control/subgraph.h"
#include "ops/params.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const attribute *body;
    int64_t num_scan_inputs;
    int_list scan_input_axes, scan_input_directions, scan_output_axes, scan_output_directions;
} scan_params;

static bool is_batched(const node *n) {
    return n->op->since < 9;
}

static size_t state_count(const node *n) {
    return node_own_inputs(n) - is_batched(n) -
           (size_t)((const scan_params *)n->params)->num_scan_inputs;
}

static int64_t item_or_zero(int_list list, size_t index) {
    return index < list.count ? list.at[index] : 0;
}

static linnet_status *check_scan(const node *n) {
    const scan_params *p = n->params;
    size_t inputs = node_own_inputs(n) - min_size(node_own_inputs(n), is_batched(n));
    if (p->num_scan_inputs < 1 || p->num_scan_inputs > (int64_t)inputs ||
        state_count(n) > n->output_count)
        return BAD_MODEL("num_scan_inputs is %" PRId64
                         ", which does not fit its inputs and outputs",
                         p->num_scan_inputs);
    for (size_t i = is_batched(n); i < node_own_inputs(n); i++)
        if (!n->inputs[i])
            return BAD_MODEL("input %zu is missing", i);
    const int_list lists[] = {p->scan_input_axes, p->scan_input_directions, p->scan_output_axes,
                              p->scan_output_directions};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i].count && lists[i].count != (i < 2 ? inputs : n->output_count) - state_count(n))
            return BAD_MODEL("its axes or directions are not one for each scanned %s",
                             i < 2 ? "input" : "output");
    return expect_body(p->body, inputs, n->output_count);
}

static range scan_carried(const node *n) {
    return (range){0, state_count(n)};
}

static void drop_axis(tensor *t, int axis) {
    t->rank--;
    memmove(t->dims + axis, t->dims + axis + 1, (size_t)(t->rank - axis) * sizeof(dim));
}

static linnet_status *insert_axis(const op_call *c, tensor *t, int64_t given, dim size, int *axis) {
    TRY(op_axis(c, given, t->rank + 1, axis));
    TRY(op_append_dim(t, size));
    memmove(t->dims + *axis + 1, t->dims + *axis, (size_t)(t->rank - 1 - *axis) * sizeof(dim));
    t->dims[*axis] = size;
    return NULL;
}

/* One of the body's inputs for a whole item of the batch, and the axis to scan, or -1. */
static linnet_status *whole_input(const op_call *c, size_t input, tensor *t, int *axis) {
    size_t states = state_count(c->node);
    *t = *c->in[input + is_batched(c->node)];
    *axis = -1;
    if (t->rank == UNKNOWN_RANK)
        return NULL;
    TRY(op_expect_rank(t, is_batched(c->node) + (input >= states), MAX_RANK));
    if (is_batched(c->node))
        drop_axis(t, 0);
    const scan_params *p = c->params;
    return input < states
               ? NULL
               : op_axis(c, item_or_zero(p->scan_input_axes, input - states), t->rank, axis);
}

static linnet_status *describe_scan(const op_call *c, size_t input, tensor *t) {
    int axis;
    TRY(whole_input(c, input, t, &axis));
    if (axis >= 0)
        drop_axis(t, axis);
    return NULL;
}

static linnet_status *set_scan_types(const node *n) {
    return set_round_types(n, ((const scan_params *)n->params)->body, 0);
}

static linnet_status *scanned_length(const op_call *c, dim *length) {
    const scan_params *p = c->params;
    *length = dim_symbol(c->dims);
    for (size_t i = graph_own_inputs(p->body->body); i-- > state_count(c->node);) {
        tensor t;
        int axis;
        TRY(whole_input(c, i, &t, &axis));
        if (axis >= 0 && dims_conflict(*length, t.dims[axis]))
            return INVALID("its inputs have lengths %" PRId64 " and %" PRId64, t.dims[axis],
                           *length);
        *length = axis < 0 ? *length : dim_merge(t.dims[axis], *length);
    }
    return NULL;
}

static linnet_status *infer_scan(op_call *c) {
    const scan_params *p = c->params;
    if (!c->dims || is_batched(c->node))
        return NULL;
    dim length;
    TRY(scanned_length(c, &length));
    TRY(infer_rounds(c, p->body, 0));
    for (size_t states = state_count(c->node), i = states; i < c->node->output_count; i++) {
        int axis;
        if (c->out[i]->rank == UNKNOWN_RANK)
            continue;
        drop_axis(c->out[i], 0);
        TRY(insert_axis(c, c->out[i], item_or_zero(p->scan_output_axes, i - states), length,
                        &axis));
    }
    return NULL;
}

/* Copies between a dense item and one position along an axis of `whole`. */
static void copy_item(const tensor *whole, int axis, size_t position, void *item, bool to_whole) {
    lanes l = lanes_of(whole, axis, axis + 1);
    size_t bytes = l.inner * linnet_type_size(whole->type);
    for (size_t i = 0; i < l.outer; i++) {
        char *there = (char *)whole->data + (i * l.size + position) * bytes,
             *here = (char *)item + i * bytes;
        copy_until_stop(to_whole ? there : here, to_whole ? here : there, bytes);
    }
}

/* Sets one input of the body for one round. */
static linnet_status *feed(rounds *r, size_t input, size_t batch, size_t length) {
    const scan_params *p = r->c->params;
    tensor whole, *item = &r->inputs[input];
    int axis;
    TRY(whole_input(r->c, input, &whole, &axis));
    whole.data = (char *)whole.data + batch * tensor_bytes(&whole);
    void *room = item->data;
    *item = whole;
    if (axis < 0)
        return NULL;
    drop_axis(item, axis);
    size_t position = item_or_zero(p->scan_input_directions, input - r->carried.end)
                          ? length - 1 - r->count
                          : r->count;
    if (axis == 0) {
        item->data = (char *)whole.data + position * tensor_bytes(item);
        return NULL;
    }
    NEED(item->data = room ? room : region_alloc(&r->c->run->temporary, tensor_bytes(item), 1));
    copy_item(&whole, axis, position, item->data, false);
    return NULL;
}

static linnet_status *scan(rounds *r, size_t batch, size_t length) {
    r->count = 0;
    for (size_t i = 0; i < r->carried.end; i++)
        TRY(feed(r, i, batch, length));
    while (r->count < length) {
        for (size_t i = r->carried.end; i < graph_own_inputs(r->body->body); i++)
            TRY(feed(r, i, batch, length));
        TRY(rounds_step(r));
    }
    return NULL;
}

static linnet_status *give_scanned(const rounds *r, size_t index) {
    const scan_params *p = r->c->params;
    tensor item = rounds_stacked(r, index), *y = r->c->out[index];
    int axis;
    tensor_copy_shape(y, &item);
    TRY(insert_axis(r->c, y, item_or_zero(p->scan_output_axes, index - r->carried.end),
                    (dim)r->count, &axis));
    TRY(op_make_output(r->c, index));
    bool backwards = item_or_zero(p->scan_output_directions, index - r->carried.end);
    for (size_t i = 0; i < r->count && !stop_due(); i++)
        copy_item(y, axis, backwards ? r->count - 1 - i : i,
                  (char *)item.data + i * tensor_bytes(&item), true);
    return NULL;
}

static linnet_status *run_scan(const op_call *c) {
    rounds r;
    dim length;
    TRY(scanned_length(c, &length));
    TRY(rounds_begin(&r, c, ((const scan_params *)c->params)->body));
    TRY(scan(&r, 0, (size_t)length));
    for (size_t i = 0; i < c->node->output_count; i++)
        TRY(i < r.carried.end ? rounds_give_carried(&r, i, i) : give_scanned(&r, i));
    return NULL;
}

/* The first item of the batch to give an output sets its shape. Short ones leave zeros. */
static linnet_status *give_batch_item(const rounds *r, size_t index, size_t batch,
                                      const dim *leading, bool *made) {
    bool is_state = index < r->carried.end;
    tensor item = is_state ? r->inputs[index] : rounds_stacked(r, index), *y = r->c->out[index];
    tensor shape = {y->type, is_state ? 1 : 2, .dims = {leading[0], leading[1]}};
    if (!is_state && !r->count && (*made || (dim)batch + 1 < leading[0]))
        return NULL;
    TRY(op_append_dims(&shape, &item, 0, item.rank));
    if (!*made) {
        tensor_copy_shape(y, &shape);
        TRY(op_make_output(r->c, index));
        clear_until_stop(y->data, tensor_bytes(y));
        *made = true;
    }
    if (!tensor_same_shape(y, &shape))
        return INVALID("output %zu changes its shape within the batch", index);
    size_t bytes = tensor_bytes(&item) * (is_state ? 1 : r->count);
    if (bytes && leading[0])
        memcpy((char *)y->data + batch * (tensor_bytes(y) / (size_t)leading[0]), item.data, bytes);
    return NULL;
}

static linnet_status *run_batched_scan(const op_call *c) {
    rounds r;
    dim leading[2];
    TRY(scanned_length(c, &leading[1]));
    leading[0] = c->in[node_own_inputs(c->node) - 1]->dims[0];
    TRY(op_expect_vector(c, 0, leading[0]));
    for (size_t i = 1; i < node_own_inputs(c->node); i++)
        if (!c->in[i]->rank || c->in[i]->dims[0] != leading[0])
            return INVALID("input %zu has shape %s, but the batch is %" PRId64, i,
                           shape_text(c->in[i]).text, leading[0]);
    bool *made = REGION_NEW(&c->run->temporary, bool, c->node->output_count);
    NEED(made);
    TRY(rounds_begin(&r, c, ((const scan_params *)c->params)->body));
    for (size_t batch = 0; batch == 0 || batch < (size_t)leading[0]; batch++) {
        int64_t length = c->in[0] && leading[0] ? int_at(c->in[0], batch) : leading[1];
        if (length < 0 || length > leading[1])
            return INVALID("the length %" PRId64 " is outside 0 to %" PRId64, length, leading[1]);
        TRY(scan(&r, batch, leading[0] ? (size_t)length : 0));
        for (size_t i = 0; i < c->node->output_count; i++)
            TRY(give_batch_item(&r, i, batch, leading, &made[i]));
    }
    return NULL;
}

#define SCAN(run)                                                                                  \
    0, infer_scan, run, FLOW(describe_scan, scan_carried), .check = check_scan,                    \
                                                           .set_types = set_scan_types
#define COMMON BODY(scan_params, body), INT_REQUIRED(scan_params, num_scan_inputs)

const op *const scan_ops[] = {
    OP(Scan, 8, "?iW+>X+", SCAN(run_batched_scan),
       PARAMS(scan_params, COMMON,
              {"directions", ATTRIBUTE_INTS, offsetof(scan_params, scan_input_directions)})),
    OP(Scan, 9, "W+>X+", SCAN(run_scan),
       PARAMS(scan_params, COMMON, INTS(scan_params, scan_input_axes),
              INTS(scan_params, scan_input_directions), INTS(scan_params, scan_output_axes),
              INTS(scan_params, scan_output_directions))),
    NULL,
};

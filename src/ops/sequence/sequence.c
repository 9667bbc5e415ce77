/* Sequences. Items are copied in once, and then shared by every sequence that holds them. */
#include "ops/control/subgraph.h"
#include "ops/params.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int64_t dtype, axis, keepdims, new_axis;
} sequence_params;

static linnet_status *set_sequence_of(const node *n, linnet_type item) {
    if (!type_in(item, TYPES_TENSOR))
        return UNSUPPORTED("a sequence of %s is not supported", linnet_type_name(item));
    n->outputs[0]->t.type = LINNET_SEQUENCE_OF(item);
    return NULL;
}

static linnet_status *set_empty_type(const node *n) {
    return set_sequence_of(
        n, (linnet_type)clamp_int(((const sequence_params *)n->params)->dtype, 0, 0xff));
}

static linnet_status *set_built_type(const node *n) {
    return set_sequence_of(n, n->inputs[0]->t.type);
}

static linnet_status *expect_sequence(const node *n) {
    linnet_type type = n->inputs[0]->t.type;
    return is_sequence(type)
               ? NULL
               : BAD_MODEL("its input is %s, and not a sequence", type_text(type).text);
}

static linnet_status *set_item_type(const node *n) {
    n->outputs[0]->t.type = item_type(n->inputs[0]->t.type);
    return expect_sequence(n);
}

static linnet_status *check_inserted_type(const node *n) {
    TRY(expect_sequence(n));
    if (n->inputs[1]->t.type == item_type(n->inputs[0]->t.type))
        return NULL;
    return BAD_MODEL("%s cannot go into a %s", type_text(n->inputs[1]->t.type).text,
                     type_text(n->inputs[0]->t.type).text);
}

static linnet_status *set_joined_type(const node *n) {
    TRY(set_item_type(n));
    return type_in(n->outputs[0]->t.type, TYPES_UNPACKED)
               ? NULL
               : UNSUPPORTED("a %s cannot be joined", type_text(n->inputs[0]->t.type).text);
}

static linnet_status *run_construct(const op_call *c) {
    return contain(c, c->in, c->node->input_count, c->out[0]);
}

static linnet_status *run_length(const op_call *c) {
    set_int(c->out[0], 0, (int64_t)container_of(c->in[0])->count);
    return NULL;
}

/* One of `places`, from the node's last input. The default is the last place. */
static linnet_status *position_of(const op_call *c, size_t places, size_t *position) {
    size_t input = c->node->input_count - 1;
    TRY(op_expect_scalar(c, input));
    int64_t count = (int64_t)container_of(c->in[0])->count,
            given = c->in[input] ? int_at(c->in[input], 0) : (int64_t)places - 1;
    if (given < -count || given >= (int64_t)places)
        return INVALID("position %" PRId64 " is out of range for a sequence of %" PRId64, given,
                       count);
    *position = (size_t)(given < 0 ? given + count : given);
    return NULL;
}

static linnet_status *infer_nothing(op_call *c) {
    (void)c;
    return NULL;
}

static linnet_status *run_at(const op_call *c) {
    const container *x = container_of(c->in[0]);
    size_t position;
    TRY(position_of(c, x->count, &position));
    tensor_copy_shape(c->out[0], x->items[position]);
    c->out[0]->data = x->items[position]->data;
    return NULL;
}

static linnet_status *run_erase(const op_call *c) {
    const container *x = container_of(c->in[0]);
    size_t position;
    TRY(position_of(c, x->count, &position));
    container *y = container_create(c->run->objects, x->count - 1);
    NEED(y);
    for (size_t i = 0; i < y->count; i++)
        y->items[i] = x->items[i + (i >= position)];
    set_object(c->out[0], 0, y);
    return NULL;
}

/* A loop that appends takes the spare entries, and so does not copy the list on every round. */
static linnet_status *run_insert(const op_call *c) {
    const container *x = container_of(c->in[0]);
    size_t position;
    TRY(position_of(c, x->count + 1, &position));
    bool appends = position == x->count,
         shares = appends && x->count < x->capacity && !x->items[position];
    container *y = shares ? region_copy(c->run->objects, x, 1, sizeof *x)
                          : container_create(c->run->objects, (appends ? 2 : 1) * (x->count + 1));
    NEED(y);
    y->count = x->count + 1;
    for (size_t i = 0; !shares && i < x->count; i++)
        y->items[i + (i >= position)] = x->items[i];
    NEED(y->items[position] = item_create(c->run->objects, c->in[1], c->in[1]->data));
    set_object(c->out[0], 0, y);
    return NULL;
}

/* Copies between a piece and the stretch of `whole` that starts at `first` along the axis. */
static void copy_piece(const tensor *whole, int axis, size_t first, const tensor *piece,
                       bool to_whole) {
    lanes l = lanes_of(whole, axis, axis + 1);
    size_t unit = l.inner * linnet_type_size(whole->type),
           bytes = l.outer ? tensor_bytes(piece) / l.outer : 0;
    for (size_t i = 0; bytes && i < l.outer && !stop_due_at(i, bytes); i++) {
        char *there = (char *)whole->data + (i * l.size + first) * unit,
             *here = (char *)piece->data + i * bytes;
        copy_until_stop(to_whole ? there : here, to_whole ? here : there, bytes);
    }
}

static linnet_status *count_pieces(const tensor *split, int64_t whole, int64_t *count) {
    if (!split || split->rank == 0) {
        int64_t each = split ? int_at(split, 0) : 1;
        *count = each > 0 ? whole / each + (whole % each != 0) : 0;
        return each > 0 ? NULL : INVALID("pieces of size %" PRId64 " were asked for", each);
    }
    TRY(op_expect_rank(split, 1, 1));
    *count = split->dims[0];
    int64_t left = whole;
    for (size_t i = 0; left >= 0 && i < (size_t)*count; i++)
        left = int_at(split, i) < 0 ? -1 : left - int_at(split, i);
    return left ? INVALID("the pieces' sizes do not make up an axis of size %" PRId64, whole)
                : NULL;
}

static linnet_status *run_split(const op_call *c) {
    const sequence_params *p = c->params;
    const tensor *x = c->in[0], *split = c->in[1];
    int axis;
    int64_t count;
    TRY(op_axis(c, p->axis, x->rank, &axis));
    TRY(count_pieces(split, x->dims[axis], &count));
    container *y = container_create(c->run->objects, (size_t)count);
    NEED(y);
    for (size_t i = 0, first = 0; i < y->count && !stop_due(); i++) {
        int64_t size =
            min_int(split ? int_at(split, split->rank ? i : 0) : 1, x->dims[axis] - (int64_t)first);
        tensor shape = {x->type};
        TRY(op_append_dims(&shape, x, 0, axis));
        if (split || p->keepdims)
            TRY(op_append_dim(&shape, size));
        TRY(op_append_dims(&shape, x, axis + 1, x->rank));
        NEED(y->items[i] = item_create(c->run->objects, &shape, NULL));
        copy_piece(x, axis, first, y->items[i], false);
        first += (size_t)size;
    }
    set_object(c->out[0], 0, y);
    return NULL;
}

static linnet_status *joined_shape(const op_call *c, const container *x, int *axis) {
    bool stacks = ((const sequence_params *)c->params)->new_axis;
    const tensor *first = x->items[0];
    tensor *y = c->out[0];
    TRY(op_axis(c, ((const sequence_params *)c->params)->axis, first->rank + stacks, axis));
    y->rank = 0;
    TRY(op_append_dims(y, first, 0, *axis));
    TRY(op_append_dim(y, 0));
    TRY(op_append_dims(y, first, *axis + !stacks, first->rank));
    for (size_t i = 0; i < x->count; i++) {
        tensor like = *x->items[i];
        y->dims[*axis] = dim_add(NULL, y->dims[*axis], stacks ? 1 : like.dims[*axis]);
        if (!stacks)
            like.dims[*axis] = first->dims[*axis];
        if (!tensor_same_shape(&like, first))
            return INVALID("shapes %s and %s cannot be joined on axis %d", shape_text(first).text,
                           shape_text(x->items[i]).text, *axis);
    }
    return NULL;
}

static linnet_status *run_concat(const op_call *c) {
    const container *x = container_of(c->in[0]);
    if (!x->count)
        return INVALID("the sequence is empty");
    int axis;
    TRY(joined_shape(c, x, &axis));
    TRY(op_make_output(c, 0));
    for (size_t i = 0, first = 0; i < x->count && !stop_due(); i++) {
        copy_piece(c->out[0], axis, first, x->items[i], true);
        first += x->items[i]->rank < c->out[0]->rank ? 1 : (size_t)x->items[i]->dims[axis];
    }
    return NULL;
}

#define GIVES_SEQUENCE(run, types) infer_scalar, run, OP_ANY_RANK, .set_types = (types)
#define GIVES_TENSOR(run, types)                                                                   \
    infer_nothing, run, OP_ANY_RANK | OP_MAKES_OUTPUTS, .set_types = (types)

const op *const sequence_ops[] = {
    OP(ConcatFromSequence, 11, "@>X", 0, GIVES_TENSOR(run_concat, set_joined_type),
       PARAMS(sequence_params, INT_REQUIRED(sequence_params, axis),
              INT_OR(sequence_params, new_axis, 0))),
    OP(SequenceAt, 11, "@i>X", 0, GIVES_TENSOR(run_at, set_item_type)),
    OP(SequenceConstruct, 11, "T+>X", TYPES_TENSOR, GIVES_SEQUENCE(run_construct, set_built_type)),
    OP(SequenceEmpty, 11, ">X", 0, GIVES_SEQUENCE(run_construct, set_empty_type),
       PARAMS(sequence_params, INT_OR(sequence_params, dtype, LINNET_FLOAT32))),
    OP(SequenceErase, 11, "T?i>T", TYPES_CONTAINER, GIVES_SEQUENCE(run_erase, expect_sequence)),
    OP(SequenceInsert, 11, "T@?i>T", TYPES_CONTAINER,
       GIVES_SEQUENCE(run_insert, check_inserted_type)),
    OP(SequenceLength, 11, "@>i", 0, infer_scalar, run_length, OP_ANY_RANK,
       .set_types = expect_sequence),
    OP(SplitToSequence, 11, "T?i>X", TYPES_UNPACKED, GIVES_SEQUENCE(run_split, set_built_type),
       PARAMS(sequence_params, INT_OR(sequence_params, axis, 0),
              INT_OR(sequence_params, keepdims, 1))),
    NULL,
};

/* Checks and conversions that shape rules and kernels share. */
#include "ops/op.h"

#include "base/call_scope.h"

#include <inttypes.h>
#include <string.h>

bool op_has_work(const op_call *c) {
    for (size_t i = 0; i < c->node->output_count; i++)
        if (c->out[i] && tensor_count(c->out[i]))
            return true;
    return false;
}

bool op_can_run_early(const node *n) {
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i] && type_in(n->outputs[i]->t.type, TYPES_OBJECT))
            return false;
    return n->op->run && !(n->op->flags & (OP_RANDOM | OP_MAKES_OUTPUTS));
}

/* Each result of a subgraph may be carried between two buffers. */
size_t op_held_count(const node *n) {
    if (!(n->op->flags & OP_MAKES_OUTPUTS))
        return 0;
    size_t count = n->output_count;
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        count += a->body ? 2 * a->body->results->input_count : 0;
    return count;
}

linnet_status *op_reserve(buffer **held, size_t kept, size_t bytes) {
    buffer *old = *held;
    if (old && kept + bytes <= old->size)
        return NULL;
    /* Headroom spares what keeps growing a new buffer each time, but counts against a limit. */
    size_t roomy = old ? old->size + old->size / (call_scope_has_limit() ? 8 : 2) : 0;
    if (!kept) {
        buffer_release(old);
        old = NULL;
    }
    linnet_status *status = buffer_create_persistent(max_size(kept + bytes, roomy), held);
    if (!status && old)
        copy_until_stop((*held)->data, old->data, kept);
    buffer_release(old);
    return status ? status : check_stop();
}

linnet_status *op_make_output(const op_call *c, size_t output) {
    tensor *y = c->out[output];
    TRY(tensor_check_size(y));
    TRY(op_reserve(&c->held[output], 0, tensor_bytes(y)));
    y->data = c->held[output]->data;
    if (!type_in(y->type, TYPES_OBJECT))
        return NULL;
    clear_until_stop(y->data, tensor_bytes(y));
    return check_stop();
}

bool op_has_numbers(op_call *c, size_t input) {
    bool readable = !c->in[input] || c->in[input]->known || c->running;
    c->needs_data |= !readable;
    return readable;
}

static const dim *symbolic_contents(const op_call *c, size_t input) {
    return c->dims && c->in[input] ? c->node->inputs[input]->contents : NULL;
}

bool op_has_sizes(op_call *c, size_t input) {
    return symbolic_contents(c, input) || op_has_numbers(c, input);
}

dim op_size_at(const op_call *c, size_t input, size_t index) {
    const dim *contents = symbolic_contents(c, input);
    return contents ? contents[index] : dim_from_number(int_at(c->in[input], index));
}

int64_t op_length(const op_call *c, size_t input) {
    const tensor *t = c->in[input];
    dim count = t->rank == UNKNOWN_RANK ? -1 : dim_product(c->dims, t->dims, 0, t->rank);
    return dim_is_symbolic(count) ? -1 : count;
}

linnet_status *op_list(const op_call *c, size_t input, int_list older, short_list *list) {
    const tensor *t = input < c->node->input_count ? c->in[input] : NULL;
    size_t count = t ? tensor_count(t) : older.count;
    if (count > COUNT_OF(list->at))
        return INVALID("a list of %zu values is too long for a rank of at most %d", count,
                       MAX_RANK);
    list->count = t || older.at ? (int)count : -1;
    for (int i = 0; i < list->count; i++)
        list->at[i] = t ? op_size_at(c, input, (size_t)i) : dim_from_number(older.at[i]);
    return NULL;
}

linnet_status *op_axis(const op_call *c, int64_t axis, int rank, int *place) {
    if (axis < -rank || axis >= rank)
        return INVALID("axis %" PRId64 " is out of range for rank %d", axis, rank);
    *place = (int)(axis < 0 ? axis + rank : axis);
    if (c->node->channels_last && *place > 0)
        *place = *place == 1 ? rank - 1 : *place - 1;
    return NULL;
}

linnet_status *op_axes(const op_call *c, short_list *axes, int rank, int fallback) {
    if (axes->count < 0)
        for (axes->count = 0; axes->count < fallback; axes->count++)
            axes->at[axes->count] = axes->count;
    unsigned seen = 0;
    for (int i = 0; i < axes->count; i++) {
        int place;
        TRY(op_axis(c, axes->at[i], rank, &place));
        if (seen >> place & 1)
            return INVALID("axis %" PRId64 " is given twice", axes->at[i]);
        seen |= 1u << place;
        axes->at[i] = place;
    }
    return NULL;
}

linnet_status *op_append_dim(tensor *t, dim size) {
    if (t->rank == MAX_RANK)
        return UNSUPPORTED("the result's rank is above the limit of %d", MAX_RANK);
    t->dims[t->rank++] = size;
    return NULL;
}

linnet_status *op_append_dims(tensor *t, const tensor *from, int begin, int end) {
    for (int axis = begin; axis < end; axis++)
        TRY(op_append_dim(t, from->dims[axis]));
    return NULL;
}

linnet_status *op_unknown_dims(const op_call *c, tensor *t, int64_t rank) {
    t->rank = rank < 0 ? UNKNOWN_RANK : 0;
    while (t->rank < rank)
        TRY(op_append_dim(t, dim_symbol(c->dims)));
    return NULL;
}

bool broadcast_shape(dim_pool *dims, tensor *into, const tensor *from, int rank) {
    int added = rank - into->rank;
    if (added > 0) {
        memmove(into->dims + added, into->dims, (size_t)into->rank * sizeof(dim));
        for (int axis = 0; axis < added; axis++)
            into->dims[axis] = 1;
        into->rank = rank;
    }
    for (int axis = 0; axis < rank; axis++) {
        dim *a = &into->dims[into->rank - rank + axis], b = from->dims[axis];
        if (*a != 1 && b != 1 && dims_conflict(*a, b))
            return false;
        *a = dim_broadcast(dims, *a, b);
    }
    return true;
}

linnet_status *op_expect_broadcast(const tensor *from, const tensor *to) {
    bool fits = !from || from->rank <= to->rank;
    for (int axis = 0; fits && from && axis < from->rank; axis++)
        fits = from->dims[axis] == 1 ||
               !dims_conflict(from->dims[axis], to->dims[to->rank - from->rank + axis]);
    return fits ? NULL
                : INVALID("shape %s does not broadcast to %s", shape_text(from).text,
                          shape_text(to).text);
}

linnet_status *op_expect_rank(const tensor *t, int lowest, int highest) {
    if (t->rank >= lowest && t->rank <= highest)
        return NULL;
    const char *bound = t->rank < lowest ? "at least " : "at most ";
    return INVALID("an input has shape %s, but its rank must be %s%d", shape_text(t).text,
                   lowest == highest ? "" : bound, t->rank < lowest ? lowest : highest);
}

linnet_status *op_expect_scalar(const op_call *c, size_t input) {
    int64_t length = c->in[input] ? op_length(c, input) : 1;
    return length < 0 || length == 1 ? NULL
                                     : INVALID("input %zu has shape %s, but must be one element",
                                               input, shape_text(c->in[input]).text);
}

linnet_status *op_expect_vector(const op_call *c, size_t input, dim length) {
    const tensor *t = c->in[input];
    if (!t || t->rank == UNKNOWN_RANK || (t->rank == 1 && !dims_conflict(t->dims[0], length)))
        return NULL;
    return INVALID("input %zu has shape %s, but must have shape %s", input, shape_text(t).text,
                   shape_text(&(tensor){.rank = 1, .dims = {length}}).text);
}

linnet_status *infer_same_shape(op_call *c) {
    tensor_copy_shape(c->out[0], c->in[0]);
    return NULL;
}

linnet_status *run_copy(const op_call *c) {
    if (c->out[0]->data != c->in[0]->data)
        copy_until_stop(c->out[0]->data, c->in[0]->data, tensor_bytes(c->out[0]));
    return NULL;
}

/* Concat and Split. */
#include "ops/params.h"
#include "ops/rows.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int64_t axis, num_outputs;
    int_list split;
} join_params;

static linnet_status *joined_axis(const op_call *c, const tensor *whole, int *axis) {
    return op_axis(c, ((const join_params *)c->params)->axis, whole->rank, axis);
}

/* How much of the joined axis a part takes. One that lacks the axis takes none. */
static dim joined_length(const op_call *c, const tensor *part) {
    int64_t given = ((const join_params *)c->params)->axis;
    int axis = 0;
    if (given < -part->rank || given >= part->rank)
        return 0;
    linnet_status_free(joined_axis(c, part, &axis));
    return part->dims[axis];
}

/* The result has the other axes of the first input that adds to it. While that is open, they are
 * known only where all inputs agree. */
static linnet_status *take_other_axes(op_call *c, const tensor **model) {
    tensor *y = c->out[0];
    for (size_t i = 0; i < c->node->input_count; i++)
        if (dim_is_nonzero(c->dims, joined_length(c, c->in[i]))) {
            tensor_copy_shape(y, *model = c->in[i]);
            return NULL;
        }
    tensor_copy_shape(y, *model = c->in[0]);
    for (size_t i = 1; i < c->node->input_count; i++) {
        const tensor *x = c->in[i];
        if (joined_length(c, x) == 0)
            continue;
        if (x->rank != y->rank)
            return op_unknown_dims(c, y, UNKNOWN_RANK);
        for (int axis = 0; axis < y->rank; axis++)
            y->dims[axis] = y->dims[axis] == x->dims[axis] ? x->dims[axis] : dim_symbol(c->dims);
    }
    return NULL;
}

static bool merge_other_axes(tensor *y, const tensor *x, int joined) {
    bool fits = x->rank == y->rank;
    for (int axis = 0; fits && axis < y->rank; axis++) {
        fits = axis == joined || !dims_conflict(y->dims[axis], x->dims[axis]);
        y->dims[axis] = dim_merge(y->dims[axis], x->dims[axis]);
    }
    return fits;
}

/* As in ONNX Runtime, an input that adds nothing may have any empty shape: a Loop of no rounds
 * cannot always tell the shape of what it did not stack. */
static linnet_status *infer_concat(op_call *c) {
    tensor *y = c->out[0];
    const tensor *model;
    TRY(take_other_axes(c, &model));
    if (y->rank == UNKNOWN_RANK)
        return NULL;
    int joined;
    TRY(joined_axis(c, y, &joined));
    dim total = 0;
    for (size_t i = 0; i < c->node->input_count; i++) {
        const tensor *x = c->in[i];
        dim length = joined_length(c, x);
        bool fits = dim_is_nonzero(c->dims, length)
                        ? merge_other_axes(y, x, joined)
                        : !dims_conflict(dim_product(c->dims, x->dims, 0, x->rank), 0);
        if (!fits)
            return INVALID("shapes %s and %s cannot be joined on axis %d", shape_text(model).text,
                           shape_text(x).text, joined);
        total = dim_add(c->dims, total, length);
    }
    y->dims[joined] = total;
    return NULL;
}

static bool is_joining(const op_call *c) {
    return c->node->op->infer == infer_concat;
}

size_t joined_rows(const op_call *c) {
    const tensor *whole = is_joining(c) ? c->out[0] : c->in[0];
    int axis = 0;
    linnet_status_free(joined_axis(c, whole, &axis));
    return tensor_span(whole, 0, axis);
}

static void copy_band(char *out, size_t out_step, const char *in, size_t in_step, size_t count,
                      size_t size) {
    if (size > LONGEST_PIECE)
        copy_until_stop(out, in, size); /* a band of such rows has only one */
    else
        copy_rows((row_set){out, out_step, count}, in, in_step, size);
}

void copy_joined_rows(const op_call *c, range rows) {
    bool joining = is_joining(c);
    const tensor *whole = joining ? c->out[0] : c->in[0];
    tensor *const *parts = joining ? c->in : c->out;
    int axis = 0;
    linnet_status_free(joined_axis(c, whole, &axis));
    size_t count = joining ? c->node->input_count : c->node->output_count,
           unit = tensor_span(whole, axis + 1, whole->rank) * linnet_type_size(whole->type);
    size_t row_size = (size_t)whole->dims[axis] * unit, band = rows_in_band(row_size);
    for (size_t row = rows.begin; row < rows.end && !stop_due_at(row - rows.begin, band * row_size);
         row += band) {
        char *at = (char *)whole->data + row * row_size;
        for (size_t i = 0, taken = min_size(band, rows.end - row);
             i < count && !stop_due_at(i, band * row_size); i++) {
            size_t size = parts[i]->rank == whole->rank ? (size_t)parts[i]->dims[axis] * unit : 0;
            char *piece = (char *)parts[i]->data + row * size;
            /* The part's maker may have written it in place: see exec/concat_parts.h. */
            if (joining && at != (char *)parts[i]->data + row * row_size)
                copy_band(at, row_size, piece, size, taken, size);
            else if (!joining)
                copy_band(piece, size, at, row_size, taken, size);
            at += size;
        }
    }
}

static linnet_status *run_join(const op_call *c) {
    copy_joined_rows(c, (range){0, joined_rows(c)});
    return NULL;
}

static dim part_size(op_call *c, size_t index, dim whole, dim taken) {
    const join_params *p = c->params;
    if (c->in[1])
        return op_has_sizes(c, 1) ? op_size_at(c, 1, index) : dim_symbol(c->dims);
    if (p->split.count)
        return dim_from_number(p->split.at[index]);
    if (index + 1 == c->node->output_count && p->num_outputs)
        return dim_sub(c->dims, whole, taken);
    return dim_div_up(c->dims, whole, (dim)c->node->output_count);
}

static linnet_status *infer_split(op_call *c) {
    const join_params *p = c->params;
    size_t count = c->node->output_count;
    int axis;
    TRY(joined_axis(c, c->in[0], &axis));
    TRY(op_expect_vector(c, 1, (dim)count));
    if ((p->split.count && p->split.count != count) ||
        (p->num_outputs && p->num_outputs != (int64_t)count))
        return INVALID("its attributes do not describe its %zu outputs", count);
    dim whole = c->in[0]->dims[axis], taken = 0;
    for (size_t i = 0; i < count; i++) {
        tensor_copy_shape(c->out[i], c->in[0]);
        c->out[i]->dims[axis] = part_size(c, i, whole, taken);
        taken = dim_add(c->dims, taken, c->out[i]->dims[axis]);
    }
    return dims_conflict(taken, whole)
               ? INVALID("the parts add up to %" PRId64 ", but the axis has size %" PRId64, taken,
                         whole)
               : NULL;
}

const op *const join_ops[] = {
    OP(Concat, 4, "T+>T", TYPES_TENSOR, infer_concat, run_join, OP_MOVES | OP_ANY_LAYOUT,
       PARAMS(join_params, INT_REQUIRED(join_params, axis))),
    OP(Split, 2, "T?i>T+", TYPES_TENSOR, infer_split, run_join, OP_MOVES | OP_ANY_LAYOUT,
       PARAMS(join_params, INT_OR(join_params, axis, 0), INT_OR(join_params, num_outputs, 0),
              INTS(join_params, split))),
    NULL,
};

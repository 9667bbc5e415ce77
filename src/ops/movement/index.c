/* Gathers and scatters: operators that take positions from data, and so check each one. */
#include "ops/common.h"
#include "ops/rows.h"

/* The first six are the attribute's. A mean goes through the updates twice, to count them first. */
typedef enum {
    SCATTER_SET,
    SCATTER_ADD,
    SCATTER_MUL,
    SCATTER_MAX,
    SCATTER_MIN,
    SCATTER_MEAN,
    SCATTER_COUNT,
    GATHER
} action;

typedef struct {
    int64_t axis, batch_dims;
    int reduction;
} index_params;

/* One pass over the items, each of which is a block of elements that has a place in the data. */
typedef struct exchange exchange;
struct exchange {
    const op_call *call;
    action action;
    size_t items, block;
    void (*find_places)(exchange *e, size_t first, size_t count, size_t *places);
    int axis;
    walk others; /* of the operators on elements: the data's axes but the indexed one */
    atomic_bool failed;
    int64_t bad_index, bad_size; /* written by the thread that sets `failed` */
};

__attribute__((cold, noinline)) static void note_bad_index(exchange *e, int64_t index,
                                                           int64_t size) {
    if (atomic_exchange(&e->failed, true))
        return;
    e->bad_index = index;
    e->bad_size = size;
}

static inline size_t read_index(exchange *e, const tensor *indices, size_t at, int64_t size) {
    int64_t given = index_at(indices, at), index = given + (given < 0 ? size : 0);
    if ((uint64_t)index >= (uint64_t)size)
        note_bad_index(e, given, size);
    return (size_t)index;
}

/* Indices are seldom negative or wrong, so this looks for either only once. */
static void read_indices(exchange *e, const tensor *indices, size_t first, size_t count,
                         int64_t size, size_t *places) {
    uint64_t highest = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t index = (uint64_t)index_at(indices, first + i);
        highest = index > highest ? index : highest;
        places[i] = (size_t)index;
    }
    for (size_t i = 0; highest >= (uint64_t)size && i < count; i++)
        places[i] = read_index(e, indices, first + i, size);
}

static inline double reduced_real(action reduction, double a, double b) {
    if (reduction == SCATTER_ADD || reduction == SCATTER_MUL)
        return reduction == SCATTER_ADD ? a + b : a * b;
    double extreme = reduction == SCATTER_MAX ? (a > b ? a : b) : (a < b ? a : b);
    return isnan(a) ? a : extreme;
}

static void reduce_ints(action reduction, const tensor *y, size_t to, const tensor *updates,
                        size_t from) {
    uint64_t a = (uint64_t)int_at(y, to), b = (uint64_t)int_at(updates, from);
    bool larger = y->type == LINNET_UINT64 ? a > b : (int64_t)a > (int64_t)b;
    const uint64_t results[] = {b, a + b, a * b, larger ? a : b, larger ? b : a};
    set_int(y, to, (int64_t)results[reduction]);
}

/* Each term is divided before it is added, so that no sum overflows. */
typedef struct {
    uint64_t updates, quotient, remainder;
    double real;
} mean_sum;

static void add_to_mean(mean_sum *sum, const tensor *t, size_t index) {
    uint64_t terms = sum->updates + 1, x = (uint64_t)int_at(t, index);
    bool negative = type_in(t->type, TYPES_SIGNED) && (int64_t)x < 0;
    uint64_t quotient = negative ? ~(~x / terms) : x / terms;
    sum->real += number_at(t, index) / (double)terms;
    sum->remainder += x - quotient * terms;
    sum->quotient += quotient + sum->remainder / terms;
    sum->remainder %= terms;
}

/* A fixed length lets the compiler use vectors. */
enum { TOGETHER = 4 };

static inline void reduce_floats(action reduction, float *y, const void *updates) {
    float b[TOGETHER];
    memcpy(b, updates, sizeof b);
    if (reduction == SCATTER_ADD)
        for (size_t i = 0; i < TOGETHER; i++)
            y[i] += b[i];
    else if (reduction == SCATTER_MUL)
        for (size_t i = 0; i < TOGETHER; i++)
            y[i] *= b[i];
    else if (reduction == SCATTER_MAX)
        for (size_t i = 0; i < TOGETHER; i++)
            y[i] = ((y[i] > b[i]) | (y[i] != y[i])) ? y[i] : b[i];
    else
        for (size_t i = 0; i < TOGETHER; i++)
            y[i] = ((y[i] < b[i]) | (y[i] != y[i])) ? y[i] : b[i];
}

static void reduce_blocks(const exchange *e, size_t first, size_t count, const size_t *places) {
    const tensor y = *e->call->out[0], updates = *e->call->in[2];
    mean_sum *sums = e->call->scratch;
    action what = e->action;
    bool real = type_in(y.type, TYPES_FLOAT);
    for (size_t i = 0, from = first * e->block; i < count; i++) {
        size_t to = places[i] * e->block, end = to + e->block;
        for (; y.type == LINNET_FLOAT32 && what < SCATTER_MEAN && to + TOGETHER <= end;
             to += TOGETHER, from += TOGETHER)
            reduce_floats(what, (float *)y.data + to,
                          (const char *)updates.data + from * sizeof(float));
        for (; to < end; to++, from++) {
            if (what == SCATTER_COUNT)
                sums[to].updates++;
            else if (what == SCATTER_MEAN)
                add_to_mean(&sums[to], &updates, from);
            else if (real)
                set_number(&y, to,
                           reduced_real(what, number_at(&y, to), number_at(&updates, from)));
            else
                reduce_ints(what, &y, to, &updates, from);
        }
    }
}

static inline void move_blocks(const exchange *e, size_t first, size_t count, const size_t *places,
                               size_t bytes) {
    char *out = e->call->out[0]->data;
    const char *in = e->call->in[e->action == GATHER ? 0 : 2]->data;
    if (e->action == GATHER)
        for (size_t i = 0; i < count; i++)
            copy_bytes(out + (first + i) * bytes, in + places[i] * bytes, bytes);
    else
        for (size_t i = 0; i < count; i++)
            copy_bytes(out + places[i] * bytes, in + (first + i) * bytes, bytes);
}

static void exchange_part(void *context, range part, size_t task) {
    exchange *e = context;
    size_t bytes = e->block * linnet_type_size(e->call->in[0]->type);
    size_t most = bytes > LONGEST_PIECE / CHUNK ? 1 : CHUNK;
    for (size_t at = part.begin; at < part.end; at += most) {
        size_t places[CHUNK], count = min_size(most, part.end - at);
        e->find_places(e, at, count, places);
        if (atomic_load_explicit(&e->failed, memory_order_relaxed) || stop_due())
            return;
        if (e->action != GATHER && e->action != SCATTER_SET)
            reduce_blocks(e, at, count, places);
        else if (bytes == 4) /* a constant size lets each copy be one instruction */
            move_blocks(e, at, count, places, 4);
        else if (bytes == 8)
            move_blocks(e, at, count, places, 8);
        else if (bytes == 2)
            move_blocks(e, at, count, places, 2);
        else if (bytes == 1)
            move_blocks(e, at, count, places, 1);
        else
            move_blocks(e, at, count, places, bytes);
    }
    (void)task;
}

static linnet_status *outcome(const exchange *e) {
    return e->failed ? INVALID("index %" PRId64 " is out of range for an axis of size %" PRId64,
                               e->bad_index, e->bad_size)
                     : NULL;
}

/* Updates may meet at one place, so a scatter takes them in order. */
static linnet_status *run_pass(exchange *e, action what) {
    e->action = what;
    op_share(e->call,
             what == GATHER ? op_tasks(e->call, e->items, e->items * (1 + e->block / 4)) : 1,
             e->items, exchange_part, e);
    return outcome(e);
}

static size_t scatter_scratch(const op_call *c) {
    bool mean = ((const index_params *)c->params)->reduction == SCATTER_MEAN;
    return mean ? size_product(tensor_count(c->out[0]), sizeof(mean_sum)) : 0;
}

static linnet_status *scatter(exchange *e) {
    const op_call *c = e->call;
    const tensor *y = c->out[0];
    action reduction = (action)((const index_params *)c->params)->reduction;
    mean_sum *sums = c->scratch;
    TRY(run_copy(c));
    if (reduction != SCATTER_MEAN)
        return run_pass(e, reduction);
    clear_until_stop(sums, scatter_scratch(c));
    TRY(run_pass(e, SCATTER_COUNT));
    TRY(run_pass(e, SCATTER_MEAN));
    TRY(check_stop());
    for (size_t i = 0, count = tensor_count(y); i < count && !stop_due_at(i, 8); i++) {
        if (!sums[i].updates)
            continue;
        add_to_mean(&sums[i], y, i);
        if (type_in(y->type, TYPES_FLOAT))
            set_number(y, i, sums[i].real);
        else
            set_int(y, i, (int64_t)sums[i].quotient);
    }
    return NULL;
}

static linnet_status *check_reduced_type(const node *n) {
    int reduction = ((const index_params *)n->params)->reduction;
    linnet_type type = n->inputs[0]->t.type;
    return reduction == SCATTER_SET ||
                   type_in(type, reduction == SCATTER_MEAN ? TYPES_NUMBER : TYPES_BASIC)
               ? NULL
               : UNSUPPORTED("its reduction is not defined for %s", type_text(type).text);
}

static linnet_status *indexed_axis(const op_call *c, int *axis) {
    return op_axis(c, ((const index_params *)c->params)->axis, c->in[0]->rank, axis);
}

static linnet_status *infer_gather(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    int axis;
    TRY(indexed_axis(c, &axis));
    y->rank = 0;
    TRY(op_append_dims(y, x, 0, axis));
    TRY(op_append_dims(y, c->in[1], 0, c->in[1]->rank));
    return op_append_dims(y, x, axis + 1, x->rank);
}

static void find_slices(exchange *e, size_t first, size_t count, size_t *places) {
    const tensor indices = *e->call->in[1];
    int64_t size = e->call->in[0]->dims[e->axis];
    size_t length = max_size(tensor_count(&indices), 1), at = first % length,
           base = first / length * (size_t)size;
    for (size_t i = 0; i < count; i++) {
        places[i] = base + read_index(e, &indices, at, size);
        if (++at < length)
            continue;
        at = 0;
        base += (size_t)size;
    }
}

/* Single 32-bit numbers from many rows: each index is read and checked once for all of them. */
static void gather_columns(void *context, range rows, size_t task) {
    exchange *e = context;
    const tensor *x = e->call->in[0], *indices = e->call->in[1];
    size_t length = tensor_count(indices), width = (size_t)x->dims[e->axis];
    for (size_t first = 0; first < length && !stop_due(); first += CHUNK) {
        size_t places[CHUNK], count = min_size(CHUNK, length - first);
        for (size_t i = 0; i < count; i++)
            places[i] = read_index(e, indices, first + i, (int64_t)width);
        for (size_t row = rows.begin; row < rows.end && !e->failed && !stop_due_at(row, CHUNK);
             row++) {
            const char *in = (const char *)x->data + row * width * 4;
            char *out = (char *)e->call->out[0]->data + (row * length + first) * 4;
#pragma GCC unroll 4
            for (size_t i = 0; i < count; i++)
                memcpy(out + 4 * i, in + 4 * places[i], 4);
        }
    }
    (void)task;
}

static linnet_status *run_gather(const op_call *c) {
    exchange e = {c, .find_places = find_slices};
    TRY(indexed_axis(c, &e.axis));
    lanes l = lanes_of(c->in[0], e.axis, e.axis + 1);
    if (l.inner == 1 && l.outer >= 16 && linnet_type_size(c->in[0]->type) == 4) {
        op_share(c, op_tasks(c, l.outer, tensor_count(c->out[0])), l.outer, gather_columns, &e);
        return outcome(&e);
    }
    e.items = l.outer * tensor_count(c->in[1]);
    e.block = l.inner;
    return run_pass(&e, GATHER);
}

static linnet_status *expect_updates(op_call *c, const tensor *expected) {
    TRY(expect_shape(c->in[2], expected, "the updates"));
    return infer_same_shape(c);
}

static linnet_status *infer_gather_elements(op_call *c) {
    const tensor *x = c->in[0], *indices = c->in[1];
    int indexed;
    TRY(indexed_axis(c, &indexed));
    TRY(op_expect_rank(indices, x->rank, x->rank));
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != indexed && dims_conflict(indices->dims[axis], x->dims[axis]) &&
            indices->dims[axis] > x->dims[axis])
            return INVALID("indices of shape %s reach outside data of shape %s",
                           shape_text(indices).text, shape_text(x).text);
    tensor_copy_shape(c->out[0], indices);
    return NULL;
}

static linnet_status *infer_scatter_elements(op_call *c) {
    TRY(infer_gather_elements(c));
    return expect_updates(c, c->in[1]);
}

static void find_elements(exchange *e, size_t first, size_t count, size_t *places) {
    const tensor *x = e->call->in[0], indices = *e->call->in[1];
    size_t stride = tensor_span(x, e->axis + 1, x->rank), step = (size_t)walk_step(&e->others, 0);
    walk_cursor at;
    read_indices(e, &indices, first, count, x->dims[e->axis], places);
    for (walk_seek(&e->others, (range){first, first + count}, &at);
         walk_next(&e->others, &at, SIZE_MAX);)
        for (size_t item = at.position, end = item + at.count, base = at.offset[0]; item < end;
             item++, base += step)
            places[item - first] = base + stride * places[item - first];
}

/* Along the last axis, where an index is the whole offset. Stops before a negative or bad one. */
static inline size_t gather_along_row(char *out, const char *row, uint64_t length,
                                      const tensor indices, size_t item, size_t end, size_t size) {
    for (; item + TOGETHER <= end; item += TOGETHER)
#pragma GCC unroll 4
        for (size_t i = 0; i < TOGETHER; i++) {
            uint64_t index = (uint64_t)index_at(&indices, item + i);
            if (index >= length)
                return item;
            copy_bytes(out + (item + i) * size, row + (size_t)index * size, size);
        }
    return item;
}

/* Rows of a GatherElements, without the list of places in between. */
static inline __attribute__((always_inline)) void
gather_rows(exchange *e, const walk_cursor *at, size_t rows, linnet_type index_type, size_t size) {
    const tensor indices = {index_type, .data = e->call->in[1]->data}, *x = e->call->in[0];
    const walk *w = &e->others;
    size_t stride = tensor_span(x, e->axis + 1, x->rank) * size, count = at->count,
           step = (size_t)walk_step(w, 0) * size,
           row_step = rows > 1 ? (size_t)w->axes[w->rank - 2].stride[0] * size : 0;
    const char *row = (const char *)x->data + at->offset[0] * size;
    char *out = e->call->out[0]->data;
    int64_t length = x->dims[e->axis];
    for (size_t item = at->position; rows; rows--, row += row_step) {
        const char *in = row;
        size_t end = item + count;
        if (stride == size && !step)
            item = gather_along_row(out, row, (uint64_t)length, indices, item, end, size);
        for (; item < end; item++, in += step) {
            uint64_t index = (uint64_t)index_at(&indices, item);
            if (__builtin_expect(index >= (uint64_t)length, 0)) {
                index = read_index(e, &indices, item, length);
                if (e->failed)
                    return;
            }
            copy_bytes(out + item * size, in + (size_t)index * stride, size);
        }
    }
}

static inline __attribute__((always_inline)) void
gather_any_size(exchange *e, const walk_cursor *at, size_t rows, linnet_type index_type) {
    size_t size = linnet_type_size(e->call->in[0]->type);
    if (size == 4)
        gather_rows(e, at, rows, index_type, 4);
    else if (size == 8)
        gather_rows(e, at, rows, index_type, 8);
    else if (size == 2)
        gather_rows(e, at, rows, index_type, 2);
    else
        gather_rows(e, at, rows, index_type, 1);
}

static void gather_elements(void *context, range part, size_t task) {
    exchange *e = context;
    walk_cursor at;
    for (walk_seek(&e->others, part, &at);
         walk_next(&e->others, &at, LONGEST_PIECE) && !e->failed && !stop_due();) {
        size_t rows = min_size(walk_rows_ahead(&e->others, &at), rows_in_band(at.count));
        if (e->call->in[1]->type == LINNET_INT64)
            gather_any_size(e, &at, rows, LINNET_INT64);
        else
            gather_any_size(e, &at, rows, LINNET_INT32);
        walk_take_rows(&e->others, &at, rows);
    }
    (void)task;
}

static linnet_status *run_elements(const op_call *c) {
    const tensor *x = c->in[0], *indices = c->in[1];
    exchange e = {c, .items = tensor_count(indices), .block = 1, .find_places = find_elements};
    ptrdiff_t strides[MAX_RANK];
    TRY(indexed_axis(c, &e.axis));
    tensor_strides(x, strides);
    walk_begin(&e.others);
    for (int axis = 0; axis < x->rank; axis++)
        walk_add_axis(&e.others, (size_t)indices->dims[axis], axis == e.axis ? 0 : strides[axis], 0,
                      0);
    if (!(c->node->op->flags & OP_MOVES))
        return scatter(&e);
    op_share(c, op_tasks(c, e.items, e.items), e.items, gather_elements, &e);
    return outcome(&e);
}

static linnet_status *infer_gather_nd(op_call *c) {
    const tensor *x = c->in[0], *indices = c->in[1];
    int64_t batch = ((const index_params *)c->params)->batch_dims;
    TRY(op_expect_rank(indices, 1, MAX_RANK));
    dim depth = indices->dims[indices->rank - 1];
    if (dim_is_symbolic(depth))
        return NULL;
    bool fits = batch >= 0 && batch < indices->rank && batch + depth <= x->rank;
    for (int axis = 0; fits && axis < batch; axis++)
        fits = !dims_conflict(indices->dims[axis], x->dims[axis]);
    if (!fits)
        return INVALID("indices of shape %s do not fit data of shape %s", shape_text(indices).text,
                       shape_text(x).text);
    c->out[0]->rank = 0;
    TRY(op_append_dims(c->out[0], indices, 0, indices->rank - 1));
    return op_append_dims(c->out[0], x, (int)(batch + depth), x->rank);
}

static linnet_status *infer_scatter_nd(op_call *c) {
    TRY(infer_gather_nd(c));
    return c->out[0]->rank == UNKNOWN_RANK ? infer_same_shape(c) : expect_updates(c, c->out[0]);
}

static void find_tuples(exchange *e, size_t first, size_t count, size_t *places) {
    const tensor indices = *e->call->in[1];
    const int64_t *sizes = e->call->in[0]->dims + e->axis;
    size_t depth = (size_t)indices.dims[indices.rank - 1],
           each = tensor_span(&indices, e->axis, indices.rank - 1);
    for (size_t item = first; item < first + count; item++) {
        size_t place = e->axis ? item / each : 0;
        for (size_t i = 0; i < depth; i++)
            place = place * (size_t)sizes[i] + read_index(e, &indices, item * depth + i, sizes[i]);
        places[item - first] = place;
    }
}

static linnet_status *run_tuples(const op_call *c) {
    const tensor *x = c->in[0], *indices = c->in[1];
    int batch = (int)((const index_params *)c->params)->batch_dims;
    exchange e = {c, .items = tensor_span(indices, 0, indices->rank - 1),
                  .block = tensor_span(x, batch + (int)indices->dims[indices->rank - 1], x->rank),
                  .find_places = find_tuples, .axis = batch};
    return c->node->op->flags & OP_MOVES ? run_pass(&e, GATHER) : scatter(&e);
}

#define AXIS INT_OR(index_params, axis, 0)
#define REDUCTION CHOICE(index_params, reduction, "none|add|mul|max|min|mean")
#define SCATTERS .scratch_size = scatter_scratch, .set_types = check_reduced_type

const op *const index_ops[] = {
    OP(Gather, 1, "Ti>T", TYPES_TENSOR, infer_gather, run_gather, OP_MOVES,
       PARAMS(index_params, AXIS)),
    OP(GatherElements, 11, "Ti>T", TYPES_TENSOR, infer_gather_elements, run_elements, OP_MOVES,
       PARAMS(index_params, AXIS)),
    OP(GatherND, 11, "Ti>T", TYPES_TENSOR, infer_gather_nd, run_tuples, OP_MOVES,
       PARAMS(index_params, INT_OR(index_params, batch_dims, 0))),
    OP(GatherND, 1, "Ti>T", TYPES_TENSOR, infer_gather_nd, run_tuples, OP_MOVES,
       .params_size = sizeof(index_params), MICROSOFT),
    OP(Scatter, 9, "TiT>T", TYPES_UNPACKED, infer_scatter_elements, run_elements, SCATTERS,
       PARAMS(index_params, AXIS)),
    OP(ScatterElements, 11, "TiT>T", TYPES_UNPACKED, infer_scatter_elements, run_elements, SCATTERS,
       PARAMS(index_params, AXIS, REDUCTION)),
    OP(ScatterND, 11, "TiT>T", TYPES_UNPACKED, infer_scatter_nd, run_tuples, SCATTERS,
       PARAMS(index_params, REDUCTION)),
    NULL,
};

/* Operators that return positions. */
#include "ops/params.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    int64_t axis, keepdims, select_last_index, k, largest;
} search_params;

/* An integer that orders as the element does, with NaN above everything. */
static int64_t order_key(const tensor *t, size_t index) {
    if (!type_in(t->type, TYPES_FLOAT))
        return int_at(t, index) ^ (t->type == LINNET_UINT64 ? INT64_MIN : 0);
    double x = real_at(t, index), size = fabs(x);
    int64_t bits;
    memcpy(&bits, &size, sizeof bits);
    if (isnan(x))
        return INT64_MAX;
    return x < 0 ? -bits : bits;
}

static linnet_status *searched_axis(const op_call *c, int *axis) {
    return op_axis(c, ((const search_params *)c->params)->axis, c->in[0]->rank, axis);
}

static linnet_status *infer_arg(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    int axis;
    TRY(searched_axis(c, &axis));
    y->rank = 0;
    TRY(op_append_dims(y, x, 0, axis));
    if (((const search_params *)c->params)->keepdims)
        TRY(op_append_dim(y, 1));
    return op_append_dims(y, x, axis + 1, x->rank);
}

static linnet_status *find_extreme(const op_call *c, bool largest) {
    bool last = ((const search_params *)c->params)->select_last_index;
    int axis;
    TRY(searched_axis(c, &axis));
    lanes l = lanes_of(c->in[0], axis, axis + 1);
    if (!l.size)
        return INVALID("axis %d is empty, so it has no extreme", axis);
    for (size_t lane = 0; lane < l.outer * l.inner; lane++) {
        int64_t best = 0, place = 0;
        for (size_t i = 0, start = lane_start(l, lane); i < l.size; i++) {
            int64_t key = order_key(c->in[0], start + i * l.inner) ^ (largest ? 0 : -1);
            if (i && key <= best && !(last && key == best))
                continue;
            best = key;
            place = (int64_t)i;
        }
        set_int(c->out[0], lane, place);
    }
    return NULL;
}

static linnet_status *run_arg_max(const op_call *c) {
    return find_extreme(c, true);
}
static linnet_status *run_arg_min(const op_call *c) {
    return find_extreme(c, false);
}

static linnet_status *infer_top_k(op_call *c) {
    int axis;
    TRY(searched_axis(c, &axis));
    TRY(op_expect_scalar(c, 1));
    dim k = ((const search_params *)c->params)->k, size = c->in[0]->dims[axis];
    if (c->in[1])
        k = op_has_sizes(c, 1) ? op_size_at(c, 1, 0) : dim_symbol(c->dims);
    if (dims_conflict(k, size) && k > size)
        return INVALID("k is %" PRId64 ", but the axis has size %" PRId64, k, size);
    for (size_t i = 0; i < 2; i++) {
        tensor_copy_shape(c->out[i], c->in[0]);
        c->out[i]->dims[axis] = k;
    }
    return NULL;
}

typedef struct {
    int64_t key;
    size_t index;
} candidate;

static size_t top_k_scratch(const op_call *c) {
    int64_t longest = 0;
    for (int axis = 0; axis < c->out[0]->rank; axis++)
        longest = max_int(longest, c->out[0]->dims[axis]);
    return (size_t)longest * sizeof(candidate);
}

static bool is_worse(candidate a, candidate b) {
    return a.key < b.key || (a.key == b.key && a.index > b.index);
}

/* Puts `item` at or below `at` in a heap whose top is the worst. */
static void sift_down(candidate *heap, size_t count, size_t at, candidate item) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], item))
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

static linnet_status *run_top_k(const op_call *c) {
    const tensor *x = c->in[0];
    int axis;
    TRY(searched_axis(c, &axis));
    lanes in = lanes_of(x, axis, axis + 1), out = lanes_of(c->out[0], axis, axis + 1);
    int64_t flip = ((const search_params *)c->params)->largest ? 0 : -1;
    size_t size = linnet_type_size(x->type);
    candidate *heap = c->scratch;
    for (size_t lane = 0; lane < in.outer * in.inner; lane++) {
        size_t start = lane_start(in, lane);
        for (size_t i = out.size; i--;)
            sift_down(heap, out.size, i, (candidate){order_key(x, start + i * in.inner) ^ flip, i});
        for (size_t i = out.size; i < in.size; i++) {
            candidate item = {order_key(x, start + i * in.inner) ^ flip, i};
            if (is_worse(heap[0], item))
                sift_down(heap, out.size, 0, item);
        }
        for (size_t left = out.size; left--;) {
            size_t to = lane_start(out, lane) + left * out.inner;
            memcpy((char *)c->out[0]->data + to * size,
                   (const char *)x->data + (start + heap[0].index * in.inner) * size, size);
            set_int(c->out[1], to, (int64_t)heap[0].index);
            sift_down(heap, left, 0, heap[left]);
        }
    }
    return NULL;
}

static linnet_status *infer_non_zero(op_call *c) {
    const tensor *x = c->in[0];
    dim found = 0;
    if (!op_has_numbers(c, 0))
        found = dim_symbol(c->dims);
    else
        for (size_t i = 0, count = tensor_count(x); i < count; i++)
            found += real_at(x, i) != 0;
    c->out[0]->rank = 2;
    c->out[0]->dims[0] = max_int(x->rank, 1);
    c->out[0]->dims[1] = found;
    return NULL;
}

static linnet_status *run_non_zero(const op_call *c) {
    const tensor *x = c->in[0], *y = c->out[0];
    for (size_t i = 0, found = 0; found < (size_t)y->dims[1] && i < tensor_count(x); i++) {
        if (real_at(x, i) == 0)
            continue;
        for (size_t rest = i, axis = (size_t)y->dims[0]; axis--;) {
            size_t size = x->rank ? (size_t)x->dims[axis] : 1;
            set_int(y, axis * (size_t)y->dims[1] + found, (int64_t)(rest % size));
            rest /= size;
        }
        found++;
    }
    return NULL;
}

#define ARG_PARAMS                                                                                 \
    PARAMS(search_params, INT_OR(search_params, axis, 0), INT_OR(search_params, keepdims, 1),      \
           INT_OR(search_params, select_last_index, 0))

const op search_ops[] = {
    {"ArgMax", 1, "T>i", TYPES_NUMBER, infer_arg, run_arg_max, ARG_PARAMS},
    {"ArgMin", 1, "T>i", TYPES_NUMBER, infer_arg, run_arg_min, ARG_PARAMS},
    {"NonZero", 9, "T>i", TYPES_BASIC, infer_non_zero, run_non_zero},
    {"TopK", 1, "T?i>Ti", TYPES_NUMBER, infer_top_k, run_top_k, .scratch_size = top_k_scratch,
     PARAMS(search_params, INT_OR(search_params, axis, -1), INT_OR(search_params, k, -1),
            INT_OR(search_params, largest, 1), IGNORED(sorted))},
    {0},
};

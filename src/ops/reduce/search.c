/* Operators that return positions. */
#include "ops/common.h"
#include "ops/reduce/heap.h"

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

/* Keys whose largest is the extreme. A NaN is the extreme at either end, as in NumPy. */
static void load_keys(int64_t *keys, const tensor *x, bool largest, size_t first, size_t step,
                      size_t count) {
    int64_t flip = (largest ? 0 : -1) ^ (x->type == LINNET_UINT64 ? INT64_MIN : 0);
    if (type_in(x->type, TYPES_FLOAT)) {
        double values[CHUNK];
        load_reals(values, x->type, x->data, first, (ptrdiff_t)step, count);
        for (size_t i = 0; i < count; i++)
            keys[i] = real_key(largest ? values[i] : -values[i]);
        return;
    }
    load_ints(keys, x->type, x->data, first, (ptrdiff_t)step, count);
    for (size_t i = 0; flip && i < count; i++)
        keys[i] ^= flip;
}

static linnet_status *find_extreme(const op_call *c, bool largest) {
    bool last = ((const search_params *)c->params)->select_last_index;
    int axis;
    TRY(searched_axis(c, &axis));
    lanes l = lanes_of(c->in[0], axis, axis + 1);
    if (!l.size)
        return INVALID("axis %d is empty, so it has no extreme", axis);
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due_at(lane, l.size); lane++) {
        candidate best = {INT64_MIN, 0};
        for (size_t at = 0, start = lane_start(l, lane); at < l.size && !stop_due_at(at, 1);
             at += CHUNK) {
            int64_t keys[CHUNK];
            size_t count = min_size(CHUNK, l.size - at);
            load_keys(keys, c->in[0], largest, start + at * l.inner, l.inner, count);
            for (size_t i = 0; i < count; i++)
                if (__builtin_expect(keys[i] >= best.key, 0) && (last || keys[i] > best.key))
                    best = (candidate){keys[i], at + i};
        }
        set_int(c->out[0], lane, (int64_t)best.index);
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
    const op_call *call;
    lanes in, out;
    bool largest;
    size_t tasks;
} ranking;

static ranking describe_ranking(const op_call *c) {
    int axis = 0;
    linnet_status_free(searched_axis(c, &axis));
    lanes in = lanes_of(c->in[0], axis, axis + 1);
    return (ranking){c, in, lanes_of(c->out[0], axis, axis + 1),
                     ((const search_params *)c->params)->largest,
                     op_tasks(c, in.outer * in.inner, tensor_count(c->in[0]))};
}

static size_t top_k_scratch(const op_call *c) {
    ranking r = describe_ranking(c);
    return size_product(r.tasks * sizeof(candidate), r.out.size);
}

/* Leaves a lane's best elements in the heap. */
static void find_best(const ranking *r, size_t start, candidate *heap) {
    const tensor x = *r->call->in[0];
    size_t k = r->out.size, size = r->in.size, step = r->in.inner;
    int64_t flip = r->largest ? 0 : -1;
    float sign = r->largest ? 1 : -1;
    for (size_t i = 0; i < k && !stop_due_at(i, 1); i++)
        heap[i] = (candidate){order_key(&x, start + i * step) ^ flip, i};
    make_heap(heap, k);
    for (size_t i = k; i < size && !stop_due();) {
        if (x.type == LINNET_FLOAT32 && step == 1)
            i = skip_low(&x, start + i, start + size, sign,
                         sign * float_at(&x, start + heap[0].index)) -
                start;
        int64_t keys[CHUNK];
        size_t count =
            min_size(x.type == LINNET_FLOAT32 && step == 1 ? SKIP_BLOCK : CHUNK, size - i);
        load_keys(keys, &x, true, start + i * step, step, count);
        for (size_t j = 0; j < count; j++, i++) {
            candidate item = {keys[j] ^ flip, i};
            if (item.key > heap[0].key)
                sift_down(heap, k, 0, item);
        }
    }
}

enum { SHORT_LANE = 8, SIFTED_LANE = 1024, SIFTED_BEST = 32 };

// NOLINTBEGIN(clang-analyzer-core.*): it forgets that the keys have been loaded
/* The same for a few of a lane of middling length, where the heap's branches would be most of the
 * work. Each of k stretches has one key that is at least `bar`, so only those need to be seen. */
static void sift_best(const ranking *r, size_t start, candidate *heap) {
    size_t k = r->out.size, size = r->in.size, step = r->in.inner, count = 0;
    int64_t keys[SIFTED_LANE], flip = r->largest ? 0 : -1, bar = INT64_MAX;
    uint16_t kept[SIFTED_LANE];
    for (size_t at = 0; at < size; at += CHUNK)
        load_keys(keys + at, r->call->in[0], true, start + at * step, step,
                  min_size(CHUNK, size - at));
    for (size_t stretch = 0, length = size / k; stretch < k; stretch++) {
        int64_t best = INT64_MIN;
        for (size_t i = stretch * length; i < (stretch + 1) * length; i++)
            best = max_int(best, keys[i] ^ flip);
        bar = min_int(bar, best);
    }
    for (size_t i = 0; i < size; i++) {
        kept[count] = (uint16_t)i;
        count += (keys[i] ^ flip) >= bar;
    }
    for (size_t i = 0; i < k; i++)
        heap[i] = (candidate){keys[kept[i]] ^ flip, kept[i]};
    make_heap(heap, k);
    for (size_t i = k; i < count; i++)
        if ((keys[kept[i]] ^ flip) > heap[0].key)
            sift_down(heap, k, 0, (candidate){keys[kept[i]] ^ flip, kept[i]});
}

/* For lanes that lie side by side, or one after another, from `keys` of each position. */
static void take_firsts(const ranking *r, int64_t keys[][CHUNK], range part) {
    const op_call *c = r->call;
    size_t inner = r->in.inner, length = r->in.size, size = linnet_type_size(c->in[0]->type),
           start = lane_start(r->in, part.begin), step = inner > 1 ? 1 : length;
    int64_t flip = r->largest ? 0 : -1, *indices = c->out[1]->data;
    const char *x = c->in[0]->data;
    char *y = c->out[0]->data;
    for (size_t lane = part.begin, at = 0; lane < part.end; lane++, at++, start += step) {
        int64_t best = keys[0][at] ^ flip;
        size_t place = 0;
        for (size_t i = 1; i < length; i++) {
            place ^= (place ^ i) & -(size_t)((keys[i][at] ^ flip) > best);
            best = max_int(best, keys[i][at] ^ flip);
        }
        copy_bytes(y + lane * size, x + (start + place * inner) * size, size);
        indices[lane] = (int64_t)place;
    }
}

// NOLINTEND(clang-analyzer-core.*)

/* An element's rank is how many beat it, which takes no branch. */
static void rank_short_lanes(void *context, range part, size_t task) {
    const ranking *r = context;
    const op_call *c = r->call;
    size_t length = r->in.size, inner = r->in.inner, size = linnet_type_size(c->in[0]->type),
           in_step = inner > 1 ? 1 : length, out_step = inner > 1 ? 1 : r->out.size;
    int64_t keys[SHORT_LANE][CHUNK], flip = r->largest ? 0 : -1, *indices = c->out[1]->data;
    for (size_t lane = part.begin, count; lane < part.end && !stop_due(); lane += count) {
        size_t start = lane_start(r->in, lane), first = lane_start(r->out, lane);
        count =
            min_size(min_size(CHUNK, part.end - lane), inner > 1 ? inner - lane % inner : CHUNK);
        for (size_t i = 0; i < length; i++)
            load_keys(keys[i], c->in[0], true, start + i * inner, in_step, count);
        if (r->out.size == 1) {
            take_firsts(r, keys, (range){lane, lane + count});
            continue;
        }
        for (size_t at = 0; at < count; at++, start += in_step, first += out_step) {
            size_t ranks[SHORT_LANE] = {0}, order[SHORT_LANE] = {0};
            for (size_t i = 1; i < length; i++)
                for (size_t j = 0; j < i; j++) {
                    bool beats = (keys[i][at] ^ flip) > (keys[j][at] ^ flip);
                    ranks[j] += beats;
                    ranks[i] += !beats;
                }
            for (size_t i = 0; i < length; i++)
                order[ranks[i]] = i;
            for (size_t i = 0; i < r->out.size; i++) {
                copy_block(c->out[0], first + i * inner, c->in[0], start + order[i] * inner, size);
                indices[first + i * inner] = (int64_t)order[i];
            }
        }
    }
    (void)task;
}

static void rank_lanes(void *context, range part, size_t task) {
    const ranking *r = context;
    const op_call *c = r->call;
    size_t size = linnet_type_size(c->in[0]->type);
    candidate *heap = (candidate *)c->scratch + task * r->out.size;
    bool sifts = r->in.size <= SIFTED_LANE && r->out.size <= min_size(SIFTED_BEST, r->in.size / 4);
    for (size_t lane = part.begin; lane < part.end && !stop_due(); lane++) {
        size_t start = lane_start(r->in, lane), first = lane_start(r->out, lane);
        (sifts ? sift_best : find_best)(r, start, heap);
        if (stop_due())
            return;
        for (size_t left = r->out.size; left && !stop_due_at(left, 64); left--) {
            size_t to = first + (left - 1) * r->out.inner, index = pop_worst(heap, left).index;
            copy_block(c->out[0], to, c->in[0], start + index * r->in.inner, size);
            ((int64_t *)c->out[1]->data)[to] = (int64_t)index;
        }
    }
}

static linnet_status *run_top_k(const op_call *c) {
    ranking r = describe_ranking(c);
    op_share(c, r.tasks, r.in.outer * r.in.inner,
             r.in.size <= SHORT_LANE ? rank_short_lanes : rank_lanes, &r);
    return NULL;
}

static linnet_status *infer_non_zero(op_call *c) {
    const tensor *x = c->in[0];
    dim found = op_has_numbers(c, 0) ? (dim)count_truths(x, tensor_count(x)) : dim_symbol(c->dims);
    set_shape(c->out[0], 2, (dim[]){max_int(x->rank, 1), found});
    return NULL;
}

/* Turns the rising flat positions in the last row into an index for each axis. */
static void spread_positions(const tensor *x, int64_t *y, size_t count) {
    int64_t *rest = y + (size_t)(x->rank - 1) * count;
    for (int axis = 0; axis < x->rank - 1; axis++, y += count) {
        int64_t stride = (int64_t)tensor_span(x, axis + 1, x->rank), index = 0;
        for (size_t i = 0; i < count && !stop_due_at(i, 1); i++) {
            if ((uint64_t)(rest[i] - index * stride) >= (uint64_t)stride)
                index = rest[i] / stride;
            y[i] = index;
            rest[i] -= index * stride;
        }
    }
}

static linnet_status *run_non_zero(const op_call *c) {
    const tensor *x = c->in[0], *y = c->out[0];
    size_t total = (size_t)y->dims[1], count = tensor_count(x);
    int64_t *flat = (int64_t *)y->data + tensor_count(y) - total;
    for (size_t at = 0, found = 0; found < total && at < count && !stop_due_at(at, 1);
         at += CHUNK) {
        size_t places[CHUNK],
            n = min_size(find_truths(places, x, at, min_size(CHUNK, count - at)), total - found);
        for (size_t i = 0; i < n; i++)
            flat[found++] = (int64_t)places[i];
    }
    if (x->rank > 1 && !stop_due())
        spread_positions(x, y->data, total);
    return NULL;
}

#define ARG_PARAMS                                                                                 \
    PARAMS(search_params, INT_OR(search_params, axis, 0), INT_OR(search_params, keepdims, 1),      \
           INT_OR(search_params, select_last_index, 0))

const op *const search_ops[] = {
    OP(ArgMax, 1, "T>i", TYPES_NUMBER, infer_arg, run_arg_max, ARG_PARAMS),
    OP(ArgMin, 1, "T>i", TYPES_NUMBER, infer_arg, run_arg_min, ARG_PARAMS),
    OP(NonZero, 9, "T>i", TYPES_BASIC | TYPES_STRING, infer_non_zero, run_non_zero),
    OP(TopK, 1, "T?i>Ti", TYPES_NUMBER, infer_top_k, run_top_k, .scratch_size = top_k_scratch,
       PARAMS(search_params, INT_OR(search_params, axis, -1), INT_OR(search_params, k, -1),
              INT_OR(search_params, largest, 1), IGNORED(sorted))),
    NULL,
};

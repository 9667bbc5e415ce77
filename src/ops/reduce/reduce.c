/* Reductions over any set of axes, and running sums. */
#include "ops/common.h"

typedef enum { FOLD_SUM, FOLD_PRODUCT, FOLD_MAX, FOLD_MIN } fold_kind;
typedef enum { TAKE_AS_IS, TAKE_SIZE, TAKE_SQUARE, TAKE_EXP } take_kind;
typedef enum { END_AS_IS, END_MEAN, END_ROOT, END_LOG } end_kind;

typedef struct {
    fold_kind fold;
    take_kind take;
    end_kind end;
    bool spatial; /* a global pool: all axes after the channels */
} reduce_detail;

linnet_status *reduced_axes(const op_call *c, unsigned *bits) {
    const reduce_params *p = c->params;
    int rank = c->in[0]->rank;
    short_list axes = {0};
    if (((const reduce_detail *)c->node->op->detail)->spatial) {
        for (int axis = 2; axis < rank; axis++)
            axes.at[axes.count++] = axis;
    } else {
        TRY(op_list(c, 1, p->axes, &axes));
        if (axes.count <= 0)
            axes.count = p->noop_with_empty_axes ? 0 : -1;
    }
    TRY(op_axes(c, &axes, rank, rank));
    *bits = 0;
    for (int i = 0; i < axes.count; i++)
        *bits |= 1u << axes.at[i];
    return NULL;
}

bool reduction_keeps_axes(const node *n) {
    return ((const reduce_detail *)n->op->detail)->spatial ||
           ((const reduce_params *)n->params)->keepdims;
}

static linnet_status *infer_reduce(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    bool keep = reduction_keeps_axes(c->node);
    if (c->node->input_count > 1 && !op_has_numbers(c, 1))
        return op_unknown_dims(c, y, keep ? x->rank : UNKNOWN_RANK);
    unsigned bits;
    TRY(reduced_axes(c, &bits));
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (keep || !(bits >> axis & 1))
            y->dims[y->rank++] = bits >> axis & 1 ? 1 : x->dims[axis];
    return NULL;
}

bool op_is_reduction(const op *definition) {
    return definition->infer == infer_reduce;
}

static double fold_real(fold_kind fold, double total, double x) {
    switch (fold) {
    case FOLD_SUM:
        return total + x;
    case FOLD_PRODUCT:
        return total * x;
    case FOLD_MAX:
        return x > total || isnan(x) ? x : total;
    default:
        return x < total || isnan(x) ? x : total;
    }
}

static double take_real(take_kind take, double x, double shift) {
    switch (take) {
    case TAKE_AS_IS:
        return x;
    case TAKE_SIZE:
        return fabs(x);
    case TAKE_SQUARE:
        return x * x;
    default:
        return IS_BUILT(ReduceLogSumExp) ? exp(x - shift) : x;
    }
}

static double fold_reals(fold_kind fold, take_kind take, double shift, const tensor *x,
                         const walk *w, size_t first) {
    static const double identity[] = {0, 1, -INFINITY, INFINITY};
    double total = identity[fold], wide[CHUNK];
    walk_cursor at;
    for (walk_seek(w, (range){0, walk_count(w)}, &at); walk_next(w, &at, CHUNK);) {
        load_reals(wide, x->type, x->data, first + at.offset[0], walk_step(w, 0), at.count);
        for (size_t i = 0; take != TAKE_AS_IS && i < at.count; i++)
            wide[i] = take_real(take, wide[i], shift);
        /* The commonest fold gets a loop with no choice in it. */
        for (size_t i = 0; fold == FOLD_SUM && i < at.count; i++)
            total += wide[i];
        for (size_t i = 0; fold != FOLD_SUM && i < at.count; i++)
            total = fold_real(fold, total, wide[i]);
    }
    return total;
}

static double reduce_reals(const reduce_detail *r, const tensor *x, const walk *w, size_t first) {
    double shift = r->take == TAKE_EXP ? fold_reals(FOLD_MAX, TAKE_AS_IS, 0, x, w, first) : 0;
    if (!isfinite(shift))
        return shift;
    double total = fold_reals(r->fold, r->take, shift, x, w, first);
    switch (r->end) {
    case END_AS_IS:
        return total;
    case END_MEAN:
        return total / (double)walk_count(w);
    case END_ROOT:
        return sqrt(total);
    default:
        return IS_BUILT(ReduceLogSum) || IS_BUILT(ReduceLogSumExp) ? log(total) + shift : total;
    }
}

static uint64_t integer_identity(fold_kind fold, linnet_type type) {
    if (fold == FOLD_SUM || fold == FOLD_PRODUCT)
        return fold == FOLD_PRODUCT;
    bool is_signed = type_in(type, TYPES_SIGNED);
    uint64_t highest = UINT64_MAX >> (64 - 8 * linnet_type_size(type) + is_signed);
    if (fold == FOLD_MIN)
        return highest;
    return is_signed ? ~highest : 0;
}

static uint64_t fold_ints(const reduce_detail *r, bool is_signed, uint64_t total, const int64_t *x,
                          size_t count) {
    if (r->fold == FOLD_MAX || r->fold == FOLD_MIN) {
        /* Flipping bits makes every order that of a signed maximum. */
        int64_t flip = (is_signed ? 0 : INT64_MIN) ^ (r->fold == FOLD_MIN ? -1 : 0),
                best = (int64_t)total ^ flip;
        for (size_t i = 0; i < count; i++)
            best = max_int(best, x[i] ^ flip);
        return (uint64_t)(best ^ flip);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t term =
            r->take == TAKE_SIZE && is_signed && x[i] < 0 ? -(uint64_t)x[i] : (uint64_t)x[i];
        term *= r->take == TAKE_SQUARE ? term : 1;
        total = r->fold == FOLD_SUM ? total + term : total * term;
    }
    return total;
}

static int64_t reduce_ints(const reduce_detail *r, const tensor *x, const walk *w, size_t first) {
    uint64_t total = integer_identity(r->fold, x->type), count = walk_count(w);
    bool is_signed = type_in(x->type, TYPES_SIGNED);
    int64_t wide[CHUNK];
    walk_cursor at;
    for (walk_seek(w, (range){0, (size_t)count}, &at); walk_next(w, &at, CHUNK);) {
        load_ints(wide, x->type, x->data, first + at.offset[0], walk_step(w, 0), at.count);
        total = fold_ints(r, is_signed, total, wide, at.count);
    }
    if (r->end != END_MEAN || !count)
        return (int64_t)total;
    return is_signed ? (int64_t)total / (int64_t)count : (int64_t)(total / count);
}

static linnet_status *run_reduce(const op_call *c) {
    const reduce_detail *r = c->node->op->detail;
    const tensor *x = c->in[0];
    unsigned bits;
    TRY(reduced_axes(c, &bits));
    walk kept, folded;
    walk_split(x, bits, &folded, &kept);
    size_t each = walk_count(&folded);
    bool exact = !type_in(x->type, TYPES_FLOAT) && r->end != END_ROOT && r->end != END_LOG;
    walk_cursor at;
    for (walk_seek(&kept, (range){0, walk_count(&kept)}, &at);
         walk_next(&kept, &at, 1) && !stop_due_at(at.position, each);) {
        if (exact)
            set_int(c->out[0], at.position, reduce_ints(r, x, &folded, at.offset[0]));
        else
            set_real(c->out[0], at.position, reduce_reals(r, x, &folded, at.offset[0]));
    }
    return NULL;
}

static linnet_status *infer_running(op_call *c) {
    TRY(op_expect_scalar(c, 1));
    return infer_same_shape(c);
}

/* These turn `values` into running totals, and give the latest. */
static double run_reals(fold_kind fold, bool exclusive, double total, double *values,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        double before = total;
        total = fold == FOLD_SUM ? total + values[i] : total * values[i];
        values[i] = exclusive ? before : total;
    }
    return total;
}

static uint64_t run_ints(fold_kind fold, bool exclusive, uint64_t total, int64_t *values,
                         size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t before = total;
        total = fold == FOLD_SUM ? total + (uint64_t)values[i] : total * (uint64_t)values[i];
        values[i] = (int64_t)(exclusive ? before : total);
    }
    return total;
}

static void run_lane(const op_call *c, size_t first, ptrdiff_t step, size_t length) {
    fold_kind fold = ((const reduce_detail *)c->node->op->detail)->fold;
    bool exclusive = ((const running_params *)c->params)->exclusive;
    const tensor *x = c->in[0], *y = c->out[0];
    uint64_t whole = fold == FOLD_PRODUCT;
    double real = (double)whole;
    for (size_t done = 0; done < length && !stop_due_at(done, 1);
         done += CHUNK, first += CHUNK * (size_t)step) {
        size_t count = min_size(CHUNK, length - done), together = step == 1 ? count : 1;
        if (type_in(x->type, TYPES_FLOAT)) {
            double values[CHUNK];
            load_reals(values, x->type, x->data, first, step, count);
            real = run_reals(fold, exclusive, real, values, count);
            for (size_t i = 0; i < count; i += together)
                store_reals(y->type, y->data, first + i * (size_t)step, values + i, together);
        } else {
            int64_t values[CHUNK];
            load_ints(values, x->type, x->data, first, step, count);
            whole = run_ints(fold, exclusive, whole, values, count);
            for (size_t i = 0; i < count; i += together)
                store_ints(y->type, y->data, first + i * (size_t)step, values + i, together);
        }
    }
}

static linnet_status *run_running(const op_call *c) {
    bool reverse = ((const running_params *)c->params)->reverse;
    int axis;
    TRY(op_axis(c, int_at(c->in[1], 0), c->in[0]->rank, &axis));
    lanes l = lanes_of(c->in[0], axis, axis + 1);
    for (size_t lane = 0; lane < l.outer * l.inner && !stop_due_at(lane, l.size); lane++)
        run_lane(c, lane_start(l, lane) + (reverse ? (l.size - 1) * l.inner : 0),
                 (ptrdiff_t)l.inner * (reverse ? -1 : 1), l.size);
    return NULL;
}

#define FOLDS(...)                                                                                 \
    infer_reduce, run_reduce, OP_ANY_LAYOUT, &(const reduce_detail) {                              \
        __VA_ARGS__                                                                                \
    }
#define REDUCE(types, ...)                                                                         \
    1, "T?i>T", types, FOLDS(__VA_ARGS__),                                                         \
        PARAMS(reduce_params, INTS(reduce_params, axes), INT_OR(reduce_params, keepdims, 1),       \
               INT_OR(reduce_params, noop_with_empty_axes, 0))
#define RUNNING(fold)                                                                              \
    "Ti>T", TYPES_NUMBER, infer_running, run_running,                                              \
        .detail = &(const reduce_detail){fold},                                                    \
        PARAMS(running_params, INT_OR(running_params, exclusive, 0),                               \
               INT_OR(running_params, reverse, 0))

const op *const reduce_ops[] = {
    OP(CumProd, 26, RUNNING(FOLD_PRODUCT)),
    OP(CumSum, 11, RUNNING(FOLD_SUM)),
    OP(GlobalAveragePool, 1, "T>T", TYPES_FLOAT, FOLDS(FOLD_SUM, .end = END_MEAN, .spatial = true)),
    OP(GlobalMaxPool, 1, "T>T", TYPES_FLOAT, FOLDS(FOLD_MAX, .spatial = true)),
    OP(ReduceL1, REDUCE(TYPES_NUMBER, FOLD_SUM, TAKE_SIZE)),
    OP(ReduceL2, REDUCE(TYPES_NUMBER, FOLD_SUM, TAKE_SQUARE, END_ROOT)),
    OP(ReduceLogSum, REDUCE(TYPES_NUMBER, FOLD_SUM, TAKE_AS_IS, END_LOG)),
    OP(ReduceLogSumExp, REDUCE(TYPES_NUMBER, FOLD_SUM, TAKE_EXP, END_LOG)),
    OP(ReduceMax, REDUCE(TYPES_BASIC, FOLD_MAX)),
    OP(ReduceMean, REDUCE(TYPES_NUMBER, FOLD_SUM, TAKE_AS_IS, END_MEAN)),
    OP(ReduceMin, REDUCE(TYPES_BASIC, FOLD_MIN)),
    OP(ReduceProd, REDUCE(TYPES_NUMBER, FOLD_PRODUCT)),
    OP(ReduceSum, REDUCE(TYPES_NUMBER, FOLD_SUM)),
    OP(ReduceSumSquare, REDUCE(TYPES_NUMBER, FOLD_SUM, TAKE_SQUARE)),
    NULL,
};

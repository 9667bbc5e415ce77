/* Col2Im: adds each block back to where a sliding window would have taken it from. */
#include "ops/common.h"
#include "ops/window.h"

enum { COLUMNS, IMAGE_SHAPE, BLOCK_SHAPE };

typedef struct {
    const op_call *call;
    size_t axes, taps, positions;
    window_axis at[MAX_RANK];
} folding;

static linnet_status *read_folding(const op_call *c, folding *f) {
    const window_params *p = c->params;
    *f = (folding){c, tensor_count(c->in[IMAGE_SHAPE]), 1, 1};
    TRY(window_expect_axes(p, (int)f->axes));
    for (size_t i = 0; i < f->axes; i++) {
        window_axis *a = &f->at[i];
        *a = window_given_axis(p, (int)f->axes, (int)i);
        a->in = int_at(c->in[IMAGE_SHAPE], i);
        a->kernel = int_at(c->in[BLOCK_SHAPE], i);
        if (a->in < 0 || a->in > INT32_MAX || a->kernel < 1 || a->kernel > INT32_MAX)
            return INVALID("a size of the image or of the block is out of range");
        int64_t room = a->in + a->before + a->after - (a->kernel - 1) * a->dilation - 1;
        // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): strides were checked at load
        a->out = room < 0 ? 0 : room / a->stride + 1;
        f->taps = size_product(f->taps, (size_t)a->kernel);
        f->positions = size_product(f->positions, (size_t)a->out);
    }
    return NULL;
}

static linnet_status *infer_col2im(op_call *c) {
    const tensor *x = c->in[COLUMNS];
    tensor *y = c->out[0];
    int64_t axes = op_length(c, IMAGE_SHAPE);
    TRY(op_expect_rank(x, 3, 3));
    if (axes < 0 || op_length(c, BLOCK_SHAPE) < 0)
        return NULL;
    TRY(expect_at_least(axes, 1, "the number of spatial axes"));
    TRY(op_expect_vector(c, BLOCK_SHAPE, axes));
    TRY(op_unknown_dims(c, y, axes + 2));
    y->dims[0] = x->dims[0];
    for (size_t i = 0; op_has_sizes(c, IMAGE_SHAPE) && i < (size_t)axes; i++)
        y->dims[2 + i] = op_size_at(c, IMAGE_SHAPE, i);
    if (!op_has_numbers(c, IMAGE_SHAPE) || !op_has_numbers(c, BLOCK_SHAPE))
        return NULL;
    folding f;
    TRY(read_folding(c, &f));
    y->dims[1] = dim_div(c->dims, x->dims[1], (dim)f.taps);
    return expect_shape(
        x,
        &(tensor){.rank = 3,
                  .dims = {x->dims[0],
                           dim_is_symbolic(x->dims[1]) ? x->dims[1] : y->dims[1] * (dim)f.taps,
                           (dim)f.positions}},
        "the input");
}

static size_t plane_size(const op_call *c) {
    return tensor_span(c->out[0], 2, c->out[0]->rank);
}

static size_t col2im_tasks(const op_call *c) {
    return op_tasks(c, tensor_span(c->out[0], 0, 2), tensor_count(c->in[COLUMNS]));
}

/* Each task sums a plane at a time, as doubles or as integers. */
static size_t col2im_scratch(const op_call *c) {
    return size_product(col2im_tasks(c) * sizeof(double), plane_size(c));
}

/* A sum this short keeps its digits in float32, and so can be made in the output. */
static bool sums_in_place(const folding *f) {
    return f->call->out[0]->type == LINNET_FLOAT32 && f->taps <= 64;
}

/* Rows that lie `from_step` apart in the columns, and `to_step` apart in the image. */
typedef struct {
    size_t from, from_step, to, to_step, rows, stride, count;
} tap_rows;

static void add_floats(float *image, const char *columns, tap_rows r) {
    typedef float quad __attribute__((vector_size(16), aligned(1), may_alias));
    typedef float single __attribute__((aligned(1), may_alias));
    size_t whole = r.stride == 1 ? r.count / 4 * 4 : 0;
    for (; r.rows; r.rows--, r.from += r.from_step, r.to += r.to_step) {
        const single *x = (const single *)columns + r.from;
        float *y = image + r.to;
#pragma GCC unroll 2
        for (size_t at = 0; at < whole; at += 4)
            *(quad *)(y + at) += *(const quad *)(x + at);
        for (size_t at = whole; at < r.count; at++)
            y[at * r.stride] += x[at];
    }
}

static void add_rows(const folding *f, void *sums, tap_rows r) {
    const tensor *x = f->call->in[COLUMNS];
    if (sums_in_place(f)) {
        add_floats(sums, x->data, r);
        return;
    }
    for (; r.rows; r.rows--, r.from += r.from_step, r.to += r.to_step)
        for (size_t i = 0; i < r.count; i++) {
            if (type_in(x->type, TYPES_FLOAT))
                ((double *)sums)[r.to + i * r.stride] += number_at(x, r.from + i);
            else
                ((uint64_t *)sums)[r.to + i * r.stride] += (uint64_t)int_at(x, r.from + i);
        }
}

/* Adds the values of one tap, at the positions from this axis on where it lands in the image. */
static void add_tap(const folding *f, size_t axis, const window_taps *landing, size_t from,
                    size_t to, void *sums) {
    const window_axis *a = &f->at[axis];
    window_taps own = landing[axis];
    size_t count = (size_t)(own.end - own.begin), stride = (size_t)a->stride;
    from = from * (size_t)a->out + (size_t)own.begin;
    to = to * (size_t)a->in + (size_t)(own.origin + own.begin * a->stride);
    for (size_t i = 0; axis + 2 < f->axes && i < count; i++)
        add_tap(f, axis + 1, landing, from + i, to + i * stride, sums);
    if (axis + 1 == f->axes)
        add_rows(f, sums, (tap_rows){from, 0, to, 0, 1, stride, count});
    if (axis + 2 != f->axes)
        return;
    const window_axis last = a[1];
    const window_taps row = landing[axis + 1];
    add_rows(f, sums,
             (tap_rows){from * (size_t)last.out + (size_t)row.begin, (size_t)last.out,
                        to * (size_t)last.in + (size_t)(row.origin + row.begin * last.stride),
                        stride * (size_t)last.in, count, (size_t)last.stride,
                        (size_t)(row.end - row.begin)});
}

/* Taps and positions play the same part, so swapping them gives the positions of a tap. */
static void find_landing(const folding *f, size_t tap, window_taps *landing) {
    for (size_t axis = f->axes; axis--; tap /= (size_t)f->at[axis].kernel) {
        window_axis a = f->at[axis];
        landing[axis] =
            window_taps_at(&(window_axis){a.in, a.kernel, a.out, a.dilation, a.stride, a.before},
                           (int64_t)tap % a.kernel);
    }
}

static void fold_planes(void *context, range part, size_t task) {
    const folding *f = context;
    const tensor *y = f->call->out[0];
    size_t size = plane_size(f->call);
    bool in_place = sums_in_place(f);
    for (size_t plane = part.begin; plane < part.end && !stop_due(); plane++) {
        void *sums = in_place ? (void *)((float *)y->data + plane * size)
                              : (double *)f->call->scratch + task * size;
        memset(sums, 0, size * (in_place ? sizeof(float) : sizeof(double)));
        for (size_t i = 0; f->positions && i < f->taps && !stop_due_at(i, f->positions); i++) {
            window_taps landing[MAX_RANK] = {0};
            find_landing(f, i, landing);
            add_tap(f, 0, landing, plane * f->taps + i, 0, sums);
        }
        if (in_place)
            continue;
        if (type_in(y->type, TYPES_FLOAT))
            store_reals(y->type, y->data, plane * size, sums, size);
        else
            store_ints(y->type, y->data, plane * size, sums, size);
    }
}

static linnet_status *run_col2im(const op_call *c) {
    folding f;
    TRY(read_folding(c, &f));
    op_share(c, col2im_tasks(c), tensor_span(c->out[0], 0, 2), fold_planes, &f);
    return NULL;
}

const op *const col2im_ops[] = {
    OP(Col2Im, 18, "Tii>T", TYPES_BASIC, infer_col2im, run_col2im, .check = window_check,
       .scratch_size = col2im_scratch,
       PARAMS(window_params, INTS(window_params, strides), INTS(window_params, dilations),
              INTS(window_params, pads))),
    NULL,
};

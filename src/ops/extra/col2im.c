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

/* Adds the values of one tap, at the positions from this axis on. */
static void add_tap(const folding *f, size_t axis, const int64_t *tap, size_t from, size_t to,
                    void *sums) {
    const tensor x = *f->call->in[COLUMNS];
    const window_axis a = f->at[axis];
    bool innermost = axis + 1 == f->axes, real = type_in(x.type, TYPES_FLOAT);
    int64_t origin = tap[axis] * a.dilation - a.before,
            begin = origin < 0 ? (a.stride - 1 - origin) / a.stride : 0,
            end = min_int(a.out, (a.in - origin + a.stride - 1) / a.stride);
    for (int64_t i = begin; i < end; i++) {
        size_t source = from * (size_t)a.out + (size_t)i,
               place = to * (size_t)a.in + (size_t)(origin + i * a.stride);
        if (!innermost)
            add_tap(f, axis + 1, tap, source, place, sums);
        else if (real)
            ((double *)sums)[place] += number_at(&x, source);
        else
            ((uint64_t *)sums)[place] += (uint64_t)int_at(&x, source);
    }
}

static void fold_planes(void *context, range part, size_t task) {
    const folding *f = context;
    const tensor *y = f->call->out[0];
    size_t size = plane_size(f->call);
    void *sums = (double *)f->call->scratch + task * size;
    for (size_t plane = part.begin; plane < part.end; plane++) {
        int64_t tap[MAX_RANK] = {0};
        memset(sums, 0, size * sizeof(double));
        for (size_t i = 0; f->positions && i < f->taps; i++) {
            add_tap(f, 0, tap, plane * f->taps + i, 0, sums);
            for (size_t axis = f->axes; axis-- && ++tap[axis] == f->at[axis].kernel;)
                tap[axis] = 0;
        }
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

const op col2im_ops[] = {
    {"Col2Im", 18, "Tii>T", TYPES_BASIC, infer_col2im, run_col2im, .check = window_check,
     .scratch_size = col2im_scratch,
     PARAMS(window_params, INTS(window_params, strides), INTS(window_params, dilations),
            INTS(window_params, pads))},
    {0},
};

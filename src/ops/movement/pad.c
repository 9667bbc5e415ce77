/* Pad, CenterCropPad and Trilu: copies with some elements replaced. */
#include "ops/common.h"
#include "ops/params.h"
#include "ops/rows.h"

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

typedef struct {
    int mode;
    int_list pads, axes;
    float value;
    int64_t upper;
} pad_params;

typedef struct {
    dim before[MAX_RANK], after[MAX_RANK];
} margins;

static linnet_status *read_margins(const op_call *c, margins *m) {
    short_list pads, axes;
    *m = (margins){0};
    TRY(op_list(c, 1, ((const pad_params *)c->params)->pads, &pads));
    TRY(op_list(c, 3, (int_list){0}, &axes));
    TRY(op_axes(c, &axes, c->in[0]->rank, c->in[0]->rank));
    if (pads.count != 2 * axes.count)
        return INVALID("it has %d pads, and %d were expected", pads.count < 0 ? 0 : pads.count,
                       2 * axes.count);
    for (int i = 0; i < pads.count; i++) {
        if (!dim_is_symbolic(pads.at[i]) && (pads.at[i] < INT32_MIN || pads.at[i] > INT32_MAX))
            return INVALID("a pad is out of range");
        (i < axes.count ? m->before : m->after)[axes.at[i % axes.count]] = pads.at[i];
    }
    return NULL;
}

bool pads_with_zeros(const node *n, int64_t sides[2][MAX_RANK]) {
    const pad_params *p = n->params;
    tensor *in[4] = {0};
    for (size_t i = 0; i < n->input_count; i++) {
        in[i] = n->inputs[i] ? &n->inputs[i]->t : NULL;
        if (i && in[i] && !in[i]->known)
            return false;
    }
    if (!in[0] || in[0]->rank == UNKNOWN_RANK || in[0]->type != LINNET_FLOAT32 ||
        p->mode != PAD_CONSTANT ||
        (in[2] && tensor_count(in[2]) ? real_at(in[2], 0) : p->value) != 0)
        return false;
    margins m;
    linnet_status *status = read_margins(&(op_call){n, p, in}, &m);
    memcpy(sides[0], m.before, sizeof m.before);
    memcpy(sides[1], m.after, sizeof m.after);
    linnet_status_free(status);
    return !status;
}

/* Negative pads cut first, and the modes repeat what is left. */
static range kept_part(const margins *m, const tensor *x, int axis) {
    int64_t begin = max_int(-m->before[axis], 0);
    return (range){(size_t)begin,
                   (size_t)max_int(x->dims[axis] + min_int(m->after[axis], 0), begin)};
}

static linnet_status *infer_pad(op_call *c) {
    const tensor *x = c->in[0];
    tensor *y = c->out[0];
    if (c->in[2] && op_length(c, 2) != 0)
        TRY(op_expect_scalar(c, 2));
    if (!op_has_sizes(c, 1) || !op_has_numbers(c, 3))
        return op_unknown_dims(c, y, x->rank);
    margins m;
    TRY(read_margins(c, &m));
    y->rank = x->rank;
    for (int axis = 0; axis < x->rank; axis++)
        y->dims[axis] =
            dim_add(c->dims, x->dims[axis], dim_add(c->dims, m.before[axis], m.after[axis]));
    return NULL;
}

typedef struct {
    const tensor *x, *y;
    margins margins;
    int mode, first_padded, last_padded;
    size_t size, in_strides[MAX_RANK], out_strides[MAX_RANK];
    char filler[8];
} padding;

/* The input position that a position in a margin repeats. */
static int64_t source_of(const padding *p, int axis, int64_t position) {
    range kept = kept_part(&p->margins, p->x, axis);
    int64_t at = position - max_int(p->margins.before[axis], 0),
            count = (int64_t)(kept.end - kept.begin),
            period = max_int(p->mode == PAD_WRAP ? count : 2 * count - 2, 1);
    if (p->mode == PAD_EDGE)
        at = clamp_int(at, 0, count - 1);
    else if (at < -period || at >= period)
        at %= period;
    at += at < 0 ? period : 0;
    at = at < count ? at : period - at;
    return at + (int64_t)kept.begin;
}

/* The positions from `begin` to `end` of an axis, each of which has `unit` bytes, in some slabs. */
static void pad_margin(const padding *p, int axis, row_set slabs, size_t unit, int64_t begin,
                       int64_t end) {
    char *out = slabs.first;
    size_t length = (size_t)(end - begin) * p->out_strides[axis];
    if (p->mode == PAD_CONSTANT) {
        slabs.first = out + (size_t)begin * unit;
        if (slabs.count > 1)
            fill_rows(slabs, p->filler, p->size, length);
        else
            fill_elements(slabs.first, p->filler, p->size, length);
        return;
    }
    int64_t shift = p->margins.before[axis];
    for (int64_t at = begin; at < end && !stop_due_at((size_t)at, unit); at++) {
        const char *source = out + (size_t)(source_of(p, axis, at) + shift) * unit;
        slabs.first = out + (size_t)at * unit;
        if (slabs.count > 1)
            copy_rows(slabs, source, slabs.step, unit);
        else
            copy_bytes(slabs.first, source, unit);
    }
}

static void pad_slabs(const padding *p, int axis, char *out, const char *in, size_t count);

/* The kept part goes first, and the margins repeat the result's own rows. */
static void pad_band(const padding *p, int axis, row_set slabs, const char *in, size_t in_step) {
    size_t out_unit = p->out_strides[axis] * p->size, in_unit = p->in_strides[axis] * p->size;
    range kept = kept_part(&p->margins, p->x, axis);
    size_t length = kept.end - kept.begin;
    int64_t begin = clamp_int(p->margins.before[axis], 0, p->y->dims[axis]),
            end = begin + (int64_t)length;
    char *out = (char *)slabs.first + (size_t)begin * out_unit;
    if (length && axis < p->last_padded)
        for (size_t i = 0; i < slabs.count; i++)
            pad_slabs(p, axis + 1, out + i * slabs.step, in + i * in_step + kept.begin * in_unit,
                      length);
    else if (length && slabs.count > 1)
        copy_rows((row_set){out, slabs.step, slabs.count}, in + kept.begin * in_unit, in_step,
                  length * in_unit);
    else if (length)
        copy_until_stop(out, in + kept.begin * in_unit, length * in_unit);
    if (begin > 0)
        pad_margin(p, axis, slabs, out_unit, 0, begin);
    if (end < p->y->dims[axis])
        pad_margin(p, axis, slabs, out_unit, end, p->y->dims[axis]);
}

/* A slab is all of an axis and of those after it. */
static void pad_slabs(const padding *p, int axis, char *out, const char *in, size_t count) {
    size_t out_step = (size_t)p->y->dims[axis] * p->out_strides[axis] * p->size,
           in_step = (size_t)p->x->dims[axis] * p->in_strides[axis] * p->size,
           band = rows_in_band(out_step);
    for (size_t i = 0, bands = 0; i < count && !stop_due_at(bands++, band * out_step); i += band)
        pad_band(p, axis, (row_set){out + i * out_step, out_step, min_size(band, count - i)},
                 in + i * in_step, in_step);
}

static void pad_share(void *context, range part, size_t task) {
    const padding *p = context;
    int axis = p->first_padded;
    pad_slabs(p, axis,
              (char *)p->y->data + part.begin * tensor_span(p->y, axis, p->y->rank) * p->size,
              (const char *)p->x->data + part.begin * tensor_span(p->x, axis, p->x->rank) * p->size,
              part.end - part.begin);
    (void)task;
}

static linnet_status *apply_padding(const op_call *c, padding *p) {
    p->x = c->in[0];
    p->y = c->out[0];
    p->size = linnet_type_size(p->x->type);
    p->first_padded = p->last_padded = -1;
    for (int axis = 0; axis < p->x->rank; axis++) {
        range kept = kept_part(&p->margins, p->x, axis);
        if (p->mode != PAD_CONSTANT && kept.begin == kept.end)
            return INVALID("axis %d has no elements to pad with", axis);
        p->in_strides[axis] = tensor_span(p->x, axis + 1, p->x->rank);
        p->out_strides[axis] = tensor_span(p->y, axis + 1, p->y->rank);
        if (p->margins.before[axis] || p->margins.after[axis])
            p->last_padded = axis;
        if (p->first_padded < 0)
            p->first_padded = p->last_padded;
    }
    if (p->last_padded < 0)
        return run_copy(c);
    size_t count = tensor_span(p->y, 0, p->first_padded);
    op_share(c, op_tasks(c, count, tensor_count(p->y) / 4), count, pad_share, p);
    return NULL;
}

static linnet_status *pad_bytes(const op_call *c) {
    const pad_params *params = c->params;
    linnet_type type = c->in[0]->type;
    padding p = {.mode = params->mode};
    TRY(read_margins(c, &p.margins));
    if (c->in[2] && tensor_count(c->in[2]))
        memcpy(p.filler, c->in[2]->data, linnet_type_size(type));
    else if (type_in(type, TYPES_BASIC))
        convert_elements(type, p.filler, LINNET_FLOAT32, &params->value, 1);
    return apply_padding(c, &p);
}

static linnet_status *run_pad(const op_call *c) {
    return op_run_unpacked(c, pad_bytes);
}

static linnet_status *infer_centre(op_call *c) {
    short_list axes;
    TRY(op_list(c, SIZE_MAX, ((const pad_params *)c->params)->axes, &axes));
    TRY(op_axes(c, &axes, c->in[0]->rank, c->in[0]->rank));
    TRY(op_expect_vector(c, 1, axes.count));
    tensor_copy_shape(c->out[0], c->in[0]);
    for (int i = 0; i < axes.count; i++)
        c->out[0]->dims[axes.at[i]] =
            op_has_sizes(c, 1) ? op_size_at(c, 1, (size_t)i) : dim_symbol(c->dims);
    return NULL;
}

static linnet_status *run_centre(const op_call *c) {
    padding p = {0};
    for (int axis = 0; axis < c->in[0]->rank; axis++) {
        int64_t growth = c->out[0]->dims[axis] - c->in[0]->dims[axis];
        p.margins.before[axis] = growth / 2;
        p.margins.after[axis] = growth - growth / 2;
    }
    return apply_padding(c, &p);
}

static linnet_status *infer_trilu(op_call *c) {
    TRY(op_expect_rank(c->in[0], 2, MAX_RANK));
    TRY(op_expect_scalar(c, 1));
    return infer_same_shape(c);
}

/* Copies some bytes of each row, and clears the rest. */
static inline void keep_part(row_set y, const char *x, range kept, size_t bytes) {
    size_t cleared = kept.begin ? 0 : kept.end, count = kept.end - kept.begin;
    if (y.count == 1) {
        memcpy((char *)y.first + kept.begin, x + kept.begin, count);
        memset((char *)y.first + cleared, 0, bytes - count);
        return;
    }
    copy_rows((row_set){(char *)y.first + kept.begin, y.step, y.count}, x + kept.begin, y.step,
              count);
    fill_rows((row_set){(char *)y.first + cleared, y.step, y.count}, &(uint8_t){0}, 1,
              bytes - count);
}

/* If rows are short, it takes the same one of a band of matrices at a time. */
static linnet_status *run_trilu(const op_call *c) {
    const tensor *y = c->out[0];
    int64_t rows = y->dims[y->rank - 2], columns = y->dims[y->rank - 1],
            diagonal = c->in[1] ? clamp_int(int_at(c->in[1], 0), -rows, columns) : 0;
    size_t size = linnet_type_size(y->type), bytes = (size_t)columns * size,
           step = (size_t)rows * bytes, count = tensor_span(y, 0, y->rank - 2),
           band = bytes >= LONG_ROW ? 1 : 4 * rows_in_band(step);
    bool upper = ((const pad_params *)c->params)->upper;
    for (size_t first = 0; first < count && !stop_due_at(first / band, band * step); first += band)
        for (int64_t row = 0; row < rows && !stop_due_at((size_t)row, bytes); row++) {
            size_t edge = (size_t)clamp_int(row + diagonal + !upper, 0, columns) * size,
                   start = first * step + (size_t)row * bytes;
            keep_part((row_set){(char *)y->data + start, step, min_size(band, count - first)},
                      (const char *)c->in[0]->data + start,
                      upper ? (range){edge, bytes} : (range){0, edge}, bytes);
        }
    return NULL;
}

const op *const pad_ops[] = {
    OP(CenterCropPad, 18, "Ti>T", TYPES_UNPACKED, infer_centre, run_centre,
       PARAMS(pad_params, INTS(pad_params, axes))),
    OP(Pad, 2, "T?iTi>T", TYPES_TENSOR, infer_pad, run_pad, OP_ANY_LAYOUT,
       PARAMS(pad_params, CHOICE(pad_params, mode, "constant|reflect|edge|wrap"),
              INTS(pad_params, pads), FLOAT_OR(pad_params, value, 0))),
    OP(Trilu, 14, "T?i>T", TYPES_UNPACKED, infer_trilu, run_trilu,
       PARAMS(pad_params, INT_OR(pad_params, upper, 1))),
    OP(Pad, 1, "Ti?Ti>T", TYPES_TENSOR, infer_pad, run_pad, MICROSOFT,
       PARAMS(pad_params, CHOICE(pad_params, mode, "constant|reflect|edge|wrap"))),
    OP(Trilu, 1, "T?i>T", TYPES_UNPACKED, infer_trilu, run_trilu, MICROSOFT,
       PARAMS(pad_params, INT_OR(pad_params, upper, 1))),
    NULL,
};

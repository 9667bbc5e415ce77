/* Pad and Trilu: copies with some elements replaced. */
#include "ops/op.h"

#include <string.h>

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

typedef struct {
    int mode;
    int_list pads;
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
    int mode, last_padded;
    size_t size;
    char filler[8];
} padding;

/* The input position that an output position shows, or -1 for the constant. */
static int64_t source_of(const padding *p, int axis, int64_t position) {
    range kept = kept_part(&p->margins, p->x, axis);
    int64_t at = position - max_int(p->margins.before[axis], 0),
            count = (int64_t)(kept.end - kept.begin);
    if (at < 0 || at >= count) {
        if (p->mode == PAD_CONSTANT)
            return -1;
        int64_t period = max_int(p->mode == PAD_WRAP ? count : 2 * count - 2, 1);
        at = p->mode == PAD_EDGE ? clamp_int(at, 0, count - 1) : (at % period + period) % period;
        if (at >= count)
            at = period - at;
    }
    return at + (int64_t)kept.begin;
}

static void fill(const padding *p, char *out, size_t bytes) {
    memcpy(out, p->filler, p->size);
    for (size_t done = p->size; done < bytes; done *= 2)
        memcpy(out + done, out, min_size(done, bytes - done));
}

static void pad_axis(const padding *p, int axis, char *out, const char *in) {
    size_t out_unit = tensor_span(p->y, axis + 1, p->y->rank) * p->size,
           in_unit = tensor_span(p->x, axis + 1, p->x->rank) * p->size;
    range kept = kept_part(&p->margins, p->x, axis);
    for (int64_t at = 0, count; at < p->y->dims[axis];
         at += count, out += (size_t)count * out_unit) {
        int64_t source = source_of(p, axis, at);
        bool run_starts =
            source >= 0 && axis == p->last_padded && at == max_int(p->margins.before[axis], 0);
        count = run_starts ? (int64_t)(kept.end - kept.begin) : 1;
        if (source < 0)
            fill(p, out, out_unit);
        else if (axis == p->last_padded)
            memcpy(out, in + (size_t)source * in_unit, (size_t)count * out_unit);
        else
            pad_axis(p, axis + 1, out, in + (size_t)source * in_unit);
    }
}

static linnet_status *run_pad(const op_call *c) {
    const pad_params *params = c->params;
    padding p = {c->in[0], c->out[0], .mode = params->mode, .last_padded = -1,
                 .size = linnet_type_size(c->in[0]->type)};
    TRY(read_margins(c, &p.margins));
    if (c->in[2] && tensor_count(c->in[2]))
        memcpy(p.filler, c->in[2]->data, p.size);
    else
        convert_elements(p.x->type, p.filler, LINNET_FLOAT32, &params->value, 1);
    for (int axis = 0; axis < p.x->rank; axis++) {
        range kept = kept_part(&p.margins, p.x, axis);
        if (p.mode != PAD_CONSTANT && kept.begin == kept.end)
            return INVALID("axis %d has no elements to pad with", axis);
        if (p.margins.before[axis] || p.margins.after[axis])
            p.last_padded = axis;
    }
    if (p.last_padded < 0)
        return run_copy(c);
    pad_axis(&p, 0, p.y->data, p.x->data);
    return NULL;
}

static linnet_status *infer_trilu(op_call *c) {
    TRY(op_expect_rank(c->in[0], 2, MAX_RANK));
    TRY(op_expect_scalar(c, 1));
    return infer_same_shape(c);
}

static linnet_status *run_trilu(const op_call *c) {
    const tensor *y = c->out[0];
    int64_t rows = y->dims[y->rank - 2], columns = y->dims[y->rank - 1],
            size = (int64_t)linnet_type_size(y->type);
    int64_t diagonal = c->in[1] ? clamp_int(int_at(c->in[1], 0), -rows, columns) : 0;
    bool upper = ((const pad_params *)c->params)->upper;
    TRY(run_copy(c));
    for (int64_t row = 0, count = (int64_t)tensor_span(y, 0, y->rank - 1); row < count; row++) {
        int64_t edge = clamp_int(row % rows + diagonal + !upper, 0, columns);
        memset((char *)y->data + (row * columns + (upper ? 0 : edge)) * size, 0,
               (size_t)((upper ? edge : columns - edge) * size));
    }
    return NULL;
}

const op pad_ops[] = {
    {"Pad", 2, "T?iTi>T", TYPES_UNPACKED, infer_pad, run_pad, OP_ANY_LAYOUT,
     PARAMS(pad_params, CHOICE(pad_params, mode, "constant|reflect|edge|wrap"),
            INTS(pad_params, pads), FLOAT_OR(pad_params, value, 0))},
    {"Trilu", 14, "T?i>T", TYPES_UNPACKED, infer_trilu, run_trilu,
     PARAMS(pad_params, INT_OR(pad_params, upper, 1))},
    {0},
};

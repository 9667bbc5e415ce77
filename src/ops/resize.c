/* Resize and Upsample. Each axis gets a table of the input positions and weights of every output
 * position, and the result is their product. */
#include "ops/params.h"

#include <math.h>
#include <string.h>

enum { NEAREST, LINEAR, CUBIC };
enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    TF_CROP
};
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct {
    int mode, coordinate_transformation_mode, nearest_mode, keep_aspect_ratio_policy;
    int64_t antialias, exclude_outside;
    float cubic_coeff_a;
    int_list axes;
    float_list scales;
} resize_params;

/* Before opset 11 the scales are the second input, and positions are asymmetric and rounded down.
 */
static bool is_early(const op_call *c) {
    return c->node->op->since < 11;
}

static linnet_status *check_resize(const node *n) {
    const resize_params *p = n->params;
    return p->coordinate_transformation_mode == TF_CROP
               ? UNSUPPORTED("tf_crop_and_resize is not supported")
               : NULL;
}

typedef struct {
    dim size[MAX_RANK];
    double scale[MAX_RANK];
} resizing;

static dim scaled_size(dim_pool *dims, dim size, double scale) {
    /* Exporters compute this product in float. */
    if (!dim_is_symbolic(size))
        return real_to_int(floorf((float)size * (float)scale));
    return scale == floor(scale) && scale < 256 ? dim_mul(dims, size, (dim)scale)
                                                : dim_symbol(dims);
}

static linnet_status *read_scales(const op_call *c, const tensor *scales, const short_list *axes,
                                  resizing *r) {
    if (tensor_count(scales) != (size_t)axes->count)
        return INVALID("it has %zu scales for %d axes", tensor_count(scales), axes->count);
    for (int i = 0; i < axes->count; i++) {
        double scale = r->scale[axes->at[i]] = real_at(scales, (size_t)i);
        if (!(scale > 0))
            return INVALID("a scale is not positive");
        if (scale != 1)
            r->size[axes->at[i]] = scaled_size(c->dims, r->size[axes->at[i]], scale);
    }
    return NULL;
}

static linnet_status *read_target(const op_call *c, const short_list *axes, resizing *r) {
    int policy = ((const resize_params *)c->params)->keep_aspect_ratio_policy;
    const dim *in = c->in[0]->dims;
    short_list sizes;
    TRY(op_list(c, 3, (int_list){0}, &sizes));
    if (sizes.count != axes->count)
        return INVALID("it has %d sizes for %d axes", sizes.count, axes->count);
    double common = policy == NOT_LARGER ? INFINITY : 0;
    bool numbers = true;
    for (int i = 0; i < axes->count; i++) {
        r->size[axes->at[i]] = sizes.at[i];
        double scale = r->scale[axes->at[i]] = (double)sizes.at[i] / (double)in[axes->at[i]];
        common = policy == NOT_LARGER ? fmin(common, scale) : fmax(common, scale);
        numbers &= !dim_is_symbolic(sizes.at[i]) && !dim_is_symbolic(in[axes->at[i]]);
    }
    for (int i = 0; policy != STRETCH && i < axes->count; i++) {
        r->scale[axes->at[i]] = common;
        r->size[axes->at[i]] =
            numbers ? max_int(real_to_int(floor(common * (double)in[axes->at[i]] + 0.5)), -1)
                    : dim_symbol(c->dims);
    }
    return NULL;
}

static bool has_target(const op_call *c) {
    return !is_early(c) && c->in[3] && op_length(c, 3) != 0;
}

static linnet_status *read_resizing(const op_call *c, resizing *r) {
    const resize_params *p = c->params;
    const tensor *x = c->in[0], *scales = c->in[is_early(c) ? 1 : 2];
    for (int axis = 0; axis < x->rank; axis++) {
        r->size[axis] = x->dims[axis];
        r->scale[axis] = 1;
    }
    short_list axes;
    TRY(op_list(c, SIZE_MAX, p->axes, &axes));
    TRY(op_axes(c, &axes, x->rank, x->rank));
    if (has_target(c))
        return read_target(c, &axes, r);
    tensor listed = {LINNET_FLOAT32, 1, .data = (void *)p->scales.at,
                     .dims = {(dim)p->scales.count}};
    return read_scales(c, scales ? scales : &listed, &axes, r);
}

static linnet_status *infer_resize(op_call *c) {
    const tensor *x = c->in[0];
    bool readable = has_target(c) ? op_has_sizes(c, 3) : op_has_numbers(c, is_early(c) ? 1 : 2);
    if (!readable)
        return op_unknown_dims(c, c->out[0], x->rank);
    resizing r = {0};
    TRY(read_resizing(c, &r));
    c->out[0]->rank = x->rank;
    for (int axis = 0; axis < x->rank; axis++) {
        if (x->dims[axis] == 0 && dims_conflict(r.size[axis], 0))
            return INVALID("axis %d is empty and cannot be enlarged", axis);
        c->out[0]->dims[axis] = r.size[axis];
    }
    return NULL;
}

typedef struct {
    size_t offset; /* in the input, in elements */
    double weight;
} tap;

typedef struct {
    const tensor *x, *y;
    int last;     /* the axes after this one are unchanged */
    size_t block; /* the elements in those */
    size_t taps[MAX_RANK];
    const tap *tables[MAX_RANK];
    const tap *chosen[MAX_RANK]; /* for the output row at hand */
    double *sums;                /* one input row, blended over the axes before it */
} sampler;

/* Antialiasing widens the filter by the factor that the axis shrinks by. */
static double filter_scale(const resize_params *p, double scale) {
    return p->antialias && scale < 1 ? scale : 1;
}

static size_t tap_count(const op_call *c, const resizing *r, int axis) {
    const resize_params *p = c->params;
    if (p->mode == NEAREST || (r->scale[axis] == 1 && r->size[axis] == c->in[0]->dims[axis]))
        return 1;
    return 2 * (size_t)clamp_int(
                   real_to_int(ceil((p->mode == CUBIC ? 2 : 1) / filter_scale(p, r->scale[axis]))),
                   1, INT32_MAX);
}

static int last_resized_axis(const tensor *x, const resizing *r) {
    int last = x->rank - 1;
    while (last >= 0 && r->scale[last] == 1 && r->size[last] == x->dims[last])
        last--;
    return last;
}

static size_t resize_scratch(const op_call *c) {
    resizing r = {0};
    linnet_status *status = read_resizing(c, &r);
    size_t size = 0;
    for (int axis = 0; !status && axis < c->in[0]->rank; axis++)
        size += size_product((size_t)r.size[axis] * sizeof(tap), tap_count(c, &r, axis));
    int last = status ? -1 : last_resized_axis(c->in[0], &r);
    linnet_status_free(status);
    return last < 0 ? size : size + tensor_span(c->in[0], last, c->in[0]->rank) * sizeof(double);
}

static double source_position(int mode, double at, double scale, double in, double out) {
    switch (mode) {
    case ASYMMETRIC:
        return at / scale;
    case ALIGN_CORNERS:
        return out == 1 ? 0 : at * (in - 1) / (out - 1);
    case TF_HALF_PIXEL:
        return (at + 0.5) / scale;
    case PYTORCH_HALF_PIXEL:
        return out == 1 ? 0 : (at + 0.5) / scale - 0.5;
    case HALF_PIXEL_SYMMETRIC:
        return in / 2 * (1 - out / (scale * in)) + (at + 0.5) / scale - 0.5;
    default:
        return (at + 0.5) / scale - 0.5;
    }
}

static double nearest_position(int rounding, double at) {
    /* A position that is a tie but for rounding errors counts as one. */
    if (fabs(2 * at - round(2 * at)) < 1e-6)
        at = round(2 * at) / 2;
    if (rounding == FLOOR || rounding == CEIL)
        return rounding == FLOOR ? floor(at) : ceil(at);
    return rounding == PREFER_FLOOR ? ceil(at - 0.5) : floor(at + 0.5);
}

static double filter_weight(const resize_params *p, double distance) {
    double a = p->cubic_coeff_a, d = fabs(distance);
    if (p->mode == LINEAR)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? ((d - 5) * d + 8) * d * a - 4 * a : 0;
}

static void fill_taps(const resize_params *p, double at, double scale, int64_t size, size_t stride,
                      tap *taps, size_t count) {
    int64_t first =
        clamp_int(real_to_int(floor(at)), INT32_MIN, size) + 1 - (int64_t)(count + 1) / 2;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t place = first + (int64_t)i, inside = clamp_int(place, 0, size - 1);
        double weight =
            count == 1 ? 1 : filter_weight(p, ((double)place - at) * filter_scale(p, scale));
        taps[i] = (tap){(size_t)inside * stride,
                        count > 1 && p->exclude_outside && place != inside ? 0 : weight};
        total += taps[i].weight;
    }
    for (size_t i = 0; i < count; i++)
        taps[i].weight /= total;
}

static void fill_table(const op_call *c, const resizing *r, int axis, tap *table, size_t taps) {
    const resize_params *p = c->params;
    const tensor *x = c->in[0];
    double scale = r->scale[axis];
    int mode = is_early(c) || scale == 1 ? ASYMMETRIC : p->coordinate_transformation_mode;
    int early_rounding = scale < 1 ? CEIL : FLOOR;
    for (int64_t i = 0; i < r->size[axis]; i++) {
        double at =
            source_position(mode, (double)i, scale, (double)x->dims[axis], (double)r->size[axis]);
        if (p->mode == NEAREST)
            at = nearest_position(is_early(c) ? early_rounding : p->nearest_mode, at);
        fill_taps(p, at, scale, x->dims[axis], tensor_span(x, axis + 1, x->rank),
                  table + (size_t)i * taps, taps);
    }
}

static void add_rows(const sampler *s, int axis, size_t offset, double weight) {
    if (axis < s->last) {
        for (const tap *t = s->chosen[axis]; t < s->chosen[axis] + s->taps[axis]; t++)
            if (t->weight != 0)
                add_rows(s, axis + 1, offset + t->offset, weight * t->weight);
        return;
    }
    for (size_t at = 0, length = (size_t)s->x->dims[axis] * s->block; at < length; at += CHUNK) {
        size_t count = min_size(CHUNK, length - at);
        double x[CHUNK];
        load_reals(x, s->x->type, s->x->data, offset + at, 1, count);
        for (size_t i = 0; i < count; i++)
            s->sums[at + i] += weight * x[i];
    }
}

static void blend_row(const sampler *s, size_t first) {
    size_t length = (size_t)s->y->dims[s->last] * s->block, taps = s->taps[s->last], within = 0;
    const tap *table = s->tables[s->last];
    memset(s->sums, 0, (size_t)s->x->dims[s->last] * s->block * sizeof *s->sums);
    add_rows(s, 0, 0, 1);
    for (size_t at = 0; at < length; at += CHUNK) {
        size_t count = min_size(CHUNK, length - at);
        double y[CHUNK];
        for (size_t i = 0; i < count; i++) {
            double sum = 0;
            for (const tap *t = table; t < table + taps; t++)
                sum += t->weight != 0 ? t->weight * s->sums[t->offset + within] : 0;
            y[i] = sum;
            if (++within < s->block)
                continue;
            within = 0;
            table += taps;
        }
        store_reals(s->y->type, s->y->data, first + at, y, count);
    }
}

static void pick_row(const sampler *s, size_t first, size_t offset) {
    size_t size = linnet_type_size(s->x->type), bytes = s->block * size;
    char *out = (char *)s->y->data + first * size;
    const char *in = (const char *)s->x->data + offset * size;
    for (const tap *t = s->tables[s->last], *end = t + s->y->dims[s->last]; t < end;
         t++, out += bytes) {
        /* Single elements are common, and a call for each would dominate. */
        if (bytes == 4)
            memcpy(out, in + t->offset * size, 4);
        else
            memcpy(out, in + t->offset * size, bytes);
    }
}

static void sample(sampler *s, bool nearest, int axis, size_t position, size_t offset) {
    size_t count = (size_t)s->y->dims[axis];
    if (axis == s->last && nearest)
        pick_row(s, position * count * s->block, offset);
    else if (axis == s->last)
        blend_row(s, position * count * s->block);
    for (size_t i = 0; axis < s->last && i < count; i++) {
        s->chosen[axis] = s->tables[axis] + i * s->taps[axis];
        sample(s, nearest, axis + 1, position * count + i, offset + s->chosen[axis]->offset);
    }
}

static linnet_status *run_resize(const op_call *c) {
    resizing r = {0};
    TRY(read_resizing(c, &r));
    sampler s = {c->in[0], c->out[0], last_resized_axis(c->in[0], &r)};
    if (s.last < 0)
        return run_copy(c);
    tap *table = c->scratch;
    for (int axis = 0; axis <= s.last; axis++) {
        s.taps[axis] = tap_count(c, &r, axis);
        s.tables[axis] = table;
        fill_table(c, &r, axis, table, s.taps[axis]);
        table += (size_t)r.size[axis] * s.taps[axis];
    }
    s.block = tensor_span(s.x, s.last + 1, s.x->rank);
    s.sums = (double *)table;
    sample(&s, ((const resize_params *)c->params)->mode == NEAREST, 0, 0, 0);
    return NULL;
}

#define RESIZE TYPES_BASIC, infer_resize, run_resize, OP_ANY_LAYOUT, .scratch_size = resize_scratch
#define EARLY_PARAMS                                                                               \
    PARAMS(resize_params, CHOICE(resize_params, mode, "nearest|linear"),                           \
           {ATTRIBUTE(resize_params, scales, ATTRIBUTE_FLOATS)})

const op resize_ops[] = {
    {"Resize", 10, "Tf>T", RESIZE, EARLY_PARAMS},
    {"Resize", 11, "T?ffi>T", RESIZE, .check = check_resize,
     PARAMS(resize_params, CHOICE(resize_params, mode, "nearest|linear|cubic"),
            CHOICE(resize_params, coordinate_transformation_mode,
                   "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_"
                   "half_pixel_for_nn|tf_crop_and_resize"),
            CHOICE(resize_params, nearest_mode, "round_prefer_floor|round_prefer_ceil|floor|ceil"),
            CHOICE(resize_params, keep_aspect_ratio_policy, "stretch|not_larger|not_smaller"),
            INT_OR(resize_params, antialias, 0), INT_OR(resize_params, exclude_outside, 0),
            FLOAT_OR(resize_params, cubic_coeff_a, -0.75), INTS(resize_params, axes),
            IGNORED(extrapolation_value))},
    {"Upsample", 7, "T?f>T", RESIZE, EARLY_PARAMS},
    {0},
};

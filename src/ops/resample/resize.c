/* Resize and Upsample. Each axis gets a table of the input positions and weights of every output
 * position, and the result is their product. */
#include "ops/resample/resize.h"

#include "ops/resample/resize_position.h"

enum { NEAREST, LINEAR, CUBIC };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct {
    int mode, coordinate_transformation_mode, nearest_mode, keep_aspect_ratio_policy;
    int64_t antialias, exclude_outside;
    float cubic_coeff_a, extrapolation_value;
    int_list axes;
    float_list scales;
} resize_params;

/* Before opset 11 the scales are the second input, and positions are asymmetric and rounded down.
 */
static bool is_early(const op_call *c) {
    return c->node->op->since < 11;
}

bool resize_interpolates(const node *n) {
    return (node_is(n, "Resize") || node_is(n, "Upsample")) &&
           ((const resize_params *)n->params)->mode != NEAREST;
}

static linnet_status *check_resized_type(const node *n) {
    return ((const resize_params *)n->params)->mode == NEAREST ? NULL
                                                               : expect_result_type(n, TYPES_BASIC);
}

static bool crops(const op_call *c) {
    return ((const resize_params *)c->params)->coordinate_transformation_mode == TF_CROP;
}

typedef struct {
    dim size[MAX_RANK];
    double scale[MAX_RANK];
    short_list axes;
} resizing;

static dim scaled_size(dim_pool *dims, dim size, double scale) {
    if (scale == floor(scale) && scale < 256)
        return dim_mul(dims, size, (dim)scale);
    /* Exporters compute this product in float. */
    return dim_is_symbolic(size) ? dim_symbol(dims)
                                 : real_to_int(floorf((float)size * (float)scale));
}

static linnet_status *read_scales(const op_call *c, const tensor *scales, const short_list *axes,
                                  resizing *r) {
    if (tensor_count(scales) != (size_t)axes->count)
        return INVALID("it has %zu scales for %d axes", tensor_count(scales), axes->count);
    for (int i = 0; i < axes->count; i++) {
        double scale = r->scale[axes->at[i]] = intended_fraction(scales, (size_t)i);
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
    TRY(op_list(c, SIZE_MAX, p->axes, &r->axes));
    TRY(op_axes(c, &r->axes, x->rank, x->rank));
    if (crops(c) && !c->in[1])
        return INVALID("tf_crop_and_resize needs a region");
    if (crops(c))
        TRY(op_expect_vector(c, 1, 2 * (dim)r->axes.count));
    if (has_target(c))
        return read_target(c, &r->axes, r);
    tensor listed = {LINNET_FLOAT32, 1, .data = (void *)p->scales.at,
                     .dims = {(dim)p->scales.count}};
    return read_scales(c, scales ? scales : &listed, &r->axes, r);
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

/* Antialiasing widens the filter by the factor that the axis shrinks by. */
static double filter_scale(const resize_params *p, double scale) {
    return p->antialias && scale < 1 ? scale : 1;
}

/* The part of an axis that is cropped to, as fractions. False if it is the whole axis. */
static bool read_crop(const op_call *c, const resizing *r, int axis, double crop[2]) {
    crop[0] = 0;
    crop[1] = 1;
    for (int i = 0; crops(c) && i < 2 * r->axes.count; i++)
        if (r->axes.at[i % r->axes.count] == axis)
            crop[i / r->axes.count] = intended_fraction(c->in[1], (size_t)i);
    return crop[0] != 0 || crop[1] != 1;
}

static bool is_scaled(const op_call *c, const resizing *r, int axis) {
    return r->scale[axis] != 1 || r->size[axis] != c->in[0]->dims[axis];
}

static size_t filter_width(const resize_params *p, double scale) {
    if (p->mode == NEAREST)
        return 1;
    return 2 *
           (size_t)clamp_int(real_to_int(ceil((p->mode == CUBIC ? 2 : 1) / filter_scale(p, scale))),
                             1, INT32_MAX);
}

static size_t resize_tasks(const op_call *c) {
    return op_tasks(c, tensor_count(c->out[0]), tensor_count(c->out[0]) / 2);
}

/* A table for each axis, and then a row for each task. The crop cannot be read yet. */
static size_t resize_scratch(const op_call *c) {
    const tensor *x = c->in[0];
    resizing r = {0};
    size_t size = 0, row = 0;
    linnet_status_free(read_resizing(c, &r));
    for (int axis = 0; axis < x->rank; axis++) {
        bool scaled = is_scaled(c, &r, axis);
        size_t taps = scaled || crops(c) ? filter_width(c->params, r.scale[axis]) : 1;
        size = size_sum(size,
                        size_product(size_product((size_t)r.size[axis], sizeof(pixel_tap)), taps));
        if (scaled || !axis)
            row = tensor_span(x, axis, x->rank);
    }
    if (((const resize_params *)c->params)->mode == NEAREST)
        return size;
    return size + size_product(resize_tasks(c), size_product(2 * row + CACHE_LINE, sizeof(double)));
}

static double filter_weight(const resize_params *p, double distance) {
    return p->mode == LINEAR ? fmax(1 - fabs(distance), 0)
                             : cubic_weight(p->cubic_coeff_a, distance);
}

static void fill_taps(const resize_params *p, double at, double scale, int64_t size, size_t stride,
                      pixel_tap *taps, size_t count) {
    int64_t first =
        clamp_int(real_to_int(floor(at)), INT32_MIN, size) + 1 - (int64_t)(count + 1) / 2;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t place = first + (int64_t)i, inside = clamp_int(place, 0, size - 1);
        double weight =
            count == 1 ? 1 : filter_weight(p, ((double)place - at) * filter_scale(p, scale));
        taps[i] = (pixel_tap){(size_t)inside * stride,
                              count > 1 && p->exclude_outside && place != inside ? 0 : weight};
        total += taps[i].weight;
    }
    for (size_t i = 0; i < count; i++) {
        taps[i].weight /= total;
        if (taps[i].weight == 0)
            taps[i].offset = (size_t)size * stride;
    }
}

static double cropped_position(const double crop[2], double at, double in, double out) {
    double length = (crop[1] - crop[0]) * (in - 1);
    return crop[0] * (in - 1) + (out > 1 ? at * length / (out - 1) : length / 2);
}

static void fill_table(const op_call *c, const resizing *r, int axis, pixel_tap *table,
                       size_t taps) {
    const resize_params *p = c->params;
    const tensor *x = c->in[0];
    double scale = r->scale[axis], in = (double)x->dims[axis], out = (double)r->size[axis], crop[2];
    bool cropped = read_crop(c, r, axis, crop) || (crops(c) && scale != 1);
    int mode = is_early(c) || scale == 1 ? ASYMMETRIC : p->coordinate_transformation_mode;
    int early_rounding = scale < 1 ? CEIL : FLOOR;
    size_t stride = tensor_span(x, axis + 1, x->rank);
    for (int64_t i = 0; i < r->size[axis] && !stop_due_at((size_t)i, 16 * taps);
         i++, table += taps) {
        double at = cropped ? cropped_position(crop, (double)i, in, out)
                            : source_position(mode, (double)i, scale, in, out);
        at = settle_position(at, in);
        /* The crop is float32 as a rule, so a position at the edge may miss it by that much. */
        bool outside = cropped && !(at >= -1e-7 * in && at <= in - 1 + 1e-7 * in);
        if (p->mode == NEAREST)
            at = nearest_position(is_early(c) ? early_rounding : p->nearest_mode, at);
        fill_taps(p, outside ? 0 : at, scale, x->dims[axis], stride, table, taps);
        if (outside)
            *table = (pixel_tap){0, NAN};
    }
}

linnet_status *resize_with(const op_call *c, row_blender *blend) {
    const resize_params *p = c->params;
    resizing r = {0};
    TRY(read_resizing(c, &r));
    resampler s = {c, .last = -1, .blend = p->mode == NEAREST ? NULL : blend, .crops = crops(c)};
    pixel_tap *table = c->scratch;
    for (int axis = 0; axis < c->in[0]->rank; axis++) {
        bool changes = read_crop(c, &r, axis, (double[2]){0}) || is_scaled(c, &r, axis);
        s.last = changes ? axis : s.last;
        s.taps[axis] = changes ? filter_width(p, r.scale[axis]) : 1;
    }
    if (s.last < 0)
        return run_copy(c);
    for (int axis = 0; axis <= s.last; axis++) {
        s.tables[axis] = table;
        fill_table(c, &r, axis, table, s.taps[axis]);
        table += (size_t)r.size[axis] * s.taps[axis];
    }
    if (c->in[0]->type != LINNET_STRING)
        convert_elements(c->in[0]->type, s.outside, LINNET_FLOAT32, &p->extrapolation_value, 1);
    s.rows = (double *)table;
    resample(&s, resize_tasks(c));
    return NULL;
}

static linnet_status *run_resize(const op_call *c) {
    return resize_with(c, blend_any_row);
}

#define RESIZE                                                                                     \
    TYPES_BASIC | TYPES_STRING, infer_resize, run_resize, OP_ANY_LAYOUT,                           \
        .scratch_size = resize_scratch, .set_types = check_resized_type
#define EARLY_PARAMS                                                                               \
    PARAMS(resize_params, CHOICE(resize_params, mode, "nearest|linear"),                           \
           {ATTRIBUTE(resize_params, scales, ATTRIBUTE_FLOATS)})

const op *const resize_ops[] = {
    OP(Resize, 10, "Tf>T", RESIZE, EARLY_PARAMS),
    OP(Resize, 11, "T?ffi>T", RESIZE,
       PARAMS(
           resize_params, CHOICE(resize_params, mode, "nearest|linear|cubic"),
           CHOICE(resize_params, coordinate_transformation_mode,
                  "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|tf_"
                  "half_pixel_for_nn|tf_crop_and_resize"),
           CHOICE(resize_params, nearest_mode, "round_prefer_floor|round_prefer_ceil|floor|ceil"),
           CHOICE(resize_params, keep_aspect_ratio_policy, "stretch|not_larger|not_smaller"),
           INT_OR(resize_params, antialias, 0), INT_OR(resize_params, exclude_outside, 0),
           FLOAT_OR(resize_params, cubic_coeff_a, -0.75), INTS(resize_params, axes),
           FLOAT_OR(resize_params, extrapolation_value, 0))),
    OP(Upsample, 7, "T?f>T", RESIZE, EARLY_PARAMS),
    NULL,
};

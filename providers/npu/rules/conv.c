/* Convolutions, pools and resizing. Padding is always written out, since OpenVINO and ONNX round
 * and split it by different rules. */
#include "ir/rule.h"

#include "ops/resample/resize_position.h"

#include <math.h>

enum { SPATIAL_AXES = 3 };

typedef struct {
    int rank;
    int64_t kernel[SPATIAL_AXES], strides[SPATIAL_AXES], dilations[SPATIAL_AXES];
    int64_t before[SPATIAL_AXES], after[SPATIAL_AXES];
    bool pads_itself, extra_after; /* by auto_pad */
} geometry;

/* `kernel` is null for a pool. */
static geometry read_geometry(translator *t, const int64_t *kernel) {
    numbers shape = list_attribute(t, "kernel_shape"), strides = list_attribute(t, "strides"),
            dilations = list_attribute(t, "dilations"), pads = list_attribute(t, "pads");
    const char *padding = text_attribute(t, "auto_pad", "NOTSET");
    geometry g = {input_form(t, 0).rank - 2, .pads_itself = strstr(padding, "SAME"),
                  .extra_after = same_text(padding, "SAME_UPPER")};
    if (g.rank < 1 || g.rank > SPATIAL_AXES) {
        DECLINE(t, "only one to three spatial axes are supported");
        g.rank = 0;
    }
    for (int i = 0; i < g.rank; i++) {
        g.kernel[i] = kernel ? kernel[i] : shape.at[i];
        g.strides[i] = strides.count ? strides.at[i] : 1;
        g.dilations[i] = dilations.count && g.kernel[i] > 1 ? dilations.at[i] : 1;
        g.before[i] = same_text(padding, "NOTSET") ? pads.at[i] : 0;
        g.after[i] = same_text(padding, "NOTSET") ? pads.at[g.rank + i] : 0;
    }
    return g;
}

/* The stretch that this many window positions cover. */
static int64_t cover(const geometry *g, int axis, int64_t positions) {
    return (positions - 1) * g->strides[axis] + (g->kernel[axis] - 1) * g->dilations[axis] + 1;
}

static void share_padding(geometry *g, int axis, int64_t total) {
    total = max_int(total, 0);
    g->before[axis] = g->extra_after ? total / 2 : total - total / 2;
    g->after[axis] = total - g->before[axis];
}

static geometry sliding_geometry(translator *t, const int64_t *kernel) {
    geometry g = read_geometry(t, kernel);
    tensor x = input_form(t, 0), y = output_form(t, 0);
    for (int i = 0; g.pads_itself && i < g.rank; i++)
        share_padding(&g, i, cover(&g, i, y.dims[i + 2]) - x.dims[i + 2]);
    return g;
}

static const char *describe(translator *t, const geometry *g, const char *key, const int64_t *list,
                            const char *more) {
    ir_model *m = t->m;
    return ir_format(m,
                     "strides=\"%s\" pads_begin=\"%s\" pads_end=\"%s\" %s=\"%s\" "
                     "auto_pad=\"explicit\"%s",
                     ir_list(m, g->strides, g->rank), ir_list(m, g->before, g->rank),
                     ir_list(m, g->after, g->rank), key, ir_list(m, list, g->rank), more);
}

/* Grouped weights have an axis for the group in front. */
static void convolve(translator *t, const geometry *g, const char *plain, const char *grouped,
                     const char *more) {
    wire x = input(t, 0), weights = input(t, 1);
    int64_t groups = int_attribute(t, "group", 1);
    if (groups > 1) {
        tensor form = {.rank = weights.t.rank + 1, .dims = {groups}};
        memcpy(form.dims + 1, weights.t.dims, (size_t)weights.t.rank * sizeof *form.dims);
        form.dims[1] /= groups;
        weights = reshape(t, weights, form);
    }
    wire y = LAYER(t, groups > 1 ? grouped : plain, 1,
                   describe(t, g, "dilations", g->dilations, more), output_form(t, 0), x, weights);
    if (has_input(t, 2))
        y = binary(t, "Add", y, along_axis(t, input(t, 2), 1, y.t.rank));
    set_output(t, 0, y);
}

static void convolution(translator *t) {
    tensor weights = input_form(t, 1);
    geometry g = sliding_geometry(t, weights.dims + 2);
    convolve(t, &g, "Convolution", "GroupConvolution", "");
}

static void transposed_convolution(translator *t) {
    tensor x = input_form(t, 0), weights = input_form(t, 1), y = output_form(t, 0);
    geometry g = read_geometry(t, weights.dims + 2);
    numbers extra = list_attribute(t, "output_padding");
    g.pads_itself |= list_attribute(t, "output_shape").count > 0;
    for (int i = 0; i < g.rank; i++) {
        int64_t spare = cover(&g, i, x.dims[i + 2]) - y.dims[i + 2];
        if (g.pads_itself)
            share_padding(&g, i, spare + extra.at[i]);
        g.after[i] = max_int(spare - g.before[i], 0);
        extra.at[i] = max_int(g.before[i] - spare, 0);
    }
    convolve(t, &g, "ConvolutionBackpropData", "GroupConvolutionBackpropData",
             ir_format(t->m, " output_padding=\"%s\"", ir_list(t->m, extra.at, g.rank)));
}

/* Sets the padding after each axis so that rounding down gives ONNX's size. True if any grew. */
static bool fit_pool(translator *t, geometry *g, const tensor *x) {
    tensor y = output_form(t, 0);
    bool grew = false;
    for (int i = 0; i < g->rank; i++) {
        int64_t needed = cover(g, i, y.dims[i + 2]) - x->dims[i + 2] - g->before[i];
        grew |= needed > g->after[i];
        if (needed > g->after[i] || needed + g->strides[i] <= g->after[i])
            g->after[i] = max_int(needed, 0);
        if (g->dilations[i] != 1)
            DECLINE(t, "a dilated pool is not supported");
        if (g->before[i] >= g->kernel[i] || g->after[i] >= g->kernel[i])
            DECLINE(t, "a window lies wholly in the padding");
    }
    return grew;
}

static void pool(translator *t, wire x, const geometry *g, const char *more) {
    find_attribute(t, "ceil_mode"), find_attribute(t, "storage_order");
    more = ir_format(t->m, " rounding_type=\"floor\"%s", more);
    set_output(t, 0,
               LAYER(t, t->rule->layer, 1, describe(t, g, "kernel", g->kernel, more),
                     output_form(t, 0), x));
}

static void max_pool(translator *t) {
    wire x = input(t, 0);
    geometry g = sliding_geometry(t, NULL);
    fit_pool(t, &g, &x.t);
    pool(t, x, &g, "");
}

static void average_pool(translator *t) {
    wire x = input(t, 0);
    geometry given = sliding_geometry(t, NULL), g = given;
    bool counts_padding = int_attribute(t, "count_include_pad", 0);
    /* The given padding counts, and what rounding up adds does not, so the first becomes data. */
    if (fit_pool(t, &g, &x.t) && counts_padding) {
        int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
        for (int i = 0; i < g.rank; i++) {
            before[i + 2] = g.before[i];
            after[i + 2] = min_int(given.after[i], g.after[i]);
            g.before[i] = 0;
            g.after[i] -= after[i + 2];
        }
        x = pad(t, x, before, after, "constant", scalar(t, x.t.type, 0));
        counts_padding = false;
    }
    pool(t, x, &g, counts_padding ? " exclude-pad=\"false\"" : " exclude-pad=\"true\"");
}

/* Gives the choice as a string of ours, or declines. */
static const char *one_of(translator *t, const char *name, const char *const *choices) {
    const char *given = text_attribute(t, name, *choices);
    for (const char *const *choice = choices; *choice; choice++)
        if (same_text(*choice, given))
            return *choice;
    DECLINE(t, "%s '%s' is not supported", name, given);
    return *choices;
}

#define ONE_OF(t, name, ...) one_of(t, name, (const char *const[]){__VA_ARGS__, NULL})

static const char *describe_resizing(translator *t, bool by_scales, int rank) {
    const char *mode = ONE_OF(t, "mode", "nearest", "linear", "cubic");
    const char *positions = ONE_OF(t, "coordinate_transformation_mode", "half_pixel", "asymmetric",
                                   "pytorch_half_pixel", "align_corners", "tf_half_pixel_for_nn");
    const char *rounding =
        ONE_OF(t, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil");
    ONE_OF(t, "keep_aspect_ratio_policy", "stretch");
    find_attribute(t, "extrapolation_value");
    if (int_attribute(t, "antialias", 0) || int_attribute(t, "exclude_outside", 0))
        DECLINE(t, "antialias and exclude_outside are not supported");
    if (same_text(mode, "cubic") && rank != 4)
        DECLINE(t, "only images are resized cubically");
    bool is_early = t->node->opset < 11;
    const char *zeros = ir_list(t->m, (int64_t[MAX_RANK]){0}, rank);
    return ir_format(t->m,
                     "mode=\"%s\" shape_calculation_mode=\"%s\" "
                     "coordinate_transformation_mode=\"%s\" nearest_mode=\"%s\" "
                     "antialias=\"false\" pads_begin=\"%s\" pads_end=\"%s\" cube_coeff=\"%s\"",
                     same_text(mode, "linear") ? "linear_onnx" : mode,
                     by_scales ? "scales" : "sizes", is_early ? "asymmetric" : positions,
                     is_early ? "floor" : rounding, zeros, zeros,
                     ir_real(t->m, real_attribute(t, "cubic_coeff_a", -0.75)));
}

/* Overwrites those of `scales` that the node gives. */
static void read_scales(translator *t, int rank, double *scales) {
    size_t slot = t->node->opset < 11 ? 1 : 2;
    const linnet_attribute *older = find_attribute(t, "scales");
    numbers axes = list_attribute(t, "axes");
    tensor given = FORM(LINNET_FLOAT32, older ? (int64_t)older->count : 0);
    given.data = older ? (void *)older->items : NULL;
    if (expect_constant(t, slot) && expect_constant(t, 3) && has_input(t, slot))
        given = input_form(t, slot);
    for (size_t i = 0; i < min_size(tensor_count(&given), (size_t)rank); i++)
        scales[axes.count ? from_front(axes.at[i], rank) : (int)i] = intended_fraction(&given, i);
}

static int place_among(const char *given, const char *const *choices) {
    int place = 0;
    while (!same_text(choices[place], given))
        place++;
    return place;
}

/* For a node that describe_resizing has accepted. */
static wire pick_nearest(translator *t, wire x, int axis, int64_t size, double scale) {
    static const char *const modes[] = {[HALF_PIXEL] = "half_pixel",
                                        [HALF_PIXEL_SYMMETRIC] = "",
                                        [PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
                                        [ALIGN_CORNERS] = "align_corners",
                                        [ASYMMETRIC] = "asymmetric",
                                        [TF_HALF_PIXEL] = "tf_half_pixel_for_nn"};
    static const char *const roundings[] = {[PREFER_FLOOR] = "round_prefer_floor",
                                            [PREFER_CEIL] = "round_prefer_ceil",
                                            [FLOOR] = "floor",
                                            [CEIL] = "ceil"};
    int mode = place_among(text_attribute(t, "coordinate_transformation_mode", *modes), modes);
    int rounding = place_among(text_attribute(t, "nearest_mode", *roundings), roundings);
    if (t->node->opset < 11) {
        mode = ASYMMETRIC;
        rounding = scale < 1 ? CEIL : FLOOR;
    }
    double in = (double)x.t.dims[axis];
    wire sources = new_constant(t, FORM(LINNET_INT32, size));
    for (int64_t i = 0; sources.t.data && i < size; i++) {
        double at = settle_position(source_position(mode, (double)i, scale, in, (double)size), in);
        set_real(&sources.t, (size_t)i, fmin(fmax(nearest_position(rounding, at), 0), in - 1));
    }
    tensor y = x.t;
    y.dims[axis] = size;
    return LAYER(t, "Gather", 8, "batch_dims=\"0\"", y, x, sources, integer(t, axis));
}

/* Interpolate works positions out in floats, which pick the right pixels only if they are exact. */
static bool interpolates_rightly(translator *t, const double *scales, int rank) {
    const char *positions = text_attribute(t, "coordinate_transformation_mode", "");
    bool is_exact = !same_text(positions, "align_corners");
    for (int axis = 2, exponent; axis < rank; axis++)
        is_exact &= frexp(scales[axis], &exponent) == 0.5 &&
                    (scales[axis] >= 1 || t->node->opset >= 11) &&
                    (scales[axis] != 1 || !same_text(positions, "tf_half_pixel_for_nn"));
    return is_exact || !same_text(text_attribute(t, "mode", "nearest"), "nearest");
}

static void resize(translator *t) {
    wire x = input(t, 0);
    tensor y = output_form(t, 0);
    double scales[MAX_RANK] = {0};
    for (int axis = 0; axis < y.rank; axis++)
        scales[axis] = (double)y.dims[axis] / (double)x.t.dims[axis];
    read_scales(t, y.rank, scales);
    if (y.rank < 3 || y.rank > 2 + SPATIAL_AXES || scales[0] != 1 || scales[1] != 1) {
        DECLINE(t, "only the axes after the batch and the channels can be resized");
        return;
    }
    if (!interpolates_rightly(t, scales, y.rank)) {
        describe_resizing(t, false, y.rank);
        for (int axis = 2; axis < y.rank && !t->m->objection.length; axis++)
            x = scales[axis] == 1 ? x : pick_nearest(t, x, axis, y.dims[axis], scales[axis]);
        set_output(t, 0, x);
        return;
    }
    bool by_scales = false;
    wire factors = new_constant(t, FORM(LINNET_FLOAT32, y.rank - 2));
    for (int axis = 2; factors.t.data && axis < y.rank; axis++) {
        double over = scales[axis] * (double)x.t.dims[axis] - (double)y.dims[axis];
        by_scales |= fabs(over) > 1e-4;
        if (over > 0.999)
            DECLINE(t, "a size depends on how its scale is rounded");
        set_real(&factors.t, (size_t)axis - 2, scales[axis]);
    }
    set_output(t, 0,
               LAYER(t, "Interpolate", 4, describe_resizing(t, by_scales, y.rank), y, x,
                     integers(t, y.dims + 2, y.rank - 2), factors, axis_range(t, 2, y.rank)));
}

const rule window_rules[] = {
    {"AveragePool", average_pool, REALS, "AvgPool"},
    {"Conv", convolution, REALS},
    {"ConvTranspose", transposed_convolution, REALS},
    {"MaxPool", max_pool, REALS, "MaxPool"},
    {"Resize", resize, REALS},
    {"Upsample", resize, REALS},
    {0},
};

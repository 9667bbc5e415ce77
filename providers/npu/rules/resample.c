/* Resize and Upsample. */
#include "ir/rule.h"

#include "ops/resample/resize_position.h"

#include <math.h>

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

const rule resample_rules[] = {
    {"Resize", resize, REALS},
    {"Upsample", resize, REALS},
    {0},
};

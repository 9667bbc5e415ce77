/* Normalisations and Softmax. */
#include "ir/rule.h"

/* To mean 0 and variance 1, over the axes from `first` on. */
static wire standardize(translator *t, wire x, int first, double epsilon) {
    const char *attributes =
        ir_format(t->m, "eps=\"%s\" normalize_variance=\"true\" eps_mode=\"INSIDE_SQRT\"",
                  ir_real(t->m, epsilon));
    if (first >= x.t.rank)
        DECLINE(t, "it has no axis to work along");
    return LAYER(t, "MVN", 6, attributes, x.t, x, axis_range(t, first, x.t.rank));
}

static double epsilon_of(translator *t) {
    /* The NPU chooses its own precision. */
    find_attribute(t, "stash_type");
    return real_attribute(t, "epsilon", 1e-5);
}

/* The scale is at `slot`, and the bias after it. With no `axis`, they broadcast as they are. */
static wire scale_and_shift(translator *t, wire x, size_t slot, int axis) {
    for (size_t i = 0; i < 2; i++) {
        if (!has_input(t, slot + i))
            continue;
        wire w = convert(t, input(t, slot + i), x.t.type);
        x = binary(t, i ? "Add" : "Multiply", x, axis < 0 ? w : along_axis(t, w, axis, x.t.rank));
    }
    return x;
}

static void batch_norm(translator *t) {
    find_attribute(t, "momentum");
    if (int_attribute(t, "training_mode", 0) || !int_attribute(t, "spatial", 1))
        DECLINE(t, "only inference by channel is supported");
    wire inputs[5] = {input(t, 0)};
    if (inputs->t.rank < 2)
        DECLINE(t, "its input has no channels");
    for (size_t i = 1; i < COUNT_OF(inputs); i++)
        inputs[i] = convert(t, input(t, i), inputs->t.type);
    const char *epsilon = ir_format(t->m, "epsilon=\"%s\"", ir_real(t->m, epsilon_of(t)));
    ir_operation what = {"BatchNormInference", 5, epsilon};
    set_output(t, 0, ir_add(t->m, what, inputs->t, inputs, COUNT_OF(inputs)));
}

static void layer_norm(translator *t) {
    wire x = input(t, 0);
    x = standardize(t, x, axis_attribute(t, -1, x.t.rank), epsilon_of(t));
    set_output(t, 0, scale_and_shift(t, x, 1, -1));
}

static wire skip_sum(translator *t, size_t bias_slot) {
    wire x = input(t, 0);
    x = binary(t, "Add", x, input(t, 1));
    if (has_input(t, bias_slot))
        x = binary(t, "Add", x, input(t, bias_slot));
    set_output(t, 3, x);
    return x;
}

static void skip_layer_norm(translator *t) {
    wire x = skip_sum(t, 4);
    x = standardize(t, x, x.t.rank - 1, real_attribute(t, "epsilon", 1e-12));
    set_output(t, 0, scale_and_shift(t, x, 2, -1));
}

/* In the form that the compiler fuses again. Scaling a row changes only the weight of epsilon,
 * which is negligible beside such squares. */
static wire divide_by_rms(translator *t, wire x, int first, double epsilon) {
    unsigned axes = axes_between(first, x.t.rank);
    x = safe_to_square(t, x, axes);
    wire mean = reduce(t, "ReduceMean", binary_with(t, "Power", x, 2), axes);
    wire root = unary(t, "Sqrt", binary_with(t, "Add", mean, epsilon));
    return binary(t, "Multiply", x, binary(t, "Divide", scalar(t, x.t.type, 1), root));
}

static void rms_norm(translator *t) {
    wire x = input(t, 0);
    x = divide_by_rms(t, x, axis_attribute(t, -1, x.t.rank), epsilon_of(t));
    set_output(t, 0, scale_and_shift(t, convert(t, x, output_form(t, 0).type), 1, -1));
}

static void skip_rms_norm(translator *t) {
    wire x = skip_sum(t, 3);
    x = divide_by_rms(t, x, x.t.rank - 1, real_attribute(t, "epsilon", 1e-12));
    set_output(t, 0, binary(t, "Multiply", x, input(t, 2)));
}

static void instance_norm(translator *t) {
    set_output(t, 0, scale_and_shift(t, standardize(t, input(t, 0), 2, epsilon_of(t)), 1, 1));
}

/* Opset 18 has a scale for each group, and later ones for each channel. */
static void group_norm(translator *t) {
    wire x = input(t, 0);
    int64_t groups = int_attribute(t, "num_groups", 1);
    int64_t size = (int64_t)tensor_span(&x.t, 1, x.t.rank) / groups;
    wire y = standardize(t, reshape(t, x, FORM(0, x.t.dims[0], groups, size)), 2, epsilon_of(t));
    if (input_form(t, 1).dims[0] == x.t.dims[1])
        set_output(t, 0, scale_and_shift(t, reshape(t, y, x.t), 1, 1));
    else
        set_output(t, 0, reshape(t, scale_and_shift(t, y, 1, 1), x.t));
}

static void local_response_norm(translator *t) {
    wire x = input(t, 0);
    int64_t size = int_attribute(t, "size", 1);
    if (size % 2 == 0 || x.t.rank != 4)
        DECLINE(t, "only odd sizes over images are supported");
    const char *alpha = ir_real(t->m, real_attribute(t, "alpha", 1e-4)),
               *beta = ir_real(t->m, real_attribute(t, "beta", 0.75)),
               *bias = ir_real(t->m, real_attribute(t, "bias", 1));
    const char *attributes = ir_format(t->m, "alpha=\"%s\" beta=\"%s\" bias=\"%s\" size=\"%s\"",
                                       alpha, beta, bias, ir_list(t->m, &size, 1));
    set_output(t, 0, LAYER(t, "LRN", 1, attributes, x.t, x, axis_range(t, 1, 2)));
}

static void lp_norm(translator *t) {
    wire x = input(t, 0);
    unsigned axis = 1u << axis_attribute(t, -1, x.t.rank);
    x = safe_to_square(t, x, axis);
    wire length = reduce(t, int_attribute(t, "p", 2) == 1 ? "ReduceL1" : "ReduceL2", x, axis);
    length = choose(t, binary_with(t, "Equal", length, 0), scalar(t, x.t.type, 1), length);
    set_output(t, 0, divide(t, x, length));
}

/* Before opset 13, all axes from `axis` on count as one. */
static void any_softmax(translator *t) {
    wire x = input(t, 0);
    tensor form = x.t;
    bool joins = t->node->opset < 13;
    int axis = axis_attribute(t, joins ? 1 : -1, form.rank);
    if (joins && axis != form.rank - 1) {
        x = reshape(t, x,
                    FORM(0, (int64_t)tensor_span(&form, 0, axis),
                         (int64_t)tensor_span(&form, axis, form.rank)));
        axis = 1;
    }
    x = LAYER(t, t->rule->layer, t->rule->opset, ir_format(t->m, "axis=\"%d\"", axis), x.t, x);
    set_output(t, 0, reshape(t, x, form));
}

const rule norm_rules[] = {
    {"BatchNormalization", batch_norm, REALS},
    {"GroupNormalization", group_norm, REALS},
    {"InstanceNormalization", instance_norm, REALS},
    {"LRN", local_response_norm, REALS},
    {"LayerNormalization", layer_norm, REALS},
    {"LogSoftmax", any_softmax, REALS, "LogSoftmax", 5},
    {"LpNormalization", lp_norm, REALS},
    {"RMSNormalization", rms_norm, REALS},
    {"SimplifiedLayerNormalization", rms_norm, REALS},
    {"Softmax", any_softmax, REALS, "SoftMax", 1},
    {"com.microsoft.SkipLayerNormalization", skip_layer_norm, REALS},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm, REALS},
    {0},
};

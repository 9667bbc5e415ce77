/* Operators that move elements by a fixed pattern. The result's shape says most of it. */
#include "ir/rule.h"

static void view(translator *t) {
    find_attribute(t, "allowzero"), find_attribute(t, "axes"), find_attribute(t, "axis");
    if (expect_constant(t, 1))
        set_output(t, 0, reshape(t, input(t, 0), output_form(t, 0)));
}

static void expand(translator *t) {
    if (expect_constant(t, 1))
        set_output(t, 0, broadcast(t, input(t, 0), output_form(t, 0)));
}

/* One that was too large to fold. */
static void constant_of_shape(translator *t) {
    tensor y = output_form(t, 0);
    if (!type_in(y.type, REALS | TYPES_BOOL))
        DECLINE(t, "it is not supported for %s", linnet_type_name(y.type));
    if (expect_constant(t, 0))
        set_output(t, 0, broadcast(t, scalar(t, y.type, real_attribute(t, "value", 0)), y));
}

static void tile(translator *t) {
    wire x = input(t, 0);
    numbers counts = list_input(t, 1, NULL);
    set_output(t, 0,
               LAYER(t, "Tile", 1, NULL, output_form(t, 0), x, integers(t, counts.at, x.t.rank)));
}

static void permute(translator *t) {
    wire x = input(t, 0);
    numbers order = list_attribute(t, "perm");
    for (int axis = 0; !order.count && axis < x.t.rank; axis++)
        order.at[axis] = x.t.rank - 1 - axis;
    set_output(t, 0, transpose(t, x, order.at));
}

static void join(translator *t) {
    wire *parts = ir_allocate(t->m, t->node->input_count, sizeof *parts);
    if (!parts)
        return;
    int axis = axis_attribute(t, 0, output_form(t, 0).rank);
    size_t count = 0;
    for (size_t i = 0; i < t->node->input_count; i++) {
        tensor form = input_form(t, i);
        if (tensor_count(&form))
            parts[count++] = input(t, i);
    }
    set_output(t, 0, concatenate(t, axis, parts, count));
}

static void split(translator *t) {
    find_attribute(t, "split"), find_attribute(t, "num_outputs"), expect_constant(t, 1);
    wire x = input(t, 0);
    int axis = axis_attribute(t, 0, x.t.rank);
    int64_t start = 0;
    for (size_t i = 0; i < t->node->output_count; i++) {
        if (!has_output(t, i)) {
            DECLINE(t, "an output is omitted");
            return;
        }
        int64_t size = output_form(t, i).dims[axis];
        set_output(t, i, slice_axis(t, x, axis, start, size));
        start += size;
    }
}

static wire gather_strided(translator *t, wire x, int axis, int64_t start, int64_t step,
                           int64_t count) {
    wire indices = new_constant(t, FORM(LINNET_INT64, count));
    for (int64_t i = 0; indices.t.data && i < count; i++)
        set_int(&indices.t, (size_t)i, start + i * step);
    tensor y = x.t;
    y.dims[axis] = count;
    return LAYER(t, "Gather", 8, "batch_dims=\"0\"", y, x, indices, integer(t, axis));
}

static void strided_slice(translator *t) {
    wire x = input(t, 0);
    numbers given = list_input(t, 1, "starts"), axes = list_input(t, 3, "axes"),
            strides = list_input(t, 4, NULL);
    list_input(t, 2, "ends");
    int64_t starts[MAX_RANK] = {0}, steps[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        steps[axis] = 1;
    for (int i = 0; i < min_int(given.count, x.t.rank); i++) {
        int axis = axes.count ? from_front(axes.at[i], x.t.rank) : i;
        int64_t size = x.t.dims[axis];
        starts[axis] = clamp_int(given.at[i] < 0 ? given.at[i] + size : given.at[i], 0, size - 1);
        steps[axis] = strides.count ? strides.at[i] : 1;
    }
    tensor y = output_form(t, 0);
    int cut_axes = 0;
    for (int axis = 0; axis < y.rank; axis++)
        cut_axes += y.dims[axis] != x.t.dims[axis];
    /* For the NPU 3720, the compiler cannot stride forwards along one axis and cut another. */
    for (int axis = 0; cut_axes > 1 && axis < y.rank; axis++) {
        if (steps[axis] <= 1)
            continue;
        x = gather_strided(t, x, axis, starts[axis], steps[axis], y.dims[axis]);
        starts[axis] = 0;
        steps[axis] = 1;
    }
    set_output(t, 0, slice(t, x, starts, steps, y));
}

static const char *pad_mode(translator *t) {
    static const char *const modes[] = {"constant", "edge", "reflect"};
    const char *given = text_attribute(t, "mode", *modes);
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (same_text(given, modes[i]))
            return modes[i];
    DECLINE(t, "mode '%s' is not supported", given);
    return *modes;
}

/* Negative padding crops. */
static void pad_or_crop(translator *t) {
    wire x = input(t, 0), value = scalar(t, x.t.type, real_attribute(t, "value", 0));
    const char *mode = pad_mode(t);
    bool fills = same_text(mode, "constant");
    numbers pads = list_input(t, 1, "pads"), axes = list_input(t, 3, NULL);
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0}, starts[MAX_RANK] = {0};
    tensor kept = x.t;
    for (int i = 0, count = (int)min_int(pads.count / 2, x.t.rank); i < count; i++) {
        int axis = axes.count ? from_front(axes.at[i], x.t.rank) : i;
        int64_t size = x.t.dims[axis];
        before[axis] = max_int(pads.at[i], 0);
        after[axis] = max_int(pads.at[count + i], 0);
        starts[axis] = -clamp_int(pads.at[i], -size, 0);
        kept.dims[axis] += clamp_int(pads.at[count + i], -size, 0) - starts[axis];
        if (kept.dims[axis] < 1 || (!fills && kept.dims[axis] != size) ||
            (same_text(mode, "reflect") && max_int(before[axis], after[axis]) >= size)) {
            DECLINE(t, "this much padding or cropping is not supported");
            return;
        }
    }
    if (fills && has_input(t, 2) && expect_constant(t, 2))
        value = reshape(t, input(t, 2), (tensor){0});
    set_output(t, 0, pad(t, slice(t, x, starts, NULL, kept), before, after, mode, value));
}

static void move_blocks(translator *t) {
    int64_t size = int_attribute(t, "blocksize", 1);
    bool blocks_first = same_text(text_attribute(t, "mode", "DCR"), "DCR");
    const char *attributes =
        ir_format(t->m, "block_size=\"%s\" mode=\"%s\"", ir_list(t->m, &size, 1),
                  blocks_first ? "blocks_first" : "depth_first");
    wire x = input(t, 0);
    set_output(t, 0, LAYER(t, t->rule->op_type, 1, attributes, output_form(t, 0), x));
}

static void triangle(translator *t) {
    wire x = input(t, 0);
    bool upper = int_attribute(t, "upper", 1);
    int64_t diagonal = list_input(t, 1, NULL).at[0];
    int64_t rows = x.t.dims[x.t.rank - 2], columns = x.t.dims[x.t.rank - 1];
    wire kept = new_constant(t, FORM(LINNET_BOOL, rows, columns));
    for (int64_t i = 0; kept.t.data && i < rows * columns; i++) {
        int64_t above = i % columns - i / columns;
        ((bool *)kept.t.data)[i] = upper ? above >= diagonal : above <= diagonal;
    }
    set_output(t, 0, choose(t, kept, x, scalar(t, x.t.type, 0)));
}

const rule movement_rules[] = {
    {"Concat", join, PLAIN_TYPES},
    {"ConstantOfShape", constant_of_shape, TYPES_INDEX},
    {"DepthToSpace", move_blocks, PLAIN_TYPES},
    {"Expand", expand, PLAIN_TYPES},
    {"Flatten", view, PLAIN_TYPES},
    {"Pad", pad_or_crop, NUMBERS | TYPES_BYTE},
    {"Reshape", view, PLAIN_TYPES},
    {"Slice", strided_slice, PLAIN_TYPES},
    {"SpaceToDepth", move_blocks, PLAIN_TYPES},
    {"Split", split, PLAIN_TYPES},
    {"Squeeze", view, PLAIN_TYPES},
    {"Tile", tile, PLAIN_TYPES},
    {"Transpose", permute, PLAIN_TYPES},
    {"Trilu", triangle, PLAIN_TYPES},
    {"Unsqueeze", view, PLAIN_TYPES},
    {0},
};

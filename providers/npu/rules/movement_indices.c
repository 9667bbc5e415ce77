/* Gathering and scattering. The NPU cannot report a bad index, so the host checks them: an input's
 * before the run, and any others after it. */
#include "ir/rule.h"

/* A constant with one number for each axis. */
static wire for_each_axis(translator *t, linnet_type type, const int64_t *sizes, size_t count,
                          int64_t factor, int64_t offset) {
    wire w = new_constant(t, count == 1 ? (tensor){type} : FORM(type, (int64_t)count));
    for (size_t i = 0; w.t.data && i < count; i++)
        set_int(&w.t, i, sizes[i] * factor + offset);
    return w;
}

static wire settle_constant(translator *t, wire given, const int64_t *sizes, size_t count) {
    wire settled = new_constant(t, given.t);
    for (size_t i = 0; given.t.data && settled.t.data && count && i < tensor_count(&given.t); i++) {
        int64_t index = int_at(&given.t, i), size = sizes[i % count];
        if (index < -size || index >= size)
            DECLINE(t, "an index is out of range");
        set_int(&settled.t, i, index < 0 ? index + size : index);
    }
    return settled;
}

/* Until the host has seen them, they are kept from reading outside their table. */
static wire check_later(translator *t, size_t slot, wire given, const int64_t *sizes,
                        size_t count) {
    index_check *check = ir_allocate(t->m, 1, sizeof *check);
    if (!check)
        return given;
    *check = (index_check){t->checks, t->node->inputs[slot], given, {count}};
    memcpy(check->limits.sizes, sizes, count * sizeof *sizes);
    t->checks = check;
    wire above = binary(t, "Maximum", given, for_each_axis(t, given.t.type, sizes, count, -1, 0));
    return binary(t, "Minimum", above, for_each_axis(t, given.t.type, sizes, count, 1, -1));
}

wire index_input(translator *t, size_t slot, const int64_t *sizes, size_t count) {
    wire given = input(t, slot);
    if (given.t.known)
        return settle_constant(t, given, sizes, count);
    bool has_one_limit = true;
    for (size_t i = 1; i < count; i++)
        has_one_limit &= sizes[i] == *sizes;
    if (!has_one_limit || !given.source || given.source > t->m->inputs.count)
        return check_later(t, slot, given, sizes, count);
    index_limits *limits = &t->m->inputs.at[given.source - 1].limits;
    *limits = (index_limits){1, {limits->count ? min_int(*limits->sizes, *sizes) : *sizes}};
    return given;
}

/* For layers that take no negative index. */
static wire natural_indices(translator *t, const int64_t *sizes, size_t count) {
    wire indices = index_input(t, 1, sizes, count);
    if (indices.t.known)
        return indices;
    wire ends = for_each_axis(t, indices.t.type, sizes, count, 1, 0);
    wire is_negative = binary_with(t, "Less", indices, 0);
    return choose(t, is_negative, binary(t, "Add", indices, ends), indices);
}

static void gather(translator *t) {
    wire x = input(t, 0);
    int axis = axis_attribute(t, 0, x.t.rank);
    wire indices = index_input(t, 1, &x.t.dims[axis], 1);
    /* From the NPU 4000 on, the compiler fails on fewer than four rows of bytes. */
    if (type_in(x.t.type, TYPES_BYTE) && x.t.dims[axis] < 4)
        x = concatenate(t, axis, WIRES(x, x, x, x));
    set_output(
        t, 0,
        LAYER(t, "Gather", 8, "batch_dims=\"0\"", output_form(t, 0), x, indices, integer(t, axis)));
}

static void gather_elements(translator *t) {
    wire x = input(t, 0);
    int axis = axis_attribute(t, 0, x.t.rank);
    wire indices = natural_indices(t, &x.t.dims[axis], 1);
    /* OpenVINO wants the other axes to be of one size. */
    tensor reached = indices.t;
    reached.dims[axis] = x.t.dims[axis];
    x = slice(t, x, (int64_t[MAX_RANK]){0}, NULL, reached);
    set_output(t, 0,
               LAYER(t, "GatherElements", 6, ir_format(t->m, "axis=\"%d\"", axis),
                     output_form(t, 0), x, indices));
}

static wire index_tuples(translator *t, const int64_t *sizes) {
    tensor form = input_form(t, 1);
    return natural_indices(t, sizes, (size_t)form.dims[form.rank - 1]);
}

static void gather_nd(translator *t) {
    wire x = input(t, 0);
    int batch = (int)int_attribute(t, "batch_dims", 0);
    wire indices = index_tuples(t, x.t.dims + batch);
    set_output(t, 0,
               LAYER(t, "GatherND", 8, ir_format(t->m, "batch_dims=\"%d\"", batch),
                     output_form(t, 0), x, indices));
}

static void scatter_nd(translator *t) {
    if (!same_text(text_attribute(t, "reduction", "none"), "none"))
        DECLINE(t, "a reduction is not supported");
    wire x = input(t, 0), indices = index_tuples(t, x.t.dims), updates = input(t, 2);
    set_output(t, 0, LAYER(t, "ScatterNDUpdate", 4, NULL, x.t, x, indices, updates));
}

const rule index_rules[] = {
    {"Gather", gather, PLAIN_TYPES},
    {"GatherElements", gather_elements, PLAIN_TYPES},
    {"GatherND", gather_nd, PLAIN_TYPES},
    {"ScatterND", scatter_nd, NUMBERS},
    {0},
};

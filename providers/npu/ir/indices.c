/* Gathering and scattering. The NPU cannot report a bad index, so they are checked on the host
 * wherever it can see them. */
#include "ir/rule.h"

void limit_indices(translator *t, wire indices, int64_t size) {
    if (!indices.source || indices.source > t->m->inputs.count)
        return;
    int64_t *limit = &t->m->inputs.at[indices.source - 1].index_limit;
    *limit = *limit ? min_int(*limit, size) : size;
}

/* Input 1, counted from the front if it is a constant. Its elements index `count` axes in turn. */
static wire read_indices(translator *t, const int64_t *sizes, size_t count) {
    wire given = input(t, 1);
    if (!given.t.known) {
        int64_t largest = 0;
        for (size_t i = 0; i < count; i++)
            largest = max_int(largest, sizes[i]);
        limit_indices(t, given, largest);
        return given;
    }
    wire settled = new_constant(t, given.t);
    for (size_t i = 0; given.t.data && settled.t.data && count && i < tensor_count(&given.t); i++) {
        int64_t index = int_at(&given.t, i), size = sizes[i % count];
        if (index < -size || index >= size)
            DECLINE(t, "an index is out of range");
        set_int(&settled.t, i, index < 0 ? index + size : index);
    }
    return settled;
}

/* For layers that take no negative index. */
static wire natural_indices(translator *t, const int64_t *sizes, size_t count) {
    wire indices = read_indices(t, sizes, count);
    if (indices.t.known)
        return indices;
    wire ends = new_constant(t, FORM(indices.t.type, (int64_t)count));
    for (size_t i = 0; ends.t.data && i < count; i++)
        set_int(&ends.t, i, sizes[i]);
    wire is_negative = binary_with(t, "Less", indices, 0);
    return choose(t, is_negative, binary(t, "Add", indices, ends), indices);
}

static void gather(translator *t) {
    wire x = input(t, 0);
    int axis = axis_attribute(t, 0, x.t.rank);
    wire indices = read_indices(t, &x.t.dims[axis], 1);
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

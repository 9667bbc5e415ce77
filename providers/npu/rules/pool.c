/* Max and average pools. */
#include "ir/window.h"

/* Sets the padding after each axis so that rounding down gives ONNX's size. True if any grew. */
static bool fit_pool(translator *t, geometry *g, const tensor *x) {
    tensor y = output_form(t, 0);
    bool grew = false;
    for (int i = 0; i < g->rank; i++) {
        int64_t needed = window_extent(g, i, y.dims[i + 2]) - x->dims[i + 2] - g->before[i];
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
    tensor y = output_form(t, 0), pooled = y;
    pooled.type = x.t.type;
    x = LAYER(t, t->rule->layer, 1, window_attributes(t, g, "kernel", g->kernel, more), pooled, x);
    set_output(t, 0, convert(t, x, y.type));
}

/* Bytes are pooled as the real numbers that hold them exactly. */
static void max_pool(translator *t) {
    wire x = input(t, 0);
    geometry g = sliding_geometry(t, NULL);
    fit_pool(t, &g, &x.t);
    pool(t, type_in(x.t.type, TYPES_BYTE) ? convert(t, x, LINNET_FLOAT32) : x, &g, "");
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

const rule pool_rules[] = {
    {"AveragePool", average_pool, REALS, "AvgPool"},
    {"MaxPool", max_pool, REALS | TYPES_BYTE, "MaxPool"},
    {0},
};

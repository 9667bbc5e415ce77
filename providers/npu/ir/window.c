#include "ir/window.h"

geometry read_geometry(translator *t, const int64_t *kernel) {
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

int64_t window_extent(const geometry *g, int axis, int64_t positions) {
    return (positions - 1) * g->strides[axis] + (g->kernel[axis] - 1) * g->dilations[axis] + 1;
}

void share_padding(geometry *g, int axis, int64_t total) {
    total = max_int(total, 0);
    g->before[axis] = g->extra_after ? total / 2 : total - total / 2;
    g->after[axis] = total - g->before[axis];
}

geometry sliding_geometry(translator *t, const int64_t *kernel) {
    geometry g = read_geometry(t, kernel);
    tensor x = input_form(t, 0), y = output_form(t, 0);
    for (int i = 0; g.pads_itself && i < g.rank; i++)
        share_padding(&g, i, window_extent(&g, i, y.dims[i + 2]) - x.dims[i + 2]);
    return g;
}

const char *window_attributes(translator *t, const geometry *g, const char *key,
                              const int64_t *list, const char *more) {
    ir_model *m = t->m;
    return ir_format(m,
                     "strides=\"%s\" pads_begin=\"%s\" pads_end=\"%s\" %s=\"%s\" "
                     "auto_pad=\"explicit\"%s",
                     ir_list(m, g->strides, g->rank), ir_list(m, g->before, g->rank),
                     ir_list(m, g->after, g->rank), key, ir_list(m, list, g->rank), more);
}

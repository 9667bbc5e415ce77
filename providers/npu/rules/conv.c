/* Conv and ConvTranspose. */
#include "ir/window.h"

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
                   window_attributes(t, g, "dilations", g->dilations, more), output_form(t, 0), x,
                   weights);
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
        int64_t spare = window_extent(&g, i, x.dims[i + 2]) - y.dims[i + 2];
        if (g.pads_itself)
            share_padding(&g, i, spare + extra.at[i]);
        g.after[i] = max_int(spare - g.before[i], 0);
        extra.at[i] = max_int(g.before[i] - spare, 0);
    }
    convolve(t, &g, "ConvolutionBackpropData", "GroupConvolutionBackpropData",
             ir_format(t->m, " output_padding=\"%s\"", ir_list(t->m, extra.at, g.rank)));
}

const rule conv_rules[] = {
    {"Conv", convolution, REALS},
    {"ConvTranspose", transposed_convolution, REALS},
    {0},
};

/* Pools over a sliding window. */
#include "ops/window.h"

#include <math.h>

linnet_status *infer_pool(op_call *c) {
    window w;
    TRY(window_of(c, NULL, &w));
    for (size_t i = 0; i < c->node->output_count; i++)
        if (c->out[i])
            window_result(c, &w, w.channels, c->out[i]);
    return NULL;
}

static size_t column_major(const window *w, size_t position) {
    size_t flipped = 0;
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        size_t size = max_size((size_t)w->axes[axis].in, 1);
        flipped = flipped * size + position % size;
        position /= size;
    }
    return flipped;
}

static linnet_status *run_max_pool(const op_call *c) {
    window w;
    TRY(window_of(c, NULL, &w));
    window_volumes v = window_volumes_of(&w);
    for (size_t i = 0, count = tensor_count(c->out[0]); i < count; i++) {
        size_t plane = i / v.out * v.in, place = 0;
        double best = -INFINITY;
        window_cursor at;
        for (window_seek(&w, i % v.out, &at); window_next(&w, &at);) {
            double x = real_at(c->in[0], plane + at.input);
            if (at.left + 1 < at.count && !(x > best || isnan(x)))
                continue;
            best = x;
            place = at.input;
        }
        set_real(c->out[0], i, best);
        if (((const window_params *)c->params)->storage_order)
            place = column_major(&w, place);
        if (c->out[1])
            set_int(c->out[1], i, (int64_t)(plane + place));
    }
    return NULL;
}

static linnet_status *run_average_pool(const op_call *c) {
    window w;
    TRY(window_of(c, NULL, &w));
    window_volumes v = window_volumes_of(&w);
    for (size_t i = 0, count = tensor_count(c->out[0]); i < count; i++) {
        double total = 0;
        window_cursor at;
        for (window_seek(&w, i % v.out, &at); window_next(&w, &at);)
            total += real_at(c->in[0], i / v.out * v.in + at.input);
        set_real(c->out[0], i,
                 total / (double)window_divisor(
                             &w, &at, ((const window_params *)c->params)->count_include_pad));
    }
    return NULL;
}

#define POOL_PARAMS(own)                                                                           \
    OP_ANY_RANK, .check = window_check,                                                            \
                 PARAMS(window_params, WINDOW_ATTRIBUTES, INT_OR(window_params, ceil_mode, 0),     \
                        INT_OR(window_params, own, 0))

const op pool_ops[] = {
    {"AveragePool", 7, "T>T", TYPES_FLOAT, infer_pool, run_average_pool,
     POOL_PARAMS(count_include_pad)},
    {"MaxPool", 1, "T>T?i", TYPES_FLOAT | TYPE_BIT(LINNET_INT8) | TYPE_BIT(LINNET_UINT8),
     infer_pool, run_max_pool, POOL_PARAMS(storage_order)},
    {0},
};

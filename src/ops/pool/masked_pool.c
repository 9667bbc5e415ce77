/* MaxpoolWithMask. It has no specification, so its meaning is that of ONNX Runtime's kernel. */
#include "ops/common.h"
#include "ops/expect_shape.h"
#include "ops/window.h"

#include <float.h>

static linnet_status *infer_masked_pool(op_call *c) {
    const tensor *mask = c->in[1];
    TRY(infer_pool(c));
    TRY(op_expect_rank(mask, c->in[0]->rank, c->in[0]->rank));
    tensor like = *c->in[0];
    memcpy(like.dims, mask->dims, 2 * sizeof(dim));
    return require_shape(mask, "the mask", like);
}

/* A zero in the mask ends the window's row, except at the very start of an image or a volume. */
static double largest_unmasked(const op_call *c, const window *w, size_t first, size_t mask_first,
                               size_t position) {
    double best = -FLT_MAX;
    bool ended = false;
    window_cursor at;
    window_seek(w, position, &at);
    size_t row = (size_t)(at.taps[WINDOW_AXES - 1].end - at.taps[WINDOW_AXES - 1].begin);
    for (size_t i = 0; window_next(w, &at) && !stop_due_at(i, 8); i++) {
        ended = (ended && i % row) ||
                ((at.input || w->rank == 1) && !index_at(c->in[1], mask_first + at.input));
        best = ended ? best : fmax(best, float_at(c->in[0], first + at.input));
    }
    return best;
}

static linnet_status *run_masked_pool(const op_call *c) {
    window w;
    TRY(window_of(c, NULL, &w));
    window_volumes v = window_volumes_of(&w);
    size_t masks = tensor_span(c->in[1], 0, 2);
    if (!masks)
        return INVALID("the mask is empty");
    for (size_t i = 0, count = tensor_count(c->out[0]); i < count && !stop_due_at(i, v.kernel);
         i++) {
        size_t first = i / v.out * v.in;
        set_number(c->out[0], i, largest_unmasked(c, &w, first, first % masks, i % v.out));
    }
    return NULL;
}

const op *const masked_pool_ops[] = {
    OP(MaxpoolWithMask, 1, "TI>T", TYPE_BIT(LINNET_FLOAT32), infer_masked_pool, run_masked_pool,
       .check = window_check, MICROSOFT,
       PARAMS(window_params, WINDOW_ATTRIBUTES, IGNORED(storage_order))),
    NULL,
};

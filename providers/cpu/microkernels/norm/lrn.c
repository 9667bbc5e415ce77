/* Local response normalisation. */
#include "cpu/microkernels/norm/norm.h"
#include "cpu/microkernels/vector.h"

INLINE vec window_base(lrn_window w, size_t at, size_t lanes) {
    vec squares = vec_of(0);
    for (size_t tap = 0; tap < w.taps; tap++) {
        vec v = vec_load_some(w.first + tap * w.step + at, lanes);
        squares = vec_fma(v, v, squares);
    }
    return vec_fma(squares, vec_of(w.scale), vec_of(w.bias));
}

static void bases_kernel(const lrn_window *from, float *y, size_t count) {
    const lrn_window w = *from;
    for (size_t at = 0; at < count; at += LANES)
        vec_store_some(y + at, window_base(w, at, count - at), count - at);
}

static void three_quarters_kernel(const lrn_window *from, float *y, const float *x, size_t count) {
    const lrn_window w = *from;
    for (size_t at = 0; at < count; at += LANES) {
        vec root = vec_sqrt(window_base(w, at, count - at));
        vec_store_some(y + at, vec_load_some(x + at, count - at) / (root * vec_sqrt(root)),
                       count - at);
    }
}

const lrn_config ISA_SYMBOL(lrn_config) = {bases_kernel, three_quarters_kernel};

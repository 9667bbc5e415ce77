/* Layer and RMS normalisation of rows. */
#include "cpu/microkernels/norm/norm.h"
#include "cpu/microkernels/reduce/sum.h"

INLINE void scale_vector(row_norm norm, float *y, const float *x, size_t at, size_t lanes,
                         float mean, float factor) {
    vec v = (vec_load_some(x + at, lanes) - mean) * factor;
    if (norm.scale)
        v *= vec_load_some(norm.scale + at, lanes);
    vec_store_some(y + at, norm.bias ? v + vec_load_some(norm.bias + at, lanes) : v, lanes);
}

INLINE void scale_row(row_norm norm, float *y, const float *x, size_t count, float mean,
                      float factor) {
    size_t at = 0;
    for (; at + (size_t)4 * LANES <= count; at += (size_t)4 * LANES)
        FOR_UNROLLED (size_t i = 0; i < 4; i++)
            scale_vector(norm, y, x, at + i * LANES, LANES, mean, factor);
    for (; at < count; at += LANES)
        scale_vector(norm, y, x, at, count - at, mean, factor);
}

/* Each stage waits long for the one before, so several short rows go through it together. */
static void normalize_kernel(const row_norm *norm, float *y, const float *x, size_t rows,
                             size_t count) {
    enum { BATCH_FLOATS = 2048 };
    size_t most = min_size(BATCH_FLOATS / count + 1, LANES);
    double share = 1 / (double)count;
    for (size_t batch; rows; rows -= batch, x += batch * count, y += batch * count) {
        float means[LANES] = {0}, factors[LANES] = {0};
        batch = min_size(rows, most);
        /* Summing distances from the first element keeps a large common offset out of the sum. */
        for (size_t i = 0; norm->centred && i < batch; i++)
            means[i] = (float)(x[i * count] +
                               sum_around(x + i * count, count, x[i * count], false) * share);
        for (size_t i = 0; i < batch; i++)
            factors[i] = (float)(sum_around(x + i * count, count, means[i], true) * share);
        vec_store(factors, 1.0f / vec_sqrt(vec_load(factors) + norm->epsilon));
        for (size_t i = 0; i < batch; i++)
            scale_row(*norm, y + i * count, x + i * count, count, means[i], factors[i]);
    }
}

const norm_config ISA_SYMBOL(norm_config) = {normalize_kernel};

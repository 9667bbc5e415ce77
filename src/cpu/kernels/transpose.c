#include "cpu/kernels/vector.h"

enum { BLOCK = 8 };

INLINE void transpose_plainly(float *y, size_t y_stride, const char *x, size_t x_stride,
                              size_t rows, size_t columns) {
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            memcpy(y + j * y_stride + i, x + (i * x_stride + j) * sizeof(float), sizeof(float));
}

#if defined(KERNELS_AVX2) || defined(KERNELS_AVX512)

/* Loading rows i and i + 4 into one register's halves saves the shuffles across them. */
INLINE void transpose_block(float *y, size_t y_stride, const char *x, size_t x_stride) {
    FOR_UNROLLED (size_t half = 0; half < BLOCK; half += 4) {
        __m256 r[4];
        FOR_UNROLLED (size_t i = 0; i < 4; i++) {
            const char *low = x + (i * x_stride + half) * sizeof(float),
                       *high = low + 4 * x_stride * sizeof(float);
            r[i] = _mm256_castsi256_ps(
                _mm256_loadu2_m128i((const __m128i_u *)high, (const __m128i_u *)low));
        }
        __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpacklo_ps(r[2], r[3]);
        __m256 c = _mm256_unpackhi_ps(r[0], r[1]), d = _mm256_unpackhi_ps(r[2], r[3]);
        _mm256_storeu_ps(y + half * y_stride, _mm256_shuffle_ps(a, b, 0x44));
        _mm256_storeu_ps(y + (half + 1) * y_stride, _mm256_shuffle_ps(a, b, 0xee));
        _mm256_storeu_ps(y + (half + 2) * y_stride, _mm256_shuffle_ps(c, d, 0x44));
        _mm256_storeu_ps(y + (half + 3) * y_stride, _mm256_shuffle_ps(c, d, 0xee));
    }
}

#else

INLINE void transpose_block(float *y, size_t y_stride, const char *x, size_t x_stride) {
    transpose_plainly(y, y_stride, x, x_stride, BLOCK, BLOCK);
}

#endif

void transpose_kernel(float *y, size_t y_stride, const void *x, size_t x_stride, size_t rows,
                      size_t columns) {
    /* A band of columns at a time, so that the rows being written stay in the cache. */
    enum { BAND = 64 };
    for (size_t band = 0; band < columns; band += BAND) {
        size_t end = min_size(band + BAND, columns);
        for (size_t i = 0; i < rows; i += BLOCK) {
            const char *from = (const char *)x + i * x_stride * sizeof(float);
            size_t j = band;
            for (; i + BLOCK <= rows && j + BLOCK <= end; j += BLOCK)
                transpose_block(y + j * y_stride + i, y_stride, from + j * sizeof(float), x_stride);
            if (j < end)
                transpose_plainly(y + j * y_stride + i, y_stride, from + j * sizeof(float),
                                  x_stride, min_size(BLOCK, rows - i), end - j);
        }
    }
}

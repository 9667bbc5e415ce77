#include "cpu/microkernels/movement/movement.h"
#include "cpu/microkernels/vector.h"
#include "ops/built.h"

#ifdef KERNELS_AVX512

enum { BLOCK = LANES, HAS_SLOW_EDGES = false };

INLINE void interleave(vec r[BLOCK], size_t distance, size_t round) {
    FOR_UNROLLED (size_t i = 0; i < BLOCK; i++) {
        if (i & distance)
            continue;
        vec a = r[i], b = r[i + distance];
        r[i] = round == 0   ? _mm512_unpacklo_ps(a, b)
               : round == 1 ? _mm512_shuffle_ps(a, b, 0x44)
                            : _mm512_shuffle_f32x4(a, b, 0x88);
        r[i + distance] = round == 0   ? _mm512_unpackhi_ps(a, b)
                          : round == 1 ? _mm512_shuffle_ps(a, b, 0xee)
                                       : _mm512_shuffle_f32x4(a, b, 0xdd);
    }
}

/* Whole cache lines in and out, so that no stride makes them evict one another half used. */
INLINE void transpose_edge(float *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                           size_t columns) {
    vec r[BLOCK];
    FOR_UNROLLED (size_t i = 0; i < BLOCK; i++)
        r[i] = i < rows ? vec_load_some((const void *)(x + i * x_stride * sizeof(float)), columns)
                        : vec_of(0);
    FOR_UNROLLED (size_t round = 0; round < 4; round++)
        interleave(r, (size_t)1 << round, round);
    /* The first two rounds leave the middle two of each four rows swapped. */
    FOR_UNROLLED (size_t j = 0; j < BLOCK; j++)
        if (j < columns)
            vec_store_some(y + j * y_stride, r[(j & 12) | (j & 1) << 1 | (j & 2) >> 1], rows);
}

#else

enum { BLOCK = 8, HAS_SLOW_EDGES = true };

INLINE void transpose_edge(float *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                           size_t columns) {
    for (size_t i = 0; i < rows; i++)
        for (size_t j = 0; j < columns; j++)
            memcpy(y + j * y_stride + i, x + (i * x_stride + j) * sizeof(float), sizeof(float));
}

#endif

#ifdef KERNELS_AVX2

/* Loading rows i and i + 4 into one register's halves saves the shuffles across them. */
INLINE void transpose_four_columns(float *y, size_t y_stride, const char *x, size_t x_stride) {
    __m256 r[4];
    FOR_UNROLLED (size_t i = 0; i < 4; i++) {
        const char *low = x + i * x_stride * sizeof(float),
                   *high = low + 4 * x_stride * sizeof(float);
        r[i] = _mm256_castsi256_ps(
            _mm256_loadu2_m128i((const __m128i_u *)high, (const __m128i_u *)low));
    }
    __m256 a = _mm256_unpacklo_ps(r[0], r[1]), b = _mm256_unpacklo_ps(r[2], r[3]);
    __m256 c = _mm256_unpackhi_ps(r[0], r[1]), d = _mm256_unpackhi_ps(r[2], r[3]);
    _mm256_storeu_ps(y, _mm256_shuffle_ps(a, b, 0x44));
    _mm256_storeu_ps(y + y_stride, _mm256_shuffle_ps(a, b, 0xee));
    _mm256_storeu_ps(y + 2 * y_stride, _mm256_shuffle_ps(c, d, 0x44));
    _mm256_storeu_ps(y + 3 * y_stride, _mm256_shuffle_ps(c, d, 0xee));
}

INLINE void transpose_block(float *y, size_t y_stride, const char *x, size_t x_stride) {
    transpose_four_columns(y, y_stride, x, x_stride);
    transpose_four_columns(y + 4 * y_stride, y_stride, x + 4 * sizeof(float), x_stride);
}

/* The same for dense rows of two or three. Each half of the registers has four rows. */
INLINE void transpose_dense(float *y, size_t y_stride, const char *x, size_t columns) {
    const __m128i_u *halves = (const __m128i_u *)x;
    __m256 r[3];
    FOR_UNROLLED (size_t i = 0; i < columns; i++)
        r[i] = _mm256_castsi256_ps(_mm256_loadu2_m128i(halves + columns + i, halves + i));
    if (columns == 2) {
        _mm256_storeu_ps(y, _mm256_shuffle_ps(r[0], r[1], 0x88));
        _mm256_storeu_ps(y + y_stride, _mm256_shuffle_ps(r[0], r[1], 0xdd));
        return;
    }
    /* Columns 1 and 2 of the first two rows, and columns 0 and 1 of the last two. */
    __m256 first = _mm256_shuffle_ps(r[0], r[1], 0x49), last = _mm256_shuffle_ps(r[1], r[2], 0x9e);
    _mm256_storeu_ps(y, _mm256_shuffle_ps(r[0], last, 0x8c));
    _mm256_storeu_ps(y + y_stride, _mm256_shuffle_ps(first, last, 0xd8));
    _mm256_storeu_ps(y + 2 * y_stride, _mm256_shuffle_ps(first, r[2], 0xcd));
}

/* For 2 to 4 columns. The last block may overlap the one before it. */
static void transpose_few_columns(float *y, size_t y_stride, const char *x, size_t x_stride,
                                  size_t rows, size_t columns) {
    for (size_t next = 0; next < rows; next += BLOCK) {
        size_t i = min_size(next, rows - BLOCK);
        const char *from = x + i * x_stride * sizeof(float);
        if (columns == 4)
            transpose_four_columns(y + i, y_stride, from, x_stride);
        else if (columns == 3)
            transpose_dense(y + i, y_stride, from, 3);
        else
            transpose_dense(y + i, y_stride, from, 2);
    }
}

#else

INLINE void transpose_block(float *y, size_t y_stride, const char *x, size_t x_stride) {
    transpose_edge(y, y_stride, x, x_stride, BLOCK, BLOCK);
}

#endif

/* A band of columns at a time, so that the rows being written stay in the cache. */
enum { BAND = 64 };

/* Rows this far apart share a set of the cache, and would evict one another half written. */
enum { CROWDING_FLOATS = 512 };

/* Goes through a buffer, to read and write whole cache lines. Sides are at least one line. */
static void transpose_by_lines(float *y, size_t y_stride, const char *x, size_t x_stride,
                               size_t rows, size_t columns) {
    float square[LINE_FLOATS][LINE_FLOATS];
    for (size_t band = 0; band < columns; band += BAND)
        for (size_t top = 0; top < rows; top += LINE_FLOATS)
            for (size_t left = band; left < min_size(band + BAND, columns); left += LINE_FLOATS) {
                size_t i = min_size(top, rows - LINE_FLOATS),
                       j = min_size(left, columns - LINE_FLOATS);
                for (size_t r = 0; r < LINE_FLOATS; r += BLOCK)
                    for (size_t c = 0; c < LINE_FLOATS; c += BLOCK)
                        transpose_block(&square[c][r], LINE_FLOATS,
                                        x + ((i + r) * x_stride + j + c) * sizeof(float), x_stride);
                for (size_t c = 0; c < LINE_FLOATS; c++)
                    FOR_UNROLLED (size_t at = 0; at < LINE_FLOATS; at += LANES)
                        vec_store(y + (j + c) * y_stride + i + at, vec_load(&square[c][at]));
            }
}

static void transpose_kernel(float *y, size_t y_stride, const void *x, size_t x_stride, size_t rows,
                             size_t columns) {
#ifdef KERNELS_AVX2
    if (IS_BUILT(Cast_tuned) && rows >= BLOCK &&
        (columns == 4 || ((columns == 2 || columns == 3) && x_stride == columns))) {
        transpose_few_columns(y, y_stride, x, x_stride, rows, columns);
        return;
    }
#endif
    if (IS_BUILT(Cast_tuned) && min_size(rows, columns) <= MOST_INTERLEAVED &&
        ISA_SYMBOL(interleave_config)
            .transpose(y, y_stride, x, x_stride, rows, columns, sizeof(float)))
        return;
    if (BLOCK < (size_t)LINE_FLOATS && y_stride % CROWDING_FLOATS == 0 &&
        min_size(rows, columns) >= LINE_FLOATS) {
        transpose_by_lines(y, y_stride, x, x_stride, rows, columns);
        return;
    }
    for (size_t band = 0; band < columns; band += BAND) {
        size_t end = min_size(band + BAND, columns);
        for (size_t i = 0; i < rows; i += BLOCK) {
            /* The last block may overlap the one before it. */
            if (HAS_SLOW_EDGES && rows >= BLOCK)
                i = min_size(i, rows - BLOCK);
            const char *from = (const char *)x + i * x_stride * sizeof(float);
            size_t j = band;
            for (; i + BLOCK <= rows && j + BLOCK <= end; j += BLOCK)
                transpose_block(y + j * y_stride + i, y_stride, from + j * sizeof(float), x_stride);
            if (HAS_SLOW_EDGES && j < end && rows >= BLOCK && end >= BLOCK) {
                j = end - BLOCK;
                transpose_block(y + j * y_stride + i, y_stride, from + j * sizeof(float), x_stride);
                continue;
            }
            for (; j < end; j += BLOCK)
                transpose_edge(y + j * y_stride + i, y_stride, from + j * sizeof(float), x_stride,
                               min_size(BLOCK, rows - i), min_size(BLOCK, end - j));
        }
    }
}

const transpose_config ISA_SYMBOL(transpose_config) = {transpose_kernel};

/* A vector of floats for the instruction set that this file is being compiled for. Arithmetic and
 * comparisons use the compiler's own operators; each set's header supplies the rest. */
#ifndef LINNET_CPU_MICROKERNELS_VECTOR_H
#define LINNET_CPU_MICROKERNELS_VECTOR_H

#include "cpu/microkernels/microkernels.h"

#include <math.h>
#include <string.h>

/* Kernels are written as loops with constant bounds, which these turn into registers. With a
 * sanitizer's checks on every access that would take minutes to compile. */
#ifdef SANITIZED
#define INLINE static inline
#define FOR_UNROLLED for
#elif defined(__clang__)
/* Given a count, Clang would unroll by that count before it has inlined the real bound. */
#define INLINE static inline __attribute__((always_inline))
#define FOR_UNROLLED _Pragma("clang loop unroll(full)") for
#else
#define INLINE static inline __attribute__((always_inline))
#define FOR_UNROLLED _Pragma("GCC unroll 32") for
#endif

#if defined(KERNELS_AVX512)
#include "cpu/microkernels/vector_avx512.h"
#elif defined(KERNELS_AVX2)
#include "cpu/microkernels/vector_avx2.h"
#elif defined(KERNELS_NEON)
#include "cpu/microkernels/vector_neon.h"
#else
#include "cpu/microkernels/vector_portable.h"
#endif

typedef uint32_t vec_bits __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_load(const void *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void vec_store(float *to, vec v) {
    memcpy(to, &v, sizeof v);
}

/* These take the first `count` lanes, or all if there are that many. The rest load as 0. */
INLINE vec vec_load_some(const float *from, size_t count) {
    return count >= LANES ? vec_load(from) : vec_load_part(from, count);
}

INLINE void vec_store_some(float *to, vec v, size_t count) {
    if (count >= LANES)
        vec_store(to, v);
    else
        vec_store_part(to, v, count);
}

INLINE vec vec_abs(vec v) {
    return (vec)((vec_bits)v & 0x7fffffffu);
}
/* For a `size` that is not negative. */
INLINE vec vec_with_sign(vec size, vec sign) {
    return (vec)((vec_bits)size | ((vec_bits)sign & 0x80000000u));
}

/* NaN passes through. */
INLINE vec vec_clamp(vec v, float low, float high) {
    return vec_min(vec_of(high), vec_max(vec_of(low), v));
}

/* Unlike vec_max, NaN on either side gives NaN. */
INLINE vec vec_max_or_nan(vec a, vec b) {
    return vec_if_nan(a, a, vec_max(a, b));
}

/* `v` in the first `count` lanes and `other` in the rest. */
INLINE vec vec_keep(vec v, size_t count, float other) {
    static const float lane[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return count >= LANES ? v : vec_if_less(vec_load(lane), vec_of((float)count), v, vec_of(other));
}

/* Several sets are linked together, so each gives its kernels names of its own. */
#define gemm_kernel WITH_SUFFIX(gemm_kernel)
#define gemm_pairs_kernel WITH_SUFFIX(gemm_pairs_kernel)
#define pair_up_kernel WITH_SUFFIX(pair_up_kernel)
#define pair_rows_kernel WITH_SUFFIX(pair_rows_kernel)
#define depthwise_kernel WITH_SUFFIX(depthwise_kernel)
#define dots_kernel WITH_SUFFIX(dots_kernel)
#define winograd_weights_kernel WITH_SUFFIX(winograd_weights_kernel)
#define winograd_energies_kernel WITH_SUFFIX(winograd_energies_kernel)
#define winograd_input_kernel WITH_SUFFIX(winograd_input_kernel)
#define winograd_output_kernel WITH_SUFFIX(winograd_output_kernel)
#define activate_kernel WITH_SUFFIX(activate_kernel)
#define binary_kernel WITH_SUFFIX(binary_kernel)
#define binary_rows_kernel WITH_SUFFIX(binary_rows_kernel)
#define add_weighted_kernel WITH_SUFFIX(add_weighted_kernel)
#define mask_to_bias_kernel WITH_SUFFIX(mask_to_bias_kernel)
#define softmax_kernel WITH_SUFFIX(softmax_kernel)
#define softmax_columns_kernel WITH_SUFFIX(softmax_columns_kernel)
#define normalize_kernel WITH_SUFFIX(normalize_kernel)
#define sum_kernel WITH_SUFFIX(sum_kernel)
#define pool_kernel WITH_SUFFIX(pool_kernel)
#define transpose_kernel WITH_SUFFIX(transpose_kernel)
#define function_kernel WITH_SUFFIX(function_kernel)
#define find_loop_kernel WITH_SUFFIX(find_loop_kernel)
#define select_kernel WITH_SUFFIX(select_kernel)
#define cast_kernel WITH_SUFFIX(cast_kernel)
#define multiply_kernel WITH_SUFFIX(multiply_kernel)

void gemm_kernel(const gemm_strip *strip);
void gemm_pairs_kernel(const gemm_strip *strip);
void pair_up_kernel(float *y, const float *x, size_t count);
void pair_rows_kernel(float *y, const float *first, const float *second, size_t count);
void depthwise_kernel(const depthwise_row *row);
void dots_kernel(const dot_strip *strip);
void winograd_weights_kernel(size_t size, float *out, size_t out_stride, const float *in,
                             size_t in_stride, size_t count);
void winograd_energies_kernel(const winograd_tile *tile, float *energies);
void winograd_input_kernel(const winograd_tile *tile);
void winograd_output_kernel(const winograd_tile *tile);
void activate_kernel(const activation *a, float *y, const float *x, size_t rows, size_t columns,
                     size_t stride);
void binary_kernel(binary_kind kind, float *y, const float *a, size_t a_step, const float *b,
                   size_t b_step, size_t count);
void binary_rows_kernel(binary_kind kind, float *y, const float *a, const float *b, size_t rows,
                        size_t columns);
void add_weighted_kernel(float *y, size_t y_stride, const float *x, const float *weights,
                         size_t rows, size_t columns);
void mask_to_bias_kernel(float *y, const uint8_t *mask, size_t count);
float softmax_kernel(float *y, const float *x, float scale, const float *bias, size_t count);
void softmax_columns_kernel(float *y, const float *x, size_t rows, size_t columns, size_t stride);
void normalize_kernel(const row_norm *norm, float *y, const float *x, size_t rows, size_t count);
float sum_kernel(const float *x, size_t count);
void pool_kernel(const pixel_box *box, float *y);
void transpose_kernel(float *y, size_t y_stride, const void *x, size_t x_stride, size_t rows,
                      size_t columns);
void function_kernel(const float_function *f, float *y, const float *x, size_t count);
typed_loop *find_loop_kernel(typed_kind kind, linnet_type type);
void select_kernel(size_t size, void *y, const uint8_t *condition, const void *a, const void *b,
                   size_t count);
bool cast_kernel(linnet_type to, void *y, linnet_type from, const void *x, size_t count);
void multiply_kernel(const typed_product *p);

#endif

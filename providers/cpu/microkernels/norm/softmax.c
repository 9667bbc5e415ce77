/* Softmax along rows, and down columns. */
#include "cpu/microkernels/maths.h"
#include "cpu/microkernels/norm/norm.h"
#include "cpu/microkernels/reduce/sum.h"

INLINE vec scaled_score(const float *x, float scale, const float *bias, size_t at, size_t lanes) {
    vec score = vec_load_some(x + at, lanes) * scale;
    return bias ? score + vec_load_some(bias + at, lanes) : score;
}

static float softmax_kernel(float *y, const float *x, float scale, const float *bias,
                            size_t count) {
    size_t whole = count / LANES * LANES, rest = count - whole;
    vec top = vec_of(-INFINITY), last = top;
    bool rescales = bias || scale != 1;
    const float *scores = rescales ? y : x;
    size_t unscaled = rescales ? 0 : whole;
#pragma GCC unroll 4
    for (size_t at = 0; at < unscaled; at += LANES)
        top = vec_max(vec_load(x + at), top);
    for (size_t at = 0; rescales && at < whole; at += LANES) {
        vec score = scaled_score(x, scale, bias, at, LANES);
        vec_store(y + at, score);
        top = vec_max(score, top);
    }
    if (rest)
        last = vec_keep(scaled_score(x, scale, bias, whole, rest), rest, -INFINITY);
    float largest = vec_largest(vec_max(last, top)), shift = largest == -INFINITY ? 0 : largest,
          total = 0;
    for (size_t block = 0; block < whole; block += SUM_BLOCK) {
        vec sums = vec_of(0);
        size_t at = block, end = min_size(block + SUM_BLOCK, whole);
        for (; at + (size_t)CHAINS * LANES <= end; at += (size_t)CHAINS * LANES) {
            vec weights[CHAINS];
            FOR_UNROLLED (size_t v = 0; v < CHAINS; v++)
                weights[v] = vec_load(scores + at + v * LANES) - shift;
            /* The next row's first pass has no arithmetic to hide its misses behind. */
            for (size_t line = 0; line < (size_t)CHAINS * LANES; line += LINE_FLOATS) {
                __builtin_prefetch(x + count + at + line);
                __builtin_prefetch(y + count + at + line);
            }
            exp_negative_each(weights, CHAINS);
            FOR_UNROLLED (size_t v = 0; v < CHAINS; v++) {
                vec_store(y + at + v * LANES, weights[v]);
                sums += weights[v];
            }
        }
        for (; at < end; at += LANES) {
            vec weight = vec_exp_negative(vec_load(scores + at) - shift);
            vec_store(y + at, weight);
            sums += weight;
        }
        total += vec_total(sums);
    }
    if (rest) {
        last = vec_exp_negative(last - shift);
        total += vec_total(last);
    }
    float factor = 1 / total;
#pragma GCC unroll 4
    for (size_t at = 0; at < whole; at += LANES)
        vec_store(y + at, vec_load(y + at) * factor);
    if (rest)
        vec_store_part(y + whole, last * factor, rest);
    return isnan(total) ? total : largest;
}

static void softmax_columns_kernel(float *y, const float *x, size_t rows, size_t columns,
                                   size_t stride) {
    for (size_t column = 0; column < columns; column += LANES) {
        size_t lanes = columns - column, end = column + rows * stride;
        vec top = vec_of(-INFINITY), total = vec_of(0);
        for (size_t at = column; at < end; at += stride)
            top = vec_max(vec_load_some(x + at, lanes), top);
        for (size_t at = column; at < end;) {
            vec sums = vec_of(0);
            for (size_t stop = min_size(at + SUM_BLOCK * stride, end); at < stop; at += stride) {
                vec weight = vec_exp_negative(vec_load_some(x + at, lanes) - top);
                vec_store_some(y + at, weight, lanes);
                sums += weight;
            }
            total += sums;
        }
        vec factor = 1.0f / total;
        for (size_t at = column; at < end; at += stride)
            vec_store_some(y + at, vec_load_some(y + at, lanes) * factor, lanes);
    }
}

const softmax_config ISA_SYMBOL(softmax_config) = {softmax_kernel, softmax_columns_kernel};

/* Kernels that reduce along a row or over pixels: softmax, normalisation, sums and pools. */
#include "cpu/microkernels/maths.h"

/* Long sums go by blocks, which keeps their rounding error near that of a short one. */
enum { SUM_BLOCK = 1024 };

INLINE vec scaled_score(const float *x, float scale, const float *bias, size_t at, size_t lanes) {
    vec score = vec_load_some(x + at, lanes) * scale;
    return bias ? score + vec_load_some(bias + at, lanes) : score;
}

float softmax_kernel(float *y, const float *x, float scale, const float *bias, size_t count) {
    size_t whole = count / LANES * LANES, rest = count - whole;
    vec top = vec_of(-INFINITY), last = top;
    for (size_t at = 0; at < whole; at += LANES) {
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
        for (size_t at = block, end = min_size(block + SUM_BLOCK, whole); at < end; at += LANES) {
            vec weight = vec_exp_negative(vec_load(y + at) - shift);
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
    for (size_t at = 0; at < whole; at += LANES)
        vec_store(y + at, vec_load(y + at) * factor);
    if (rest)
        vec_store_part(y + whole, last * factor, rest);
    return isnan(total) ? total : largest;
}

void softmax_columns_kernel(float *y, const float *x, size_t rows, size_t columns, size_t stride) {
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

INLINE vec add_distance(vec sum, vec distance, bool squared) {
    return squared ? vec_fma(distance, distance, sum) : sum + distance;
}

/* The sum of x - centre, or of its squares. */
INLINE double sum_around(const float *x, size_t count, float centre, bool squared) {
    double total = 0;
    for (size_t at = 0; at < count;) {
        size_t end = min_size(at + SUM_BLOCK, count);
        vec sums[4] = {vec_of(0), vec_of(0), vec_of(0), vec_of(0)};
        for (; at + 4 * LANES <= end; at += 4 * LANES)
            FOR_UNROLLED (size_t i = 0; i < 4; i++)
                sums[i] = add_distance(sums[i], vec_load(x + at + i * LANES) - centre, squared);
        for (; at < end; at += LANES)
            sums[0] = add_distance(
                sums[0], vec_keep(vec_load_some(x + at, end - at) - centre, end - at, 0), squared);
        total += vec_total((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return total;
}

float sum_kernel(const float *x, size_t count) {
    return (float)sum_around(x, count, 0, false);
}

INLINE void scale_row(const row_norm *norm, float *y, const float *x, size_t count, float mean,
                      float factor) {
    const float *scale = norm->scale, *bias = norm->bias;
    for (size_t at = 0; at < count; at += LANES) {
        size_t lanes = count - at;
        vec v = (vec_load_some(x + at, lanes) - mean) * factor;
        if (scale)
            v *= vec_load_some(scale + at, lanes);
        vec_store_some(y + at, bias ? v + vec_load_some(bias + at, lanes) : v, lanes);
    }
}

/* Each stage waits long for the one before, so several short rows go through it together. */
void normalize_kernel(const row_norm *norm, float *y, const float *x, size_t rows, size_t count) {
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
            scale_row(norm, y + i * count, x + i * count, count, means[i], factors[i]);
    }
}

enum { POOL_VECTORS = 4 };

INLINE void pool_line(const pixel_box *box, const float *x, vec *totals, size_t vectors,
                      size_t lanes, bool largest) {
    vec sums[POOL_VECTORS] = {0};
    for (size_t i = 0; i < box->counts[2]; i++, x += box->strides[2]) {
        FOR_UNROLLED (size_t v = 0; v < vectors; v++) {
            if (largest)
                totals[v] = vec_max_or_nan(vec_load_some(x + v * LANES, lanes), totals[v]);
            else
                sums[v] += vec_load_some(x + v * LANES, lanes);
        }
    }
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        totals[v] = largest ? totals[v] : totals[v] + sums[v];
}

INLINE void pool_channels(const pixel_box *box, float *y, size_t channel, size_t vectors,
                          size_t lanes, bool largest) {
    vec totals[POOL_VECTORS];
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        totals[v] = vec_of(largest ? -INFINITY : 0);
    for (size_t i = 0; i < box->counts[0]; i++)
        for (size_t j = 0; j < box->counts[1]; j++)
            pool_line(box, box->first + i * box->strides[0] + j * box->strides[1] + channel, totals,
                      vectors, lanes, largest);
    FOR_UNROLLED (size_t v = 0; v < vectors; v++)
        vec_store_some(y + channel + v * LANES, largest ? totals[v] : totals[v] * box->scale,
                       lanes);
}

INLINE void pool_all(const pixel_box *box, float *y, bool largest) {
    size_t channel = 0, group = (size_t)POOL_VECTORS * LANES;
    for (; channel + group <= box->channels; channel += group)
        pool_channels(box, y, channel, POOL_VECTORS, LANES, largest);
    if (channel + group / 2 <= box->channels) {
        pool_channels(box, y, channel, POOL_VECTORS / 2, LANES, largest);
        channel += group / 2;
    }
    for (; channel < box->channels; channel += LANES)
        pool_channels(box, y, channel, 1, box->channels - channel, largest);
}

/* Sums the two halves of any long axis apart, for one vector of channels. */
static vec sum_by_halves(const pixel_box *box, size_t axis) {
    if (axis == WINDOW_AXES) {
        float sums[LANES] = {0};
        pool_channels(box, sums, 0, 1, box->channels, false);
        return vec_load(sums);
    }
    if (box->counts[axis] <= SUM_BLOCK)
        return sum_by_halves(box, axis + 1);
    pixel_box front = *box, back = *box;
    front.counts[axis] /= 2;
    back.counts[axis] -= front.counts[axis];
    back.first += front.counts[axis] * box->strides[axis];
    return sum_by_halves(&front, axis) + sum_by_halves(&back, axis);
}

static void sum_long_box(pixel_box box, float *y) {
    const float *first = box.first;
    for (size_t channel = 0, count = box.channels; channel < count; channel += LANES) {
        box.first = first + channel;
        box.channels = count - channel;
        vec_store_some(y + channel, sum_by_halves(&box, 0), box.channels);
    }
}

void pool_kernel(const pixel_box *box, float *y) {
    pixel_box one = *box;
    bool is_long = max_size(one.counts[0] * one.counts[1], one.counts[2]) > SUM_BLOCK;
    for (size_t i = 0; i < one.count; i++, y += one.channels) {
        one.first = box->first + i * one.spacing;
        if (one.largest)
            pool_all(&one, y, true);
        else if (is_long)
            sum_long_box(one, y);
        else
            pool_all(&one, y, false);
    }
}

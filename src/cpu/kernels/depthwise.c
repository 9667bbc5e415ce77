/* Convolution whose groups fit in a vector: a run of output pixels at a time, one vector of
 * channels at a time. */
#include "cpu/kernels/vector.h"

enum { PIXELS = 8, WIDEST_UNROLLED = 7 };

typedef struct {
    size_t first, count, spacing; /* output pixels */
    int64_t origin;               /* the input column under the first one's first tap */
    uint32_t inside;              /* bit i: column origin + i * spacing is in the image */
} pixel_run;

INLINE void finish_run(const depthwise_row *d, const pixel_run *run, vec sums[PIXELS],
                       size_t channel, size_t lanes) {
    size_t at = run->first * d->channels + channel, leap = run->spacing * d->channels;
    if (d->addend)
        FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
            if (p < run->count)
                sums[p] += vec_load_some(d->addend + at + p * leap, lanes);
    if (d->clamp)
        FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
            sums[p] = vec_clamp(sums[p], d->clamp->alpha, d->clamp->beta);
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++, at += leap) {
        if (p == run->count)
            break;
        vec_store_some(d->output + at, sums[p], lanes);
    }
}

/* One tap of every pixel of the run, from input column `column` on. */
INLINE void add_tap(const depthwise_row *d, vec sums[PIXELS], const float *input, size_t column,
                    size_t stride, vec weight, size_t lanes, bool all_inside) {
    size_t width = (size_t)d->axis->in, leap = stride * d->channels * sizeof(float);
    uintptr_t at = (uintptr_t)input + column * d->channels * sizeof(float);
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++, column += stride, at += leap) {
        __asm__("" : "+r"(at), "+r"(column)); /* as in fixed_shape */
        if (all_inside || column < width)
            vec_accumulate(&sums[p], vec_load_some((const float *)at, lanes), weight);
    }
}

INLINE void any_shape(const depthwise_row *d, const pixel_run *run, size_t channel, size_t lanes) {
    const window_axis a = *d->axis;
    const int64_t stride = a.stride * (int64_t)run->spacing;
    vec sums[PIXELS];
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
        sums[p] = vec_load_some(d->bias + channel, lanes);
    const float *weights = d->weights + channel, *input = d->input + channel;
    for (size_t row = 0; row < d->kernel_rows; row++, input += d->input_row_stride)
        for (int64_t tap = 0, column = run->origin; tap < a.kernel;
             tap++, column += a.dilation, weights += d->channels) {
            vec weight = vec_load_some(weights, lanes);
            if (column >= 0 && column + (PIXELS - 1) * stride < a.in)
                add_tap(d, sums, input, (size_t)column, (size_t)stride, weight, lanes, true);
            else
                add_tap(d, sums, input, (size_t)column, (size_t)stride, weight, lanes, false);
        }
    finish_run(d, run, sums, channel, lanes);
}

static void other_channels(const depthwise_row *row, const pixel_run *run, size_t channel) {
    const depthwise_row d = *row;
    for (; channel + LANES <= d.channels; channel += LANES)
        any_shape(&d, run, channel, LANES);
    if (channel < d.channels)
        any_shape(&d, run, channel, (d.channels - channel) % LANES);
}

typedef enum { NO_MIXING, SEVERAL_GROUPS, ONE_GROUP } mixing;

/* Gives each lane one member of its group, whose lane is in `lanes`. */
INLINE vec load_member(const float *x, mixing how, size_t member, vec_bits lanes) {
    if (how != SEVERAL_GROUPS)
        return how == ONE_GROUP ? vec_of(x[member]) : vec_load(x);
#if defined(KERNELS_AVX512)
    return _mm512_permutexvar_ps((__m512i)lanes, vec_load(x));
#elif defined(KERNELS_AVX2)
    return _mm256_permutevar_ps(vec_load(x), (__m256i)lanes); /* groups are its halves */
#else
    vec members = vec_of(0);
    for (size_t i = 0; i < LANES; i++)
        members[i] = x[lanes[i]];
    return members;
#endif
}

INLINE void add_column(vec sums[PIXELS], vec x, const vec *taps, size_t column, size_t width,
                       size_t stride) {
    FOR_UNROLLED (size_t tap = 0; tap < width; tap++)
        if (column >= tap && (column - tap) % stride == 0 && (column - tap) / stride < PIXELS)
            vec_accumulate(&sums[(column - tap) / stride], x, taps[tap]);
}

/* With the width and stride known, each input is loaded once for all the taps that read it. */
INLINE void fixed_shape(const depthwise_row *d, const pixel_run *run, size_t channel, size_t width,
                        size_t stride, uint32_t inside, mixing how) {
    static const uint32_t lane[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const float *weights =
        d->weights + (how ? divide_up(channel, LANES) * d->vector_stride : channel);
    size_t channels = d->channels, members = how ? d->members : 1,
           leap = run->spacing * channels * sizeof(float);
    vec sums[PIXELS], taps[WIDEST_UNROLLED];
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
        sums[p] = vec_load(d->bias + channel);
    for (size_t row = 0; row < d->kernel_rows; row++) {
        vec_bits lanes = (vec_bits)vec_load(lane) & -(uint32_t)members;
        for (size_t member = 0; member < members; member++, lanes += 1) {
            FOR_UNROLLED (size_t tap = 0; tap < width; tap++, weights += how ? LANES : channels)
                taps[tap] = vec_load(weights);
            uintptr_t at = (uintptr_t)(d->input + row * d->input_row_stride + channel) +
                           (size_t)run->origin * channels * sizeof(float);
            FOR_UNROLLED (size_t column = 0; column < (PIXELS - 1) * stride + width;
                          column++, at += leap) {
                /* Without this, the compiler keeps every column's offset and spills them all. */
                __asm__("" : "+r"(at));
                if (inside >> column & 1)
                    add_column(sums, load_member((const float *)at, how, member, lanes), taps,
                               column, width, stride);
            }
        }
    }
    finish_run(d, run, sums, channel, LANES);
}

INLINE size_t whole_vectors(const depthwise_row *d, const pixel_run *run, size_t width,
                            size_t stride, mixing how) {
    size_t channel = 0;
    uint32_t needed = (1u << ((PIXELS - 1) * stride + width)) - 1;
    if ((run->inside & needed) == needed)
        for (; channel + LANES <= d->channels; channel += LANES)
            fixed_shape(d, run, channel, width, stride, UINT32_MAX, how);
    /* The last channels share a vector with some that are done, if doing those again is harmless.
     */
    size_t end =
        d->channels >= LANES && d->addend != d->output ? d->channels : d->channels / LANES * LANES;
    for (; channel < end; channel += LANES)
        fixed_shape(d, run, min_size(channel, d->channels - LANES), width, stride, run->inside,
                    how);
    return channel;
}

static size_t mix_groups(const depthwise_row *row, const pixel_run *run) {
    const depthwise_row d = *row;
    bool strides = d.axis->stride == 2;
    if (d.members == LANES || (size_t)LANES == FEWEST_MEMBERS)
        return strides ? whole_vectors(&d, run, MIXING_COLUMNS, 2, ONE_GROUP)
                       : whole_vectors(&d, run, MIXING_COLUMNS, 1, ONE_GROUP);
    return strides ? whole_vectors(&d, run, MIXING_COLUMNS, 2, SEVERAL_GROUPS)
                   : whole_vectors(&d, run, MIXING_COLUMNS, 1, SEVERAL_GROUPS);
}

static uint32_t bits_below(int64_t count) {
    return (uint32_t)(((uint64_t)1 << clamp_int(count, 0, 32)) - 1);
}

/* `d` is a copy of the row that no call sees, so it can stay in registers. */
INLINE void convolve_run(const depthwise_row *row, const depthwise_row *d, const pixel_run *run) {
    int64_t width = d->axis->kernel,
            stride = (size_t)d->axis->dilation == run->spacing ? d->axis->stride : 0;
    size_t channel = 0;
    if (d->members > 1)
        channel = mix_groups(row, run);
    else if (width == 3 && stride == 1)
        channel = whole_vectors(d, run, 3, 1, NO_MIXING);
    else if (width == 3 && stride == 2)
        channel = whole_vectors(d, run, 3, 2, NO_MIXING);
    else if (width == 5 && stride == 1)
        channel = whole_vectors(d, run, 5, 1, NO_MIXING);
    else if (width == 5 && stride == 2)
        channel = whole_vectors(d, run, 5, 2, NO_MIXING);
    else if (width == 7 && stride == 1)
        channel = whole_vectors(d, run, 7, 1, NO_MIXING);
    if (channel < d->channels)
        other_channels(row, run, channel);
}

/* How many of start, start + spacing and so on are below `end`. */
static int64_t count_below(int64_t start, int64_t end, int64_t spacing) {
    return spacing == 1 ? end - start : (end - start + spacing - 1) / spacing;
}

void depthwise_kernel(const depthwise_row *row) {
    const depthwise_row d = *row;
    const window_axis a = *d.axis;
    /* Pixels that lie one dilation apart share their inputs, as neighbours do without it. */
    int64_t spacing = a.stride == 1 && a.out / (PIXELS / 2) >= a.dilation ? a.dilation : 1;
    for (int64_t start = 0; start < a.out; start += PIXELS * spacing)
        for (int64_t first = start; first < min_int(start + spacing, a.out); first++) {
            int64_t origin = first * a.stride - a.before;
            convolve_run(row, &d,
                         &(pixel_run){(size_t)first,
                                      (size_t)min_int(count_below(first, a.out, spacing), PIXELS),
                                      (size_t)spacing, origin,
                                      bits_below(count_below(origin, a.in, spacing)) &
                                          ~bits_below(count_below(origin, 0, spacing))});
        }
}

/* Convolution whose groups fit in a vector: a run of output pixels at a time, one vector of
 * channels at a time. */
#include "cpu/kernels/vector.h"

enum { PIXELS = 8, WIDEST_UNROLLED = 7 };

typedef struct {
    size_t first, count; /* output pixels */
    int64_t origin;      /* the input column under the first one's first tap */
    uint32_t inside;     /* bit i: column origin + i is in the image */
} pixel_run;

INLINE void finish_run(const depthwise_row *d, const pixel_run *run, vec sums[PIXELS],
                       size_t channel, size_t lanes) {
    size_t at = run->first * d->channels + channel;
    if (d->addend)
        FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
            if (p < run->count)
                sums[p] += vec_load_some(d->addend + at + p * d->channels, lanes);
    if (d->clamp)
        FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
            sums[p] = vec_clamp(sums[p], d->clamp->alpha, d->clamp->beta);
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++, at += d->channels) {
        if (p == run->count)
            break;
        vec_store_some(d->output + at, sums[p], lanes);
    }
}

static void any_shape(const depthwise_row *d, const pixel_run *run, size_t channel) {
    const window_axis *a = d->axis;
    size_t lanes = d->channels - channel;
    const float *weights = d->weights + channel;
    vec sums[PIXELS];
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
        sums[p] = vec_load_some(d->bias + channel, lanes);
    for (size_t row = 0; row < d->kernel_rows; row++) {
        const float *input = d->input + row * d->input_row_stride + channel;
        for (int64_t tap = 0; tap < a->kernel; tap++, weights += d->channels) {
            vec weight = vec_load_some(weights, lanes);
            size_t column = (size_t)(run->origin + tap * a->dilation);
            FOR_UNROLLED (size_t p = 0; p < PIXELS; p++, column += (size_t)a->stride)
                if (column < (size_t)a->in)
                    sums[p] = vec_fma(vec_load_some(input + column * d->channels, lanes), weight,
                                      sums[p]);
        }
    }
    finish_run(d, run, sums, channel, lanes);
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
    size_t channels = d->channels, members = how ? d->members : 1;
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
                          column++, at += channels * sizeof(float)) {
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

void depthwise_kernel(const depthwise_row *row) {
    const depthwise_row d = *row;
    const window_axis *a = d.axis;
    int64_t stride = a->dilation == 1 ? a->stride : 0;
    for (size_t first = 0; first < (size_t)a->out; first += PIXELS) {
        pixel_run run = {first, min_size(PIXELS, (size_t)a->out - first),
                         (int64_t)first * a->stride - a->before};
        run.inside = bits_below(a->in - run.origin) & ~bits_below(-run.origin);
        size_t channel = 0;
        if (d.members > 1)
            channel = mix_groups(&d, &run);
        else if (a->kernel == 3 && stride == 1)
            channel = whole_vectors(&d, &run, 3, 1, NO_MIXING);
        else if (a->kernel == 3 && stride == 2)
            channel = whole_vectors(&d, &run, 3, 2, NO_MIXING);
        else if (a->kernel == 5 && stride == 1)
            channel = whole_vectors(&d, &run, 5, 1, NO_MIXING);
        else if (a->kernel == 5 && stride == 2)
            channel = whole_vectors(&d, &run, 5, 2, NO_MIXING);
        else if (a->kernel == 7 && stride == 1)
            channel = whole_vectors(&d, &run, 7, 1, NO_MIXING);
        for (; channel < d.channels; channel += LANES)
            any_shape(row, &run, channel);
    }
}

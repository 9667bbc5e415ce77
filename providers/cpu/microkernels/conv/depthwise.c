/* Convolution whose groups fit in a vector: a run of output pixels at a time, one vector of
 * channels at a time. */
#include "cpu/microkernels/conv/conv.h"
#include "cpu/microkernels/vector.h"

/* WebAssembly's code is a download, so its runs are shorter. */
enum { PIXELS = THIS_ISA == ISA_SIMD128 ? 4 : 8, WIDEST_UNROLLED = 7, TAPS_AT_ONCE = 4 };

typedef struct {
    size_t first, count, spacing; /* output pixels */
    int64_t origin;               /* the input column under the first one's first tap */
    uint32_t inside;              /* bit i: column origin + i * spacing is in the image */
} pixel_run;

INLINE void store_run(const depthwise_row *d, const pixel_run *run, vec sums[PIXELS],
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

/* UNEVEN_GROUPS do not fill a vector. */
typedef enum { NO_MIXING, SEVERAL_GROUPS, ONE_GROUP, UNEVEN_GROUPS } mixing;

/* Gives each of `count` lanes one member of its group, whose lane is in `lanes`. */
INLINE vec load_member(const float *x, size_t count, mixing how, size_t member, vec_bits lanes) {
    if (how == ONE_GROUP)
        return vec_of(x[member]);
    vec all = vec_load_some(x, count);
    if (how == NO_MIXING)
        return all;
#if defined(KERNELS_AVX512)
    return _mm512_permutexvar_ps((__m512i)lanes, all);
#elif defined(KERNELS_AVX2)
    return how == UNEVEN_GROUPS ? _mm256_permutevar8x32_ps(all, (__m256i)lanes)
                                : _mm256_permutevar_ps(all, (__m256i)lanes); /* within halves */
#else
    vec members = vec_of(0);
    for (size_t i = 0; i < LANES; i++)
        members[i] = all[lanes[i]];
    return members;
#endif
}

/* For each lane, that of its group's first member. */
INLINE vec_bits first_members(size_t members, size_t count, mixing how) {
    static const uint32_t lane[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vec_bits first = {0};
    if (how != UNEVEN_GROUPS)
        return (vec_bits)vec_load(lane) & -(uint32_t)members;
    for (uint32_t i = 1; i < count; i++)
        first[i] = i - first[i - 1] < members ? first[i - 1] : i;
    return first;
}

INLINE void add_column(vec sums[PIXELS], vec x, const vec *taps, size_t column, size_t width,
                       size_t stride) {
    FOR_UNROLLED (size_t tap = 0; tap < width; tap++)
        if (column >= tap && (column - tap) % stride == 0 && (column - tap) / stride < PIXELS)
            vec_accumulate(&sums[(column - tap) / stride], x, taps[tap]);
}

/* The taps of one kernel row and one member, from some tap on. */
typedef struct {
    const float *input, *weights;
    size_t column, count;
    vec_bits lanes;
} tap_cursor;

/* Takes `width` taps. Several must lie as far apart as the run's windows do. */
INLINE void add_taps(const depthwise_row *d, const pixel_run *run, vec sums[PIXELS], tap_cursor *c,
                     size_t width, mixing how) {
    const size_t stride = (size_t)d->axis->stride * run->spacing,
                 pixel = d->channels * sizeof(float), end = (size_t)d->axis->in;
    vec taps[TAPS_AT_ONCE];
    FOR_UNROLLED (size_t tap = 0; tap < width; tap++, c->weights += how ? LANES : d->channels)
        taps[tap] = vec_load_some(c->weights, how ? LANES : c->count);
    size_t column = c->column;
    uintptr_t at = (uintptr_t)c->input + column * pixel;
    FOR_UNROLLED (size_t i = 0; i < PIXELS - 1 + width;
                  i++, column += stride, at += stride * pixel) {
        /* Without this, the compiler keeps every column's offset and spills them all. */
        __asm__("" : "+r"(at), "+r"(column));
        if (column < end)
            add_column(sums, load_member((const float *)at, c->count, how, 0, c->lanes), taps, i,
                       width, 1);
    }
    c->column += width * (size_t)d->axis->dilation;
}

INLINE void add_row(const depthwise_row *d, const pixel_run *run, vec sums[PIXELS], tap_cursor *c,
                    mixing how) {
    size_t left = (size_t)d->axis->kernel;
    bool shares = d->axis->stride * (int64_t)run->spacing == d->axis->dilation;
    FOR_UNROLLED (size_t width = TAPS_AT_ONCE; width; width--)
        for (; left >= width && (shares || width == 1); left -= width)
            add_taps(d, run, sums, c, width, how);
}

INLINE void any_shape(const depthwise_row *d, const pixel_run *run, size_t channel,
                      const float *weights, size_t count, mixing how, vec_bits first) {
    vec sums[PIXELS];
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
        sums[p] = vec_load_some(d->bias + channel, count);
    tap_cursor c = {d->input + channel, weights, .count = count};
    for (size_t row = 0; row < d->kernel_rows; row++, c.input += d->input_row_stride)
        for (uint32_t member = 0; member < (how ? d->members : 1); member++) {
            c.column = (size_t)run->origin;
            c.lanes = first + member;
            add_row(d, run, sums, &c, how);
        }
    store_run(d, run, sums, channel, count);
}

/* Apart from the rest, so that the common shapes keep all their registers. */
__attribute__((noinline)) static void other_channels(const depthwise_row *row, const pixel_run *run,
                                                     size_t channel) {
    const depthwise_row d = *row;
    for (; channel + LANES <= d.channels; channel += LANES)
        any_shape(&d, run, channel, d.weights + channel, LANES, NO_MIXING, (vec_bits){0});
    if (channel < d.channels)
        any_shape(&d, run, channel, d.weights + channel, (d.channels - channel) % LANES, NO_MIXING,
                  (vec_bits){0});
}

INLINE void mix_any_shape(const depthwise_row *d, const pixel_run *run, size_t span, mixing how) {
    const float *weights = d->weights;
    const vec_bits first = first_members(d->members, span, how);
    for (size_t at = 0; at < d->channels; at += span, weights += d->vector_stride)
        any_shape(d, run, min_size(at, d->channels - span), weights, span, how, first);
}

/* With the width and stride known, each input is loaded once for all the taps that read it. */
INLINE void fixed_shape(const depthwise_row *d, const pixel_run *run, size_t channel, size_t width,
                        size_t stride, uint32_t inside, mixing how) {
    const float *weights =
        d->weights + (how ? divide_up(channel, LANES) * d->vector_stride : channel);
    size_t channels = d->channels, members = how ? d->members : 1,
           leap = run->spacing * channels * sizeof(float);
    vec sums[PIXELS], taps[WIDEST_UNROLLED];
    FOR_UNROLLED (size_t p = 0; p < PIXELS; p++)
        sums[p] = vec_load(d->bias + channel);
    for (size_t row = 0; row < d->kernel_rows; row++) {
        vec_bits lanes = first_members(members, LANES, how);
        for (size_t member = 0; member < members; member++, lanes += 1) {
            FOR_UNROLLED (size_t tap = 0; tap < width; tap++, weights += how ? LANES : channels)
                taps[tap] = vec_load(weights);
            uintptr_t at = (uintptr_t)(d->input + row * d->input_row_stride + channel) +
                           (size_t)run->origin * channels * sizeof(float);
            FOR_UNROLLED (size_t column = 0; column < (PIXELS - 1) * stride + width;
                          column++, at += leap) {
                __asm__("" : "+r"(at)); /* as in add_taps */
                if (inside >> column & 1)
                    add_column(sums, load_member((const float *)at, LANES, how, member, lanes),
                               taps, column, width, stride);
            }
        }
    }
    store_run(d, run, sums, channel, LANES);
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

INLINE void mix_fixed_shape(const depthwise_row *d, const pixel_run *run, mixing how) {
    if (d->axis->stride == 2)
        whole_vectors(d, run, MIXING_COLUMNS, 2, how);
    else
        whole_vectors(d, run, MIXING_COLUMNS, 1, how);
}

static void mix_groups(const depthwise_row *row, const pixel_run *run) {
    const depthwise_row d = *row;
    const window_axis *a = d.axis;
    if (d.members == LANES)
        mix_fixed_shape(&d, run, ONE_GROUP);
    else if (d.span < LANES)
        mix_any_shape(&d, run, d.span % LANES, UNEVEN_GROUPS);
    else if (a->kernel == MIXING_COLUMNS && a->stride <= 2 && (size_t)a->dilation == run->spacing)
        mix_fixed_shape(&d, run, SEVERAL_GROUPS);
    else
        mix_any_shape(&d, run, LANES, SEVERAL_GROUPS);
}

static uint32_t bits_below(int64_t count) {
    return (uint32_t)(((uint64_t)1 << clamp_int(count, 0, 32)) - 1);
}

/* `d` is a copy of the row that no call sees, so it can stay in registers. */
INLINE void convolve_run(const depthwise_row *row, const depthwise_row *d, const pixel_run *run) {
    int64_t width = d->axis->kernel,
            stride = (size_t)d->axis->dilation == run->spacing ? d->axis->stride : 0;
    size_t channel = 0;

    if (width == 3 && stride == 1)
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

INLINE void convolve_row(const depthwise_row *row, bool mixes) {
    const depthwise_row d = *row;
    const window_axis a = *d.axis;
    /* Pixels that lie one dilation apart share their inputs, as neighbours do without it. */
    int64_t spacing = a.stride == 1 && a.out / (PIXELS / 2) >= a.dilation ? a.dilation : 1;
    for (int64_t start = 0; start < a.out; start += PIXELS * spacing)
        for (int64_t first = start; first < min_int(start + spacing, a.out); first++) {
            int64_t origin = first * a.stride - a.before;
            const pixel_run run = {(size_t)first,
                                   (size_t)min_int(count_below(first, a.out, spacing), PIXELS),
                                   (size_t)spacing, origin,
                                   bits_below(count_below(origin, a.in, spacing)) &
                                       ~bits_below(count_below(origin, 0, spacing))};
            if (mixes)
                mix_groups(row, &run);
            else
                convolve_run(row, &d, &run);
        }
}

static void depthwise_kernel(const depthwise_row *row) {
    convolve_row(row, false);
}

static void narrow_groups_kernel(const depthwise_row *row) {
    convolve_row(row, true);
}

const depthwise_config ISA_SYMBOL(depthwise_config) = {LANES, depthwise_kernel};
const depthwise_config ISA_SYMBOL(narrow_groups_config) = {LANES, narrow_groups_kernel};

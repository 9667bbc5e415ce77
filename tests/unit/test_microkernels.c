/* Each microkernel against its formula, on buffers of exactly the size that it may touch. */
#include "support.h"

#include "cpu/microkernels/conv/conv.h"
#include "cpu/microkernels/elementwise/elementwise.h"
#include "cpu/microkernels/matmul/matmul.h"
#include "cpu/microkernels/movement/movement.h"
#include "cpu/microkernels/norm/norm.h"
#include "cpu/microkernels/pool/pool.h"
#include "cpu/microkernels/reduce/reduce.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const activation CLAMP = {ACTIVATION_CLAMP, -0.5f, 1.5f};

static double finish(double sum, const float *addend, size_t at, const activation *clamp) {
    sum += addend ? addend[at] : 0;
    return clamp ? fmin(fmax(sum, clamp->alpha), clamp->beta) : sum;
}

typedef struct {
    double value, squares, count;
} exact_sum;

static void add_term(exact_sum *sum, double term) {
    *sum = (exact_sum){sum->value + term, sum->squares + term * term, sum->count + 1};
}

/* Rounding errors grow with the root of the number of terms, and with their size. */
static void assert_sum(float got, exact_sum sum, const float *addend, size_t at,
                       const activation *clamp) {
    double expected = finish(sum.value, addend, at, clamp);
    add_term(&sum, addend ? addend[at] : 0);
    assert_near(got, expected, 4 * FLT_EPSILON * sqrt(sum.count * sum.squares));
}

static void free_all(float *const *blocks) {
    for (; *blocks; blocks++)
        free(*blocks);
}

static void check_strip(const gemm_config *config, size_t rows, size_t columns, size_t depth) {
    size_t width = round_up(columns, config->column_unit), stride = columns + 1,
           count = rows * stride - 1;
    float *a = random_floats(rows * depth), *b = random_floats(depth * width),
          *bias = random_floats(columns);
    float *c = random_floats(count), *before = memcpy(random_floats(count), c, count * sizeof *c);
    bool extras = random_below(2);
    config->gemm(&(gemm_strip){rows, columns, depth, a, depth, b, c, stride, extras ? bias : NULL,
                               extras ? c : NULL, extras ? &CLAMP : NULL, b, depth * width});
    for (size_t at = 0; at < count; at++) {
        size_t column = at % stride;
        if (column == columns) {
            assert_near(c[at], before[at], 0);
            continue;
        }
        exact_sum sum = {0};
        add_term(&sum, extras ? bias[column] : 0);
        for (size_t k = 0; k < depth; k++)
            add_term(&sum, (double)a[at / stride * depth + k] * b[k * width + column]);
        assert_sum(c[at], sum, extras ? before : NULL, at, extras ? &CLAMP : NULL);
    }
    free_all((float *[]){a, b, bias, c, before, NULL});
}

static void gemm(void **state) {
    const gemm_config *config = gemm_config_for(isa_for(state), LINNET_FLOAT32);
    for (size_t rows = 1; rows <= 2 * config->mr + 4; rows++)
        for (size_t columns = 1; columns <= config->nr; columns++)
            check_strip(config, rows, columns, random_below(19));
}

static exact_sum depthwise_sum(const depthwise_row *d, size_t at) {
    const window_axis *a = d->axis;
    size_t channel = at % d->channels;
    exact_sum sum = {0};
    add_term(&sum, d->bias[channel]);
    for (size_t tap = 0; tap < d->kernel_rows * (size_t)a->kernel; tap++) {
        int64_t x = (int64_t)(at / d->channels) * a->stride - a->before +
                    (int64_t)tap % a->kernel * a->dilation;
        if (x >= 0 && x < a->in)
            add_term(&sum, (double)d->input[tap / (size_t)a->kernel * d->input_row_stride +
                                            (size_t)x * d->channels + channel] *
                               d->weights[tap * d->channels + channel]);
    }
    return sum;
}

static void depthwise(void **state) {
    instruction_set isa = isa_for(state);
    for (int round = 0; round < 400; round++) {
        window_axis a = {
            1 + (dim)random_below(30), 1 + (dim)random_below(20), 1 + round % 8,
            1 + round / 8 % 3,         round < 300 ? 1 : 2,       (dim)random_below(5)};
        size_t channels = 1 + random_below(40), rows = random_below(4),
               count = (size_t)a.out * channels;
        float *x = random_floats(rows * (size_t)a.in * channels),
              *w = random_floats(rows * (size_t)a.kernel * channels);
        float *bias = random_floats(channels), *addend = random_floats(count),
              *y = random_floats(count);
        bool extras = random_below(2);
        depthwise_row d = {x,
                           (size_t)a.in * channels,
                           channels,
                           &a,
                           rows,
                           w,
                           bias,
                           extras ? addend : NULL,
                           extras ? &CLAMP : NULL,
                           y};
        depthwise_config_for(isa)->convolve(&d);
        for (size_t at = 0; at < count; at++)
            assert_sum(y[at], depthwise_sum(&d, at), d.addend, at, d.clamp);
        free_all((float *[]){x, w, bias, addend, y, NULL});
    }
}

/* The three transforms around a product of like positions are a 3x3 filter on each channel. The
 * image is as large as the output, with a border of padding. */
static void check_tile(instruction_set isa, size_t size, size_t side, size_t channels) {
    size_t padded = round_up(channels, gemm_config_for(isa, LINNET_FLOAT32)->column_unit),
           positions = (size + 2) * (size + 2), count = side * side * channels;
    float *x = random_floats(count), *y = random_floats(count), *g = random_floats(9 * padded),
          *bias = random_floats(channels);
    float *u = random_floats(positions * padded), *v = random_floats(positions * padded);
    for (size_t row = 0; row < size + 2; row++)
        winograd_config_for(isa)->transform_weights(
            &(winograd_weights){size, 1, padded, g, u + row * (size + 2) * padded, padded}, row);
    tile_place around = {-(side + 1) * channels,
                         side * channels,
                         channels,
                         {1, side + 1},
                         {1, side + 1}},
               image = {0, side * channels, channels, {0, side}, {0, side}};
    winograd_config_for(isa)->transform_input(
        &(winograd_tile){size, v, padded, channels, x, around});
    for (size_t i = 0; i < positions * padded; i++)
        v[i] *= u[i];
    winograd_config_for(isa)->transform_output(
        &(winograd_tile){size, v, padded, channels, y, image, bias, x, &CLAMP});
    for (size_t at = 0; at < count; at++) {
        double sum = bias[at % channels];
        for (size_t tap = 0; tap < 9; tap++) {
            size_t row = at / channels / side + tap / 3 - 1,
                   column = at / channels % side + tap % 3 - 1;
            if (row < side && column < side)
                sum += (double)x[(row * side + column) * channels + at % channels] *
                       g[tap * padded + at % channels];
        }
        assert_near(y[at], finish(sum, x, at, &CLAMP), 1e-5);
    }
    free_all((float *[]){x, y, g, bias, u, v, NULL});
}

static void winograd(void **state) {
    instruction_set isa = isa_for(state);
    for (size_t size = 2; size <= 4; size += 2)
        for (size_t channels = 1; channels < 40; channels++)
            check_tile(isa, size, 1 + random_below(size), channels);
}

static void check_softmax(instruction_set isa, const float *x, const float *bias, float *y,
                          size_t count) {
    double total = 0, largest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        total += exp(3.0 * x[i] + bias[i]);
        largest = fmax(largest, 3.0 * x[i] + bias[i]);
    }
    assert_near(softmax_config_for(isa)->softmax(y, x, 3, bias, count), largest, 1e-6);
    for (size_t i = 0; i < count; i++)
        assert_near(y[i] * total / exp(3.0 * x[i] + bias[i]), 1, 2e-6);
}

static void check_normalize(instruction_set isa, const float *x, const float *weights, float *y,
                            size_t count) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += x[i];
    double mean = sum / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    assert_near(sum_config_for(isa)->sum(x, count), sum, 2e-5);
    norm_config_for(isa)->normalize(&(row_norm){weights, x, 0.01f, true}, y, x, 1, count);
    for (size_t i = 0; i < count; i++)
        assert_near(y[i], (x[i] - mean) / sqrt(squares / (double)count + 0.01) * weights[i] + x[i],
                    2e-6);
}

static void rows(void **state) {
    instruction_set isa = isa_for(state);
    for (size_t count = 1; count < 5000; count += count < 150 ? 1 : 997) {
        float *x = random_floats(count), *other = random_floats(count), *y = random_floats(count);
        check_softmax(isa, x, other, y, count);
        check_normalize(isa, x, other, y, count);
        apply_binary(isa, BINARY_SUBTRACT, y, x, 1, other + count - 1, 0, count);
        for (size_t i = 0; i < count; i++)
            assert_near(y[i], x[i] - other[count - 1], 0);
        unary_loop_for(isa, ACTIVATION_CLAMP)(&CLAMP, y, x, 1, count, 0);
        for (size_t i = 0; i < count; i++)
            assert_near(y[i], finish(x[i], NULL, 0, &CLAMP), 0);
        free_all((float *[]){x, other, y, NULL});
    }
}

static void check_column(const float *x, size_t rows, size_t stride, float largest, float half_sum,
                         float first_share) {
    double top = -INFINITY, sum = 0, total = 0;
    for (size_t i = 0; i < rows; i++) {
        top = fmax(top, x[i * stride]);
        sum += x[i * stride];
        total += exp((double)x[i * stride]);
    }
    assert_near(largest, top, 0);
    assert_near(half_sum, sum / 2, 2e-6);
    assert_near(first_share, exp((double)x[0]) / total, 1e-6);
}

static void columns(void **state) {
    instruction_set isa = isa_for(state);
    for (size_t width = 1; width < 150; width++) {
        size_t height = 2 + 2 * random_below(10), count = width * height;
        float *x = random_floats(count), *y = random_floats(count), *largest = random_floats(width),
              *sums = random_floats(width);
        pixel_box box = {x, {2, 1, height / 2}, {count / 2, 0, width}, width, false, 0.5f, 1};
        pool_config_for(isa)->pool(&box, sums);
        box.largest = true;
        pool_config_for(isa)->pool(&box, largest);
        softmax_config_for(isa)->softmax_columns(y, x, height, width, width);
        for (size_t j = 0; j < width; j++)
            check_column(x + j, height, width, largest[j], sums[j], y[j]);
        transpose_floats(isa, y, height, x, width, height, width);
        for (size_t at = 0; at < count; at++)
            assert_near(y[at % width * height + at / width], x[at], 0);
        free_all((float *[]){x, y, largest, sums, NULL});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {FOR_EACH_SET(gemm), FOR_EACH_SET(depthwise),
                                       FOR_EACH_SET(winograd), FOR_EACH_SET(rows),
                                       FOR_EACH_SET(columns)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

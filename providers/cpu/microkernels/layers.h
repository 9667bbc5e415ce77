/* The microkernels of recurrent and attention layers, under the rules of kernels.h. */
#ifndef LINNET_CPU_MICROKERNELS_LAYERS_H
#define LINNET_CPU_MICROKERNELS_LAYERS_H

#include "cpu/microkernels/microkernels.h"
#include "ops/recurrent/recurrent.h"

/* One step of one item of a recurrent layer. The gates lie side by side in ONNX's order. */
typedef struct {
    const recurrent_params *params;
    const gate_function *functions;
    size_t units;
    const float *from_input, *from_state;
    const float *peepholes; /* may be null */
    float *hidden;
    float *cell; /* a GRU's is where its reset state goes */
} cell_step;

/* c = a b for a few rows, reading b where it lies. Either its rows or its columns must be adjacent
 * numbers. */
typedef struct {
    size_t rows, columns, depth;
    const float *a;
    size_t a_stride;
    const float *b;
    size_t depth_stride, column_stride;
    float *c;
    size_t c_stride;
} thin_product;

/* With one row, a single panel has too few sums to keep the multipliers busy. */
enum { ROW_VECTORS = 8 };

typedef struct layer_kernels {
    /* One row times ROW_VECTORS of columns in whole packed panels, with the GEMM kernel's bits. */
    void (*multiply_row)(float *y, const float *x, const float *packed, const float *bias,
                         size_t depth);
    /* Moves `hidden` and `cell` on. */
    void (*advance)(const cell_step *step);
    /* For a GRU that resets before its product: cell = reset gate * hidden. */
    void (*reset)(const cell_step *step);
    void (*multiply)(const thin_product *product);
    /* A softmax that leaves the division to its caller: x = e^(x * scale + bias - the largest of
     * those). Returns the sum, which is 0 only if all were minus infinity. `x` is padded to whole
     * vectors, and `bias` may be null. If it `replaces`, it is 0 or takes the product's place. */
    float (*exponentiate)(float *x, float scale, const float *bias, bool replaces, size_t count);
    /* Turns the pairs at the start of `x`, which may be `y`. */
    void (*rotate)(float *y, const float *x, const float *cosines, const float *sines, size_t pairs,
                   bool interleaved);
    /* state[i][j] = state[i][j] * decay[i] + key[i] * update[j] */
    void (*remember)(float *state, const float *decay, const float *key, const float *update,
                     size_t rows, size_t columns);
    /* y[i] = bias + the sum of weights[tap] * x[i + tap * dilation] */
    void (*filter)(float *y, const float *x, const float *weights, size_t taps, size_t dilation,
                   float bias, size_t count);
} layer_kernels;

#endif

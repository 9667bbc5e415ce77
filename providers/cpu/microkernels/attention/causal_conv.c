/* Short depthwise convolutions in one dimension. */
#include "cpu/microkernels/attention/stateful.h"
#include "cpu/microkernels/vector.h"

static void along_kernel(float *y, const float *x, const float *weights, size_t taps,
                         size_t dilation, float bias, size_t count) {
    for (size_t at = 0; at < count; at += LANES) {
        vec sum = vec_of(bias);
        for (size_t tap = 0; tap < taps; tap++)
            sum = vec_fma(vec_of(weights[tap]), vec_load_some(x + at + tap * dilation, count - at),
                          sum);
        vec_store_some(y + at, sum, count - at);
    }
}

static void across_kernel(float *y, const float *const *rows, const float *weights, size_t taps,
                          const float *bias, size_t count) {
    for (size_t at = 0; at < count; at += LANES) {
        size_t lanes = count - at;
        vec sum = bias ? vec_load_some(bias + at, lanes) : vec_of(0);
        for (size_t tap = 0; tap < taps; tap++)
            sum = vec_fma(vec_load_some(weights + tap * count + at, lanes),
                          vec_load_some(rows[tap] + at, lanes), sum);
        vec_store_some(y + at, sum, lanes);
    }
}

INLINE void step_channels(conv_step s, size_t taps) {
    for (size_t i = 0; i < s.channels; i++, s.weights += taps) {
        const float *past = s.past + i * (taps - 1);
        float *present = s.present + i * (taps - 1), sample = s.x[i * s.stride],
              sum = (s.bias ? s.bias[i] : 0) + s.weights[taps - 1] * sample;
        FOR_UNROLLED (size_t back = 2; back <= taps; back++) {
            float earlier = past[taps - back];
            present[taps - back] = sample;
            sum += s.weights[taps - back] * earlier;
            sample = earlier;
        }
        s.y[i * s.stride] = sum;
    }
}

static void step_kernel(const conv_step *step) {
    if (step->taps == 4)
        step_channels(*step, 4);
    else if (step->taps == 3)
        step_channels(*step, 3);
    else
        step_channels(*step, 2);
}

const causal_conv_config ISA_SYMBOL(causal_conv_config) = {along_kernel, across_kernel,
                                                           step_kernel};

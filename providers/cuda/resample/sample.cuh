/* Resize and Pad, from a table of source positions for each axis. */
#pragma once

#include "kernels/common.cuh"

/* The input element at one corner of an output's cell, and its weight. Negative for the filler. */
DEVICE int32_t corner_of(const sample_args &a, uint32_t rest, uint32_t corner, float &weight) {
    int32_t offset = 0;
    weight = 1;
    for (int axis = 0; axis < a.shape.rank; axis++) {
        sample_tap tap = {(int32_t)peel(rest, a.shape.sizes[axis]), 0};
        if (a.taps[axis])
            tap = a.taps[axis][tap.index];
        bool is_far = corner >> axis & 1;
        weight *= is_far ? tap.fraction : 1 - tap.fraction;
        if (tap.index < 0 || weight == 0)
            return -1;
        offset += (tap.index + is_far) * a.strides[axis];
    }
    return offset;
}

KERNEL(sample, sample_args) {
    uint32_t position = thread_number();
    if (position >= a.count)
        return;
    float weight, sum = 0;
    if (!a.blended) {
        int32_t at = corner_of(a, position, 0, weight);
        set_bits(a.y, a.unit, position, at < 0 ? a.filler : bits_at(a.x, a.unit, at));
        return;
    }
    /* Every subset of the blended axes. */
    for (uint32_t corner = a.blended;; corner = (corner - 1) & a.blended) {
        int32_t at = corner_of(a, position, corner, weight);
        if (at >= 0)
            sum += weight * real_at(a.x, a.type, at);
        if (!corner)
            break;
    }
    set_real(a.y, a.type, position, sum);
}

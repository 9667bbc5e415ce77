/* The provider's own kernels, compiled for the host. A misaligned access traps. */
#include "standin.h"
#include "threads.h"

#include <cmath>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <vector_types.h>

#undef __shared__
#define __shared__ static
#define DEVICE static inline
#define RARELY_CALLED static
#define KERNEL(name, args_type) static void linnet_##name(const args_type &a)
#define HAS_MATRIX_INSTRUCTIONS 1
#define __syncthreads wait_for_block
#define fast_exp expf

template <typename TO, typename FROM> static TO same_bits(FROM x) {
    TO y;
    memcpy((void *)&y, &x, sizeof y);
    return y;
}

#define __uint_as_float same_bits<float>
#define __float_as_uint same_bits<uint32_t>

static uint32_t __umulhi(uint32_t a, uint32_t b) {
    return (uint32_t)((uint64_t)a * b >> 32);
}

template <typename T> static T __shfl_xor_sync(unsigned mask, T x, int distance) {
    uint32_t word = same_bits<uint32_t>(x);
    REQUIRE(mask == 0xffffffffu);
    return same_bits<T>(share_in_warp(&word, 1)[threadIdx.x % 32 ^ distance][0]);
}

static uint32_t round_to_tf32(float x) {
    uint32_t bits = same_bits<uint32_t>(x);
    return std::isnan(x) ? 0x7fffe000 : (bits + 0x1000) & ~0x1fffu;
}

static float number_in(uint32_t word, element_type type, int index) {
    word = type == FLOAT ? word & ~0x1fffu : word;
    return read_element(&word, type, index);
}

/* mma.m16n8k8 and m16n8k16, by the tables of the PTX manual's "Matrix Fragments" sections. */
template <element_type TYPE>
static void multiply_fragments(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    const uint32_t own[] = {a[0], a[1], a[2], a[3], b[0], b[1]};
    const lane_words *all = share_in_warp(own, 6);
    const int lane = threadIdx.x % 32, each = TYPE == FLOAT ? 1 : 2;
    for (int i = 0; i < 4; i++) {
        int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
        for (int k = 0; k < 8 * each; k++) {
            int in_group = k / each % 4, half = k / each / 4;
            c[i] += number_in(all[row % 8 * 4 + in_group][row / 8 + 2 * half], TYPE, k % each) *
                    number_in(all[column * 4 + in_group][4 + half], TYPE, k % each);
        }
    }
}

#define multiply_tf32 multiply_fragments<FLOAT>
#define multiply_half multiply_fragments<HALF>
#define multiply_bfloat multiply_fragments<BFLOAT>

#include "kernels/all.cu"

const kernel *find_kernel(const char *name) {
#define ROW(name, args_type)                                                                       \
    {"linnet_" #name, sizeof(args_type),                                                           \
     [](const void *args) { linnet_##name(*(const args_type *)args); }},
    static const kernel kernels[] = {FOR_EACH_KERNEL(ROW)};
    for (const kernel &k : kernels)
        if (strcmp(k.name, name) == 0)
            return &k;
    return nullptr;
}

float read_element(const void *data, element_type type, int64_t at) {
    return real_at(data, type, at);
}

void write_element(void *data, element_type type, int64_t at, float x) {
    set_real(data, type, at, x);
}

float as_tf32(float x) {
    return same_bits<float>(round_to_tf32(x));
}

float dot(const float *a, const float *b, size_t count) {
    float sums[8] = {}, total = 0;
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (size_t j = 0; j < 8; j++)
            sums[j] += a[i + j] * b[i + j];
    for (; i < count; i++)
        total += a[i] * b[i];
    for (float sum : sums)
        total += sum;
    return total;
}

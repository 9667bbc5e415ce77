/* The provider's own kernels, compiled for the host. A misaligned access traps. */
#include "standin.h"
#include "threads.h"

#include <cmath>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <vector_types.h>

#undef __shared__
#undef __device__
#define __device__
#define __shared__ static
#define DEVICE static inline
#define RARELY_CALLED static
#define ENTRY_POINT(name, args_type, threads, blocks) static void linnet_##name(const args_type &a)
#define HAS_MATRIX_INSTRUCTIONS 1
#define __syncthreads wait_for_block
#define fast_exp expf
#define rsqrtf(x) (1 / sqrtf(x))
#define __fdividef(x, y) ((float)(x) / (y))
#define __ldcg(at) (*(at))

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

/* Gives a thread's words as numbers, each in a word. */
template <element_type TYPE> static void unpack(uint32_t *to, const uint32_t *words, int count) {
    for (int i = 0; i < count; i++)
        for (int j = 0; j < (TYPE == FLOAT ? 1 : 2); j++) {
            uint32_t word = TYPE == FLOAT ? words[i] & ~0x1fffu : words[i];
            to[2 * i + j] = same_bits<uint32_t>(read_element(&word, TYPE, j));
        }
}

/* mma.m16n8k8 and m16n8k16, by the tables of the PTX manual's "Matrix Fragments" sections. */
template <element_type TYPE>
static void multiply_fragments(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    lane_words own = {};
    unpack<TYPE>(own, a, 4);
    unpack<TYPE>(own + 8, b, 2);
    const auto *all = (const float(*)[12])share_in_warp(own, 12);
    const int lane = threadIdx.x % 32;
    for (int i = 0; i < 4; i++) {
        const float(*row)[12] = all + lane / 4 * 4,
              (*column)[12] = all + (lane % 4 * 2 + i % 2) * 4;
        for (int half = 0; half < 2; half++)
            for (int t = 0; t < 4; t++)
                for (int j = 0; j < (TYPE == FLOAT ? 1 : 2); j++)
                    c[i] += row[t][2 * (i / 2 + 2 * half) + j] * column[t][8 + 2 * half + j];
    }
}

#define multiply_tf32 multiply_fragments<FLOAT>
#define multiply_half multiply_fragments<HALF>
#define multiply_bfloat multiply_fragments<BFLOAT>

static uint4 *dynamic_shared_memory() {
    return (uint4 *)shared_memory;
}

/* It must be memory, though nothing is read. */
static void prefetch_to_l2(const void *data) {
    REQUIRE(is_mapped(data));
}

static uint32_t atomicAdd(uint32_t *at, uint32_t x) {
    return (*at += x) - x;
}

static bool arrive(uint32_t *counter, uint32_t count) {
    *counter = (*counter + 1) % count;
    return !*counter;
}

/* ldmatrix with .x4. */
template <bool TRANSPOSED> static void load_four_matrices(uint32_t (&x)[4], const uint4 *row) {
    const lane_words *all = share_in_warp(&row->x, 4);
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    REQUIRE((uintptr_t)row % 16 == 0);
    for (int i = 0; i < 4; i++) {
        const uint16_t *first = (const uint16_t *)all[8 * i + 2 * t],
                       *second = (const uint16_t *)all[8 * i + 2 * t + 1];
        x[i] = TRANSPOSED ? first[g] | (uint32_t)second[g] << 16 : all[8 * i + g][t];
    }
}

#define load_matrices load_four_matrices<false>
#define load_transposed_matrices load_four_matrices<true>

template <int PENDING> static void wait_for_copies() {
    finish_copies(PENDING);
}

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

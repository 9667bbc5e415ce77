/* The matrix product of bfloat16, with sums in float32. A word holds two neighbours along the
 * depth. Only AVX-512 has an instruction for it; the other sets give its results, slowly. */
#include "cpu/microkernels/matmul/gemm_tile.h"
#include "cpu/microkernels/vector_half.h"

INLINE void accumulate(vec *sum, vec x, vec weights) {
#ifdef KERNELS_AVX512
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(*sum) : "v"(x), "v"(weights));
#else
    *sum = vec_fma((vec)((vec_bits)x & 0xffff0000u), (vec)((vec_bits)weights & 0xffff0000u), *sum);
    *sum = vec_fma((vec)((vec_bits)x << 16), (vec)((vec_bits)weights << 16), *sum);
#endif
}

static void gemm_bf16(const gemm_strip *strip) {
    if (strip->depth > LONGEST_SUM) {
        multiply_in_pieces(strip, gemm_bf16, sizeof(float));
        return;
    }
#ifdef KERNELS_AVX512
    multiply_any_width(strip, false);
#else
    /* One row at a time keeps this emulation small. */
    for (size_t row = 0, vectors = divide_up(strip->columns, LANES); row < strip->rows; row++)
        FOR_UNROLLED (size_t v = 1; v <= TILE_VECTORS; v++)
            if (v == vectors)
                multiply_tile(strip, &(fetcher){(uintptr_t)strip->b, 0}, row, 1, v, false,
                              LINNET_FLOAT32);
#endif
}

static void round_to_bf16_pairs(float *y, const float *x, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vec_shorts h =
            __builtin_convertvector(round_to_bfloat16(vec_load_some(x + i, count - i)), vec_shorts);
        if (count - i >= LANES)
            memcpy(y + i / 2, &h, sizeof h);
        else
            memcpy(y + i / 2, &h, divide_up(count - i, 2) * sizeof(float));
    }
}

static void interleave_rows(float *y, const float *first, const float *second, size_t count) {
    for (size_t i = 0; i < count; i += LANES)
        vec_store(y + i, (vec)(round_to_bfloat16(vec_load(first + i)) |
                               round_to_bfloat16(second ? vec_load(second + i) : vec_of(0)) << 16));
}

const gemm_config ISA_SYMBOL(bf16_gemm_config) = {
    .isa = THIS_ISA,
    .weight_type = LINNET_BFLOAT16,
    .mr = TILE_ROWS,
    .nr = TILE_COLUMNS,
    .kr = 2,
    .column_unit = LANES,
    .pack = pack_bf16_panels,
    .gemm = gemm_bf16,
    .pack_a = round_to_bf16_pairs,
};

const bf16_pairs_config ISA_SYMBOL(bf16_pairs_config) = {interleave_rows};

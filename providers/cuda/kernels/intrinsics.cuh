/* All that the kernels need of nvcc and of the instruction set. */
#pragma once

#define DEVICE static __device__ __forceinline__
#define RARELY_CALLED static __device__ __noinline__
#define KERNEL(name, args_type)                                                                    \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)                                    \
        linnet_##name(const __grid_constant__ args_type a)

DEVICE float fast_exp(float x) {
    return __expf(x);
}

#if __CUDA_ARCH__ >= 800
#define HAS_MATRIX_INSTRUCTIONS 1

/* A warp adds A (16 rows of 8 words) times B (8 columns of 8 words) to C (16 by 8). With g as
 * lane / 4 and t as lane % 4, a thread has word t of rows g and g + 8 of A and then word t + 4 of
 * them, words t and t + 4 of column g of B, and columns 2t and 2t + 1 of rows g and g + 8 of C. */
#define MATRIX_INSTRUCTION(name, instruction)                                                      \
    DEVICE void name(float(&c)[4], const uint32_t(&a)[4], const uint32_t(&b)[2]) {                 \
        asm volatile(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "                 \
                                 "{%0, %1, %2, %3};"                                               \
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                              \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));          \
    }

MATRIX_INSTRUCTION(multiply_half, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
MATRIX_INSTRUCTION(multiply_bfloat, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
MATRIX_INSTRUCTION(multiply_tf32, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")

DEVICE uint32_t round_to_tf32(float x) {
    uint32_t bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return bits;
}
#endif

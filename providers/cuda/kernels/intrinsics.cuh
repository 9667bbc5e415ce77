/* All that the kernels need of nvcc and of the instruction set. */
#pragma once

#define DEVICE static __device__ __forceinline__
#define RARELY_CALLED static __device__ __noinline__
/* `blocks` of it must fit in a multiprocessor's registers together. */
#define ENTRY_POINT(name, args_type, threads, blocks)                                              \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        linnet_##name(const __grid_constant__ args_type a)

/* Programmatic dependent launch: a kernel starts while the one before it runs, and may touch only
 * constants until this call. The next is let in after the wait, so only one is ever early. */
DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\n"
                 "griddepcontrol.launch_dependents;" ::
                     : "memory");
#endif
}

DEVICE uint4 *dynamic_shared_memory() {
    extern __shared__ __align__(128) uint4 start[];
    return start;
}

/* Results below 2^-126 are 0. */
DEVICE float fast_exp(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.44269504f));
    return y;
}

/* Counts a block in after its barrier, and says whether it is the last of `count`, which leaves the
 * counter at 0. The last then sees what the others wrote. */
DEVICE bool arrive(uint32_t *counter, uint32_t count) {
    uint32_t before;
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(counter), "r"(count - 1)
                 : "memory");
    return before == count - 1;
}

DEVICE void prefetch_to_l2(const void *data) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(data));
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
#if __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#else
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
#endif
    return bits;
}

DEVICE uint32_t shared_address(const void *data) {
    return (uint32_t)__cvta_generic_to_shared(data);
}

/* Lanes 8i to 8i + 7 point to the rows of matrix i, in shared memory. `x[i]` gets word t of its row
 * g; or if it is transposed, 16-bit number g of its rows 2t and 2t + 1. */
#define MATRIX_LOAD(name, instruction)                                                             \
    DEVICE void name(uint32_t(&x)[4], const uint4 *row) {                                          \
        asm volatile(instruction " {%0, %1, %2, %3}, [%4];"                                        \
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])                              \
                     : "r"(shared_address(row))                                                    \
                     : "memory");                                                                  \
    }

MATRIX_LOAD(load_matrices, "ldmatrix.sync.aligned.m8n8.x4.shared.b16")
MATRIX_LOAD(load_transposed_matrices, "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16")

/* To shared memory. If not `exists`, it reads nothing and writes zeros. */
DEVICE void copy_async(uint4 *to, const uint4 *from, bool exists) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(exists ? 16 : 0)
                 : "memory");
}

DEVICE void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* For all of this thread's committed groups but the latest PENDING. */
template <int PENDING> DEVICE void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}
#endif

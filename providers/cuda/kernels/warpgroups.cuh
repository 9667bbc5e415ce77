/* wgmma, which only code compiled for sm_90a has.
 *
 * Four warps add A (64 rows of two pieces) times B (N columns of two pieces) to their sums. Each
 * warp has 16 rows, held as N / 8 results of mma.sync, and a held A as that instruction's too. */
#pragma once

#define HAS_WARPGROUP_INSTRUCTIONS 1

/* From `piece` on, in rows of eight swizzled pieces, whose first is at a multiple of 1024 bytes. */
DEVICE uint64_t describe_matrix(const uint4 *rows, uint32_t piece) {
    const uint64_t swizzled_128 = 1ull << 62, eight_rows = 64ull << 32, unused_stride = 1 << 16;
    return swizzled_128 | eight_rows | unused_stride |
           (shared_address(rows) % (1 << 18) / 16 + piece);
}

/* Lets wgmma see what this thread has written there. */
DEVICE void fence_shared_memory() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void begin_products() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> DEVICE void wait_for_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from moving their uses across a begin or a wait. */
DEVICE void keep_in_registers(float (&x)[4]) {
    asm volatile("" : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3])::"memory");
}
DEVICE void keep_in_registers(uint32_t (&x)[4]) {
    asm volatile("" : "+r"(x[0]), "+r"(x[1]), "+r"(x[2]), "+r"(x[3])::"memory");
}

#define SUM_NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define SUM_NAMES_64                                                                               \
    SUM_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, "   \
                 "%31"
#define SUM_NAMES_96                                                                               \
    SUM_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, "   \
                 "%47"
#define SUM_NAMES_128                                                                              \
    SUM_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, "   \
                 "%63"
#define SUM_NAMES_192                                                                              \
    SUM_NAMES_128                                                                                  \
        ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, "  \
        "%81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define SUM_NAMES_256                                                                              \
    SUM_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, "   \
                  "%109, %110, %111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, " \
                  "%122, %123, %124, %125, %126, %127"

#define SUMS_8(j) "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
#define SUMS_32(j) SUMS_8(j), SUMS_8((j) + 1), SUMS_8((j) + 2), SUMS_8((j) + 3)
#define SUMS_64(j) SUMS_32(j), SUMS_32((j) + 4)
#define SUMS_96(j) SUMS_64(j), SUMS_32((j) + 8)
#define SUMS_128(j) SUMS_64(j), SUMS_64((j) + 8)
#define SUMS_192(j) SUMS_128(j), SUMS_64((j) + 16)
#define SUMS_256(j) SUMS_128(j), SUMS_128((j) + 16)

#define SHARED_PRODUCT(n, element, type, operands)                                                 \
    DEVICE void multiply_shared(float(&c)[(n) / 8][4], element, uint64_t a, uint64_t b) {          \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type               \
                     " {" SUM_NAMES_##n "}, " operands ", 1, 1, 1, 0, 0;"                          \
                     : SUMS_##n(0)                                                                 \
                     : "l"(a), "l"(b));                                                            \
    }

/* The numbers are those of the operands that follow the sums. */
#define WARPGROUP_PRODUCTS(n, first, second, third, fourth, fifth, sixth)                          \
    SHARED_PRODUCT(n, __half, "f16", "%" #first ", %" #second)                                     \
    SHARED_PRODUCT(n, __nv_bfloat16, "bf16", "%" #first ", %" #second)                             \
    DEVICE void multiply_held(float(&c)[(n) / 8][4], const uint32_t(&a)[4], uint64_t b,            \
                              bool adds) {                                                         \
        asm volatile("{.reg .pred adds; setp.ne.b32 adds, %" #sixth ", 0;\n"                       \
                     "wgmma.mma_async.sync.aligned.m64n" #n "k8.f32.tf32.tf32 {" SUM_NAMES_##n     \
                     "}, {%" #first ", %" #second ", %" #third ", %" #fourth "}, %" #fifth         \
                     ", adds, 1, 1;}"                                                              \
                     : SUMS_##n(0)                                                                 \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)adds));        \
    }

WARPGROUP_PRODUCTS(32, 16, 17, 18, 19, 20, 21)
WARPGROUP_PRODUCTS(64, 32, 33, 34, 35, 36, 37)
WARPGROUP_PRODUCTS(96, 48, 49, 50, 51, 52, 53)
WARPGROUP_PRODUCTS(128, 64, 65, 66, 67, 68, 69)
WARPGROUP_PRODUCTS(192, 96, 97, 98, 99, 100, 101)
WARPGROUP_PRODUCTS(256, 128, 129, 130, 131, 132, 133)

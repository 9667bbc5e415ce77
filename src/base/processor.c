#include "base/processor.h"

#include <unistd.h>

/* Virtual machines report no size, or an absurd one. */
static size_t plausible(long reported, size_t low, size_t high, size_t usual) {
    return reported >= (long)low && reported <= (long)high ? (size_t)reported : usual;
}

processor processor_detect(void) {
    processor p = {0};
#if defined(__x86_64__)
    /* These also check that the system saves the wider registers. */
    __builtin_cpu_init();
    p.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    p.avx512 = p.avx2 && __builtin_cpu_supports("avx512f");
#endif
    long l1 = 0, l2 = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE);
    l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    p.l1_bytes = plausible(l1, 16 << 10, 128 << 10, 32 << 10);
    p.l2_bytes = plausible(l2, 128 << 10, 4 << 20, 512 << 10);
    return p;
}

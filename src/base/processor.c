#include "base/processor.h"

#include <unistd.h>

processor processor_detect(void) {
    processor p = {0};
#if defined(__x86_64__)
    /* These also check that the system saves the wider registers. */
    __builtin_cpu_init();
    p.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    p.avx512 = p.avx2 && __builtin_cpu_supports("avx512f");
#endif
    long l2 = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    /* Virtual machines report no size, or an absurd one. */
    p.l2_bytes = l2 >= 128 << 10 && l2 <= 4 << 20 ? (size_t)l2 : 512 << 10;
    return p;
}

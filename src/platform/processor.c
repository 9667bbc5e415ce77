#include "platform/processor.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

processor processor_detect(void) {
    processor p = {0};
#if defined(__x86_64__)
    /* These also check that the system saves the wider registers. */
    __builtin_cpu_init();
    p.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    p.avx512 = p.avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw");
    p.avx512_vnni = p.avx512 && __builtin_cpu_supports("avx512vnni");
    /* Not every compiler has a name for this one. */
    unsigned leaf[4] = {0};
    __get_cpuid_count(7, 1, &leaf[0], &leaf[1], &leaf[2], &leaf[3]);
    p.avx_vnni = p.avx2 && (leaf[0] >> 4 & 1);
    p.avx512_bf16 = p.avx512 && (leaf[0] >> 5 & 1);
#endif
    os_describe_processor(&p);
    /* Virtual machines report no size, or an absurd one. */
    if (p.l2_bytes < 128 << 10 || p.l2_bytes > 4 << 20)
        p.l2_bytes = 512 << 10;
    return p;
}

processor_name processor_identify(void) {
    processor_name name = {"unknown", "unknown"};
#if defined(__x86_64__)
    if (__builtin_cpu_is("intel"))
        memcpy(name.vendor, "Intel", sizeof "Intel");
    if (__builtin_cpu_is("amd"))
        memcpy(name.vendor, "AMD", sizeof "AMD");
    unsigned brand[3][4] = {{0}};
    for (unsigned i = 0; i < 3; i++)
        __get_cpuid(0x80000002 + i, &brand[i][0], &brand[i][1], &brand[i][2], &brand[i][3]);
    if (brand[0][0])
        memcpy(name.model, brand, sizeof brand);
    for (size_t end = strlen(name.model); end && name.model[end - 1] == ' ';)
        name.model[--end] = 0;
#endif
    return name;
}

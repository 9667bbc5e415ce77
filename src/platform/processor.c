#include "platform/processor.h"

#include <stdatomic.h>
#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#if defined(__x86_64__)
enum { EAX, EBX, ECX, EDX };

/* In a virtual machine each CPUID takes microseconds, so none is repeated. */
static void read_leaf(unsigned leaf, unsigned subleaf, unsigned words[4]) {
    __cpuid_count(leaf, subleaf, words[EAX], words[EBX], words[ECX], words[EDX]);
}

static bool has_bits(unsigned word, unsigned bits) {
    return (word & bits) == bits;
}

static void find_x86_features(processor *p) {
    enum { YMM_STATE = 0x6, ZMM_STATE = 0xe6, VNNI = 1 << 11, AVX_VNNI = 1 << 4, BF16 = 1 << 5 };
    enum { ZEN_3 = 0x19 };
    unsigned first[4], seventh[4], newer[4] = {0}, saved, unused, maker = 0;
    read_leaf(1, 0, first);
    if (!has_bits(first[ECX], bit_OSXSAVE | bit_FMA | bit_F16C) || __get_cpuid_max(0, &maker) < 7)
        return;
    unsigned family = (first[EAX] >> 8 & 0xf) + (first[EAX] >> 20 & 0xff);
    p->has_spare_adders = maker == signature_AMD_ebx && family >= ZEN_3;
    /* The registers that the system saves. */
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));
    read_leaf(7, 0, seventh);
    if (seventh[EAX])
        read_leaf(7, 1, newer);
    p->avx2 = has_bits(saved, YMM_STATE) && has_bits(seventh[EBX], bit_AVX2);
    p->avx512 =
        p->avx2 && has_bits(saved, ZMM_STATE) && has_bits(seventh[EBX], bit_AVX512F | bit_AVX512BW);
    p->avx512_vnni = p->avx512 && has_bits(seventh[ECX], VNNI);
    p->avx_vnni = p->avx2 && has_bits(newer[EAX], AVX_VNNI);
    p->avx512_bf16 = p->avx512 && has_bits(newer[EAX], BF16);
}
#endif

processor processor_detect(void) {
    processor p = {0};
#if defined(__x86_64__)
    find_x86_features(&p);
#endif
    os_describe_processor(&p);
    /* Virtual machines report no size, or an absurd one. */
    if (p.l2_bytes < 128 << 10 || p.l2_bytes > 4 << 20)
        p.l2_bytes = 512 << 10;
    return p;
}

bool processor_has_avx2(void) {
    static atomic_int answer; /* 1 for no and 2 for yes */
    int known = atomic_load_explicit(&answer, memory_order_relaxed);
    if (!known)
        atomic_store_explicit(&answer, known = 1 + processor_detect().avx2, memory_order_relaxed);
    return known == 2;
}

processor_name processor_identify(void) {
    processor_name name = {"unknown", "unknown"};
#if defined(__x86_64__)
    unsigned maker[4];
    read_leaf(0, 0, maker);
    if (maker[EBX] == signature_INTEL_ebx)
        memcpy(name.vendor, "Intel", sizeof "Intel");
    if (maker[EBX] == signature_AMD_ebx)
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

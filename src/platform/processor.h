/* What this processor can do. Any thread may call these. */
#ifndef LINNET_PLATFORM_PROCESSOR_H
#define LINNET_PLATFORM_PROCESSOR_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    bool avx2;   /* with FMA and F16C */
    bool avx512; /* the foundation set */
    bool avx512_vnni, avx512_bf16, avx_vnni;
    bool dot_products, byte_matrices; /* of AArch64; the second is i8mm */
    bool has_spare_adders;            /* two vector adds can start beside two multiply-adds */
    size_t l2_bytes;                  /* of one core */
} processor;

processor processor_detect(void);
/* One of those, which is quick to ask again. */
bool processor_has_avx2(void);
/* The part of processor_detect that differs by system: Arm's features and the cache's size. */
void os_describe_processor(processor *p);
/* The physical cores that the affinity mask and any container's quota let this process keep busy.
 */
int os_usable_cores(void);

typedef struct {
    char vendor[16], model[52];
} processor_name;

processor_name processor_identify(void);

/* Tells the core that this thread is waiting in a loop. */
static inline void processor_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__) || __ARM_ARCH >= 7
    __asm__ volatile("yield");
#endif
}

#endif

/* What this processor can do. */
#ifndef LINNET_BASE_PROCESSOR_H
#define LINNET_BASE_PROCESSOR_H

#include "base/util.h"

typedef struct {
    bool avx2;   /* with FMA */
    bool avx512; /* the foundation set */
    bool avx512_vnni, avx512_bf16, avx_vnni;
    bool dot_products; /* of AArch64 */
    size_t l2_bytes;   /* of one core */
} processor;

processor processor_detect(void);

typedef struct {
    char vendor[16], model[52];
} processor_name;

processor_name processor_identify(void);

/* Tells the core that this thread is waiting in a loop. */
static inline void processor_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif

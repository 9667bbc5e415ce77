/* The calling thread's floating-point mode: the bits that choose the rounding, flush subnormal
 * numbers to zero and turn exceptions into signals. */
#ifndef LINNET_PLATFORM_FLOAT_MODE_H
#define LINNET_PLATFORM_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
enum { FLOAT_MODE_DEFAULT = 0x1f80, FLOAT_MODE_FLUSHING = 0x9fc0, FLOAT_RAISED_FLAGS = 0x3f };

static inline uint64_t float_mode_get(void) {
    return __builtin_ia32_stmxcsr() & ~(unsigned)FLOAT_RAISED_FLAGS;
}

static inline void float_mode_set(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { FLOAT_MODE_DEFAULT = 0, FLOAT_MODE_FLUSHING = 1 << 24 };

static inline uint64_t float_mode_get(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void float_mode_set(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#elif defined(__arm__) && defined(__ARM_FP)
enum { FLOAT_MODE_DEFAULT = 0, FLOAT_MODE_FLUSHING = 1 << 24, FLOAT_CONTROLS = 0x07c09f00 };

static inline uint64_t float_mode_get(void) {
    uint32_t mode;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(mode));
    return mode & FLOAT_CONTROLS;
}

static inline void float_mode_set(uint64_t mode) {
    __asm__ volatile("vmsr fpscr, %0" : : "r"((uint32_t)mode) : "cc");
}
#else
#include <fenv.h>

enum { FLOAT_MODE_DEFAULT = FE_TONEAREST, FLOAT_MODE_FLUSHING = FE_TONEAREST };

static inline uint64_t float_mode_get(void) {
    return (uint64_t)fegetround();
}

static inline void float_mode_set(uint64_t mode) {
    fesetround((int)mode);
}
#endif

#endif

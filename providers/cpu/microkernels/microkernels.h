/* What all microkernels share. They are float32 unless they say otherwise.
 *
 * Each source file in this folder is compiled once for each instruction set. It ends with a config:
 * a constant table of its microkernels and their tile sizes. A step asks for the configs that it
 * needs, with the *_config_for functions of its subject's header. Nothing lists all configs, so the
 * linker drops those that no step asks for.
 *
 * A microkernel takes pointers and strides in elements, cannot fail, may run on any thread, and
 * touches nothing outside the elements that it is given. An element's result never depends on how
 * the work was cut up.
 */
#ifndef LINNET_CPU_MICROKERNELS_MICROKERNELS_H
#define LINNET_CPU_MICROKERNELS_MICROKERNELS_H

#include "ops/fused.h"

enum { LINE_FLOATS = CACHE_LINE / sizeof(float) };
enum { WIDEST_VECTOR = 16 };
/* A float32 sum of more terms goes in pieces, or its later terms would be rounded away. */
enum { LONGEST_SUM = 2048 };

/* ISA_WIDE is the portable code at AVX-512's widths, for tests on any processor. */
typedef enum {
    ISA_PORTABLE,
    ISA_AVX2,
    ISA_AVX512,
    ISA_NEON,
    ISA_WIDE,
    ISA_SIMD128
} instruction_set;

/* Declares a config in each instruction set. A source file defines it as ISA_SYMBOL(name). */
#define DECLARE_CONFIGS(type, name)                                                                \
    extern const type linnet_##name##_portable, linnet_##name##_avx2, linnet_##name##_avx512,      \
        linnet_##name##_neon, linnet_##name##_wide, linnet_##name##_simd128

/* The address of that config for `isa`, or for BASELINE's set if `isa` was not built. */
#define CONFIG_FOR(isa, name)                                                                      \
    ((void)(isa),                                                                                  \
     IF_AVX512(isa, name,                                                                          \
               IF_AVX2(isa, name, IF_NEON(isa, name, IF_WIDE(isa, name, BASELINE(name))))))

/* BASELINE is the least demanding set that was built, and each IF_ gives `other` unless its
 * set was built as well. */
#if defined(WITH_ISA_PORTABLE)
#define BASELINE(name) &linnet_##name##_portable
#elif defined(WITH_ISA_NEON)
#define BASELINE(name) &linnet_##name##_neon
#elif defined(WITH_ISA_SIMD128)
#define BASELINE(name) &linnet_##name##_simd128
#elif defined(WITH_ISA_AVX2)
#define BASELINE(name) &linnet_##name##_avx2
#else
#define BASELINE(name) &linnet_##name##_avx512
#endif

#if defined(WITH_ISA_AVX512) && (defined(WITH_ISA_AVX2) || defined(WITH_ISA_PORTABLE))
#define IF_AVX512(isa, name, other) ((isa) == ISA_AVX512 ? &linnet_##name##_avx512 : (other))
#else
#define IF_AVX512(isa, name, other) (other)
#endif

#if defined(WITH_ISA_AVX2) && defined(WITH_ISA_PORTABLE)
#define IF_AVX2(isa, name, other) ((isa) == ISA_AVX2 ? &linnet_##name##_avx2 : (other))
#else
#define IF_AVX2(isa, name, other) (other)
#endif

#if defined(WITH_ISA_NEON) && defined(WITH_ISA_PORTABLE)
#define IF_NEON(isa, name, other) ((isa) == ISA_NEON ? &linnet_##name##_neon : (other))
#else
#define IF_NEON(isa, name, other) (other)
#endif

#ifdef WITH_ISA_WIDE
#define IF_WIDE(isa, name, other) ((isa) == ISA_WIDE ? &linnet_##name##_wide : (other))
#else
#define IF_WIDE(isa, name, other) (other)
#endif

#endif

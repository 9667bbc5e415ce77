#include "cpu/quantize/quantized.h"

/* The wide set emulates AVX-512 with VNNI, for tests. */
static bool has_vnni(const cpu_target *target) {
    return target->isa == ISA_WIDE || (target->isa == ISA_AVX2 && target->processor.avx_vnni) ||
           (target->isa == ISA_AVX512 && target->processor.avx512_vnni);
}

/* SIMD128 widens bytes as it multiplies them, so that the weights take half the memory of words. */
integer_method byte_method(const cpu_target *target) {
    return has_vnni(target) || target->isa == ISA_SIMD128 ||
                   (target->isa == ISA_NEON && target->processor.dot_products)
               ? MULTIPLY_BYTES_DOT
               : MULTIPLY_BYTES;
}

integer_method word_method(const cpu_target *target) {
    return has_vnni(target) ? MULTIPLY_WORDS_DOT : MULTIPLY_WORDS;
}

bool has_matrices(const cpu_target *target) {
    return target->isa == ISA_NEON && target->processor.dot_products &&
           target->processor.byte_matrices;
}

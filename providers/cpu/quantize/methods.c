#include "cpu/quantize/quantized.h"

#include <string.h>

static bool is_set(const cpu_target *target, const char *name) {
    return strcmp(target->kernels->name, name) == 0;
}

/* The wide set stands in for AVX-512 with VNNI. */
static bool has_vnni(const cpu_target *target) {
    return is_set(target, "wide") || (is_set(target, "avx2") && target->processor.avx_vnni) ||
           (is_set(target, "avx512") && target->processor.avx512_vnni);
}

integer_method byte_method(const cpu_target *target) {
    return has_vnni(target) || (is_set(target, "neon") && target->processor.dot_products)
               ? MULTIPLY_QUADS
               : MULTIPLY_BYTES;
}

integer_method word_method(const cpu_target *target) {
    return has_vnni(target) ? MULTIPLY_PAIRS : MULTIPLY_WORDS;
}

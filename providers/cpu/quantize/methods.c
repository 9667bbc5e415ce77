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

linnet_status *choose_quantized(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static family_chooser *const families[] = {choose_integer_depthwise,
                                               choose_integer_winograd,
                                               choose_integer_conv,
                                               choose_integer_matmul,
                                               choose_integer_lstm,
                                               choose_blocks,
                                               choose_codes};
    for (size_t i = 0; !*chosen && i < COUNT_OF(families); i++)
        TRY(families[i](cc, n, chosen, state));
    return NULL;
}

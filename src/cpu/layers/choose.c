#include "cpu/layers/choose.h"

#include "cpu/kernels/layers.h"

extern const layer_kernels layer_kernels_avx2, layer_kernels_avx512, layer_kernels_portable,
    layer_kernels_wide;

const layer_kernels *layer_kernels_for(const kernel_set *kernels) {
#ifdef __x86_64__
    if (kernels == &avx512_kernels)
        return &layer_kernels_avx512;
    if (kernels == &avx2_kernels)
        return &layer_kernels_avx2;
#endif
#ifdef WITH_WIDE_KERNELS
    if (kernels != &portable_kernels)
        return &layer_kernels_wide;
#endif
    (void)kernels;
    return &layer_kernels_portable;
}

linnet_status *choose_layers(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static family_chooser *const families[] = {choose_grouped, choose_recurrent, choose_rotary,
                                               choose_stateful};
    for (size_t i = 0; !*chosen && i < COUNT_OF(families); i++)
        TRY(families[i](cc, n, chosen, state));
    return NULL;
}

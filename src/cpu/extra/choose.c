#include "cpu/extra/choose.h"

extern const lane_kernels lane_kernels_avx2, lane_kernels_avx512, lane_kernels_portable,
    lane_kernels_wide;

const lane_kernels *lane_kernels_for(const kernel_set *kernels) {
#ifdef __x86_64__
    if (kernels == &avx512_kernels)
        return &lane_kernels_avx512;
    if (kernels == &avx2_kernels)
        return &lane_kernels_avx2;
#endif
#ifdef WITH_WIDE_KERNELS
    if (kernels != &portable_kernels)
        return &lane_kernels_wide;
#endif
    (void)kernels;
    return &lane_kernels_portable;
}

linnet_status *choose_extra(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static family_chooser *const families[] = {choose_folds, choose_sampling, choose_deform};
    for (size_t i = 0; !*chosen && i < COUNT_OF(families); i++)
        TRY(families[i](cc, n, chosen, state));
    return NULL;
}

#include "cpu/optimize.h"

#include "base/stop.h"
#include "cpu/elementwise/elementwise.h"
#include "ops/built.h"
#include "passes/passes.h"

static linnet_status *fuse_cpu_epilogues(graph *g) {
    return fuse_epilogues_with(g, cpu_activation_of);
}

#define PASS(name) IF_BUILT(pass_##name, name)

static linnet_status *(*const passes[])(graph *) = {
    PASS(collapse_shape_arithmetic),
    PASS(keep_shape_checks),
    PASS(lower_einsums),
    PASS(lower_contrib_products),
    PASS(lower_contrib_attention),
    PASS(lower_composite_activations),
    PASS(lower_contrib_norms),
    PASS(fuse_quantized),
    PASS(widen_halves),
    PASS(lower_variadics),
    PASS(lower_double_gemms),
    PASS(lower_conv_transposes),
    PASS(fuse_normalizations),
    PASS(fuse_gated_activations),
    PASS(fuse_attention),
    PASS(split_batch_norms),
    PASS(split_group_norms),
    PASS(skip_expands),
    PASS(absorb_pads),
    PASS(choose_cpu_layouts),
    PASS(merge_transposes),
    PASS(regroup_transposes),
    PASS(repeat_channels),
    PASS(fuse_cpu_epilogues),
    PASS(keep_half_weights),
    PASS(narrow_rotations),
    PASS(fuse_byte_residuals),
    PASS(split_filters),
    PASS(fuse_depthwise_blocks),
};

linnet_status *cpu_optimize(graph *g, const cpu_target *target, const char **padding) {
    g->keeps_half_weights = IS_BUILT(pass_keep_half_weights) && !target->rounds_to_bf16;
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        TRY(check_stop());
        if (passes[i])
            TRY(passes[i](g));
    }
    if (IS_BUILT(pass_skip_padding) && target->padding != COMPUTES_PADDING)
        TRY(skip_padding(g, target->padding == SKIPS_ALL_PADDING, padding));
    return IS_BUILT(pass_fuse_chains) ? fuse_chains(g) : NULL;
}

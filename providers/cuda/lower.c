#include "lower.h"

#include "registry.h"

linnet_status *find_host_needs(graph *g, bool **needs) {
    NEED(*needs = REGION_NEW(&g->memory, bool, g->value_count));
    for (const node *n = g->last; n; n = n->previous) {
        const gpu_operator *how = gpu_operator_named(n->op_type);
        bool is_computed_there = false;
        for (size_t i = 0; !(n->op->flags & OP_SHAPE_ONLY) && i < n->output_count; i++)
            is_computed_there |= n->outputs[i] && (*needs)[n->outputs[i]->id];
        for (size_t i = 0; i < n->input_count; i++)
            if (n->inputs[i] && (is_computed_there || is_host_input(how, i)))
                (*needs)[n->inputs[i]->id] = true;
    }
    return NULL;
}

static linnet_status *run_passes(graph *g, const linnet_graph *source, map *origins, bool plain,
                                 bool fp16) {
    static const struct {
        linnet_status *(*run)(graph *g);
        bool is_optional;
    } passes[] = {{infer_graph},
                  {collapse_shape_arithmetic, true},
                  {keep_shape_checks},
                  {fuse_normalizations, true},
                  {fuse_gated_activations, true},
                  {fuse_attention},
                  {split_batch_norms},
                  {move_channels_last},
                  {merge_transposes, true},
                  {fuse_epilogues},
                  {arrange_weights},
                  {merge_projections, true}};
    TRY(widen_floats(g, source, origins));
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        if (!plain || !passes[i].is_optional)
            TRY(passes[i].run(g));
    TRY(settle_precision(g, source, origins, fp16));
    TRY(align_channels(g));
    return plain ? NULL : fuse_gpu_chains(g);
}

linnet_status *lower_for_gpu(graph *g, const linnet_graph *source, bool plain, bool fp16) {
    map origins = {0};
    linnet_status *status = run_passes(g, source, &origins, plain, fp16);
    map_free(&origins);
    return status;
}

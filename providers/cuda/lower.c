#include "lower.h"

#include "registry.h"

linnet_status *find_host_needs(graph *g, bool **needs) {
    NEED(*needs = REGION_NEW(&g->memory, bool, g->value_count));
    for (const node *n = g->last; n; n = n->previous) {
        const gpu_operator *how = gpu_operator_of(n);
        bool is_computed_there = false;
        for (size_t i = 0; !(n->op->flags & OP_SHAPE_ONLY) && i < n->output_count; i++)
            is_computed_there |= n->outputs[i] && (*needs)[n->outputs[i]->id];
        for (size_t i = 0; i < n->input_count; i++)
            if (n->inputs[i] && (is_computed_there || is_host_input(how, i)))
                (*needs)[n->inputs[i]->id] = true;
    }
    return NULL;
}

static linnet_status *run_passes(graph *g, const linnet_graph *source, recipe_book *book,
                                 map *origins, bool plain, bool fp16) {
    static const struct {
        linnet_status *(*run)(graph *g);
        bool is_optional;
    } passes[] = {{infer_graph},
                  {collapse_shape_arithmetic, true},
                  {keep_shape_checks},
                  {lower_contrib_products},
                  {lower_contrib_attention},
                  {lower_composite_activations},
                  {lower_contrib_norms},
                  {lower_block_products},
                  {fuse_normalizations, true},
                  {fuse_gated_activations, true},
                  {fuse_attention},
                  {split_batch_norms},
                  {move_channels_last},
                  {merge_transposes, true},
                  {fuse_epilogues}};
    TRY(widen_floats(g, source, book, origins));
    for (size_t i = 0; i < COUNT_OF(passes); i++)
        if (!plain || !passes[i].is_optional)
            TRY(passes[i].run(g));
    TRY(split_recurrent_layers(g, book));
    TRY(arrange_weights(g, book));
    TRY(plain ? NULL : merge_projections(g, book));
    TRY(settle_precision(g, source, book, origins, fp16));
    TRY(add_dequantizers(g));
    TRY(align_channels(g, book));
    return plain ? NULL : fuse_gpu_chains(g);
}

linnet_status *lower_for_gpu(graph *g, const linnet_graph *source, recipe_book *book, bool plain,
                             bool fp16) {
    map origins = {0};
    linnet_status *status = run_passes(g, source, book, &origins, plain, fp16);
    map_free(&origins);
    return status;
}

void replace_input(graph *g, node *n, size_t slot, value *v) {
    value *old = n->inputs[slot];
    node_set_input(n, slot, v);
    graph_prune(g, old);
}

linnet_status *insert_step(graph *g, node *before, const op *definition, const void *params,
                           value *const *inputs, size_t count, const tensor *like, value **y) {
    node *n = graph_new_node(g, count, 1);
    NEED(n && (*y = graph_add_value(g, inputs[0]->name)));
    n->op = definition;
    n->op_type = definition->name;
    n->domain = "";
    NEED(n->params = region_alloc(&g->memory, 1, definition->params_size));
    if (params)
        memcpy(n->params, params, definition->params_size);
    (*y)->t = (tensor){like->type};
    tensor_copy_shape(&(*y)->t, like);
    for (size_t i = 0; i < count; i++)
        node_set_input(n, i, inputs[i]);
    node_set_output(n, 0, *y);
    graph_insert(g, n, before);
    return NULL;
}

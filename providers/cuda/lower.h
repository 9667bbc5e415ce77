/* From the kit's copy of a part to the graph that the GPU runs.
 *
 * Linnet's fusions are written for float32. So 16-bit floats are widened on the way in, and each
 * value gets its real type back after fusing. */
#ifndef LINNET_CUDA_LOWER_H
#define LINNET_CUDA_LOWER_H

#include "passes/rewrite.h"
#include "weights.h"

#include <linnet/provider.h>
#include <string.h>

linnet_status *lower_for_gpu(graph *g, const linnet_graph *source, recipe_book *book, bool plain,
                             bool fp16);

/* The passes, in their order. */

/* `origins` maps each node to the linnet_node that it came from. */
linnet_status *widen_floats(graph *g, const linnet_graph *source, recipe_book *book, map *origins);
/* MatMulNBits becomes a product that can take an epilogue. */
linnet_status *lower_block_products(graph *g);
/* A product of the whole input, and then the steps in time. */
linnet_status *split_recurrent_layers(graph *g, recipe_book *book);
/* Folds scales into weights, and orders them as the kernels read them: see window_args. A matrix
 * becomes [N, K]. A convolution's weights keep the shape that its shape rule expects. */
linnet_status *arrange_weights(graph *g, recipe_book *book);
/* Makes one product of the three that give an attention its queries, keys and values. */
linnet_status *merge_projections(graph *g, recipe_book *book);
linnet_status *settle_precision(graph *g, const linnet_graph *source, recipe_book *book,
                                const map *origins, bool fp16);
/* Gives each product in blocks its weights as floats too, for when it has many rows. */
linnet_status *add_dequantizers(graph *g);
/* Pads with zeros the channels, or the rows, that tensor cores could not take in whole pieces. */
linnet_status *align_channels(graph *g, recipe_book *book);
linnet_status *fuse_gpu_chains(graph *g);

/* And prunes what it read before. */
void replace_input(graph *g, node *n, size_t slot, value *v);
/* Adds a node without binding or inferring it, for once types are settled. Null `params` are zeros,
 * and a null `before` appends. */
linnet_status *insert_step(graph *g, node *before, const op *definition, const void *params,
                           value *const *inputs, size_t count, const tensor *like, value **y);

/* By value id, whether planning needs the elements on the host. The array is in the graph's memory.
 */
linnet_status *find_host_needs(graph *g, bool **needs);

/* FusedAttention whose first three inputs are one tensor, each a third of its heads. */
extern const op packed_attention_op;

static inline const attribute *attribute_named(const node *n, const char *name) {
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        if (strcmp(a->name, name) == 0)
            return a;
    return NULL;
}

/* A convolution with one filter for each channel, which reads only that channel. */
static inline bool is_depthwise(const node *conv) {
    const tensor *weights = &conv->inputs[LINEAR_WEIGHTS]->t;
    return weights->dims[1] == 1 &&
           weights->dims[0] == ((const linear_params *)conv->params)->window.group;
}

/* Whether it is a convolution or a product that gemm.cuh could run, given constant weights. */
static inline bool has_gemm_form(const node *n) {
    const linear_params *p = n->params;
    const tensor *weights = &n->inputs[LINEAR_WEIGHTS]->t;
    if (n->inputs[LINEAR_SCALE])
        return false;
    return n->op == &fused_conv_op ? p->window.group == 1 && weights->rank <= 4 && !is_depthwise(n)
                                   : p->transposed && weights->rank == 2;
}

#endif

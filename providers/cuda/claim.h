/* Deciding which nodes the GPU takes, from provider.h's view of them. */
#ifndef LINNET_CUDA_CLAIM_H
#define LINNET_CUDA_CLAIM_H

#include "registry.h"

linnet_status *claim_nodes(const linnet_graph *g, linnet_claim_sink *answer, void *context);

/* Why a node is declined, or null. Each is in its subject's folder. */
typedef const char *objection(const linnet_node *n);
objection attention_objection, group_query_objection, multi_head_objection, nbits_objection,
    projection_objection, recurrent_objection, simplified_norm_objection, skip_norm_objection,
    batch_norm_objection, chain_objection, conv_objection, layer_norm_objection, one_output,
    resize_objection, scatter_objection, tile_objection, transposed_objection;

/* These two give null for what is absent. */
const linnet_value *input_of(const linnet_node *n, size_t index);
const void *attribute_of(const linnet_node *n, const char *name);
bool has_output(const linnet_node *n, size_t index);
int64_t int_of(const linnet_node *n, const char *name, int64_t fallback);
float float_of(const linnet_node *n, const char *name, float fallback);
/* Whether a string attribute is absent or is `usual`. */
bool text_is(const linnet_node *n, const char *name, const char *usual);
tensor constant_of(const linnet_value *v);

#endif

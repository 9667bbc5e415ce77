/* Passes over a whole graph. After a failure the graph is only fit to be destroyed. */
#ifndef LINNET_PASSES_PASSES_H
#define LINNET_PASSES_PASSES_H

#include "ops/fused.h"

/* Binds every node and infers types and symbolic shapes from those of the inputs. */
linnet_status *infer_graph(graph *g);

/* The same, while folding constants and dropping idle, repeated and unread nodes. What is left is
 * standard ONNX. */
linnet_status *simplify(graph *g);

/* For a simplified graph and a device that computes in float16. Gives one node, which a file could
 * hold too, to each normalisation and dynamically quantised product, whose steps would overflow. */
linnet_status *fuse_for_float16(graph *g);

/* The rest are for a provider's private, inferred graph, and work best in this order. */

/* Replaces shape arithmetic with Sizes nodes, which frees the tensors that it measured. */
linnet_status *collapse_shape_arithmetic(graph *g);
/* Keeps what later lowerings would stop refusing, as checks that run while planning. */
linnet_status *keep_shape_checks(graph *g);
/* These turn operators that stand for whole layers into nodes that have tuned kernels. */
linnet_status *lower_einsums(graph *g);
linnet_status *lower_contrib_products(graph *g);
linnet_status *lower_contrib_attention(graph *g);
linnet_status *lower_composite_activations(graph *g);
linnet_status *lower_contrib_norms(graph *g);
/* Turns the three forms of quantisation into integer products. */
linnet_status *fuse_quantized(graph *g);
/* Computes products and convolutions of 16-bit floats in float32. */
linnet_status *widen_products(graph *g);
/* The same, and all other arithmetic too, with no rounding in between. */
linnet_status *widen_halves(graph *g);
/* These write forms that have no tuned kernel with operators that do. */
linnet_status *lower_variadics(graph *g);
linnet_status *lower_double_gemms(graph *g);
linnet_status *lower_conv_transposes(graph *g);
linnet_status *fuse_normalizations(graph *g);
/* GELU, Swish and HardSwish, written out as products. */
linnet_status *fuse_gated_activations(graph *g);
linnet_status *fuse_attention(graph *g);
/* Turns BatchNormalization into a Mul and an Add, which a convolution or product can absorb. */
linnet_status *split_batch_norms(graph *g);
linnet_status *split_group_norms(graph *g);
linnet_status *skip_expands(graph *g);
linnet_status *absorb_pads(graph *g);
/* Makes convolutions and pools channels-last, and keeps that layout for as long as possible. */
linnet_status *move_channels_last(graph *g);
/* The same, but a pool or Resize that no such node feeds takes the layout that fills its vectors.
 */
linnet_status *choose_cpu_layouts(graph *g);
linnet_status *merge_transposes(graph *g);
/* Merges Transposes across reshapes. */
linnet_status *regroup_transposes(graph *g);
linnet_status *repeat_channels(graph *g);
/* Makes Gemm and MatMul FusedMatMul, and gives it and FusedConv the operations that follow them. */
linnet_status *fuse_epilogues(graph *g);
/* The same for a provider with activations of its own, whose matcher replaces activation_of. */
typedef bool activation_matcher(const node *n, activation *a);
linnet_status *fuse_epilogues_with(graph *g, activation_matcher *match);
/* For a graph that has had `keeps_half_weights` since before it was widened. */
linnet_status *keep_half_weights(graph *g);
linnet_status *narrow_rotations(graph *g);
/* Gives an integer product the addition of bytes that follows it. */
linnet_status *fuse_byte_residuals(graph *g);
linnet_status *fuse_depthwise_blocks(graph *g);
linnet_status *split_filters(graph *g);
/* Leaves out the tokens that cannot reach an output. If it `changes_results`, it also leaves
 * padding out of outputs and of dynamic ranges. For a graph with attention, `note` says what it did
 * or why not. */
linnet_status *skip_padding(graph *g, bool changes_results, const char **note);

#endif

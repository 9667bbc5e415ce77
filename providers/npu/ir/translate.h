/* From ONNX's nodes to OpenVINO's layers. */
#ifndef LINNET_NPU_TRANSLATE_H
#define LINNET_NPU_TRANSLATE_H

#include "ir/ir.h"

#include <linnet/provider.h>

/* Of a value whose rank is known. */
tensor tensor_of(const linnet_value *v);

/* Tries each node alone. Gives one that cannot be translated a reason, in `memory`. `forms` may be
 * null. Nodes that differ only in their weights get the same entry there. */
linnet_status *find_objections(const linnet_graph *g, uint32_t newest_opset, region *memory,
                               const char **reasons, digest *forms);
/* Gives a reason to each node that has a constant beyond float16 for some other use than a mask. */
linnet_status *find_large_constants(const linnet_graph *g, region *memory, const char **reasons);

/* Writes the nodes without a reason, or all if `reasons` is null. Ports have the numbers of the
 * graph's inputs and outputs, and an input that nothing reads has no port. The model borrows the
 * graph's constants. */
linnet_status *translate_graph(const linnet_graph *g, const char *const *reasons, ir_model *m);

#endif

/* Custom operators. */
#ifndef LINNET_ORT_CUSTOM_H
#define LINNET_ORT_CUSTOM_H

#include "ort/session.h"
#include "ort_abi/kernel.h"

/* Lists the operators of the session's domains for the engine. */
OrtStatus *custom_operators(OrtSession *session, linnet_options *options);

/* ---- kernel_info.c ---- */

/* A copy of the node, which ort_ReleaseKernelInfo releases. It borrows the session. */
OrtStatus *kernel_info_create(OrtSession *session, const linnet_node *node, OrtKernelInfo **out);
/* Call it before the node goes. Constants that were not asked for until then are no longer shown.
 */
void kernel_info_detach(OrtKernelInfo *info);
OrtSession *kernel_info_session(const OrtKernelInfo *info);
/* Null if the node does not have it. */
const OrtOpAttr *kernel_info_attribute(const OrtKernelInfo *info, const char *name);

/* ---- shape_inference.c ---- */

struct linnet_output_shape;
/* Refines `outputs` with the operator's own function. Types that are set stay as they are. */
OrtStatus *infer_custom_shapes(OrtSession *session, const OrtCustomOp *op, const linnet_node *node,
                               struct linnet_output_shape *outputs);

#endif

/* Custom operators. */
#ifndef LINNET_ORT_CUSTOM_H
#define LINNET_ORT_CUSTOM_H

#include "ort/session.h"
#include "ort_abi/kernel.h"

/* Lists the operators of the session's domains, and those of its plugins', for the engine. */
OrtStatus *custom_operators(OrtSession *session, linnet_options *options);

static inline kernel_owner custom_kernel_owner(OrtSession *session) {
    return (kernel_owner){&session->logger, session->options, &session->services, &CPU_MEMORY,
                          session};
}

/* ---- shape_inference.c ---- */

struct linnet_output_shape;
/* Refines `outputs` with the operator's own function. Types that are set stay as they are. */
OrtStatus *infer_custom_shapes(OrtSession *session, const OrtCustomOp *op, const linnet_node *node,
                               struct linnet_output_shape *outputs);

#endif

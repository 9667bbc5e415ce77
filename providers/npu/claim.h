/* Decides which nodes the NPU takes: those that can be written as IR that its compiler supports. */
#ifndef LINNET_NPU_CLAIM_H
#define LINNET_NPU_CLAIM_H

#include "refusals.h"

#include <linnet/provider.h>

/* If any node is taken, `*used` is a reference to the context, which the caller releases. With no
 * `refusals`, no driver is asked. */
linnet_status *claim_nodes(const linnet_graph *g, uint32_t newest_opset, refusal_list *refusals,
                           linnet_claim_sink *answer, void *context, npu_context **used);

#endif

#ifndef LINNET_PASSES_GENERATION_SHARE_CROSS_CACHES_H
#define LINNET_PASSES_GENERATION_SHARE_CROSS_CACHES_H

#include "ops/op.h"

/* The last pass over `g`, a provider's copy of subgraph `a` of `owner`. If that is the decoder of a
 * beam search, it may come to take the encoder's caches once for each item, and tells its owner. */
linnet_status *share_cross_caches(graph *g, const node *owner, const attribute *a);

#endif

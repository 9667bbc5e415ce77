/* The compiler in the driver: what it supports, and graphs from it or from the cache. */
#ifndef LINNET_NPU_COMPILER_H
#define LINNET_NPU_COMPILER_H

#include "cache.h"
#include "context.h"
#include "ir/ir.h"

/* Sets the entry of `supported` for each layer that the compiler takes. */
linnet_status *compiler_query(npu_context *c, const ir_model *m, bool *supported);
/* Compiles it only to see whether that works. */
linnet_status *compiler_try(npu_context *c, const ir_model *m);

typedef struct {
    ze_graph *handle;
    cached_blob blob; /* the driver reads it for as long as the graph lives */
} npu_graph;

/* Names the model, as this device's compiler would compile it. */
digest compiler_key(const npu_driver *d, const ir_model *m);
/* `key` is needed only if there is a cache. */
linnet_status *graph_load(npu_context *c, const ir_model *m, cache_folder caches, digest key,
                          npu_graph *g);
void graph_unload(npu_context *c, npu_graph *g);

#endif

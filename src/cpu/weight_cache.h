/* Packed weights on disk. Compiling asks for the same blocks in the same order each time, so the
 * first compile records them and a later one is handed them from the mapped file. */
#ifndef LINNET_CPU_WEIGHT_CACHE_H
#define LINNET_CPU_WEIGHT_CACHE_H

#include "base/os.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

typedef struct weight_cache {
    region memory;
    const char *path;
    uint64_t key;
    buffer *file;     /* null while recording */
    os_piece *blocks; /* each is whole cache lines */
    size_t block_count, handed_out;
    bool misfits; /* a block was asked for that the file does not have */
} weight_cache;

/* Names and keys a cache by all that its contents depend on. `variant` says how the weights are
 * packed. */
linnet_status *weight_cache_locate(weight_cache *c, const char *folder, const char *model_path,
                                   const graph_part *source, const char *variant);
/* Sets `file` and the blocks, unless the file is missing, stale or damaged. */
void weight_cache_read(weight_cache *c, team *threads);
/* A cache is only a short cut, so a failure is not reported. */
void weight_cache_write(weight_cache *c, team *threads);
void weight_cache_free(weight_cache *c);

#endif

/* Weights that are held once, however many compiled models need them. A block is found by the hash
 * of its own bytes, so it can only ever stand for the same numbers. The pool keeps no block alive,
 * and each block keeps the pool alive. Any thread may share and release blocks. */
#ifndef LINNET_DEVICE_WEIGHT_POOL_H
#define LINNET_DEVICE_WEIGHT_POOL_H

#include "base/thread_pool.h"
#include "device/buffer.h"

typedef struct weight_pool weight_pool;

/* A private pool serves one session and its variants. As most sessions never need a variant, it
 * defers: it only lists the blocks that it is given, until weight_pool_index. */
linnet_status *weight_pool_create(bool is_private, weight_pool **out);
/* These accept null. */
weight_pool *weight_pool_retain(weight_pool *pool);
void weight_pool_release(weight_pool *pool);

bool weight_pool_defers(const weight_pool *pool);
/* Hashes the listed blocks, and ends the deferring. No other thread may be using the pool. */
linnet_status *weight_pool_index(weight_pool *pool, size_t threads);

/* A block with these bytes, which are aligned to a cache line and lie in `memory`. Unless the pool
 * has one already, the block retains `memory`, which must not be written afterwards. */
linnet_status *weight_pool_share(weight_pool *pool, team *threads, buffer *memory, const void *data,
                                 size_t size, buffer **out);
/* Replaces a constant's memory with such a block, where that can save any. The constant may have
 * any alignment. */
linnet_status *weight_pool_share_constant(weight_pool *pool, team *threads, size_t size,
                                          buffer **memory, void **data);

void weight_pool_count(weight_pool *pool, linnet_sharing_stats *stats);

#endif

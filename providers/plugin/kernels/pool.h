/* The memory between a part's kernels. A device address may be a handle, so tensors whose lives do
 * not overlap share whole blocks, and not one block at offsets. Its instance's lock guards it. */
#ifndef LINNET_PLUGIN_KERNELS_POOL_H
#define LINNET_PLUGIN_KERNELS_POOL_H

#include "ort_abi/memory.h"

typedef enum { ON_DEVICE, ON_HOST } memory_side;

typedef struct pool_block {
    struct pool_block *next;
    struct block_pool *pool;
    void *data;
    size_t size, references;
    uint64_t released_at;
} pool_block;

typedef struct block_pool {
    OrtAllocator *allocator;
    pool_block *free;
    uint64_t clock;
} block_pool;

/* `size` is not 0. */
linnet_status *pool_take(block_pool *pool, size_t size, pool_block **out);
/* Accepts null. The block may be used again at once, since the device works in order. */
void pool_release(pool_block *block);
/* Frees the blocks that were not used since `age` calls ago, which for 0 is all that are free. */
void pool_trim(block_pool *pool, uint64_t age);

#endif

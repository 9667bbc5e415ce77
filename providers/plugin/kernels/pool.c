#include "plugin/kernels/pool.h"

#include <stdlib.h>

/* A small tensor that lives long must not hold on to a large block. */
enum { MOST_WASTE = 8, SMALLEST_BLOCK = 256 };

/* Up to an eighth more, so that a tensor that grows with each token keeps its block for a while. */
static size_t roomy_size(size_t size) {
    size_t step = SMALLEST_BLOCK;
    while (step < size / 16)
        step *= 2;
    return round_up(size, step);
}

static pool_block *take_best_fit(block_pool *pool, size_t size) {
    pool_block **best = NULL;
    for (pool_block **link = &pool->free; *link; link = &(*link)->next)
        if ((*link)->size >= size && (!best || (*link)->size < (*best)->size))
            best = link;
    if (!best || (*best)->size / MOST_WASTE > max_size(size, SMALLEST_BLOCK))
        return NULL;
    pool_block *block = *best;
    *best = block->next;
    return block;
}

linnet_status *pool_take(block_pool *pool, size_t size, pool_block **out) {
    if ((*out = take_best_fit(pool, size))) {
        (*out)->references = 1;
        return NULL;
    }
    pool_block *block = malloc(sizeof *block);
    NEED(block);
    size = roomy_size(size);
    *block = (pool_block){NULL, pool, pool->allocator->Alloc(pool->allocator, size), size, 1};
    if (!block->data) {
        free(block);
        return status_new(LINNET_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", size);
    }
    *out = block;
    return NULL;
}

void pool_release(pool_block *block) {
    if (!block || --block->references)
        return;
    block->released_at = block->pool->clock;
    block->next = block->pool->free;
    block->pool->free = block;
}

void pool_trim(block_pool *pool, uint64_t age) {
    for (pool_block **link = &pool->free, *block; (block = *link);) {
        if (pool->clock - block->released_at < age) {
            link = &block->next;
            continue;
        }
        *link = block->next;
        pool->allocator->Free(pool->allocator, block->data);
        free(block);
    }
    pool->clock++;
}

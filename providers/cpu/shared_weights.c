#include "cpu/shared_weights.h"

#include "cpu/registry.h"
#include "cpu/weight_cache.h"

static linnet_status *swap_blocks(compiler *cc, node_blocks *blocks) {
    for (size_t i = 0; i < blocks->count; i++) {
        buffer *own = blocks->at[i];
        TRY(weight_pool_share(cc->pool, &cc->threads, own, own->data, own->size, &blocks->at[i]));
        buffer_release(own);
        if (cc->cache)
            cc->cache->blocks[cc->cache->block_count - blocks->count + i].data =
                blocks->at[i]->data;
        NEED(graph_own_buffer(cc->g, buffer_retain(blocks->at[i])));
    }
    return NULL;
}

static linnet_status *prepare_twice(compiler *cc, node *n, const kernel **chosen,
                                    const void **state) {
    TRY(registry_prepare(cc, n, chosen, state));
    if (!cc->blocks->count)
        return NULL;
    TRY(swap_blocks(cc, cc->blocks));
    cc->blocks->replays = true;
    n->mark = 0;
    *chosen = NULL;
    *state = NULL;
    return registry_prepare(cc, n, chosen, state);
}

linnet_status *prepare_shared(compiler *cc, node *n, const kernel **chosen, const void **state) {
    node_blocks blocks = {0};
    cc->blocks = &blocks;
    linnet_status *status = prepare_twice(cc, n, chosen, state);
    cc->blocks = NULL;
    for (size_t i = 0; i < blocks.count; i++)
        buffer_release(blocks.at[i]);
    return status;
}

#include "cpu/cpu.h"

#include "base/call_scope.h"
#include "cpu/weight_cache.h"
#include "ops/built.h"
#include "platform/memory.h"

#include <string.h>

enum { LIMITED_ROOM = 4 << 20 };

/* A pool hashes the padding too, and only mapped memory starts as zeros. */
static linnet_status *create_room(const compiler *cc, size_t size, buffer **out) {
    TRY(buffer_create_persistent(size, out));
    if (cc->pool && (*out)->kind == BUFFER_HEAP)
        memset((*out)->data, 0, size);
    return NULL;
}

static linnet_status *take_room(compiler *cc, size_t size, float **out) {
    weight_store *s = &cc->weights;
    if (!s->chunk_count || s->chunks[s->chunk_count - 1]->size - s->used < size) {
        NEED(region_grow(&cc->g->memory, &s->chunks, s->chunk_count, sizeof(buffer *)));
        /* Room that is never touched costs nothing, and a model that outgrew a guess needs more. */
        size_t room = OS_TAKES_PAGES_BACK ? max_size(s->expected, s->used / 2) : 0;
        /* A limit counts it all, though, and before the weights that it replaces are freed. */
        if (call_scope_has_limit())
            room = min_size(room, LIMITED_ROOM);
        TRY(create_room(cc, max_size(size, room), &s->chunks[s->chunk_count]));
        s->chunk_count++;
        s->used = 0;
    }
    *out = (float *)((char *)s->chunks[s->chunk_count - 1]->data + s->used);
    s->used += size;
    s->expected -= min_size(s->expected, size);
    if (!SHARES_WEIGHTS || !cc->pool)
        return NULL;
    /* The pool is deferring, so the block is this room itself. */
    buffer *listed;
    TRY(weight_pool_share(cc->pool, &cc->threads, latest_store(cc), *out, size, &listed));
    NEED(graph_own_buffer(cc->g, listed));
    return NULL;
}

static linnet_status *take_block(compiler *cc, size_t size, float **out) {
    node_blocks *b = cc->blocks;
    NEED(region_grow(&cc->g->memory, &b->at, b->count, sizeof(buffer *)));
    TRY(create_room(cc, size, &b->at[b->count]));
    *out = b->at[b->count++]->data;
    return NULL;
}

static linnet_status *replay_block(node_blocks *b, size_t size, float **out) {
    if (b->replayed == b->count || b->at[b->replayed]->size != size)
        return UNSUPPORTED("its kernel cannot share weights");
    *out = b->at[b->replayed++]->data;
    return NULL;
}

static bool is_sharing(const compiler *cc) {
    return SHARES_WEIGHTS && cc->blocks;
}

bool must_pack(const compiler *cc) {
    return !(cc->cache && cc->cache->replays) && !(is_sharing(cc) && cc->blocks->replays);
}

bool maps_blocks(const compiler *cc) {
    return cc->cache && cc->cache->replays && cc->cache->mapping;
}

linnet_status *store_weights(compiler *cc, size_t count, float **out) {
    size_t size = round_up(size_product(count, sizeof(float)), CACHE_LINE);
    weight_cache *c = cc->cache;
    *out = NULL;
    if (is_sharing(cc) && cc->blocks->replays)
        return replay_block(cc->blocks, size, out);
    if (!maps_blocks(cc))
        TRY(is_sharing(cc) ? take_block(cc, size, out) : take_room(cc, size, out));
    if (!HAS_FILES || !c)
        return NULL;
    void *block = *out;
    /* No byte that the heap held before may reach the file. */
    if (must_pack(cc) && block)
        clear_until_stop(block, size);
    else if (!weight_cache_fetch(c, &cc->threads, size, &block))
        return status_new(LINNET_INVALID_FILE, "the cached weights are damaged");
    NEED(weight_cache_record(c, (file_piece){ *out = block, size}));
    return NULL;
}

void trim_weights(const compiler *cc) {
    const weight_store *s = &cc->weights;
    const buffer *last = s->chunk_count ? s->chunks[s->chunk_count - 1] : NULL;
    if (OS_TAKES_PAGES_BACK && last && last->kind == BUFFER_PAGES)
        os_evict((char *)last->data + s->used, last->size - s->used);
}

buffer *latest_store(const compiler *cc) {
    if (is_sharing(cc))
        return is_trial(cc) ? NULL : cc->blocks->at[cc->blocks->replayed - 1];
    return maps_blocks(cc) ? NULL : cc->weights.chunks[cc->weights.chunk_count - 1];
}

void release_packed(const compiler *cc, node *n, size_t input) {
    const value *v = n->inputs[input];
    if (must_pack(cc))
        buffer_evict(v->memory, v->t.data, tensor_bytes(&v->t));
    n->mark |= (size_t)1 << input;
}

static bool is_packed_by_all(const value *v) {
    for (const use *u = v->uses; u; u = u->next)
        if (!has_packed(u->reader, (size_t)(u - u->reader->input_uses)))
            return false;
    return true;
}

void drop_packed(node *n) {
    for (size_t i = 0; i < n->input_count; i++)
        if (has_packed(n, i) && is_packed_by_all(n->inputs[i]))
            value_drop_elements(n->inputs[i]);
}

#include "cpu/cpu.h"

#include "base/call_scope.h"
#include "cpu/weight_cache.h"

#include <string.h>

enum { LIMITED_ROOM = 4 << 20 };

static linnet_status *take_room(compiler *cc, size_t size, float **out) {
    weight_store *s = &cc->weights;
    if (!s->chunk_count || s->chunks[s->chunk_count - 1]->size - s->used < size) {
        NEED(region_grow(&cc->g->memory, &s->chunks, s->chunk_count, sizeof(buffer *)));
        /* Room that is never touched costs nothing, and a model that outgrew a guess needs more. */
        size_t room = max_size(s->expected, s->used / 2);
        /* A limit counts it all, though, and before the weights that it replaces are freed. */
        if (call_scope_has_limit())
            room = min_size(room, LIMITED_ROOM);
        TRY(buffer_create_persistent(max_size(size, room), &s->chunks[s->chunk_count]));
        s->chunk_count++;
        s->used = 0;
    }
    *out = (float *)((char *)s->chunks[s->chunk_count - 1]->data + s->used);
    s->used += size;
    s->expected -= min_size(s->expected, size);
    return NULL;
}

bool must_pack(const compiler *cc) {
    return !cc->cache || !cc->cache->replays;
}

static bool maps_blocks(const compiler *cc) {
    return !must_pack(cc) && cc->cache->mapping;
}

linnet_status *store_weights(compiler *cc, size_t count, float **out) {
    size_t size = round_up(size_product(count, sizeof(float)), CACHE_LINE);
    weight_cache *c = cc->cache;
    *out = NULL;
    if (!maps_blocks(cc))
        TRY(take_room(cc, size, out));
    if (!c)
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

buffer *latest_store(const compiler *cc) {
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

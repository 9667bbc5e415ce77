#include "cpu/cpu.h"

#include "cpu/weight_cache.h"

#include <string.h>

static linnet_status *take_room(compiler *cc, size_t size, float **out) {
    weight_store *s = &cc->weights;
    if (!s->chunk_count || s->chunks[s->chunk_count - 1]->size - s->used < size) {
        NEED(region_grow(&cc->g->memory, &s->chunks, s->chunk_count, sizeof(buffer *)));
        /* Room that is never touched costs nothing, and a model that outgrew a guess needs more. */
        size_t room = max_size(s->expected, s->used / 2);
        TRY(buffer_create_lasting(max_size(size, room), &s->chunks[s->chunk_count]));
        s->chunk_count++;
        s->used = 0;
    }
    *out = (float *)((char *)s->chunks[s->chunk_count - 1]->data + s->used);
    s->used += size;
    s->expected -= min_size(s->expected, size);
    return NULL;
}

bool must_pack(const compiler *cc) {
    return !cc->cache || !cc->cache->file;
}

linnet_status *store_weights(compiler *cc, size_t count, float **out) {
    size_t size = round_up(size_product(count, sizeof(float)), CACHE_LINE);
    weight_cache *c = cc->cache;
    if (!must_pack(cc)) {
        c->misfits = c->handed_out == c->block_count || c->blocks[c->handed_out].size != size;
        *out = (float *)c->blocks[c->handed_out++].data;
        return c->misfits ? INVALID("the cached weights do not fit the model") : NULL;
    }
    TRY(take_room(cc, size, out));
    if (!c)
        return NULL;
    /* No byte that the heap held before may reach the file. */
    NEED(region_grow(&c->memory, &c->blocks, c->block_count, sizeof *c->blocks));
    c->blocks[c->block_count++] = (os_piece){clear_until_stop(*out, size), size};
    return NULL;
}

void release_packed(const compiler *cc, node *n, size_t input) {
    value *v = n->inputs[input];
    if (must_pack(cc))
        buffer_evict(v->memory, v->t.data, tensor_bytes(&v->t));
    n->mark |= (size_t)1 << input;
    for (const use *u = v->uses; u; u = u->next) {
        size_t slot = (size_t)(u - u->reader->input_uses);
        if (!has_packed(u->reader, slot))
            return;
    }
    value_drop_elements(v);
}

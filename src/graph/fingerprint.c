#include "graph/fingerprint.h"

#include "base/map.h"
#include "device/objects.h"

#include <string.h>

/* Collects small fields, since a hash of each would be slow. */
typedef struct {
    digest *sum;
    size_t used;
    char pending[8 << 10];
} stream;

typedef struct {
    team *threads;
    region memory;
    map sums; /* by the address and size of elements, which several values may share */
    stream structure, contents;
} walker;

static void flush(stream *s) {
    *s->sum = digest_add(*s->sum, s->pending, s->used);
    s->used = 0;
}

static void put(stream *s, const void *bytes, size_t size) {
    for (size_t done = 0, part; done < size; done += part, s->used += part) {
        if (s->used == sizeof s->pending)
            flush(s);
        part = min_size(size - done, sizeof s->pending - s->used);
        memcpy(s->pending + s->used, (const char *)bytes + done, part);
    }
}

#define PUT_SIZES(s, ...) put(s, (size_t[]){__VA_ARGS__}, sizeof((size_t[]){__VA_ARGS__}))

static void put_text(stream *s, const char *text) {
    put(s, text, strlen(text) + 1);
}

static linnet_status *put_contents(walker *w, const void *data, size_t size) {
    if (size <= sizeof w->contents.pending) {
        put(&w->contents, data, size);
        return NULL;
    }
    const size_t place[] = {(uintptr_t)data, size};
    digest *sum = map_get(&w->sums, place, sizeof place);
    if (!sum) {
        const void *key = region_copy(&w->memory, place, 1, sizeof place);
        NEED(key && (sum = REGION_NEW(&w->memory, digest, 1)));
        TRY(bulk_digest(w->threads, data, size, sum));
        NEED(map_put(&w->sums, key, sizeof place, sum));
    }
    put(&w->contents, sum, sizeof *sum);
    return NULL;
}

static linnet_status *put_value(walker *w, const value *v) {
    const tensor *t = v ? &v->t : &(tensor){0};
    PUT_SIZES(&w->structure, v ? v->id : SIZE_MAX, t->type, (size_t)t->rank, t->known);
    put(&w->structure, t->dims, (size_t)max_int(t->rank, 0) * sizeof(dim));
    if (t->known && !type_in(t->type, TYPES_OBJECT)) {
        TRY(put_contents(w, t->data, tensor_bytes(t)));
        /* With a cached result, a mapped file's pages may never be read again. */
        buffer_evict(v->memory, t->data, tensor_bytes(t));
    }
    for (size_t i = 0; t->known && t->type == LINNET_STRING && i < tensor_count(t); i++) {
        const string *s = string_at(t, i);
        PUT_SIZES(&w->contents, s->size);
        put(&w->contents, s->bytes, s->size);
    }
    return NULL;
}

static linnet_status *put_values(walker *w, value *const *values, size_t count) {
    PUT_SIZES(&w->structure, count);
    for (size_t i = 0; i < count; i++)
        TRY(put_value(w, values[i]));
    return NULL;
}

static linnet_status *put_part(walker *w, const graph_part *part);

static linnet_status *put_attribute(walker *w, const attribute *a) {
    size_t size = type_bytes(a->type, a->count);
    put_text(&w->structure, a->name);
    PUT_SIZES(&w->structure, a->kind, a->type, a->count, a->string_count, a->body != NULL);
    /* A long list is hashed as a weight is. */
    if (a->memory)
        return put_contents(w, a->items, size);
    put(&w->structure, a->items, size);
    if (!a->body)
        return NULL;
    graph_part body;
    TRY(graph_as_part(a->body, &w->memory, &body));
    return put_part(w, &body);
}

static linnet_status *put_part(walker *w, const graph_part *part) {
    TRY(put_values(w, part->inputs, part->input_count));
    PUT_SIZES(&w->structure, part->node_count);
    for (size_t i = 0; i < part->node_count; i++) {
        const node *n = part->nodes[i];
        put_text(&w->structure, n->domain);
        put_text(&w->structure, n->op_type);
        PUT_SIZES(&w->structure, (size_t)n->opset, n->attribute_count);
        TRY(put_values(w, n->inputs, n->input_count));
        TRY(put_values(w, n->outputs, n->output_count));
        for (size_t j = 0; j < n->attribute_count; j++)
            TRY(put_attribute(w, &n->attributes[j]));
    }
    return put_values(w, part->outputs, part->output_count);
}

linnet_status *fingerprint_part(const graph_part *part, team *threads, fingerprint *f) {
    walker w = {threads, .structure = {&f->structure}, .contents = {&f->contents}};
    linnet_status *status = put_part(&w, part);
    flush(&w.structure);
    flush(&w.contents);
    map_free(&w.sums);
    region_free(&w.memory);
    return status;
}

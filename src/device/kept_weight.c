#include "device/kept_weight.h"

#include "device/data_file.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    buffer self;    /* first, so that a pointer to it can be cast back */
    buffer *memory; /* null while it is empty */
    const void *data;
    weight_origin *origin; /* may be null */
    buffer *view;          /* not counted; null if there is none */
} kept_weight;

typedef struct {
    buffer self;
    kept_weight *from;
} weight_view;

typedef struct {
    weight_origin base;
    bool was_read;
    digest sum;
} file_origin;

static linnet_status *read_again(weight_origin *self, team *threads, void *data) {
    file_origin *o = (file_origin *)self;
    range all = {0, self->input->size};
    if (o->was_read)
        return unread_refetch(self->input, threads, all, data, o->sum);
    TRY(unread_fetch(self->input, threads, all, data, &o->sum));
    o->was_read = true;
    return NULL;
}

static void destroy(buffer *b) {
    kept_weight *d = (kept_weight *)b;
    if (d->origin)
        buffer_release(d->origin->input);
    free(d->origin);
    buffer_release(d->memory);
    free(d);
}

linnet_status *kept_weight_create(buffer *memory, const void *data, size_t size, buffer **out) {
    bool is_unread = memory->kind == BUFFER_UNREAD;
    kept_weight *d = malloc(sizeof *d);
    file_origin *origin = d && is_unread ? malloc(sizeof *origin) : NULL;
    if (!d || (is_unread && !origin)) {
        free(d);
        return status_no_memory();
    }
    buffer_retain(memory);
    if (origin)
        *origin = (file_origin){{read_again, memory}};
    *d = (kept_weight){{1, BUFFER_KEPT_WEIGHT, NULL, size, destroy},
                       origin ? NULL : memory,
                       data,
                       (weight_origin *)origin};
    *out = &d->self;
    return NULL;
}

const buffer *kept_weight_origin_memory(const buffer *b) {
    const weight_origin *origin = ((const kept_weight *)b)->origin;
    return origin ? origin->input : NULL;
}

bool kept_weight_is_empty(const buffer *b) {
    return !((const kept_weight *)b)->memory;
}

static void destroy_view(buffer *b) {
    kept_weight *d = ((weight_view *)b)->from;
    d->view = NULL;
    if (d->origin) {
        buffer_release(d->memory);
        d->memory = NULL;
    }
    buffer_release(&d->self);
    free(b);
}

linnet_status *kept_weight_view(buffer *b, team *threads, buffer *space, buffer **out) {
    kept_weight *d = (kept_weight *)b;
    if (d->view) {
        *out = buffer_retain(d->view);
        return NULL;
    }
    if (space)
        TRY(d->origin->restore(d->origin, threads, space->data));
    weight_view *l = malloc(sizeof *l);
    NEED(l);
    if (space) {
        d->memory = buffer_retain(space);
        d->data = space->data;
    }
    *l = (weight_view){{1, BUFFER_WEIGHT_VIEW, (void *)d->data, b->size, destroy_view},
                       (kept_weight *)buffer_retain(b)};
    *out = d->view = &l->self;
    return NULL;
}

bool kept_weight_is_idle_slice(const buffer *b) {
    const kept_weight *d = (const kept_weight *)b;
    return d->memory && d->memory->kind == BUFFER_SLICE && !d->view;
}

linnet_status *kept_weight_copy_out(buffer *b) {
    kept_weight *d = (kept_weight *)b;
    buffer *own;
    TRY(buffer_create_persistent(b->size, &own));
    d->data = memcpy(own->data, d->data, b->size);
    buffer_release(d->memory);
    d->memory = own;
    return NULL;
}

linnet_status *kept_weight_share(buffer *b, weight_pool *pool, team *threads) {
    kept_weight *d = (kept_weight *)b;
    return d->memory && !d->view
               ? weight_pool_share_constant(pool, threads, b->size, &d->memory, (void **)&d->data)
               : NULL;
}

bool weight_view_lacks_origin(const buffer *memory, const void *data, size_t size) {
    return memory && memory->kind == BUFFER_WEIGHT_VIEW && memory->data == data &&
           memory->size == size && !((const weight_view *)memory)->from->origin;
}

void weight_view_set_origin(buffer *b, weight_origin *origin) {
    ((weight_view *)b)->from->origin = origin;
}

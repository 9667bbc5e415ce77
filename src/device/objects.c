#include "device/objects.h"

#include "base/stop.h"

#include <string.h>

const string *string_at(const tensor *t, size_t index) {
    static const union {
        string text;
        char room[sizeof(string) + 1];
    } empty;
    const string *s = ((const string *const *)t->data)[index];
    return s ? s : &empty.text;
}

const container *container_of(const tensor *t) {
    static const container empty;
    const container *c = *(const container *const *)t->data;
    return c ? c : &empty;
}

string *string_create(region *memory, const char *bytes, size_t size) {
    string *s = size < SIZE_CEILING ? region_alloc(memory, string_room(size), 1) : NULL;
    if (!s)
        return NULL;
    s->size = size;
    if (bytes)
        memcpy(s->bytes, bytes, size);
    return s;
}

container *container_create(region *memory, size_t count) {
    container *c = REGION_NEW(memory, container, 1);
    if (!c)
        return NULL;
    *c = (container){count, REGION_NEW(memory, const tensor *, count), count};
    return c->items ? c : NULL;
}

tensor *item_create(region *memory, const tensor *like, const void *elements) {
    /* A whole linnet_tensor, because the public API returns pointers to items. */
    linnet_tensor *item = REGION_NEW(memory, linnet_tensor, 1);
    if (!item)
        return NULL;
    item->name = "";
    item->view.type = like->type;
    tensor_copy_shape(&item->view, like);
    size_t bytes = tensor_bytes(like);
    item->view.data =
        elements ? region_copy(memory, elements, bytes, 1) : region_alloc(memory, bytes, 1);
    return item->view.data ? &item->view : NULL;
}

int string_compare(const string *a, const string *b) {
    int order = memcmp(a->bytes, b->bytes, min_size(a->size, b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

/* The recursion is as deep as the type, which has at most three containers. */
bool copy_objects(region *memory, const tensor *t) {
    if (t->type == LINNET_STRING) {
        for (size_t i = 0, count = tensor_count(t); i < count; i++) {
            const string *old = string_at(t, i),
                         *copy = string_create(memory, old->bytes, old->size);
            if (!copy || stop_due_at(i, 64))
                return false;
            set_object(t, i, copy);
        }
    }
    if (!type_in(t->type, TYPES_CONTAINER))
        return true;
    const container *old = container_of(t);
    container *copy = container_create(memory, old->count);
    for (size_t i = 0; copy && i < old->count; i++) {
        copy->items[i] = item_create(memory, old->items[i], old->items[i]->data);
        if (!copy->items[i] || !copy_objects(memory, copy->items[i]) || stop_due())
            return false;
    }
    set_object(t, 0, copy);
    return copy;
}

linnet_status *tensor_own_objects(linnet_tensor *t) {
    if (!type_in(t->view.type, TYPES_OBJECT))
        return NULL;
    region fresh = {0};
    bool copied = copy_objects(&fresh, &t->view);
    region_free(&t->objects);
    t->objects = fresh;
    if (!copied)
        memset(t->view.data, 0, tensor_bytes(&t->view));
    return copied ? NULL : status_no_memory();
}

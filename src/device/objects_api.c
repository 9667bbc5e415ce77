/* The strings and containers that callers hold. */
#include "device/objects.h"

#include <string.h>

static linnet_status *check_string_index(const tensor *t, size_t index) {
    return t->type == LINNET_STRING && index < tensor_count(t)
               ? NULL
               : INVALID("%s %s has no string at %zu", type_text(t->type).text, shape_text(t).text,
                         index);
}

linnet_status *linnet_tensor_set_string(linnet_tensor *t, size_t index, const char *bytes,
                                        size_t size) {
    if (!t || (!bytes && size))
        return INVALID("the tensor or the string is null");
    TRY(check_string_index(&t->view, index));
    const string *s = string_create(&t->objects, bytes, size);
    NEED(s);
    set_object(&t->view, index, s);
    /* A tensor that is refilled for every call must not grow for ever. */
    if (++t->strings_set <= 2 * tensor_count(&t->view))
        return NULL;
    t->strings_set = tensor_count(&t->view);
    return tensor_own_objects(t);
}

/* It never compacts the tensor, which would move strings that the caller has yet to fill. */
linnet_status *linnet_tensor_resize_string(linnet_tensor *t, size_t index, size_t size,
                                           char **bytes) {
    if (bytes)
        *bytes = NULL;
    if (!t || !bytes)
        return INVALID("the tensor or the place for the string is null");
    TRY(check_string_index(&t->view, index));
    const string *old = string_at(&t->view, index);
    string *resized = (string *)old;
    /* The empty string may be a shared constant. */
    if (!size || size != old->size) {
        NEED(resized = string_create(&t->objects, NULL, size));
        memcpy(resized->bytes, old->bytes, min_size(size, old->size));
        set_object(&t->view, index, resized);
    }
    *bytes = resized->bytes;
    return NULL;
}

const char *linnet_tensor_string(const linnet_tensor *t, size_t index, size_t *size) {
    bool exists = t && t->view.type == LINNET_STRING && index < tensor_count(&t->view);
    if (size)
        *size = exists ? string_at(&t->view, index)->size : 0;
    return exists ? string_at(&t->view, index)->bytes : NULL;
}

static linnet_status *check_items(linnet_type type, const linnet_tensor *const *items,
                                  size_t count) {
    bool is_map = !(type & (LINNET_OPTIONAL | LINNET_SEQUENCE));
    if (is_map ? count != 2 : (type & LINNET_OPTIONAL) && count > 1)
        return INVALID("%s cannot have %zu items", is_map ? "a map" : "an optional", count);
    for (size_t i = 0; i < count; i++) {
        if (!items || !items[i])
            return INVALID("item %zu is null", i);
        const tensor *t = &items[i]->view;
        linnet_type expected = is_map && i == 0 ? key_type(type) : item_type(type);
        if (t->type != expected)
            return INVALID("item %zu is %s, and %s was expected", i, type_text(t->type).text,
                           type_text(expected).text);
        if (linnet_tensor_memory_kind(items[i]) == LINNET_DEVICE_MEMORY)
            return INVALID("item %zu is in device memory; copy it to the host first", i);
        if (is_map && (t->rank != 1 || !tensor_same_shape(t, &items[0]->view)))
            return INVALID("a map's keys and values must be vectors of one length");
    }
    return NULL;
}

linnet_status *linnet_container_create(linnet_type type, const linnet_tensor *const *items,
                                       size_t count, linnet_tensor **out) {
    if (!out)
        return INVALID("the place for the container is null");
    *out = NULL;
    if (!type_in(type, TYPES_CONTAINER))
        return INVALID("%s is not a type of container", linnet_type_name(type));
    TRY(check_items(type, items, count));
    linnet_tensor *t;
    TRY(linnet_tensor_create(type, NULL, 0, &t));
    container *borrowed = container_create(&t->objects, count);
    for (size_t i = 0; borrowed && i < count; i++)
        borrowed->items[i] = &items[i]->view;
    set_object(&t->view, 0, borrowed);
    linnet_status *status = borrowed ? tensor_own_objects(t) : status_no_memory();
    if (status)
        linnet_tensor_release(t);
    else
        *out = t;
    return status;
}

size_t linnet_container_count(const linnet_tensor *t) {
    return t && type_in(t->view.type, TYPES_CONTAINER) ? container_of(&t->view)->count : 0;
}

const linnet_tensor *linnet_container_item(const linnet_tensor *t, size_t index) {
    return index < linnet_container_count(t)
               ? (const linnet_tensor *)container_of(&t->view)->items[index]
               : NULL;
}

/* The tensors that callers hold. */
#include "device/allocator.h"
#include "device/convert.h"
#include "device/transfer.h"

#include <stdlib.h>
#include <string.h>

static linnet_tensor *new_tensor(linnet_allocator *home, const tensor *view, const char *name) {
    size_t name_size = strlen(name) + 1;
    linnet_tensor *t = malloc(sizeof *t + name_size);
    if (!t)
        return NULL;
    *t = (linnet_tensor){*view, NULL, allocator_retain(home), memcpy(t + 1, name, name_size)};
    return t;
}

linnet_status *tensor_allocate(linnet_allocator *home, const tensor *like, const char *name,
                               linnet_tensor **out) {
    bool has_objects = type_in(like->type, TYPES_OBJECT);
    if (has_objects && home && home->kind == LINNET_DEVICE_MEMORY)
        return INVALID("%s cannot be held in device memory", type_text(like->type).text);
    linnet_tensor *t = new_tensor(home, like, name);
    NEED(t);
    linnet_status *status = allocator_allocate(home, tensor_bytes(like), &t->memory);
    if (status) {
        linnet_tensor_release(t);
        return status;
    }
    t->view.data = t->memory->data;
    if (has_objects)
        memset(t->view.data, 0, tensor_bytes(like));
    *out = t;
    return NULL;
}

linnet_status *linnet_tensor_allocate(linnet_allocator *allocator, linnet_type type,
                                      const int64_t *dims, size_t rank, linnet_tensor **out) {
    if (!out)
        return INVALID("the place for the tensor is null");
    *out = NULL;
    tensor view;
    TRY(tensor_describe(&view, type, dims, rank));
    return tensor_allocate(allocator, &view, "", out);
}

linnet_status *linnet_tensor_create(linnet_type type, const int64_t *dims, size_t rank,
                                    linnet_tensor **out) {
    TRY(linnet_tensor_allocate(NULL, type, dims, rank, out));
    memset((*out)->view.data, 0, tensor_bytes(&(*out)->view));
    return NULL;
}

linnet_status *linnet_tensor_create_from(linnet_type type, const int64_t *dims, size_t rank,
                                         const void *data, linnet_tensor **out) {
    TRY(linnet_tensor_allocate(NULL, type, dims, rank, out));
    size_t size = tensor_bytes(&(*out)->view);
    if (data)
        memcpy((*out)->view.data, data, size);
    linnet_status *status = data || !size ? tensor_own_objects(*out) : INVALID("the data is null");
    if (status) {
        linnet_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

linnet_status *linnet_tensor_measure(linnet_type type, const int64_t *dims, size_t rank,
                                     size_t *bytes) {
    if (!bytes)
        return INVALID("the place for the size is null");
    tensor view;
    TRY(tensor_describe(&view, type, dims, rank));
    *bytes = tensor_bytes(&view);
    return NULL;
}

linnet_status *linnet_tensor_wrap(linnet_type type, const int64_t *dims, size_t rank, void *data,
                                  linnet_tensor **out) {
    return linnet_tensor_wrap_in(NULL, type, dims, rank, data, out);
}

linnet_status *linnet_tensor_wrap_in(linnet_allocator *allocator, linnet_type type,
                                     const int64_t *dims, size_t rank, void *data,
                                     linnet_tensor **out) {
    if (!out)
        return INVALID("the place for the tensor is null");
    *out = NULL;
    tensor view;
    TRY(tensor_describe(&view, type, dims, rank));
    if (type_in(type, TYPES_OBJECT))
        return INVALID("%s cannot be wrapped; create it instead", type_text(type).text);
    if (!data && tensor_count(&view))
        return INVALID("the data of a tensor of shape %s is null", shape_text(&view).text);
    /* Kernels never see a null pointer, even for no elements. */
    if (!data)
        return tensor_allocate(allocator, &view, "", out);
    if ((uintptr_t)data % max_size(linnet_type_size(type), 1))
        return INVALID("%s data must be aligned to %zu bytes", linnet_type_name(type),
                       linnet_type_size(type));
    view.data = data;
    NEED(*out = new_tensor(allocator, &view, ""));
    return NULL;
}

linnet_status *linnet_tensor_convert(const linnet_tensor *source, linnet_type type,
                                     linnet_tensor **out) {
    if (out)
        *out = NULL;
    if (!source || !out)
        return INVALID("the tensor or the place for its copy is null");
    if (linnet_tensor_memory_kind(source) == LINNET_DEVICE_MEMORY)
        return INVALID("the tensor is in device memory; copy it to the host first");
    if (type_in(type, TYPES_CONTAINER) != type_in(source->view.type, TYPES_CONTAINER) ||
        (type_in(type, TYPES_CONTAINER) && type != source->view.type))
        return INVALID("%s cannot be converted to %s", type_text(source->view.type).text,
                       type_text(type).text);
    tensor view;
    TRY(tensor_describe(&view, type, source->view.dims, (size_t)source->view.rank));
    TRY(tensor_allocate(NULL, &view, source->name, out));
    linnet_status *status = convert_tensor(&(*out)->view, &source->view,
                                           (conversion){true, ROUND_UP, &(*out)->objects});
    if (!status)
        status = tensor_own_objects(*out);
    if (status) {
        linnet_tensor_release(*out);
        *out = NULL;
    }
    return status;
}

void linnet_tensor_release(linnet_tensor *t) {
    if (!t)
        return;
    buffer_release(t->memory);
    linnet_allocator_release(t->home);
    region_free(&t->objects);
    free(t);
}

linnet_type linnet_tensor_type(const linnet_tensor *t) {
    return t->view.type;
}
size_t linnet_tensor_rank(const linnet_tensor *t) {
    return (size_t)t->view.rank;
}
const int64_t *linnet_tensor_dims(const linnet_tensor *t) {
    return t->view.dims;
}
size_t linnet_tensor_count(const linnet_tensor *t) {
    return tensor_count(&t->view);
}
void *linnet_tensor_data(const linnet_tensor *t) {
    return t->view.data;
}
const char *linnet_tensor_name(const linnet_tensor *t) {
    return t->name;
}

linnet_memory_kind linnet_tensor_memory_kind(const linnet_tensor *t) {
    return t->home ? t->home->kind : LINNET_HOST_MEMORY;
}

linnet_status *linnet_tensor_copy(linnet_tensor *to, const linnet_tensor *from) {
    if (!to || !from)
        return INVALID("a tensor is null");
    const tensor *a = &from->view, *b = &to->view;
    if (a->type != b->type || !tensor_same_shape(a, b))
        return INVALID("%s %s cannot be copied to %s %s", linnet_type_name(a->type),
                       shape_text(a).text, linnet_type_name(b->type), shape_text(b).text);
    location target = location_in(to->home, b->data);
    TRY(transfer(target, location_in(from->home, a->data), tensor_bytes(a), NULL));
    TRY(tensor_own_objects(to));
    return device_finish(target.device);
}

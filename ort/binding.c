/* IoBinding: the arguments of a run, kept from one to the next. */
#include "ort/session.h"

#include <stdlib.h>
#include <string.h>

/* In the order of binding, and as the arrays that a run takes. */
typedef struct {
    size_t count;
    char **names;
    OrtValue **values;
    OrtMemoryInfo *memories;
    bool *is_made; /* each run makes the value anew, as its shape may change */
} bound_list;

struct OrtIoBinding {
    OrtSession *session;
    bound_list inputs, outputs;
};

static void clear(bound_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->names[i]);
        ort_ReleaseValue(list->values[i]);
    }
    free(list->names);
    free(list->values);
    free(list->memories);
    free(list->is_made);
    *list = (bound_list){0};
}

static bool lengthen(void *array, size_t count, size_t item_size) {
    void *items;
    memcpy(&items, array, sizeof items);
    items = realloc(items, (count + 1) * item_size);
    if (items)
        memcpy(array, &items, sizeof items);
    return items;
}

/* Without a value, each run makes one in `memory`. */
static OrtStatus *bind(bound_list *list, const char *name, const OrtValue *value,
                       const OrtMemoryInfo *memory) {
    size_t at = 0, count = list->count;
    while (at < count && strcmp(list->names[at], name) != 0)
        at++;
    if (at == count) {
        ORT_NEED(lengthen(&list->names, count, sizeof(char *)) &&
                 lengthen(&list->values, count, sizeof(OrtValue *)) &&
                 lengthen(&list->memories, count, sizeof *memory) &&
                 lengthen(&list->is_made, count, sizeof(bool)));
        list->values[at] = NULL;
    }
    OrtValue *shared = NULL;
    if (value)
        ORT_TRY(value_share(value, &shared));
    if (at == count && !(list->names[at] = text_copy(name))) {
        ort_ReleaseValue(shared);
        return no_memory();
    }
    list->count += at == count;
    list->memories[at] = *memory;
    list->is_made[at] = !value;
    ort_ReleaseValue(list->values[at]);
    list->values[at] = shared;
    return NULL;
}

OrtStatus *ort_CreateIoBinding(OrtSession *session, OrtIoBinding **out) {
    GIVEN(session && out);
    ORT_TRY(session_expect_ready(session));
    ORT_NEED(*out = calloc(1, sizeof **out));
    ref_retain(&session->references);
    (*out)->session = session;
    return NULL;
}

void ort_ReleaseIoBinding(OrtIoBinding *binding) {
    if (!binding)
        return;
    clear(&binding->inputs);
    clear(&binding->outputs);
    session_drop(binding->session);
    free(binding);
}

void ort_ClearBoundInputs(OrtIoBinding *binding) {
    if (binding)
        clear(&binding->inputs);
}

void ort_ClearBoundOutputs(OrtIoBinding *binding) {
    if (binding)
        clear(&binding->outputs);
}

OrtStatus *ort_BindInput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    GIVEN(binding && name && value);
    size_t place;
    ORT_TRY(with_code(ORT_FAIL,
                      from_engine(linnet_info_find_input(binding->session->info, name, &place))));
    if (!session_has_device_memory(binding->session) || has_private_elements(value->type) ||
        !value->data || memory_kind(&value->memory) == LINNET_DEVICE_MEMORY)
        return bind(&binding->inputs, name, value, &value->memory);
    /* ONNX Runtime copies it to the device at once, so callers may overwrite their buffer. */
    OrtValue *copy;
    ORT_TRY(value_copy(value->type, value->dims, value->rank, value->data, &copy));
    OrtStatus *status = bind(&binding->inputs, name, copy, &copy->memory);
    ort_ReleaseValue(copy);
    return status;
}

OrtStatus *ort_BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *value) {
    GIVEN(binding && name && value);
    return bind(&binding->outputs, name, value, &value->memory);
}

OrtStatus *ort_BindOutputToDevice(OrtIoBinding *binding, const char *name,
                                  const OrtMemoryInfo *memory) {
    GIVEN(binding && name && memory);
    return bind(&binding->outputs, name, NULL, memory);
}

/* Waits for other libraries' work on the bound memory. A run itself leaves nothing queued. */
static OrtStatus *synchronize(OrtSession *session, const bound_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        const OrtMemoryInfo *memory = &list->memories[i];
        if (memory_kind(memory) == LINNET_HOST_MEMORY || (i && same_memory(memory, memory - 1)))
            continue;
        OrtAllocator *home;
        ORT_TRY(session_allocator(session, memory, &home));
        ORT_TRY(from_engine(linnet_allocator_synchronize(allocator_engine(home))));
    }
    return from_engine(linnet_session_synchronize(session->engine));
}

OrtStatus *ort_SynchronizeBoundInputs(OrtIoBinding *binding) {
    GIVEN(binding);
    return synchronize(binding->session, &binding->inputs);
}

OrtStatus *ort_SynchronizeBoundOutputs(OrtIoBinding *binding) {
    GIVEN(binding);
    return synchronize(binding->session, &binding->outputs);
}

OrtStatus *ort_RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                              const OrtIoBinding *binding) {
    GIVEN(session && binding);
    const bound_list *in = &binding->inputs, *out = &binding->outputs;
    for (size_t i = 0; i < out->count; i++) {
        if (!out->is_made[i])
            continue;
        ort_ReleaseValue(out->values[i]);
        out->values[i] = NULL;
    }
    return run_by_name(session, &(run_arguments){options, (const char *const *)in->names,
                                                 (const OrtValue *const *)in->values, in->count,
                                                 (const char *const *)out->names, out->count,
                                                 out->values, out->memories});
}

OrtStatus *ort_GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *allocator,
                                   char **bytes, size_t **lengths, size_t *count) {
    GIVEN(binding && allocator && bytes && lengths && count);
    const bound_list *list = &binding->outputs;
    size_t total = 0;
    for (size_t i = 0; i < list->count; i++)
        total += strlen(list->names[i]);
    ORT_TRY(give_bytes(allocator, list->count * sizeof **lengths, lengths));
    OrtStatus *status = give_bytes(allocator, total ? total : list->count, bytes);
    if (status) {
        allocator->Free(allocator, *lengths);
        return status;
    }
    for (size_t i = 0, at = 0; i < list->count; at += (*lengths)[i++]) {
        (*lengths)[i] = strlen(list->names[i]);
        memcpy(*bytes + at, list->names[i], (*lengths)[i]);
    }
    *count = list->count;
    return NULL;
}

OrtStatus *ort_GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *allocator,
                                    OrtValue ***out, size_t *count) {
    GIVEN(binding && allocator && out && count);
    const bound_list *list = &binding->outputs;
    ORT_TRY(give_bytes(allocator, list->count * sizeof(OrtValue *), out));
    for (size_t i = 0; i < list->count; i++) {
        OrtStatus *status = list->values[i]
                                ? value_share(list->values[i], &(*out)[i])
                                : value_none(LINNET_OPTIONAL_OF(LINNET_FLOAT32), &(*out)[i]);
        if (!status)
            continue;
        while (i--)
            ort_ReleaseValue((*out)[i]);
        allocator->Free(allocator, *out);
        *out = NULL;
        return status;
    }
    *count = list->count;
    return NULL;
}

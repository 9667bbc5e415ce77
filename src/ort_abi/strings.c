/* Tensors of strings. */
#include "device/objects.h"
#include "ort_abi/value.h"

#include <string.h>

static OrtStatus *count_strings(const OrtValue *value, size_t *count) {
    const tensor *t;
    ORT_TRY(value_tensor(value, &t));
    *count = tensor_count(t);
    return t->type == LINNET_STRING
               ? NULL
               : fail(ORT_FAIL, "the tensor holds %s, not strings", linnet_type_name(t->type));
}

static OrtStatus *check_index(const OrtValue *value, size_t index) {
    size_t count;
    ORT_TRY(count_strings(value, &count));
    return index < count ? NULL : BAD_ARGUMENT("there is no string %zu among %zu", index, count);
}

OrtStatus *ort_FillStringTensorElement(OrtValue *value, const char *text, size_t index) {
    GIVEN(text);
    ORT_TRY(check_index(value, index));
    return from_engine(linnet_tensor_set_string(value->tensor, index, text, strlen(text)));
}

OrtStatus *ort_FillStringTensor(OrtValue *value, const char *const *texts, size_t given) {
    GIVEN(texts || !given);
    size_t count;
    ORT_TRY(count_strings(value, &count));
    if (given != count)
        return BAD_ARGUMENT("%zu strings were given for a tensor of %zu", given, count);
    for (size_t i = 0; i < count; i++)
        ORT_TRY(ort_FillStringTensorElement(value, texts[i], i));
    return NULL;
}

/* Not through linnet_tensor_set_string, which may move buffers that the caller has yet to fill. */
OrtStatus *ort_GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t size,
                                                   char **out) {
    GIVEN(out);
    ORT_TRY(check_index(value, index));
    const string *old = string_at(&value->tensor->view, index);
    string *resized = (string *)old;
    if (!size || size != old->size) {
        ORT_NEED(size < SIZE_CEILING &&
                 (resized = string_create(&value->tensor->objects, NULL, size)));
        memcpy(resized->bytes, old->bytes, min_size(size, old->size));
        set_object(&value->tensor->view, index, resized);
    }
    *out = resized->bytes;
    return NULL;
}

OrtStatus *ort_GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *out) {
    GIVEN(out);
    ORT_TRY(check_index(value, index));
    *out = string_at(&value->tensor->view, index)->size;
    return NULL;
}

static OrtStatus *check_room(const void *bytes, size_t room, size_t size) {
    return size <= (bytes ? room : 0)
               ? NULL
               : fail(ORT_FAIL, "the buffer has %zu bytes, and %zu are needed", bytes ? room : 0,
                      size);
}

OrtStatus *ort_GetStringTensorElement(const OrtValue *value, size_t room, size_t index, void *out) {
    ORT_TRY(check_index(value, index));
    const string *s = string_at(&value->tensor->view, index);
    ORT_TRY(check_room(out, room, s->size));
    if (out)
        memcpy(out, s->bytes, s->size);
    return NULL;
}

OrtStatus *ort_GetStringTensorDataLength(const OrtValue *value, size_t *out) {
    GIVEN(out);
    size_t count;
    ORT_TRY(count_strings(value, &count));
    *out = 0;
    for (size_t i = 0; i < count; i++)
        *out += string_at(&value->tensor->view, i)->size;
    return NULL;
}

OrtStatus *ort_GetStringTensorContent(const OrtValue *value, void *out, size_t room,
                                      size_t *offsets, size_t offset_count) {
    GIVEN(offsets || !offset_count);
    size_t size;
    ORT_TRY(ort_GetStringTensorDataLength(value, &size));
    const tensor *t = &value->tensor->view;
    if (offset_count != tensor_count(t))
        return fail(ORT_FAIL, "there are %zu offsets for %zu strings", offset_count,
                    tensor_count(t));
    ORT_TRY(check_room(out, room, size));
    for (size_t i = 0, at = 0; i < offset_count; at += string_at(t, i++)->size) {
        offsets[i] = at;
        if (out)
            memcpy((char *)out + at, string_at(t, i)->bytes, string_at(t, i)->size);
    }
    return NULL;
}

/* Tensors of strings. */
#include "ort_abi/value.h"

#include <string.h>

static OrtStatus *count_strings(const OrtValue *value, size_t *count) {
    ORT_TRY(value_expect_tensor(value));
    if (value->type != LINNET_STRING)
        return fail(ORT_FAIL, "the tensor holds %s, not strings", linnet_type_name(value->type));
    *count = linnet_tensor_count(value->tensor);
    return NULL;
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

OrtStatus *ort_GetResizedStringTensorElementBuffer(OrtValue *value, size_t index, size_t size,
                                                   char **out) {
    GIVEN(out);
    ORT_TRY(check_index(value, index));
    return from_engine(linnet_tensor_resize_string(value->tensor, index, size, out));
}

OrtStatus *ort_GetStringTensorElementLength(const OrtValue *value, size_t index, size_t *out) {
    GIVEN(out);
    ORT_TRY(check_index(value, index));
    linnet_tensor_string(value->tensor, index, out);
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
    size_t size;
    const char *bytes = linnet_tensor_string(value->tensor, index, &size);
    ORT_TRY(check_room(out, room, size));
    if (out)
        memcpy(out, bytes, size);
    return NULL;
}

OrtStatus *ort_GetStringTensorDataLength(const OrtValue *value, size_t *out) {
    GIVEN(out);
    size_t count;
    ORT_TRY(count_strings(value, &count));
    *out = 0;
    for (size_t i = 0, size; i < count; i++) {
        linnet_tensor_string(value->tensor, i, &size);
        *out += size;
    }
    return NULL;
}

OrtStatus *ort_GetStringTensorContent(const OrtValue *value, void *out, size_t room,
                                      size_t *offsets, size_t offset_count) {
    GIVEN(offsets || !offset_count);
    size_t size;
    ORT_TRY(ort_GetStringTensorDataLength(value, &size));
    size_t count = linnet_tensor_count(value->tensor);
    if (offset_count != count)
        return fail(ORT_FAIL, "there are %zu offsets for %zu strings", offset_count, count);
    ORT_TRY(check_room(out, room, size));
    for (size_t i = 0, at = 0; i < offset_count; at += size, i++) {
        const char *bytes = linnet_tensor_string(value->tensor, i, &size);
        offsets[i] = at;
        if (out)
            memcpy((char *)out + at, bytes, size);
    }
    return NULL;
}

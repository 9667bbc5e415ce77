/* Sequences and maps. Their items are copied in and out. */
#include "ort_abi/value.h"

#include <stdlib.h>
#include <string.h>

static OrtStatus *check_container(const OrtValue *value) {
    ONNXType kind = kind_of_type(value->type);
    return kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP
               ? NULL
               : fail(ORT_FAIL, "the value's type is %s, not a sequence or a map",
                      linnet_type_name(value->type));
}

OrtStatus *ort_GetValueCount(const OrtValue *value, size_t *out) {
    GIVEN(value && out);
    ORT_TRY(check_container(value));
    *out = kind_of_type(value->type) == ONNX_TYPE_MAP ? 2 : linnet_container_count(value->tensor);
    return NULL;
}

/* ---- Reading. Callers see a map as a std::map: sorted by key, with the last value of each. ----
 */

/* A string, or else a number. */
typedef struct {
    const char *bytes;
    size_t size;
    int64_t number;
    size_t position;
} map_key;

static int compare_keys(const map_key *a, const map_key *b) {
    if (!a->bytes)
        return (a->number > b->number) - (a->number < b->number);
    int order = memcmp(a->bytes, b->bytes, min_size(a->size, b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static int by_key_then_position(const void *first, const void *second) {
    const map_key *a = first, *b = second;
    int order = compare_keys(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

/* Fills `sorted` with the distinct keys, and sets `*kept` to their number. */
static linnet_status *sort_keys(const linnet_tensor *keys, map_key *sorted, size_t *kept) {
    size_t count = linnet_tensor_count(keys);
    linnet_tensor *numbers = NULL;
    if (linnet_tensor_type(keys) != LINNET_STRING)
        TRY(linnet_tensor_convert(keys, LINNET_INT64, &numbers));
    for (size_t i = 0; i < count; i++) {
        sorted[i].bytes = linnet_tensor_string(keys, i, &sorted[i].size);
        sorted[i].number = numbers ? ((const int64_t *)linnet_tensor_data(numbers))[i] : 0;
        sorted[i].position = i;
    }
    linnet_tensor_release(numbers);
    qsort(sorted, count, sizeof *sorted, by_key_then_position);
    *kept = 0;
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_keys(&sorted[i], &sorted[i + 1]))
            sorted[(*kept)++] = sorted[i];
    return NULL;
}

static linnet_status *copy_element(linnet_tensor *to, size_t index, const linnet_tensor *from,
                                   size_t position) {
    size_t size;
    const char *bytes = linnet_tensor_string(from, position, &size);
    if (bytes)
        return linnet_tensor_set_string(to, index, bytes, size);
    size = linnet_type_size(linnet_tensor_type(from));
    memcpy((char *)linnet_tensor_data(to) + index * size,
           (const char *)linnet_tensor_data(from) + position * size, size);
    return NULL;
}

/* The caller releases `*out`, even after a failure. */
static linnet_status *sort_column(const linnet_tensor *keys, const linnet_tensor *column,
                                  linnet_tensor **out) {
    map_key *sorted = calloc(linnet_tensor_count(keys) + 1, sizeof *sorted);
    NEED(sorted);
    size_t count = 0;
    linnet_status *status = sort_keys(keys, sorted, &count);
    if (!status)
        status =
            linnet_tensor_create(linnet_tensor_type(column), &(int64_t){(int64_t)count}, 1, out);
    for (size_t i = 0; !status && i < count; i++)
        status = copy_element(*out, i, column, sorted[i].position);
    free(sorted);
    return status;
}

static OrtStatus *copy_out(const linnet_tensor *item, OrtAllocator *allocator, OrtValue **out) {
    OrtValue from;
    value_lend(&from, item, &CPU_MEMORY);
    if (has_private_elements(from.type) ||
        memory_kind(allocator->Info(allocator)) == LINNET_DEVICE_MEMORY)
        return value_share(&from, out);
    ORT_TRY(ort_CreateTensorAsOrtValue(allocator, from.dims, from.rank, ort_type(from.type), out));
    if (from.size)
        memcpy((*out)->data, from.data, from.size);
    return NULL;
}

OrtStatus *ort_GetValue(const OrtValue *value, int index, OrtAllocator *allocator, OrtValue **out) {
    GIVEN(value && allocator && out);
    ORT_TRY(check_container(value));
    const linnet_tensor *item = linnet_container_item(value->tensor, (size_t)index);
    if (!item)
        return fail(ORT_FAIL, "there is no item %d among %zu", index,
                    linnet_container_count(value->tensor));
    if (kind_of_type(value->type) != ONNX_TYPE_MAP)
        return copy_out(item, allocator, out);
    linnet_tensor *sorted = NULL;
    OrtStatus *status =
        from_engine(sort_column(linnet_container_item(value->tensor, 0), item, &sorted));
    if (!status)
        status = copy_out(sorted, allocator, out);
    linnet_tensor_release(sorted);
    return status;
}

/* ---- Making ---- */

static bool is_key_type(linnet_type type) {
    return type == LINNET_INT64 || type == LINNET_STRING;
}

static OrtStatus *type_of_container(const OrtValue *const *values, size_t count, ONNXType kind,
                                    linnet_type *out) {
    for (size_t i = 0; i < count; i++)
        if (!values[i] || memory_kind(&values[i]->memory) == LINNET_DEVICE_MEMORY)
            return BAD_ARGUMENT("item %zu is null or in device memory", i);
    linnet_type first = values[0]->type, last = values[count - 1]->type;
    if (kind == ONNX_TYPE_SEQUENCE) {
        *out = LINNET_SEQUENCE_OF(first);
        return first & (LINNET_SEQUENCE | LINNET_OPTIONAL)
                   ? fail(ORT_FAIL, "a sequence holds tensors or maps")
                   : NULL;
    }
    if (count != 2 || !is_key_type(first) ||
        !(is_key_type(last) || last == LINNET_FLOAT32 || last == LINNET_FLOAT64))
        return fail(ORT_FAIL, "a map is made of a tensor of int64 or string keys, and one of "
                              "int64, string, float32 or float64 values");
    *out = LINNET_MAP_OF(first, last);
    return NULL;
}

/* The value's own tensor if that will do, and else a copy. A map takes a scalar as a vector. */
static linnet_status *item_of(const OrtValue *value, ONNXType kind, linnet_tensor **out) {
    if (kind == ONNX_TYPE_MAP && !value->rank)
        return linnet_tensor_create_from(value->type, &(int64_t){1}, 1, value->data, out);
    *out = value->tensor;
    return *out
               ? NULL
               : linnet_tensor_create_from(value->type, value->dims, value->rank, value->data, out);
}

OrtStatus *ort_CreateValue(const OrtValue *const *values, size_t count, ONNXType kind,
                           OrtValue **out) {
    GIVEN(out && (values || !count));
    if (!count || (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_MAP))
        return fail(ORT_FAIL, "CreateValue makes a sequence or a map, of at least one value");
    linnet_type type;
    ORT_TRY(type_of_container(values, count, kind, &type));
    linnet_tensor **items = calloc(count, sizeof(linnet_tensor *)), *made = NULL;
    ORT_NEED(items);
    linnet_status *status = NULL;
    for (size_t i = 0; !status && i < count; i++)
        status = item_of(values[i], kind, &items[i]);
    if (!status)
        status = linnet_container_create(type, (const linnet_tensor *const *)items, count, &made);
    for (size_t i = 0; i < count; i++)
        if (items[i] != values[i]->tensor)
            linnet_tensor_release(items[i]);
    free(items);
    return status ? with_code(ORT_FAIL, from_engine(status)) : value_adopt(made, &CPU_MEMORY, out);
}

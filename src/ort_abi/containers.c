/* Sequences and maps. Their items are copied in and out. */
#include "device/objects.h"
#include "ort_abi/types.h"
#include "ort_abi/value.h"

#include <stdlib.h>
#include <string.h>

static OrtStatus *check_container(const OrtValue *value) {
    ONNXType kind = kind_of_type(value->tensor->view.type);
    return kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP
               ? NULL
               : fail(ORT_FAIL, "the value is %s, not a sequence or a map",
                      type_text(value->tensor->view.type).text);
}

OrtStatus *ort_GetValueCount(const OrtValue *value, size_t *out) {
    GIVEN(value && out);
    ORT_TRY(check_container(value));
    *out = kind_of_type(value->tensor->view.type) == ONNX_TYPE_MAP
               ? 2
               : linnet_container_count(value->tensor);
    return NULL;
}

static int compare_keys(const tensor *keys, size_t a, size_t b) {
    if (keys->type == LINNET_STRING)
        return string_compare(string_at(keys, a), string_at(keys, b));
    return (int_at(keys, a) > int_at(keys, b)) - (int_at(keys, a) < int_at(keys, b));
}

static int by_key_then_position(const void *first, const void *second, void *keys) {
    size_t a = *(const size_t *)first, b = *(const size_t *)second;
    int order = compare_keys(keys, a, b);
    return order ? order : (a > b) - (a < b);
}

/* Callers see a std::map: in the order of the keys, with the last value of each. */
static OrtStatus *sort_column(const tensor *keys, tensor *column, region *memory) {
    size_t count = tensor_count(keys), kept = 0, size = type_bytes(column->type, 1),
           *order = REGION_NEW(memory, size_t, count);
    char *sorted = region_alloc(memory, count, size);
    ORT_NEED(order && sorted);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, by_key_then_position, (void *)keys);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_keys(keys, order[i], order[i + 1]))
            memcpy(sorted + kept++ * size, (const char *)column->data + order[i] * size, size);
    column->data = sorted;
    column->dims[0] = (int64_t)kept;
    return NULL;
}

static OrtStatus *copy_out(const tensor *item, OrtAllocator *allocator, OrtValue **out) {
    if (type_in(item->type, TYPES_OBJECT) ||
        memory_kind(allocator->Info(allocator)) == LINNET_DEVICE_MEMORY)
        return value_copy(item->type, item->dims, (size_t)item->rank, item->data, out);
    ORT_TRY(ort_CreateTensorAsOrtValue(allocator, item->dims, (size_t)item->rank,
                                       ort_type(item->type), out));
    if (tensor_count(item))
        memcpy((*out)->tensor->view.data, item->data, tensor_bytes(item));
    return NULL;
}

OrtStatus *ort_GetValue(const OrtValue *value, int index, OrtAllocator *allocator, OrtValue **out) {
    GIVEN(value && allocator && out);
    ORT_TRY(check_container(value));
    const container *all = container_of(&value->tensor->view);
    if (index < 0 || (size_t)index >= all->count)
        return fail(ORT_FAIL, "there is no item %d among %zu", index, all->count);
    tensor item = *all->items[index];
    region memory = {0};
    OrtStatus *status = kind_of_type(value->tensor->view.type) == ONNX_TYPE_MAP
                            ? sort_column(all->items[0], &item, &memory)
                            : NULL;
    if (!status)
        status = copy_out(&item, allocator, out);
    region_free(&memory);
    return status;
}

static OrtStatus *type_of_map(linnet_tensor *items, size_t count, linnet_type *out) {
    static const type_set KEYS = TYPE_BIT(LINNET_INT64) | TYPES_STRING,
                          VALUES = KEYS | TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT64);
    if (count != 2 || !type_in(items[0].view.type, KEYS) || !type_in(items[1].view.type, VALUES))
        return fail(ORT_FAIL, "a map is made of a tensor of int64 or string keys, and one of "
                              "int64, string, float32 or float64 values");
    for (size_t i = 0; i < count; i++)
        if (items[i].view.rank == 0)
            items[i].view.dims[items[i].view.rank++] = 1;
    *out = LINNET_MAP_OF(items[0].view.type, items[1].view.type);
    return NULL;
}

static OrtStatus *gather(const OrtValue *const *values, size_t count, ONNXType kind, region *memory,
                         linnet_tensor **out) {
    linnet_tensor *items = REGION_NEW(memory, linnet_tensor, count);
    const linnet_tensor **list = REGION_NEW(memory, const linnet_tensor *, count);
    ORT_NEED(items && list);
    for (size_t i = 0; i < count; i++) {
        if (!values[i] || memory_kind(&values[i]->memory) == LINNET_DEVICE_MEMORY)
            return BAD_ARGUMENT("item %zu is null or in device memory", i);
        items[i].view = values[i]->tensor->view;
        items[i].view.data = items[i].view.data ? items[i].view.data : items;
        list[i] = &items[i];
    }
    linnet_type type = LINNET_SEQUENCE_OF(items->view.type);
    if (kind == ONNX_TYPE_MAP)
        ORT_TRY(type_of_map(items, count, &type));
    else if (items->view.type & (LINNET_SEQUENCE | LINNET_OPTIONAL))
        return fail(ORT_FAIL, "a sequence holds tensors or maps");
    return with_code(ORT_FAIL, from_engine(linnet_container_create(type, list, count, out)));
}

OrtStatus *ort_CreateValue(const OrtValue *const *values, size_t count, ONNXType kind,
                           OrtValue **out) {
    GIVEN(out && (values || !count));
    if (!count || (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_MAP))
        return fail(ORT_FAIL, "CreateValue makes a sequence or a map, of at least one value");
    region memory = {0};
    linnet_tensor *made;
    OrtStatus *status = gather(values, count, kind, &memory, &made);
    region_free(&memory);
    return status ? status : value_adopt(made, &CPU_MEMORY, out);
}

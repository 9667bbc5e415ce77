/* A node's attributes, as custom operators and plugins read and make them. */
#include "ort_abi/kernel.h"

#include <stdlib.h>
#include <string.h>

/* By ONNX's AttributeProto.AttributeType, which is a linnet_attribute's `kind`. */
static const OrtOpAttrType TYPES[] = {
    ORT_OP_ATTR_UNDEFINED, ORT_OP_ATTR_FLOAT,  ORT_OP_ATTR_INT,
    ORT_OP_ATTR_STRING,    ORT_OP_ATTR_TENSOR, ORT_OP_ATTR_GRAPH,
    ORT_OP_ATTR_FLOATS,    ORT_OP_ATTR_INTS,   ORT_OP_ATTR_STRINGS};

/* One of the strings of a linnet_attribute, as linnet/provider.h lays them out. */
typedef struct {
    size_t size;
    char bytes[];
} listed_string;

static size_t listed_size(size_t length) {
    return round_up(sizeof(listed_string) + length + 1, sizeof(size_t));
}

static OrtStatus *read_strings(region *memory, const linnet_attribute *from, OrtOpAttr *to) {
    char *joined = REGION_NEW(memory, char, from->count);
    ORT_NEED(to->data = joined);
    for (size_t at = 0; at < from->count; to->count++) {
        const listed_string *s = (const listed_string *)((const char *)from->items + at);
        memcpy(joined + to->size, s->bytes, s->size);
        to->size += s->size + 1;
        at += listed_size(s->size);
    }
    return NULL;
}

/* The engine keeps no shape for it, so it is shown as a vector. */
static OrtStatus *read_tensor(region *memory, const linnet_attribute *from, OrtOpAttr *to) {
    OrtValue *value = REGION_NEW(memory, OrtValue, 1);
    ORT_NEED(to->tensor = value);
    return value_view(value, from->type, &(int64_t){(int64_t)from->count}, 1, to->data,
                      &CPU_MEMORY);
}

OrtStatus *attribute_read(region *memory, const linnet_attribute *from, OrtOpAttr *to) {
    *to = (OrtOpAttr){region_text(memory, from->name), (size_t)from->kind < COUNT_OF(TYPES)
                                                           ? TYPES[from->kind]
                                                           : ORT_OP_ATTR_UNDEFINED};
    ORT_NEED(to->name);
    if (to->type == ORT_OP_ATTR_STRINGS)
        return read_strings(memory, from, to);
    bool is_text = to->type == ORT_OP_ATTR_STRING;
    size_t size = (from->count * linnet_type_bits(from->type) + 7) / 8;
    to->count = is_text ? 1 : from->count;
    to->size = size - is_text;
    ORT_NEED(to->data = region_copy(memory, from->items, size, 1));
    return to->type == ORT_OP_ATTR_TENSOR && from->type ? read_tensor(memory, from, to) : NULL;
}

static OrtStatus *write_strings(region *memory, const OrtOpAttr *from, linnet_attribute *to) {
    char *items = REGION_NEW(memory, char, from->size + from->count * listed_size(sizeof(size_t)));
    ORT_NEED(to->items = items);
    const char *text = from->data;
    for (size_t i = 0; i < from->count; i++) {
        listed_string *s = (listed_string *)(items + to->count);
        s->size = strlen(text);
        memcpy(s->bytes, text, s->size);
        text += s->size + 1;
        to->count += listed_size(s->size);
    }
    return NULL;
}

OrtStatus *attribute_write(region *memory, const OrtOpAttr *from, linnet_attribute *to) {
    *to = (linnet_attribute){region_text(memory, from->name), 0, LINNET_UINT8};
    ORT_NEED(to->name);
    while (TYPES[to->kind] != from->type)
        to->kind++;
    if (from->type == ORT_OP_ATTR_STRINGS)
        return write_strings(memory, from, to);
    if (from->type == ORT_OP_ATTR_STRING) {
        to->count = from->size + 1;
        ORT_NEED(to->items = region_string(memory, from->data, from->size));
        return NULL;
    }
    to->type = from->type <= ORT_OP_ATTR_INTS ? LINNET_INT64 : LINNET_FLOAT32;
    to->count = from->count;
    ORT_NEED(to->items = region_copy(memory, from->data, from->size, 1));
    return NULL;
}

static size_t measure(const void *data, OrtOpAttr *a) {
    if (a->type == ORT_OP_ATTR_STRING) {
        a->size = a->count;
        a->count = 1;
    } else if (a->type == ORT_OP_ATTR_STRINGS) {
        for (size_t i = 0; i < a->count; i++)
            a->size += strlen(((const char *const *)data)[i]) + 1;
    } else {
        if (a->type == ORT_OP_ATTR_INT || a->type == ORT_OP_ATTR_FLOAT)
            a->count = 1;
        a->size = a->count * (a->type <= ORT_OP_ATTR_INTS ? sizeof(int64_t) : sizeof(float));
    }
    return a->size;
}

OrtStatus *ort_CreateOpAttr(const char *name, const void *data, int length, OrtOpAttrType type,
                            OrtOpAttr **out) {
    GIVEN(name && out && (data || !length));
    if (type < ORT_OP_ATTR_INT || type > ORT_OP_ATTR_STRINGS || length < 0)
        return BAD_ARGUMENT("attribute '%s' must be numbers or strings, of no negative length",
                            name);
    OrtOpAttr like = {NULL, type, (size_t)length};
    size_t size = measure(data, &like), name_size = strlen(name) + 1;
    GIVEN(data || !size);
    OrtOpAttr *a = *out = malloc(sizeof *a + size + name_size);
    ORT_NEED(a);
    char *items = (char *)(a + 1);
    *a = like;
    a->data = items;
    a->name = memcpy(items + size, name, name_size);
    for (size_t i = 0; type == ORT_OP_ATTR_STRINGS && i < a->count; i++) {
        const char *text = ((const char *const *)data)[i];
        memcpy(items, text, strlen(text) + 1);
        items += strlen(text) + 1;
    }
    if (type != ORT_OP_ATTR_STRINGS && size)
        memcpy(items, data, size);
    return NULL;
}

void ort_ReleaseOpAttr(OrtOpAttr *a) {
    free(a);
}

OrtStatus *ort_ReadOpAttr(const OrtOpAttr *a, OrtOpAttrType type, void *data, size_t room,
                          size_t *size) {
    GIVEN(a && size);
    *size = 0;
    if (type != a->type || type > ORT_OP_ATTR_STRINGS)
        return BAD_ARGUMENT("attribute '%s' has another type", a->name);
    *size = a->size;
    if (a->size > (data ? room : 0))
        return BAD_ARGUMENT("attribute '%s' needs %zu bytes, and there are %zu", a->name, a->size,
                            room);
    if (a->size)
        memcpy(data, a->data, a->size);
    return NULL;
}

OrtStatus *ort_OpAttr_GetType(const OrtOpAttr *a, OrtOpAttrType *out) {
    GIVEN(a && out);
    *out = a->type;
    return NULL;
}

OrtStatus *ort_OpAttr_GetName(const OrtOpAttr *a, const char **out) {
    GIVEN(a && out);
    *out = a->name;
    return NULL;
}

OrtStatus *ort_OpAttr_GetTensorAttributeAsOrtValue(const OrtOpAttr *a, OrtValue **out) {
    GIVEN(a && out);
    return a->tensor ? value_share(a->tensor, out)
                     : BAD_ARGUMENT("attribute '%s' is not a tensor", a->name);
}

/* Attributes that may come as a list of any of several types, seen as one vector. */
#ifndef LINNET_OPS_ML_LISTS_H
#define LINNET_OPS_ML_LISTS_H

#include "ops/op.h"

/* What most of these operators take. */
#define TYPES_FEATURE (TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT64) | TYPES_INDEX)

/* An attribute whose field has another name, so that operators can share their params. */
#define RENAMED(type, field, of_kind, attribute_name)                                              \
    { .name = (attribute_name), .kind = (of_kind), .offset = offsetof(type, field) }

typedef struct {
    int_list ints;
    float_list floats;
    string_list strings;
    const tensor *other;
} any_list;

static inline tensor vector_of(linnet_type type, const void *elements, size_t count) {
    return (tensor){type, 1, true, (void *)elements, {(int64_t)count}};
}

/* The one that is not empty. With none, the vector is empty, and an error if it is `required`. */
linnet_status *pick_list(const any_list *list, const char *what, bool required, tensor *vector);

/* Copies one element between tensors of the same type. */
void copy_element(const tensor *to, size_t place, const tensor *from, size_t index);

#endif

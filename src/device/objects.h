/* Strings and containers. A tensor of either holds pointers to objects that never change, so any
 * operator that only moves elements moves these too. A null pointer is an empty object. Objects
 * belong to a constant, to a caller's tensor, or to the collector of the run that made them. */
#ifndef LINNET_DEVICE_OBJECTS_H
#define LINNET_DEVICE_OBJECTS_H

#include "device/tensor.h"

/* `bytes` is NUL-terminated, but may also contain NULs. */
typedef struct {
    size_t size;
    char bytes[];
} string;

/* A sequence's items, an optional's one or none, or a map's vectors of keys and of values. */
typedef struct {
    size_t count;
    const tensor **items;
    /* Sequences that extend one another share an array, whose spare entries are null. */
    size_t capacity;
} container;

static inline linnet_type key_type(linnet_type map_type) {
    return (linnet_type)((map_type & LINNET_MAP_KEYS) >> 8);
}

/* The type with its outermost container taken off. For a map, that of its values. */
static inline linnet_type item_type(linnet_type type) {
    if (type & LINNET_OPTIONAL)
        return (linnet_type)(type ^ LINNET_OPTIONAL);
    return (linnet_type)(type & LINNET_SEQUENCE ? type ^ LINNET_SEQUENCE : type & 0xff);
}

/* The bytes that a string takes, padded so that the next one is aligned. */
static inline size_t string_room(size_t size) {
    return round_up(sizeof(string) + size + 1, sizeof(size_t));
}

/* These never give null. */
const string *string_at(const tensor *t, size_t index);
const container *container_of(const tensor *t);

static inline void set_object(const tensor *t, size_t index, const void *object) {
    ((const void **)t->data)[index] = object;
}

/* These give null when out of memory. Without `bytes`, the caller fills the string in. */
string *string_create(region *memory, const char *bytes, size_t size);
/* Its items are null. */
container *container_create(region *memory, size_t count);
/* A tensor of the type and shape of `like`, with zeros, or with a copy of `elements`. */
tensor *item_create(region *memory, const tensor *like, const void *elements);

/* Negative, zero or positive, by bytes. */
int string_compare(const string *a, const string *b);

/* Points the elements of `t`, if they are objects, at copies. False when out of memory. */
bool copy_objects(region *memory, const tensor *t);
/* Gives a caller's tensor copies of the objects that it points to. On failure it is emptied. */
linnet_status *tensor_own_objects(linnet_tensor *t);

#endif

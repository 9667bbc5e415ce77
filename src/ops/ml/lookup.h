/* A hash table from numbers or strings to places, which is built once, in a region. */
#ifndef LINNET_OPS_ML_LOOKUP_H
#define LINNET_OPS_ML_LOOKUP_H

#include "ops/ml/lists.h"

#define ABSENT SIZE_MAX

typedef struct {
    uint64_t code;      /* a number's bits, or a string's hash */
    const string *text; /* borrowed; null for a number */
} lookup_key;

typedef struct {
    struct lookup_entry *entries;
    size_t mask, count;
} lookup;

static inline uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15u;
    return bits ^ bits >> 32;
}

lookup_key string_key(const string *text);
/* Both zeros are one key, and so are all NaNs. */
lookup_key key_at(const tensor *t, size_t index);

/* An empty table for at most `capacity` keys. */
linnet_status *lookup_create(region *memory, size_t capacity, lookup *l);
/* A table of the places of a vector's elements. Of equal ones, the last counts. */
linnet_status *lookup_of(region *memory, const tensor *keys, lookup *l);
/* The key's place. A new key gets the number of keys before it. */
size_t lookup_add(lookup *l, lookup_key key);
/* The key's place, or ABSENT. */
size_t lookup_find(const lookup *l, lookup_key key);

#endif

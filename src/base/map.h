/* A hash table from byte strings, which it borrows, to pointers. Start from {0}. */
#ifndef LINNET_BASE_MAP_H
#define LINNET_BASE_MAP_H

#include "base/util.h"

typedef struct map_entry map_entry;

typedef struct {
    map_entry *entries;
    size_t capacity, count;
} map;

/* Fast, but not cryptographic. */
uint64_t hash_bytes(uint64_t seed, const void *key, size_t size);

/* Null if the key is absent. */
void *map_get(const map *m, const void *key, size_t size);
/* Sets or replaces the key's value, which must not be null. False when out of memory. */
bool map_put(map *m, const void *key, size_t size, void *value);
void map_free(map *m);

#endif

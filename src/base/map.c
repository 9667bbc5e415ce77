#include "base/map.h"

#include <stdlib.h>
#include <string.h>

struct map_entry {
    const void *key;
    size_t size;
    uint64_t hash;
    void *value;
};

uint64_t hash_bytes(uint64_t seed, const void *key, size_t size) {
    uint64_t hash = seed + size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)key + at, min_size(sizeof word, size - at));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 32;
    }
    hash *= 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 32;
}

static map_entry *find(const map *m, const void *key, size_t size, uint64_t hash) {
    for (size_t at = (size_t)hash;; at++) {
        map_entry *e = &m->entries[at & (m->capacity - 1)];
        if (!e->value ||
            (e->hash == hash && e->size == size && (!size || memcmp(e->key, key, size) == 0)))
            return e;
    }
}

static bool grow(map *m) {
    map larger = {.capacity = max_size(16, 2 * m->capacity), .count = m->count};
    larger.entries = calloc(larger.capacity, sizeof(map_entry));
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < m->capacity; i++) {
        const map_entry *e = &m->entries[i];
        if (e->value)
            *find(&larger, e->key, e->size, e->hash) = *e;
    }
    free(m->entries);
    *m = larger;
    return true;
}

void *map_get(const map *m, const void *key, size_t size) {
    return m->count ? find(m, key, size, hash_bytes(0, key, size))->value : NULL;
}

bool map_put(map *m, const void *key, size_t size, void *value) {
    if (2 * m->count >= m->capacity && !grow(m))
        return false;
    uint64_t hash = hash_bytes(0, key, size);
    map_entry *e = find(m, key, size, hash);
    m->count += !e->value;
    *e = (map_entry){key, size, hash, value};
    return true;
}

void map_free(map *m) {
    free(m->entries);
    *m = (map){0};
}

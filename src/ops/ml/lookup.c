#include "ops/ml/lookup.h"

#include "base/map.h"

#include <math.h>
#include <string.h>

typedef struct lookup_entry {
    lookup_key key;
    size_t after; /* the place plus one, so that a free entry is 0 */
} entry;

lookup_key string_key(const string *text) {
    return (lookup_key){hash_bytes(0, text->bytes, text->size), text};
}

lookup_key key_at(const tensor *t, size_t index) {
    if (t->type == LINNET_STRING)
        return string_key(string_at(t, index));
    if (!type_in(t->type, TYPES_FLOAT))
        return (lookup_key){(uint64_t)int_at(t, index)};
    double x = real_at(t, index) + 0.0;
    lookup_key key = {UINT64_MAX};
    if (!isnan(x))
        memcpy(&key.code, &x, sizeof x);
    return key;
}

static entry *entry_for(const lookup *l, lookup_key key) {
    for (size_t at = (size_t)scramble(key.code);; at++) {
        entry *e = &l->entries[at & l->mask];
        if (!e->after ||
            (e->key.code == key.code && (!key.text || string_compare(e->key.text, key.text) == 0)))
            return e;
    }
}

linnet_status *lookup_create(region *memory, size_t capacity, lookup *l) {
    size_t size = 1;
    while (size < size_product(capacity, 2))
        size *= 2;
    *l = (lookup){REGION_NEW(memory, entry, size), size - 1};
    NEED(l->entries);
    return NULL;
}

linnet_status *lookup_of(region *memory, const tensor *keys, lookup *l) {
    size_t count = tensor_count(keys);
    TRY(lookup_create(memory, count, l));
    for (size_t i = 0; i < count; i++) {
        lookup_key key = key_at(keys, i);
        entry *e = entry_for(l, key);
        l->count += !e->after;
        *e = (entry){key, i + 1};
    }
    return NULL;
}

size_t lookup_add(lookup *l, lookup_key key) {
    entry *e = entry_for(l, key);
    if (!e->after)
        *e = (entry){key, ++l->count};
    return e->after - 1;
}

size_t lookup_find(const lookup *l, lookup_key key) {
    return entry_for(l, key)->after - 1;
}

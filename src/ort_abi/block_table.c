#include "ort_abi/block_table.h"

#include "base/map.h"

#include <stdlib.h>

enum { FIRST_BUCKET_COUNT = 16 };

typedef struct block_entry {
    struct block_entry *next;
    linnet_tensor *block;
} block_entry;

/* The number of buckets is a power of two. */
static block_entry **bucket_of(const block_table *table, const void *data) {
    return &table->buckets[hash_bytes(0, &data, sizeof data) & (table->bucket_count - 1)];
}

static void link_entry(const block_table *table, block_entry *entry) {
    block_entry **bucket = bucket_of(table, linnet_tensor_data(entry->block));
    entry->next = *bucket;
    *bucket = entry;
}

static bool grow(block_table *table) {
    size_t count = max_size(2 * table->bucket_count, FIRST_BUCKET_COUNT);
    block_table larger = {calloc(count, sizeof(block_entry *)), count, table->count};
    if (!larger.buckets)
        return false;
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (block_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            link_entry(&larger, entry);
        }
    }
    free(table->buckets);
    *table = larger;
    return true;
}

bool block_table_add(block_table *table, linnet_tensor *block) {
    block_entry *entry =
        table->count < table->bucket_count || grow(table) ? malloc(sizeof *entry) : NULL;
    if (!entry)
        return false;
    entry->block = block;
    link_entry(table, entry);
    table->count++;
    return true;
}

linnet_tensor *block_table_remove(block_table *table, const void *data) {
    if (!table->bucket_count)
        return NULL;
    block_entry **link = bucket_of(table, data);
    while (*link && linnet_tensor_data((*link)->block) != data)
        link = &(*link)->next;
    block_entry *entry = *link;
    if (!entry)
        return NULL;
    linnet_tensor *block = entry->block;
    *link = entry->next;
    table->count--;
    free(entry);
    return block;
}

void block_table_free(block_table *table) {
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (block_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            linnet_tensor_release(entry->block);
            free(entry);
        }
    }
    free(table->buckets);
    *table = (block_table){0};
}

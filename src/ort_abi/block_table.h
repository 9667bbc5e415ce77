/* The blocks that an allocator has handed out, by address. Device memory has no room for a header,
 * so a table is the only way from an address to its block. Start from {0}. The caller locks. */
#ifndef LINNET_ORT_ABI_BLOCK_TABLE_H
#define LINNET_ORT_ABI_BLOCK_TABLE_H

#include "base/util.h"

#include <linnet/linnet.h>

typedef struct {
    struct block_entry **buckets;
    size_t bucket_count, count;
} block_table;

/* Takes over the block, unless it is false for lack of memory. */
bool block_table_add(block_table *table, linnet_tensor *block);
/* Hands back the block whose data this is. Null if there is none. */
linnet_tensor *block_table_remove(block_table *table, const void *data);
/* Releases the blocks that are left. */
void block_table_free(block_table *table);

#endif

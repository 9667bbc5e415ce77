/* Packed weights on disk. Compiling asks for the same blocks in the same order each time, so the
 * first compile records them and a later one is handed them from the file. */
#ifndef LINNET_CPU_WEIGHT_CACHE_H
#define LINNET_CPU_WEIGHT_CACHE_H

#include "base/bulk.h"
#include "base/cache_folder.h"
#include "graph/graph.h"

typedef struct {
    uint64_t size;
    digest sum;
} block_record;

typedef struct weight_cache {
    region memory;
    cache_entry entry;
    digest key;
    file_piece *blocks; /* those so far; each is whole cache lines */
    size_t block_count;
    bool replays;   /* the next block comes from the file */
    bool is_spoilt; /* the blocks are not those that another compile would ask for */
    /* While it replays: */
    input_file file;
    const block_record *records;
    size_t record_count, offset;
    buffer *mapping; /* null unless the user chose that; it outlasts the replay */
} weight_cache;

/* Names and keys a cache by all that its contents depend on. `variant` says how the weights are
 * packed. */
linnet_status *weight_cache_locate(weight_cache *c, cache_folder folder, const char *model_path,
                                   const graph_part *source, const char *variant, team *threads);
/* Starts a replay, unless the file is missing or stale. */
void weight_cache_open(weight_cache *c, bool maps);
/* Reads the next block into `*data`, or with a mapping points `*data` at it. If the file does not
 * hold that block unharmed, the replay ends and this is false. */
bool weight_cache_fetch(weight_cache *c, team *threads, size_t size, void **data);
bool weight_cache_record(weight_cache *c, file_piece block);
/* Writes the entry, unless all came from it. A failure is not reported. */
void weight_cache_write(weight_cache *c, team *threads);
void weight_cache_free(weight_cache *c);

#endif

/* The bookkeeping of an arena: which ranges of its chunks are free. It never touches the memory,
 * which may be a device's, and it leaves locking and the chunks' source to its allocator. */
#ifndef LINNET_DEVICE_ARENA_H
#define LINNET_DEVICE_ARENA_H

#include "device/buffer.h"

/* The alignment of every block's size and offset, which suits any device's widest access. */
enum { ARENA_UNIT = 256, ARENA_BINS = 64 };

typedef struct arena_block {
    buffer memory; /* first, so that a pointer to it can be cast back */
    linnet_allocator *owner;
    bool is_free;
    uint64_t mark; /* the point in the device's queue after which the block is unused */
    struct arena_block *below, *above;   /* its neighbours in the chunk */
    struct arena_block *previous, *next; /* in a bin, or in whatever list it is waiting in */
} arena_block;

/* Start from {0}. */
typedef struct {
    arena_block *bins[ARENA_BINS]; /* free blocks, by the power of two of their size */
    arena_block *spare;            /* records to reuse, so that steady use never calls malloc */
} arena;

/* A new block record that is in no list. Null when out of memory. */
arena_block *arena_new_record(arena *a);
void arena_drop_record(arena *a, arena_block *b);

/* Adds a chunk, as a record with its data and size set, or frees a block. */
void arena_put(arena *a, arena_block *b);
/* The free block that fits `size` best, split if it is larger. Null if there is none. */
arena_block *arena_take(arena *a, size_t size);
/* Removes the chunks that are wholly free, and gives them linked by `next`. */
arena_block *arena_take_free_chunks(arena *a);
void arena_free_spare_records(arena *a);

#endif

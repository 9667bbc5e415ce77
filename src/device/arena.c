#include "device/arena.h"

#include <stdlib.h>

arena_block *arena_new_record(arena *a) {
    arena_block *b = a->spare;
    if (b)
        a->spare = b->next;
    else
        b = malloc(sizeof *b);
    if (b)
        *b = (arena_block){.memory.kind = BUFFER_BLOCK};
    return b;
}

void arena_drop_record(arena *a, arena_block *b) {
    b->next = a->spare;
    a->spare = b;
}

void arena_free_spare_records(arena *a) {
    for (arena_block *next; a->spare; a->spare = next) {
        next = a->spare->next;
        free(a->spare);
    }
}

static size_t bin_of(size_t size) {
    return (size_t)(63 - __builtin_clzll(size));
}

static void remove_from_bin(arena *a, arena_block *b) {
    *(b->previous ? &b->previous->next : &a->bins[bin_of(b->memory.size)]) = b->next;
    if (b->next)
        b->next->previous = b->previous;
    b->is_free = false;
}

static void merge_with_above(arena *a, arena_block *b) {
    arena_block *upper = b->above;
    b->memory.size += upper->memory.size;
    b->above = upper->above;
    if (b->above)
        b->above->below = b;
    arena_drop_record(a, upper);
}

void arena_put(arena *a, arena_block *b) {
    if (b->above && b->above->is_free) {
        remove_from_bin(a, b->above);
        merge_with_above(a, b);
    }
    if (b->below && b->below->is_free) {
        b = b->below;
        remove_from_bin(a, b);
        merge_with_above(a, b);
    }
    arena_block **bin = &a->bins[bin_of(b->memory.size)];
    b->is_free = true;
    b->previous = NULL;
    b->next = *bin;
    if (*bin)
        (*bin)->previous = b;
    *bin = b;
}

/* If no record can be allocated for the remainder, the block stays larger. */
static void split(arena *a, arena_block *b, size_t size) {
    arena_block *rest = b->memory.size > size ? arena_new_record(a) : NULL;
    if (!rest)
        return;
    rest->memory.data = (void *)((uintptr_t)b->memory.data + size);
    rest->memory.size = b->memory.size - size;
    rest->below = b;
    rest->above = b->above;
    if (rest->above)
        rest->above->below = rest;
    b->above = rest;
    b->memory.size = size;
    arena_put(a, rest);
}

arena_block *arena_take(arena *a, size_t size) {
    arena_block *best = NULL;
    for (size_t bin = bin_of(size); !best && bin < ARENA_BINS; bin++)
        for (arena_block *b = a->bins[bin]; b && !(best && best->memory.size == size); b = b->next)
            if (b->memory.size >= size && (!best || b->memory.size < best->memory.size))
                best = b;
    if (!best)
        return NULL;
    remove_from_bin(a, best);
    split(a, best, size);
    return best;
}

arena_block *arena_take_free_chunks(arena *a) {
    arena_block *chunks = NULL;
    for (size_t bin = 0; bin < ARENA_BINS; bin++) {
        for (arena_block *b = a->bins[bin], *next; b; b = next) {
            next = b->next;
            if (b->below || b->above)
                continue;
            remove_from_bin(a, b);
            b->next = chunks;
            chunks = b;
        }
    }
    return chunks;
}

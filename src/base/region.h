/* Many small allocations that are freed together. Start from {0}. */
#ifndef LINNET_BASE_REGION_H
#define LINNET_BASE_REGION_H

#include "base/util.h"

typedef struct region_chunk region_chunk;

typedef struct region {
    region_chunk *first, *current;
    size_t used; /* of the current chunk */
    /* Null, or the source of each allocation, which then also decides when that is freed. */
    void *(*allocate)(struct region *r, size_t size);
} region;

/* Zeroed memory for `count` items, or null. In a large region, a stop counts as a lack of memory.
 */
void *region_alloc(region *r, size_t count, size_t item_size);
void *region_copy(region *r, const void *items, size_t count, size_t item_size);
char *region_string(region *r, const char *text, size_t length);
/* A copy of a C string. Null counts as "". */
char *region_text(region *r, const char *text);
char *region_format(region *r, const char *format, ...) PRINTF_LIKE(2, 3);

/* Makes room for one more item in an array that only this function has grown. `items` points at the
 * array's pointer. */
bool region_grow(region *r, void *items, size_t count, size_t item_size);

/* Forgets all allocations and keeps the memory for the next ones. */
void region_reset(region *r);
void region_free(region *r);

#define REGION_NEW(r, type, count) ((type *)region_alloc(r, count, sizeof(type)))

#endif

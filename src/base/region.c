#include "base/region.h"

#include "base/call_scope.h"
#include "base/stop.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CHUNK = 2048, LARGEST_CHUNK = 1 << 18 };

struct region_chunk {
    region_chunk *next;
    size_t size;
    alignas(max_align_t) char bytes[];
};

static void free_chunk(region_chunk *chunk) {
    call_scope_refund(chunk->size);
    free(chunk);
}

static bool advance(region *r, size_t size) {
    region_chunk **link = r->current ? &r->current->next : &r->first;
    if (*link && (*link)->size < size) {
        region_chunk *too_small = *link;
        *link = too_small->next;
        free_chunk(too_small);
    }
    if (!*link || (*link)->size < size) {
        size_t usual = r->current ? min_size(2 * r->current->size, LARGEST_CHUNK) : FIRST_CHUNK;
        size_t room = max_size(size, usual);
        /* Failing here lets a stop end any long task that allocates, such as building a large
         * graph. */
        if (room >= LARGEST_CHUNK && stop_due())
            return false;
        region_chunk *chunk = call_scope_charge(room) ? malloc(sizeof *chunk + room) : NULL;
        if (!chunk)
            return false;
        chunk->next = *link;
        chunk->size = room;
        *link = chunk;
    }
    r->current = *link;
    r->used = 0;
    return true;
}

void *region_alloc(region *r, size_t count, size_t item_size) {
    size_t size = round_up(size_product(count, item_size), alignof(max_align_t));
    if (size >= SIZE_CEILING)
        return NULL;
    if (r->allocate)
        return r->allocate(r, size);
    if ((!r->current || r->current->size - r->used < size) && !advance(r, size))
        return NULL;
    void *memory = r->current->bytes + r->used;
    r->used += size;
    if (size <= LARGEST_CHUNK)
        return memset(memory, 0, size);
    clear_until_stop(memory, size);
    return stop_due() ? NULL : memory;
}

void *region_copy(region *r, const void *items, size_t count, size_t item_size) {
    void *copy = region_alloc(r, count, item_size);
    if (!copy || count * item_size <= LARGEST_CHUNK)
        return copy && count ? memcpy(copy, items, count * item_size) : copy;
    copy_until_stop(copy, items, count * item_size);
    return stop_due() ? NULL : copy;
}

char *region_string(region *r, const char *text, size_t length) {
    char *copy = region_alloc(r, length + 1, 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

char *region_text(region *r, const char *text) {
    return region_string(r, text, text ? strlen(text) : 0);
}

char *region_format(region *r, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = length < 0 ? NULL : region_alloc(r, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

bool region_grow(region *r, void *items, size_t count, size_t item_size) {
    /* The capacity is the next power of two, so it needs no field. */
    if (count & (count - 1))
        return true;
    void *old, *larger = region_alloc(r, max_size(2 * count, 1), item_size);
    if (!larger)
        return false;
    memcpy(&old, items, sizeof old);
    if (count)
        memcpy(larger, old, count * item_size);
    memcpy(items, &larger, sizeof larger);
    return true;
}

void region_reset(region *r) {
    r->current = NULL;
    r->used = 0;
}

void region_free(region *r) {
    while (r->first) {
        region_chunk *next = r->first->next;
        free_chunk(r->first);
        r->first = next;
    }
    region_reset(r);
}

/* Linear memory never shrinks, so pages that are evicted or unmapped are kept for the next mapping.
 * That is how packed weights take the place of the file that they come from. malloc has the other
 * pages, and both get more from sbrk. */
#include "platform/memory.h"

#include "platform/locks.h"
#include "platform/wasm/host.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Ours are smaller than those that the memory grows by. */
enum { PAGE = 16 << 10, MOST_PAGES = 1 << 18, WASM_PAGE = 64 << 10 };
/* Any other owner is the number of a mapping's first page, which it keeps to the end. */
enum { NOT_OURS, SPARE };

static os_mutex lock;
static uint32_t owners[MOST_PAGES];
static size_t page_end; /* of those that are ours */

static size_t pages_for(size_t size) {
    return size / PAGE + (size % PAGE != 0);
}

/* Each growth interrupts every thread, so it takes some more if it can. */
int emscripten_resize_heap(size_t size) {
    enum { EXTRA_PAGES = 16 };
    size_t wanted = size / WASM_PAGE + (size % WASM_PAGE != 0),
           held = __builtin_wasm_memory_size(0);
    return wanted <= held ||
           __builtin_wasm_memory_grow(0, wanted - held + EXTRA_PAGES) != SIZE_MAX ||
           __builtin_wasm_memory_grow(0, wanted - held) != SIZE_MAX;
}

/* The start of the shortest spare run that is long enough, or 0. */
static size_t best_fit(size_t count) {
    size_t best = 0, best_length = SIZE_MAX;
    for (size_t page = 0, length = 0; page <= page_end; page++) {
        if (page < page_end && owners[page] == SPARE) {
            length++;
            continue;
        }
        if (length >= count && length < best_length) {
            best = page - length;
            best_length = length;
        }
        length = 0;
    }
    return best;
}

/* Spare pages at the top count towards it. Gives the first page, or 0. */
static size_t extend(size_t count) {
    for (;;) {
        uintptr_t top = (uintptr_t)sbrk(0);
        size_t fresh = pages_for(top), first = fresh;
        while (owners[first - 1] == SPARE)
            first--;
        if (first + count >= MOST_PAGES)
            return 0;
        uintptr_t got = (uintptr_t)sbrk((intptr_t)((first + count) * PAGE - top));
        if (got == UINTPTR_MAX)
            return 0;
        page_end = (got + (first + count) * PAGE - top) / PAGE;
        if (got == top)
            return first;
        /* Another thread's malloc came between. */
        for (size_t page = pages_for(got); page < page_end; page++)
            owners[page] = SPARE;
        if ((first = best_fit(count)))
            return first;
    }
}

void *os_map_pages(size_t size) {
    size_t count = pages_for(size), used = 0;
    os_mutex_lock(&lock);
    size_t first = best_fit(count);
    first = first ? first : extend(count);
    for (size_t i = 0; first && i < count; i++) {
        used += owners[first + i] == SPARE;
        owners[first + i] = (uint32_t)first;
    }
    os_mutex_unlock(&lock);
    /* Fresh pages are zeros, and take no memory until they are touched. */
    return first ? memset((void *)(first * PAGE), 0, used * PAGE) : NULL;
}

void os_unmap(void *data, size_t size) {
    size_t first = (uintptr_t)data / PAGE;
    os_mutex_lock(&lock);
    for (size_t page = first; page < first + pages_for(size); page++)
        owners[page] = owners[page] == first ? SPARE : owners[page];
    os_mutex_unlock(&lock);
}

void os_evict(const void *data, size_t size) {
    os_mutex_lock(&lock);
    for (size_t page = pages_for((uintptr_t)data); page < ((uintptr_t)data + size) / PAGE; page++)
        owners[page] = owners[page] == page ? owners[page] : SPARE;
    os_mutex_unlock(&lock);
}

void *os_allocate_aligned(size_t alignment, size_t size) {
    return aligned_alloc(alignment, size);
}

void os_free_aligned(void *data) {
    free(data);
}

uint64_t os_memory_bytes(void) {
    return (uint64_t)MOST_PAGES * PAGE;
}

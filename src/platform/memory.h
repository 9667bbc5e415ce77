/* Pages of memory. Any thread may call these. */
#ifndef LINNET_PLATFORM_MEMORY_H
#define LINNET_PLATFORM_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __wasm__
/* Freed pages stay in memory there, so they should be reused soon, and nothing reserved ahead. */
enum { HUGE_PAGE = 32 << 10, OS_TAKES_PAGES_BACK = 0 };
#else
enum { HUGE_PAGE = 2 << 20, OS_TAKES_PAGES_BACK = 1 };
#endif

/* Zeroed pages, huge where the size allows it. Null on failure. */
void *os_map_pages(size_t size);
/* Frees what os_map_pages or os_map_file gave. */
void os_unmap(void *data, size_t size);
/* Takes a range's whole pages out of memory. A mapped file's are read again on use; others are
 * lost. */
void os_evict(const void *data, size_t size);

/* aligned_alloc, which Windows lacks. `size` is a multiple of `alignment`. */
void *os_allocate_aligned(size_t alignment, size_t size);
void os_free_aligned(void *data);

/* The machine's physical memory. */
uint64_t os_memory_bytes(void);

#endif

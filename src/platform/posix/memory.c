#include "platform/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *os_map_pages(size_t size) {
    size = (size + page_size() - 1) / page_size() * page_size();
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start =
        mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    if (!slack)
        return start;
    size_t lead = -(uintptr_t)start % HUGE_PAGE;
    os_unmap(start, lead);
    os_unmap(start + lead + size, slack - lead);
#ifdef MADV_HUGEPAGE
    madvise(start + lead, size, MADV_HUGEPAGE);
#endif
    return start + lead;
}

void os_unmap(void *data, size_t size) {
    if (size)
        munmap(data, size);
}

void os_evict(const void *data, size_t size) {
    size_t page = page_size(), lead = -(uintptr_t)data % page;
#ifdef MADV_FREE_REUSABLE
    /* macOS takes MADV_DONTNEED only as a hint. */
    const int advice = MADV_FREE_REUSABLE;
#else
    const int advice = MADV_DONTNEED;
#endif
    if (size >= lead + page)
        madvise((char *)data + lead, (size - lead) / page * page, advice);
}

void *os_allocate_aligned(size_t alignment, size_t size) {
    return aligned_alloc(alignment, size);
}

void os_free_aligned(void *data) {
    free(data);
}

uint64_t os_memory_bytes(void) {
    long pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? (uint64_t)pages * page_size() : 0;
}

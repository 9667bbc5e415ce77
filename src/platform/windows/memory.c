#include "platform/memory.h"

#include "platform/windows/system.h"

#include <malloc.h>

enum { PAGE = 4096 };

static bool is_of_file(const void *data) {
    MEMORY_BASIC_INFORMATION about;
    return VirtualQuery(data, &about, sizeof about) && about.Type == MEM_MAPPED;
}

/* Large pages would need a privilege that users lack. */
void *os_map_pages(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void os_unmap(void *data, size_t size) {
    if (size && is_of_file(data))
        UnmapViewOfFile(data);
    else if (size)
        VirtualFree(data, 0, MEM_RELEASE);
}

void os_evict(const void *data, size_t size) {
    size_t lead = -(uintptr_t)data % PAGE;
    if (size < lead + PAGE)
        return;
    char *start = (char *)data + lead;
    size = (size - lead) / PAGE * PAGE;
    if (!is_of_file(start))
        VirtualAlloc(start, size, MEM_RESET, PAGE_READWRITE);
    /* Unlocking pages that are not locked takes them out of the working set. */
    VirtualUnlock(start, size);
}

void *os_allocate_aligned(size_t alignment, size_t size) {
    return _aligned_malloc(size, alignment);
}

void os_free_aligned(void *data) {
    _aligned_free(data);
}

uint64_t os_memory_bytes(void) {
    MEMORYSTATUSEX status = {sizeof status};
    return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : 0;
}

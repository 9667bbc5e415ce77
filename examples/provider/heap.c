/* A heap that shares nothing with malloc, as a library linked to another C runtime would have. */
#include "example.h"

#include <stdio.h>
#include <stdlib.h>

enum { HEADER_SIZE = 64, PAGE = 4096 };

typedef struct {
    size_t size;
    const heap *owner; /* where malloc keeps a size, so that free() rejects the block too */
} header;

void *heap_allocate(heap *h, size_t size) {
    char *pages = map_pages(size + HEADER_SIZE);
    if (!pages)
        return NULL;
    header *before = (header *)(pages + HEADER_SIZE) - 1;
    *before = (header){size + HEADER_SIZE, h};
    h->live_blocks++;
    return pages + HEADER_SIZE;
}

void heap_free(heap *h, void *block) {
    if (!block)
        return;
    const header *before = (const header *)block - 1;
    if ((uintptr_t)block % PAGE != HEADER_SIZE || before->owner != h) {
        fputs("example provider: asked to free a block that is not its own\n", stderr);
        abort();
    }
    unmap_pages((char *)block - HEADER_SIZE, before->size);
    h->live_blocks--;
}

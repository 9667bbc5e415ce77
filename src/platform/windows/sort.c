#include "platform/libc.h"

#include <stdlib.h>

typedef struct {
    int (*compare)(const void *a, const void *b, void *context);
    void *context;
} comparison;

/* This system's sort gives the context first. */
static int reorder(void *context, const void *a, const void *b) {
    const comparison *c = context;
    return c->compare(a, b, c->context);
}

void os_sort(void *items, size_t count, size_t item_size,
             int (*compare)(const void *a, const void *b, void *context), void *context) {
    qsort_s(items, count, item_size, reorder, &(comparison){compare, context});
}

#include "platform/libc.h"

#include <stdlib.h>

void os_sort(void *items, size_t count, size_t item_size,
             int (*compare)(const void *a, const void *b, void *context), void *context) {
    qsort_r(items, count, item_size, compare, context);
}

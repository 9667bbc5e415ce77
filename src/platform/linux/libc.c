#include "platform/libc.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

const void *os_find_bytes(const void *bytes, size_t size, const void *part, size_t part_size) {
    return memmem(bytes, size, part, part_size);
}

void os_sort(void *items, size_t count, size_t item_size,
             int (*compare)(const void *a, const void *b, void *context), void *context) {
    qsort_r(items, count, item_size, compare, context);
}

bool os_begin_c_locale(os_locale *locale) {
    locale->own = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    locale->outer = locale->own ? uselocale(locale->own) : NULL;
    return locale->own;
}

void os_end_c_locale(const os_locale *locale) {
    uselocale(locale->outer);
    freelocale(locale->own);
}

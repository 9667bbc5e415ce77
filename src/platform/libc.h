/* What C11 lacks and every system's C library has in a form of its own. Any thread may call these.
 */
#ifndef LINNET_PLATFORM_LIBC_H
#define LINNET_PLATFORM_LIBC_H

#include <stdbool.h>
#include <stddef.h>

/* The first place where `part` occurs in `bytes`, or null. */
const void *os_find_bytes(const void *bytes, size_t size, const void *part, size_t part_size);
/* qsort with a context. */
void os_sort(void *items, size_t count, size_t item_size,
             int (*compare)(const void *a, const void *b, void *context), void *context);

/* The C library's `free`. On Windows that name is a stub in the caller's own library. */
typedef void os_freer(void *block);
os_freer *os_free_function(void);

/* Between these two, this thread reads and prints numbers with a point, whatever the host's locale.
 * The first is false, with nothing to end, when out of memory. */
typedef struct {
    void *own, *outer;
} os_locale;

bool os_begin_c_locale(os_locale *locale);
void os_end_c_locale(const os_locale *locale);

#endif

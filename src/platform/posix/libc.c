#include "platform/libc.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#include <xlocale.h>
#endif

const void *os_find_bytes(const void *bytes, size_t size, const void *part, size_t part_size) {
    return memmem(bytes, size, part, part_size);
}

os_freer *os_free_function(void) {
    return free;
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

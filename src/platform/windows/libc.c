#include "platform/libc.h"

#include <locale.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

const void *os_find_bytes(const void *bytes, size_t size, const void *part, size_t part_size) {
    if (!part_size || part_size > size)
        return part_size ? NULL : bytes;
    const char *end = (const char *)bytes + size - part_size + 1;
    for (const char *at = bytes; (at = memchr(at, *(const char *)part, (size_t)(end - at))); at++)
        if (memcmp(at, part, part_size) == 0)
            return at;
    return NULL;
}

os_freer *os_free_function(void) {
    extern void (*imported_free)(void *block) __asm__("__imp_free");
    return imported_free;
}

/* `own` is the name of the locale to go back to, and `outer` whether the thread had its own. */
bool os_begin_c_locale(os_locale *locale) {
    if (!(locale->own = _strdup(setlocale(LC_NUMERIC, NULL))))
        return false;
    locale->outer = (void *)(intptr_t)_configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    setlocale(LC_NUMERIC, "C");
    return true;
}

void os_end_c_locale(const os_locale *locale) {
    setlocale(LC_NUMERIC, locale->own);
    _configthreadlocale((int)(intptr_t)locale->outer);
    free(locale->own);
}

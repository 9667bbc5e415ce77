#include "platform/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
extern int __cxa_atexit(void (*handler)(void *), void *argument, void *owner);
extern void __cxa_finalize(void *owner);
/* NOLINTEND(bugprone-reserved-identifier) */

const char *os_variable(const char *name) {
    /* A set-user-ID program must not load libraries that its caller names. */
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

const char *os_cache_home(const char **below) {
    const char *caches = os_variable("XDG_CACHE_HOME");
    *below = caches ? "" : "/.cache";
    return caches ? caches : os_variable("HOME");
}

/* getrusage would also count the memory of the process that started this one. */
size_t os_peak_memory(void) {
    FILE *file = fopen("/proc/self/status", "re");
    size_t peak = 0;
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            peak = strtoul(line + 6, NULL, 10) * 1024;
    if (file)
        fclose(file);
    return peak;
}

bool os_at_exit(void (*handler)(void *key), void *key) {
    return __cxa_atexit(handler, key, key) == 0;
}

void os_run_exit_handlers(void *key) {
    __cxa_finalize(key);
}

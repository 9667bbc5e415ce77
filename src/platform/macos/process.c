#include "platform/process.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

const char *os_variable(const char *name) {
    /* A set-user-ID program must not load libraries that its caller names. */
    const char *value = issetugid() ? NULL : getenv(name);
    return value && *value ? value : NULL;
}

const char *os_cache_home(const char **below) {
    *below = "/Library/Caches";
    return os_variable("HOME");
}

size_t os_peak_memory(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? (size_t)usage.ru_maxrss : 0;
}

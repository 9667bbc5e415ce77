#include "platform/libraries.h"

#include <dlfcn.h>
#include <string.h>

void *os_library_open(const char *name, unsigned flags) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL | (flags & OS_LIBRARY_KEEP ? RTLD_NODELETE : 0) |
                            (flags & OS_LIBRARY_IF_LOADED ? RTLD_NOLOAD : 0));
}

const char *os_library_error(void) {
    const char *message = dlerror();
    return message ? message : "the loader gave no reason";
}

library_function *os_library_find(void *library, const char *name) {
    void *address = dlsym(library, name);
    library_function *function;
    memcpy(&function, &address, sizeof function);
    return function;
}

library_function *os_find_in_process(const char *name) {
    return os_library_find(RTLD_DEFAULT, name);
}

void os_library_close(void *library) {
    if (library)
        dlclose(library);
}

void os_keep_own_library(void) {
}

#include "platform/libraries.h"

#include <dlfcn.h>
#include <stdlib.h>

char *os_own_path(void) {
    static const char anchor = 0;
    Dl_info about;
    return dladdr(&anchor, &about) ? realpath(about.dli_fname, NULL) : NULL;
}

#include "ort_abi/paths.h"

#include <stdlib.h>

OrtStatus *copy_as_utf8(const ORTCHAR_T *given, char path[OS_PATH_MAX]) {
    char *whole = os_path_from_native(given);
    ORT_NEED(whole);
    bool fits = snprintf(path, OS_PATH_MAX, "%s", whole) < OS_PATH_MAX;
    free(whole);
    return fits ? NULL : BAD_ARGUMENT("a path is longer than %d bytes", OS_PATH_MAX - 1);
}

/* The ABI's paths are UTF-16 on Windows, and the engine's are UTF-8. */
#ifndef LINNET_ORT_ABI_PATHS_H
#define LINNET_ORT_ABI_PATHS_H

#include "ort_abi/status.h"
#include "platform/files.h"

OrtStatus *copy_as_utf8(const ORTCHAR_T *given, char path[OS_PATH_MAX]);

/* Declares `path`, which is `given` as UTF-8. It may return, as ORT_TRY does. */
#ifdef _WIN32
#define UTF8_PATH(path, given)                                                                     \
    char path[OS_PATH_MAX];                                                                        \
    ORT_TRY(copy_as_utf8(given, path))
#else
#define UTF8_PATH(path, given) const char *path = (given)
#endif

#endif

/* Finding and loading shared libraries. */
#ifndef LINNET_BASE_LIBRARIES_H
#define LINNET_BASE_LIBRARIES_H

#include "base/region.h"
#include "base/status.h"
#include "platform/libraries.h"

/* The caller closes it with os_library_close. */
linnet_status *library_open(const char *path, void **library);

/* The folder of the library or program with this code. "" if that cannot be told. */
const char *library_folder(region *memory);
/* The folder that holds `providers` and `ort`: that one, or `linnet` below it in an installed tree.
 */
const char *library_own_folder(region *memory);

/* Calls `function` on `path` if it is a file, and else on its files that match `pattern`, by name.
 */
linnet_status *library_search(const char *path, const char *pattern,
                              linnet_status *(*function)(void *context, const char *file),
                              void *context);

#endif

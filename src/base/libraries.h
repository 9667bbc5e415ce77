/* Finding and loading shared libraries. */
#ifndef LINNET_BASE_LIBRARIES_H
#define LINNET_BASE_LIBRARIES_H

#include "base/region.h"
#include "base/status.h"

typedef void library_function(void);

linnet_status *library_open(const char *path, void **library);
library_function *library_find(void *library, const char *name);
void library_close(void *library);

/* The folder of the library or program with this code. "" if that cannot be told. */
const char *library_folder(region *memory);
/* The folder that holds `providers` and `ort`: that one, or `linnet` below it in an installed tree.
 */
const char *library_own_folder(region *memory);

/* Calls `visit` on `path` if it is a file, and else on its files that match `pattern`, by name. */
linnet_status *library_search(const char *path, const char *pattern,
                              linnet_status *(*visit)(void *context, const char *file),
                              void *context);

#endif

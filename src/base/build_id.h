/* Tells builds apart, for caches and for modules that would share private structures. */
#ifndef LINNET_BASE_BUILD_ID_H
#define LINNET_BASE_BUILD_ID_H

#include "base/util.h"

#include <string.h>

/* A hash of the library's sources, which cmake/digest.cmake writes. */
extern const char SOURCE_DIGEST[];

static inline bool is_this_build(const char *id) {
    return id == SOURCE_DIGEST || (id && strcmp(id, SOURCE_DIGEST) == 0);
}

/* The `internal` of one of provider.h's structs, or null if this build may not follow it. */
#define INTERNAL_OF(type, object)                                                                  \
    ((object)->size >= offsetof(type, kit_build) + sizeof(const char *) &&                         \
             is_this_build((object)->kit_build)                                                    \
         ? (object)->internal                                                                      \
         : NULL)

#endif

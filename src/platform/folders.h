/* Listing and making folders. A function that fails sets errno. Any thread may call these. */
#ifndef LINNET_PLATFORM_FOLDERS_H
#define LINNET_PLATFORM_FOLDERS_H

#include <stdbool.h>
#include <stddef.h>

/* Owns its strings, which are in byte order. It is empty after a failure. */
typedef struct {
    char **at;
    size_t count;
} os_names;

/* The names in `folder` that match a pattern with at most one "*", such as "*.so". */
bool os_list_folder(const char *folder, const char *pattern, os_names *names);
/* The paths below `folder` that match a pattern such as "lib*" or "../a*.d/b". Each of its parts
 * has at most one "*". */
os_names os_glob(const char *folder, const char *pattern);
void os_free_names(os_names *names);
/* For ports. A failure empties the list. */
bool os_add_name(os_names *names, const char *name);
void os_sort_names(os_names *names);

/* Makes one folder, for this user only if `is_private`. Fails with EEXIST if the name is taken. */
bool os_make_folder(const char *path, bool is_private);

#endif

#include "platform/folders.h"

#include "platform/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void os_free_names(os_names *names) {
    for (size_t i = 0; i < names->count; i++)
        free(names->at[i]);
    free(names->at);
    *names = (os_names){0};
}

/* The capacity is the count rounded up to a power of two. */
bool os_add_name(os_names *names, const char *name) {
    size_t count = names->count;
    char **at =
        count & (count - 1) ? names->at : realloc(names->at, (count ? 2 * count : 1) * sizeof *at);
    if (at)
        names->at = at;
    if (at && (at[count] = malloc(strlen(name) + 1))) {
        memcpy(at[count], name, strlen(name) + 1);
        names->count++;
        return true;
    }
    os_free_names(names);
    return false;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void os_sort_names(os_names *names) {
    if (names->count)
        qsort(names->at, names->count, sizeof *names->at, by_name);
}

static bool add_path(os_names *paths, const char *folder, const char *name) {
    char path[OS_PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < OS_PATH_MAX;
    return !fits || !os_path_exists(path) || os_add_name(paths, path);
}

static bool add_matches(os_names *paths, const char *folder, const char *part) {
    if (!strchr(part, '*'))
        return add_path(paths, folder, part);
    os_names names;
    bool is_whole = true;
    os_list_folder(folder, part, &names);
    for (size_t i = 0; is_whole && i < names.count; i++)
        is_whole = *names.at[i] == '.' || add_path(paths, folder, names.at[i]);
    os_free_names(&names);
    return is_whole;
}

os_names os_glob(const char *folder, const char *pattern) {
    os_names paths = {0};
    os_add_name(&paths, folder);
    for (size_t length; *(pattern += strspn(pattern, "/")); pattern += length) {
        char part[256];
        os_names deeper = {0};
        length = strcspn(pattern, "/");
        snprintf(part, sizeof part, "%.*s", (int)length, pattern);
        for (size_t i = 0; i < paths.count && add_matches(&deeper, paths.at[i], part);)
            i++;
        os_free_names(&paths);
        paths = deeper;
    }
    os_sort_names(&paths);
    return paths;
}

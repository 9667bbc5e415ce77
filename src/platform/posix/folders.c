#include "platform/folders.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void os_free_names(os_names *names) {
    for (size_t i = 0; i < names->count; i++)
        free(names->at[i]);
    free(names->at);
    *names = (os_names){0};
}

/* The capacity is the count rounded up to a power of two. A failure empties the list. */
static bool append(os_names *names, const char *name) {
    size_t count = names->count;
    char **at =
        count & (count - 1) ? names->at : realloc(names->at, (count ? 2 * count : 1) * sizeof *at);
    if (at)
        names->at = at;
    if (at && (at[count] = strdup(name))) {
        names->count++;
        return true;
    }
    os_free_names(names);
    return false;
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort_names(os_names *names) {
    if (names->count)
        qsort(names->at, names->count, sizeof *names->at, by_name);
}

bool os_list_folder(const char *folder, const char *pattern, os_names *names) {
    *names = (os_names){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    bool complete = true;
    for (const struct dirent *item; complete && (item = readdir(listing));)
        complete = fnmatch(pattern, item->d_name, 0) != 0 || append(names, item->d_name);
    closedir(listing);
    sort_names(names);
    if (!complete)
        errno = ENOMEM;
    return complete;
}

os_names os_glob(const char *pattern) {
    os_names paths = {0};
    glob_t matches = {0};
    if (glob(pattern, GLOB_NOSORT, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc && append(&paths, matches.gl_pathv[i]);)
            i++;
    globfree(&matches);
    sort_names(&paths);
    return paths;
}

bool os_make_folder(const char *path, bool is_private) {
    return mkdir(path, is_private ? 0700 : 0777) == 0;
}

#include "platform/folders.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

bool os_list_folder(const char *folder, const char *pattern, os_names *names) {
    *names = (os_names){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    bool complete = true;
    for (const struct dirent *item; complete && (item = readdir(listing));)
        complete = fnmatch(pattern, item->d_name, 0) != 0 || os_add_name(names, item->d_name);
    closedir(listing);
    os_sort_names(names);
    if (!complete)
        errno = ENOMEM;
    return complete;
}

bool os_make_folder(const char *path, bool is_private) {
    return mkdir(path, is_private ? 0700 : 0777) == 0;
}

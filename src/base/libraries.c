#include "base/libraries.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

linnet_status *library_open(const char *path, void **library) {
    /* Given a bare name, dlopen would search the system's folders. */
    char full[PATH_MAX];
    if (!realpath(path, full))
        return status_new(errno == ENOENT ? LINNET_NOT_FOUND : LINNET_IO_ERROR, "%s",
                          errno == ENOENT ? "no such file" : strerror(errno));
    *library = dlopen(full, RTLD_NOW | RTLD_LOCAL);
    return *library ? NULL
                    : status_new(LINNET_INVALID_FILE, "cannot load the library: %s", dlerror());
}

library_function *library_find(void *library, const char *name) {
    void *address = dlsym(library, name);
    library_function *function;
    memcpy(&function, &address, sizeof function);
    return function;
}

void library_close(void *library) {
    if (library)
        dlclose(library);
}

static bool holds(const char *folder, const char *name) {
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

const char *library_folder(region *memory) {
    static const char anchor;
    Dl_info about;
    struct link_map *own = NULL;
    char path[PATH_MAX];
    /* The program itself has no name in the loader's list. */
    bool is_library =
        dladdr1(&anchor, &about, (void **)&own, RTLD_DL_LINKMAP) && own && *own->l_name;
    if (!realpath(is_library ? own->l_name : "/proc/self/exe", path))
        return "";
    *strrchr(path, '/') = '\0';
    return region_text(memory, path);
}

const char *library_own_folder(region *memory) {
    char *path = (char *)library_folder(memory);
    if (!path || !*path)
        return path;
    /* The installed libonnxruntime is itself one of the parts. */
    char *last = strrchr(path, '/');
    if (strcmp(last, "/ort") == 0 && !holds(path, "providers"))
        *last = '\0';
    /* A folder such as /usr/lib is shared, so there the parts are one level down. */
    return region_format(memory, "%s%s", path, holds(path, "linnet/ort") ? "/linnet" : "");
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

linnet_status *library_search(const char *path, const char *pattern,
                              linnet_status *(*visit)(void *context, const char *file),
                              void *context) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, by_name);
    if (count < 0)
        return errno == ENOENT ? NULL : visit(context, path);
    linnet_status *status = NULL;
    for (int i = 0; i < count; i++) {
        char file[PATH_MAX + NAME_MAX];
        snprintf(file, sizeof file, "%s/%s", path, entries[i]->d_name);
        if (!status && fnmatch(pattern, entries[i]->d_name, 0) == 0)
            status = visit(context, file);
        free(entries[i]);
    }
    free(entries);
    return status;
}

#include "base/libraries.h"

#include "platform/files.h"
#include "platform/folders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_NAME = 256 };

linnet_status *library_open(const char *path, void **library) {
    /* Given a bare name, the loader would search the system's folders. */
    char *full = os_real_path(path);
    if (!full)
        return status_new(errno == ENOENT ? LINNET_NOT_FOUND : LINNET_IO_ERROR, "%s",
                          errno == ENOENT ? "no such file" : strerror(errno));
    *library = os_library_open(full, 0);
    free(full);
    return *library
               ? NULL
               : status_new(LINNET_INVALID_FILE, "cannot load the library: %s", os_library_error());
}

static bool folder_has(const char *folder, const char *name) {
    char path[OS_PATH_MAX + LONGEST_NAME];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return os_path_exists(path);
}

const char *library_folder(region *memory) {
    char *path = os_own_path();
    if (!path)
        return errno == ENOMEM ? NULL : "";
    const char *folder = region_string(memory, path, (size_t)(strrchr(path, '/') - path));
    free(path);
    return folder;
}

const char *library_own_folder(region *memory) {
    char *path = (char *)library_folder(memory);
    if (!path || !*path)
        return path;
    /* If this code is in the installed libonnxruntime, we are inside `ort`. */
    char *last = strrchr(path, '/');
    if (strcmp(last, "/ort") == 0 && !folder_has(path, "providers"))
        *last = '\0';
    /* A folder such as /usr/lib is shared, so there our files are in `linnet` below it. */
    return region_format(memory, "%s%s", path,
                         folder_has(path, "linnet/providers") ? "/linnet" : "");
}

linnet_status *library_search(const char *path, const char *pattern,
                              linnet_status *(*function)(void *context, const char *file),
                              void *context) {
    os_names names;
    if (!os_list_folder(path, pattern, &names)) {
        NEED(errno != ENOMEM);
        return errno == ENOENT ? NULL : function(context, path);
    }
    linnet_status *status = NULL;
    for (size_t i = 0; !status && i < names.count; i++) {
        char file[OS_PATH_MAX + LONGEST_NAME];
        snprintf(file, sizeof file, "%s/%s", path, names.at[i]);
        status = function(context, file);
    }
    os_free_names(&names);
    return status;
}

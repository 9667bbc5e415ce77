#include "platform/folders.h"

#include "platform/files.h"
#include "platform/windows/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* The system's own matching would try files' short names too. */
static bool matches(const char *pattern, const char *name) {
    const char *star = strchr(pattern, '*');
    if (!star)
        return _stricmp(pattern, name) == 0;
    size_t head = (size_t)(star - pattern), tail = strlen(star + 1), length = strlen(name);
    return length >= head + tail && _strnicmp(pattern, name, head) == 0 &&
           _stricmp(star + 1, name + length - tail) == 0;
}

static bool add_if_matching(const wchar_t *wide, const char *pattern, os_names *names) {
    char *name = windows_narrow(wide);
    bool is_whole = name && (!matches(pattern, name) || os_add_name(names, name));
    free(name);
    return is_whole;
}

static HANDLE start_listing(const char *folder, WIN32_FIND_DATAW *first) {
    wchar_t *path = windows_path(folder);
    size_t length = path ? wcslen(path) : 0;
    wchar_t *all = path ? realloc(path, (length + 3) * sizeof *all) : NULL;
    if (!all) {
        free(path);
        return INVALID_HANDLE_VALUE;
    }
    wmemcpy(all + length - (all[length - 1] == L'\\'), L"\\*", 3);
    HANDLE listing = FindFirstFileExW(all, FindExInfoBasic, first, FindExSearchNameMatch, NULL, 0);
    if (listing == INVALID_HANDLE_VALUE)
        windows_failure();
    free(all);
    return listing;
}

bool os_list_folder(const char *folder, const char *pattern, os_names *names) {
    *names = (os_names){0};
    WIN32_FIND_DATAW item;
    HANDLE listing = start_listing(folder, &item);
    if (listing == INVALID_HANDLE_VALUE) {
        /* Windows reports a file in the folder's place as a missing path. */
        if (errno == ENOENT && os_path_exists(folder))
            errno = ENOTDIR;
        return false;
    }
    bool is_whole;
    do
        is_whole = add_if_matching(item.cFileName, pattern, names);
    while (is_whole && FindNextFileW(listing, &item));
    FindClose(listing);
    os_sort_names(names);
    if (!is_whole) {
        os_free_names(names);
        errno = ENOMEM;
    }
    return is_whole;
}

/* It takes its parent's permissions, which in a user's profile are private. */
bool os_make_folder(const char *path, bool is_private) {
    (void)is_private;
    wchar_t *wide = windows_path(path);
    bool is_made = wide && (CreateDirectoryW(wide, NULL) || windows_failure());
    free(wide);
    return is_made;
}

#include "platform/windows/system.h"

#include <errno.h>
#include <stdlib.h>
#include <wchar.h>

static int errno_for(DWORD code) {
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_INVALID_NAME:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_PATHNAME:
        return ENOENT;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        return EEXIST;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
        return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE:
        return EBUSY;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
        return ENOMEM;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_DIRECTORY:
        return ENOTDIR;
    case ERROR_FILENAME_EXCED_RANGE:
        return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION:
        return EILSEQ;
    default:
        return EIO;
    }
}

bool windows_failure(void) {
    errno = errno_for(GetLastError());
    return false;
}

wchar_t *windows_wide(const char *text) {
    int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    wchar_t *wide = count || windows_failure() ? malloc((size_t)count * sizeof *wide) : NULL;
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

char *windows_narrow(const wchar_t *text) {
    int count = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = count || windows_failure() ? malloc((size_t)count) : NULL;
    if (narrow)
        WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, count, NULL, NULL);
    return narrow;
}

/* C:\a becomes \\?\C:\a, and \\server\a becomes \\?\UNC\server\a. A device's name stays. */
static void add_prefix(wchar_t *to, const wchar_t *full) {
    bool is_shared = full[0] == L'\\' && full[1] == L'\\',
         has_prefix = is_shared && (full[2] == L'?' || full[2] == L'.') && full[3] == L'\\';
    const wchar_t *prefix = has_prefix ? L"" : is_shared ? L"\\\\?\\UNC" : L"\\\\?\\";
    full += is_shared && !has_prefix;
    wmemmove(to + wcslen(prefix), full, wcslen(full) + 1);
    wmemcpy(to, prefix, wcslen(prefix));
}

wchar_t *windows_path(const char *path) {
    enum { PREFIX_ROOM = 8 };
    wchar_t *given = windows_wide(path), *whole = NULL;
    DWORD room = given ? GetFullPathNameW(given, 0, NULL, NULL) : 0;
    if (given && (room || windows_failure()))
        whole = calloc(PREFIX_ROOM + room, sizeof *whole);
    if (whole) {
        GetFullPathNameW(given, room, whole + PREFIX_ROOM, NULL);
        add_prefix(whole, whole + PREFIX_ROOM);
    }
    free(given);
    return whole;
}

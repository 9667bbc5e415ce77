/* Between Linnet's UTF-8 and errno, and Windows' UTF-16 and error codes. */
#ifndef LINNET_PLATFORM_WINDOWS_SYSTEM_H
#define LINNET_PLATFORM_WINDOWS_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <windows.h>

/* Sets errno from GetLastError, and gives false. */
bool windows_failure(void);

/* These give null and set errno on failure. The caller frees the result. */
wchar_t *windows_wide(const char *text);
char *windows_narrow(const wchar_t *text);
/* In the form that has no limit of length. */
wchar_t *windows_path(const char *path);

/* The library or program that holds this code. `flags` are GetModuleHandleEx's. */
HMODULE windows_own_module(DWORD flags);

/* Nanoseconds since 1970, from hundreds of them since 1601. */
static inline int64_t windows_time(int64_t ticks) {
    return ticks ? (ticks - 116444736000000000) * 100 : 0;
}

static inline int64_t windows_file_time(FILETIME time) {
    return windows_time((int64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

#endif

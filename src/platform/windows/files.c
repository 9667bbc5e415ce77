/* Every file is opened so that others may still write, rename and delete it, as on POSIX. */
#include "platform/files.h"

#include "platform/windows/system.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <wchar.h>

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, LARGEST_CALL = 1 << 30 };

#define HANDLE_OF(file) ((HANDLE)(file).handle)

char *os_path_from_native(const os_path_char *path) {
    return windows_narrow(path);
}

os_path_char *os_path_to_native(const char *path) {
    return windows_wide(path);
}

static bool open_path(const char *path, DWORD access, DWORD creation, DWORD flags,
                      os_handle *file) {
    wchar_t *wide = windows_path(path);
    if (!wide)
        return false;
    HANDLE opened = CreateFileW(wide, access, SHARE_ALL, NULL, creation, flags, NULL);
    bool is_open = opened != INVALID_HANDLE_VALUE || windows_failure();
    free(wide);
    file->handle = (intptr_t)opened;
    return is_open;
}

/* A folder too. */
static bool open_existing(const char *path, DWORD access, os_handle *file) {
    return open_path(path, access, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, file);
}

void os_close(os_handle file) {
    CloseHandle(HANDLE_OF(file));
}

bool os_handle_info(os_handle file, os_file_info *info) {
    BY_HANDLE_FILE_INFORMATION about;
    FILE_BASIC_INFO times;
    *info = (os_file_info){OS_SPECIAL_FILE};
    if (GetFileType(HANDLE_OF(file)) != FILE_TYPE_DISK)
        return true;
    if (!GetFileInformationByHandle(HANDLE_OF(file), &about) ||
        !GetFileInformationByHandleEx(HANDLE_OF(file), FileBasicInfo, &times, sizeof times))
        return windows_failure();
    *info = (os_file_info){
        about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? OS_FOLDER : OS_REGULAR_FILE,
        about.dwVolumeSerialNumber,
        {(uint64_t)about.nFileIndexHigh << 32 | about.nFileIndexLow,
         (uint64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow, about.nNumberOfLinks,
         windows_time(times.LastWriteTime.QuadPart), windows_time(times.ChangeTime.QuadPart)}};
    return true;
}

/* ---- By path ---- */

bool os_path_info(const char *path, os_file_info *info) {
    os_handle file;
    if (!open_existing(path, FILE_READ_ATTRIBUTES, &file))
        return false;
    bool is_known = os_handle_info(file, info);
    os_close(file);
    return is_known;
}

static bool can_open(const char *path, DWORD access) {
    os_handle file;
    bool is_open = open_existing(path, access, &file);
    if (is_open)
        os_close(file);
    return is_open;
}

bool os_path_exists(const char *path) {
    return can_open(path, FILE_READ_ATTRIBUTES);
}

bool os_path_is_usable(const char *path) {
    return can_open(path, GENERIC_READ | GENERIC_WRITE);
}

/* Without its prefix, and with "/" between its parts. */
static char *plain_path(wchar_t *final) {
    if (wcsncmp(final, L"\\\\?\\UNC\\", 8) == 0)
        *(final += 6) = L'\\';
    else if (wcsncmp(final, L"\\\\?\\", 4) == 0 && final[4] && final[5] == L':')
        final += 4;
    for (wchar_t *at = final; (at = wcschr(at, L'\\'));)
        *at = L'/';
    return windows_narrow(final);
}

char *os_real_path(const char *path) {
    os_handle file;
    if (!open_existing(path, FILE_READ_ATTRIBUTES, &file))
        return NULL;
    DWORD room = 1 + GetFinalPathNameByHandleW(HANDLE_OF(file), NULL, 0, 0);
    wchar_t *final = calloc(room, sizeof *final);
    /* Some drives, such as RAM disks, cannot tell. */
    if (final && !GetFinalPathNameByHandleW(HANDLE_OF(file), final, room, 0)) {
        free(final);
        final = windows_path(path);
    }
    os_close(file);
    char *real = final ? plain_path(final) : NULL;
    free(final);
    return real;
}

/* This can replace a file that is open, but not on every file system. */
static bool rename_as_posix(const char *from, const wchar_t *to) {
    enum { REPLACE = 1, POSIX_SEMANTICS = 2, RENAME_INFO_EX = 22 };
    size_t bytes = wcslen(to) * sizeof *to;
    FILE_RENAME_INFO *request = calloc(1, sizeof *request + bytes);
    os_handle file;
    bool is_done =
        request && open_path(from, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT, &file);
    if (is_done) {
        memcpy(request, &(DWORD){REPLACE | POSIX_SEMANTICS}, sizeof(DWORD));
        request->FileNameLength = (DWORD)bytes;
        memcpy(request->FileName, to, bytes + sizeof *to);
        is_done =
            SetFileInformationByHandle(HANDLE_OF(file), (FILE_INFO_BY_HANDLE_CLASS)RENAME_INFO_EX,
                                       request, (DWORD)(sizeof *request + bytes));
        os_close(file);
    }
    free(request);
    return is_done;
}

/* Elsewhere a file that is open can only be moved aside, and its name is missing for a moment. */
static bool rename_in_two_steps(const wchar_t *from, const wchar_t *to) {
    size_t room = wcslen(from) + sizeof ".old";
    wchar_t *aside = calloc(room, sizeof *aside);
    if (!aside || GetFileAttributesW(to) & FILE_ATTRIBUTE_DIRECTORY) {
        free(aside);
        return false;
    }
    wcscat(wcscpy(aside, from), L".old");
    bool is_aside = MoveFileExW(to, aside, 0), is_done = is_aside && MoveFileExW(from, to, 0);
    if (is_done)
        DeleteFileW(aside);
    else if (is_aside)
        MoveFileExW(aside, to, 0);
    free(aside);
    return is_done;
}

bool os_rename(const char *from, const char *to) {
    wchar_t *source = windows_path(from), *target = source ? windows_path(to) : NULL;
    bool is_done = target && (rename_as_posix(from, target) ||
                              MoveFileExW(source, target, MOVEFILE_REPLACE_EXISTING) ||
                              windows_failure() || rename_in_two_steps(source, target));
    free(source);
    free(target);
    return is_done;
}

bool os_remove_file(const char *path) {
    wchar_t *wide = windows_path(path);
    bool is_done = wide && (DeleteFileW(wide) || windows_failure());
    free(wide);
    return is_done;
}

void os_touch(const char *path) {
    os_handle file;
    FILETIME now;
    if (!open_existing(path, FILE_WRITE_ATTRIBUTES, &file))
        return;
    GetSystemTimePreciseAsFileTime(&now);
    SetFileTime(HANDLE_OF(file), NULL, &now, &now);
    os_close(file);
}

/* ---- Streams ---- */

FILE *os_open_stream(const char *path, const char *mode) {
    bool reads = *mode == 'r';
    os_handle file;
    if (!open_path(path, reads ? GENERIC_READ : GENERIC_WRITE,
                   reads     ? OPEN_EXISTING
                   : mode[1] ? CREATE_NEW
                             : CREATE_ALWAYS,
                   0, &file))
        return NULL;
    int number = _open_osfhandle(file.handle, _O_BINARY | _O_NOINHERIT);
    FILE *stream = number < 0 ? NULL : _fdopen(number, reads ? "rb" : "wb");
    if (number < 0)
        os_close(file);
    else if (!stream)
        _close(number);
    return stream;
}

bool os_sync_stream(FILE *stream) {
    return _commit(_fileno(stream)) == 0;
}

/* ---- Open files ---- */

static bool is_link(os_handle file) {
    FILE_ATTRIBUTE_TAG_INFO about;
    return GetFileInformationByHandleEx(HANDLE_OF(file), FileAttributeTagInfo, &about,
                                        sizeof about) &&
           (about.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) &&
           IsReparseTagNameSurrogate(about.ReparseTag);
}

/* A new file takes its folder's permissions, which in a user's profile are private. */
bool os_open(const char *path, os_open_mode mode, os_handle *file) {
    if (mode == OS_READ)
        return open_existing(path, GENERIC_READ, file);
    bool writes = mode == OS_WRITE_PRIVATE;
    if (!open_path(path, writes ? GENERIC_READ | GENERIC_WRITE : GENERIC_READ,
                   writes ? OPEN_ALWAYS : OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT, file))
        return false;
    if (!is_link(*file))
        return true;
    os_close(*file);
    errno = ELOOP;
    return false;
}

static OVERLAPPED place_at(uint64_t offset) {
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

ptrdiff_t os_read_at(os_handle file, uint64_t offset, void *data, size_t size) {
    OVERLAPPED place = place_at(offset);
    DWORD count = 0;
    bool is_read = ReadFile(HANDLE_OF(file), data, size < LARGEST_CALL ? (DWORD)size : LARGEST_CALL,
                            &count, &place);
    return is_read || GetLastError() == ERROR_HANDLE_EOF || windows_failure() ? (ptrdiff_t)count
                                                                              : -1;
}

ptrdiff_t os_write(os_handle file, const void *data, size_t size) {
    DWORD count = 0;
    bool is_written = WriteFile(HANDLE_OF(file), data,
                                size < LARGEST_CALL ? (DWORD)size : LARGEST_CALL, &count, NULL);
    return is_written || windows_failure() ? (ptrdiff_t)count : -1;
}

bool os_truncate(os_handle file) {
    FILE_END_OF_FILE_INFO end = {0};
    return SetFileInformationByHandle(HANDLE_OF(file), FileEndOfFileInfo, &end, sizeof end) ||
           windows_failure();
}

/* A lock here also bars reading, so it is of a byte that no file has. */
bool os_try_lock_file(os_handle file, bool exclusive) {
    OVERLAPPED place = place_at((uint64_t)1 << 62);
    DWORD flags = LOCKFILE_FAIL_IMMEDIATELY | (exclusive ? LOCKFILE_EXCLUSIVE_LOCK : 0);
    return LockFileEx(HANDLE_OF(file), flags, 0, 1, 0, &place) || windows_failure();
}

void *os_map_file(os_handle file, size_t size) {
    HANDLE section = CreateFileMappingW(HANDLE_OF(file), NULL, PAGE_READONLY, 0, 0, NULL);
    void *view = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, size) : NULL;
    if (!view)
        windows_failure();
    if (section)
        CloseHandle(section);
    return view;
}

/* A process has no such limit. */
bool os_may_write(uint64_t size) {
    (void)size;
    return true;
}

int64_t os_file_clock(void) {
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    return windows_file_time(now);
}

/* There is no such wait. The file's times are compared again after it has been read. */
void os_wait_for_write(os_handle file) {
    (void)file;
}

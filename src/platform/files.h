/* Files. Paths are UTF-8. "/" divides their parts everywhere, and is what these functions give. A
 * function that returns bool or a pointer sets errno when it fails. base/file.h has the forms that
 * return a status. Any thread may call these, and several may read one open file at once. */
#ifndef LINNET_PLATFORM_FILES_H
#define LINNET_PLATFORM_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* WebAssembly has no files, and so no caches and no provider but the CPU's. */
#ifdef __wasm__
#define HAS_FILES 0
#else
#define HAS_FILES 1
#endif

/* Room for any path, with its terminator. */
enum { OS_PATH_MAX = 4096 };

/* What may divide the parts of a user's path, and the paths of a list. */
#ifdef _WIN32
#define OS_SEPARATORS "/\\"
#define OS_LIST_SEPARATOR ";"
#else
#define OS_SEPARATORS "/"
#define OS_LIST_SEPARATOR ":"
#endif

/* As the system's usual file system does. */
#if defined(_WIN32) || defined(__APPLE__)
enum { OS_NAMES_IGNORE_CASE = 1 };
#else
enum { OS_NAMES_IGNORE_CASE = 0 };
#endif

/* The last part of a path. */
static inline const char *os_file_name(const char *path) {
    for (const char *at; (at = strpbrk(path, OS_SEPARATORS));)
        path = at + 1;
    return path;
}

/* Whether it starts from a root or, on Windows, names a drive or a stream. */
static inline bool os_is_rooted(const char *path) {
    return strspn(path, OS_SEPARATORS) || (*OS_LIST_SEPARATOR != ':' && strchr(path, ':'));
}

/* For paths that other programs' interfaces give in the system's own characters. The functions give
 * a copy for the caller to free, or null. */
#ifdef _WIN32
typedef wchar_t os_path_char;
#else
typedef char os_path_char;
#endif

char *os_path_from_native(const os_path_char *path);
os_path_char *os_path_to_native(const char *path);

typedef enum { OS_REGULAR_FILE, OS_FOLDER, OS_SPECIAL_FILE /* a pipe or a device */ } os_file_kind;

/* What a write to a file changes. Times are in nanoseconds. */
typedef struct {
    uint64_t inode, size, links;
    int64_t modified; /* of the contents; a program can set it */
    int64_t changed;  /* of the contents or the attributes; no program can set it */
} os_version;

typedef struct {
    os_file_kind kind;
    uint64_t device; /* with the inode, this identifies the file */
    os_version version;
} os_file_info;

/* ---- By path. Symbolic links are followed. ---- */

bool os_path_info(const char *path, os_file_info *info);
bool os_path_exists(const char *path);
/* Whether this process may both read and write it. */
bool os_path_is_usable(const char *path);
/* The absolute path, without links. The caller frees it. */
char *os_real_path(const char *path);
/* Replaces `to` in one step if it exists. */
bool os_rename(const char *from, const char *to);
bool os_remove_file(const char *path);
/* Sets the time of modification to now, as precisely as permissions allow. */
void os_touch(const char *path);

/* ---- Streams ---- */

/* fopen, with "r", "w" or "wx", always binary. Child processes do not inherit the stream. */
FILE *os_open_stream(const char *path, const char *mode);
/* Waits until what has been flushed is on the disk. */
bool os_sync_stream(FILE *stream);

/* ---- Open files ---- */

typedef struct {
    intptr_t handle;
} os_handle;

typedef enum {
    OS_READ,         /* does not wait for a pipe's writer */
    OS_READ_NO_LINK, /* the same, and fails on a symbolic link */
    OS_WRITE_PRIVATE /* creates it for this user only, does not truncate, and fails on a link */
} os_open_mode;

/* Child processes do not inherit the handle. */
bool os_open(const char *path, os_open_mode mode, os_handle *file);
void os_close(os_handle file);
bool os_handle_info(os_handle file, os_file_info *info);
/* These give the number of bytes, which may be less than `size`, or -1. A read gives 0 at the end.
 */
ptrdiff_t os_read_at(os_handle file, uint64_t offset, void *data, size_t size);
ptrdiff_t os_write(os_handle file, const void *data, size_t size);
bool os_truncate(os_handle file);
/* An advisory lock between processes, which ends when the file is closed. It does not wait. */
bool os_try_lock_file(os_handle file, bool exclusive);
/* Read-only pages, which outlive the handle. `size` must not be 0. Free them with os_unmap. */
void *os_map_file(os_handle file, size_t size);
/* False if a file of this size would pass the process's limit, which can end the process. */
bool os_may_write(uint64_t size);

/* The clock that stamps files, which lags os_wall_time by up to one of its ticks. */
int64_t os_file_clock(void);
/* Returns when a write to the file that is under way in any process has ended. */
void os_wait_for_write(os_handle file);

#endif

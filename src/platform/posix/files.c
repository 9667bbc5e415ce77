#include "platform/files.h"

#include "platform/posix/timespec.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

char *os_path_from_native(const os_path_char *path) {
    return strdup(path);
}

os_path_char *os_path_to_native(const char *path) {
    return strdup(path);
}

static bool describe(const struct stat *about, os_file_info *info) {
    *info = (os_file_info){S_ISREG(about->st_mode)   ? OS_REGULAR_FILE
                           : S_ISDIR(about->st_mode) ? OS_FOLDER
                                                     : OS_SPECIAL_FILE,
                           (uint64_t)about->st_dev,
                           {about->st_ino, (uint64_t)about->st_size, about->st_nlink,
                            to_nanoseconds(about->st_mtim), to_nanoseconds(about->st_ctim)}};
    return true;
}

bool os_path_info(const char *path, os_file_info *info) {
    struct stat about;
    return stat(path, &about) == 0 && describe(&about, info);
}

bool os_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool os_path_is_usable(const char *path) {
    return faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0;
}

char *os_real_path(const char *path) {
    return realpath(path, NULL);
}

bool os_rename(const char *from, const char *to) {
    return rename(from, to) == 0;
}

bool os_remove_file(const char *path) {
    return unlink(path) == 0;
}

/* The file system's own clock is coarse, but only the file's owner may give another time. */
void os_touch(const char *path) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (utimensat(AT_FDCWD, path, (struct timespec[]){now, now}, 0))
        utimensat(AT_FDCWD, path, NULL, 0);
}

FILE *os_open_stream(const char *path, const char *mode) {
    char close_on_exec[8];
    snprintf(close_on_exec, sizeof close_on_exec, "%se", mode);
    return fopen(path, close_on_exec);
}

bool os_sync_stream(FILE *stream) {
    return fsync(fileno(stream)) == 0;
}

bool os_open(const char *path, os_open_mode mode, os_handle *file) {
    int flags = (mode == OS_WRITE_PRIVATE ? O_WRONLY | O_CREAT : O_RDONLY) |
                (mode == OS_READ ? 0 : O_NOFOLLOW);
    file->handle = open(path, flags | O_CLOEXEC | O_NONBLOCK, 0600);
    return file->handle >= 0;
}

void os_close(os_handle file) {
    close((int)file.handle);
}

bool os_handle_info(os_handle file, os_file_info *info) {
    struct stat about;
    return fstat((int)file.handle, &about) == 0 && describe(&about, info);
}

ptrdiff_t os_read_at(os_handle file, uint64_t offset, void *data, size_t size) {
    ssize_t count;
    do
        count = pread((int)file.handle, data, size, (off_t)offset);
    while (count < 0 && errno == EINTR);
    return count;
}

ptrdiff_t os_write(os_handle file, const void *data, size_t size) {
    ssize_t count;
    do
        count = write((int)file.handle, data, size);
    while (count < 0 && errno == EINTR);
    return count;
}

bool os_truncate(os_handle file) {
    return ftruncate((int)file.handle, 0) == 0;
}

bool os_try_lock_file(os_handle file, bool exclusive) {
    return flock((int)file.handle, (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0;
}

void *os_map_file(os_handle file, size_t size) {
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, (int)file.handle, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

bool os_may_write(uint64_t size) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
           size <= limit.rlim_cur;
}

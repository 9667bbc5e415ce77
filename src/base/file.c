#include "base/file.h"

#include "base/stop.h"
#include "platform/clock.h"
#include "platform/folders.h"
#include "platform/memory.h"

#include <errno.h>
#include <string.h>

static linnet_status *from_errno(void) {
    if (errno == ENOENT || errno == ENOTDIR)
        return status_new(LINNET_NOT_FOUND, "no such file");
    return status_new(errno == ENOMEM ? LINNET_OUT_OF_MEMORY : LINNET_IO_ERROR,
                      "cannot read the file: %s", strerror(errno));
}

static linnet_status *describe_file(input_file *file) {
    os_file_info info;
    if (!os_handle_info(file->handle, &info))
        return from_errno();
    if (info.kind != OS_REGULAR_FILE)
        return status_new(LINNET_IO_ERROR, "expected a file, but this is %s",
                          info.kind == OS_FOLDER ? "a folder" : "a pipe or a device");
    file->size = (size_t)info.version.size;
    file->version = info.version;
    return NULL;
}

linnet_status *file_open(const char *path, input_file *file) {
    *file = (input_file){0};
    if (!os_open(path, OS_READ, &file->handle))
        return from_errno();
    linnet_status *status = describe_file(file);
    if (status)
        file_close(file);
    return status;
}

void file_close(const input_file *file) {
    os_close(file->handle);
}

linnet_status *file_real_path(const char *path, char **real) {
    *real = os_real_path(path);
    return *real ? NULL : from_errno();
}

linnet_status *file_changed_error(void) {
    return status_new(LINNET_IO_ERROR, "the file has changed since it was opened");
}

linnet_status *file_read_at(const input_file *file, size_t offset, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ptrdiff_t count = os_read_at(file->handle, offset + done, (char *)data + done, size - done);
        if (count <= 0)
            return count ? from_errno() : file_changed_error();
        done += (size_t)count;
    }
    return NULL;
}

/* A second change within one tick of the file system's clock would leave the times as they are. A
 * time that is further ahead than that comes from another machine's clock. */
static bool is_within_tick(int64_t changed) {
    enum { SECOND = 1000000000, LONGEST_TICK = SECOND / 50, EXFAT_TICK = SECOND / 100 };
    int64_t grain = changed % SECOND == 0 ? 2 * SECOND : changed % EXFAT_TICK == 0 ? EXFAT_TICK : 0;
    int64_t now = os_file_clock();
    return changed >= now - grain && changed <= now + LONGEST_TICK;
}

linnet_status *file_await_writers(const input_file *file) {
    while (is_within_tick(file->version.changed)) {
        TRY(check_stop());
        os_sleep(500e-6);
    }
    /* A write sets the times when it starts, so a long one may still be under way. */
    os_wait_for_write(file->handle);
    return NULL;
}

static bool path_names_inode(const char *path, uint64_t inode) {
    os_file_info named;
    return os_path_info(path, &named) && named.version.inode == inode;
}

linnet_status *file_check_unchanged(const input_file *file, const char *path) {
    os_file_info info;
    if (!os_handle_info(file->handle, &info))
        return from_errno();
    os_version then = file->version, now = info.version;
    if (now.inode != then.inode || now.size != then.size || now.modified != then.modified)
        return file_changed_error();
    /* A writer can restore `modified`. So a new `changed` counts as a write, unless the file was
     * linked, deleted or renamed, which also set it. */
    bool was_written =
        now.changed != then.changed && now.links == then.links && path_names_inode(path, now.inode);
    return was_written ? file_changed_error() : NULL;
}

linnet_status *file_map(const input_file *file, void **data) {
    *data = file->size ? os_map_file(file->handle, file->size) : NULL;
    return *data || !file->size ? NULL : from_errno();
}

static void make_folders_of(char *path) {
    for (char *slash = path; (slash = strpbrk(slash + 1, OS_SEPARATORS));) {
        *slash = 0;
        os_make_folder(path, true);
        *slash = '/';
    }
}

static bool write_all(os_handle file, const char *data, size_t size) {
    while (size) {
        ptrdiff_t count = stop_due() ? 0 : os_write(file, data, min_size(size, HUGE_PAGE));
        if (count <= 0)
            return false;
        data += count;
        size -= (size_t)count;
    }
    return true;
}

/* All writers use the same temporary name, so the next one reuses what a killed one left. */
static bool open_temporary(const char *path, os_handle *file) {
    os_file_info opened;
    if (!os_open(path, OS_WRITE_PRIVATE, file))
        return false;
    /* The previous holder of the lock may have renamed the file after we opened it. */
    if (os_try_lock_file(*file, true) && os_handle_info(*file, &opened) &&
        path_names_inode(path, opened.version.inode) && os_truncate(*file))
        return true;
    os_close(*file);
    return false;
}

bool file_replace_with_pieces(const char *path, const file_piece *pieces, size_t count) {
    char temporary[OS_PATH_MAX];
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += pieces[i].size;
    if (!os_may_write(total) ||
        snprintf(temporary, sizeof temporary, "%s.part", path) >= (int)sizeof temporary)
        return false;
    make_folders_of(temporary);
    os_handle file;
    if (!open_temporary(temporary, &file))
        return false;
    bool written = true;
    for (size_t i = 0; written && i < count; i++)
        written = write_all(file, pieces[i].data, pieces[i].size);
    written = written && os_rename(temporary, path);
    if (!written)
        os_remove_file(temporary);
    os_close(file);
    return written;
}

bool file_replace(const char *path, const void *data, size_t size) {
    return file_replace_with_pieces(path, &(file_piece){data, size}, 1);
}

linnet_status *file_save(const char *path, const void *data, size_t size) {
    char partial[OS_PATH_MAX];
    errno = ENAMETOOLONG;
    FILE *file = snprintf(partial, sizeof partial, "%s.part", path) < (int)sizeof partial
                     ? os_open_stream(partial, "w")
                     : NULL;
    bool written = file && fwrite(data, 1, size, file) == size;
    if (file && fclose(file) == 0 && written && os_rename(partial, path))
        return NULL;
    linnet_status *status =
        status_new(LINNET_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
    if (file)
        os_remove_file(partial);
    return status;
}

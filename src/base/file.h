/* Reading one version of a file that others may write, and replacing a file in one step. Several
 * threads may read one open file at once. */
#ifndef LINNET_BASE_FILE_H
#define LINNET_BASE_FILE_H

#include "base/status.h"
#include "platform/files.h"

typedef struct {
    os_handle handle;
    size_t size;
    os_version version; /* when it was opened */
} input_file;

/* Only a regular file. Messages omit the path. After a success the caller calls file_close. */
linnet_status *file_open(const char *path, input_file *file);
linnet_status *file_read_at(const input_file *file, size_t offset, void *data, size_t size);
/* An empty file gives a null pointer. The caller frees the mapping with os_unmap. */
linnet_status *file_map(const input_file *file, void **data);
void file_close(const input_file *file);
/* The caller frees it. */
linnet_status *file_real_path(const char *path, char **real);

/* What is read between these two is of one version of the file. Renaming, linking and deleting it
 * do not count as changes. */
linnet_status *file_await_writers(const input_file *file);
linnet_status *file_check_unchanged(const input_file *file, const char *path);
NEVER_NULL linnet_status *file_changed_error(void);

typedef struct {
    const void *data;
    size_t size;
} file_piece;

/* These replace a file in one step, making its folders if need be. False on any failure, and while
 * another process or thread is replacing it. */
bool file_replace(const char *path, const void *data, size_t size);
bool file_replace_with_pieces(const char *path, const file_piece *pieces, size_t count);

/* The same for a user's file, which gets the usual permissions and no new folder. */
linnet_status *file_save(const char *path, const void *data, size_t size);

#endif

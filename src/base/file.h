/* Files, pages, time and processor limits: what a port to another system replaces. */
#ifndef LINNET_BASE_OS_H
#define LINNET_BASE_OS_H

#include "base/status.h"

#include <pthread.h>

enum { HUGE_PAGE = 2 << 20 };

/* What a write to a file changes. Times are in nanoseconds. */
typedef struct {
    uint64_t inode, size, links;
    int64_t modified, changed;
} os_version;

typedef struct {
    int number;
    size_t size;
    os_version version; /* when it was opened */
} os_file;

/* For reading, and only a regular file. Messages omit the path. */
linnet_status *os_open_file(const char *path, os_file *file);
linnet_status *os_read_at(const os_file *file, size_t offset, void *data, size_t size);
/* An empty file gives a null pointer. */
linnet_status *os_map_open_file(const os_file *file, void **data);
void os_close_file(const os_file *file);
/* The caller frees it. */
linnet_status *os_real_path(const char *path, char **real);

/* What is read between these two is of one version of the file. Renaming, linking and deleting it
 * are no change. */
linnet_status *os_await_writers(const os_file *file);
linnet_status *os_check_unchanged(const os_file *file, const char *path);
NEVER_NULL linnet_status *os_file_changed(void);

/* Zeroed pages, huge where the size allows it. Null on failure. */
void *os_map_pages(size_t size);
void os_unmap(void *data, size_t size);
/* Takes a range's whole pages out of memory. Reading brings a mapped file's back; others are lost.
 */
void os_evict(const void *data, size_t size);

typedef struct {
    const void *data;
    size_t size;
} os_piece;

/* These replace a file in one step, making its folders if need be. False on any failure, and while
 * another writer is at it. */
bool os_replace_file(const char *path, const void *data, size_t size);
bool os_replace_with_pieces(const char *path, const os_piece *pieces, size_t count);

/* Starts a thread that takes none of the host's signals. */
bool os_start_thread(pthread_t *thread, void *(*function)(void *), void *argument);
/* Moves a new thread off the caller's processor, where it might wait for a whole time slice. It
 * stays free to run on any. */
void os_send_away(pthread_t thread);
uint64_t os_memory_bytes(void);

/* Monotonic time. */
double os_seconds(void);
/* Null when the variable is unset or empty. */
const char *os_variable(const char *name);

/* The physical cores that the affinity mask and the cgroup quota let this process keep busy. */
int os_usable_cores(void);
/* The CPU quota, in whole processors, of the groups listed in the file `membership`, in a cgroup
 * tree mounted at `root`. 0 if there is none. */
int os_cgroup_quota(const char *membership, const char *root);

#endif

/* External data, which stays in its file until it is wanted. Every read gives the bytes that the
 * file had when it was opened, or an error that names it. */
#ifndef LINNET_DEVICE_DATA_FILE_H
#define LINNET_DEVICE_DATA_FILE_H

#include "base/bulk.h"
#include "device/buffer.h"

/* An unread buffer for the whole file. One that is not kept open needs its name to stay. */
linnet_status *data_file_open(const char *path, bool keep_open, buffer **out, os_version *version);
/* Another for a range of it. */
linnet_status *unread_cut(const buffer *whole, size_t offset, size_t size, buffer **out);
/* Puts the file's name in front of a failure. Passes null through. */
linnet_status *unread_failure(const buffer *unread, linnet_status *status);

/* Reads a range of it, and goes by the file's size and times. `sum` may be null. */
linnet_status *unread_fetch(const buffer *unread, team *threads, range part, void *data,
                            digest *sum);
/* Reads a range again, and goes by the sum that was taken the first time. */
linnet_status *unread_refetch(const buffer *unread, team *threads, range part, void *data,
                              digest sum);

#endif

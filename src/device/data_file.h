/* ONNX's external data, read on demand. An unread buffer stands for a range of a file. Every read
 * gives the bytes that the file had when it was opened, or an error that names it. Threads may read
 * at once. */
#ifndef LINNET_DEVICE_DATA_FILE_H
#define LINNET_DEVICE_DATA_FILE_H

#include "base/bulk.h"
#include "device/buffer.h"

/* An unread buffer for the whole file. Without `keep_open` each read opens it again, so it must not
 * be moved. */
linnet_status *data_file_open(const char *path, bool keep_open, buffer **out, os_version *version);
/* A new unread buffer for a range of the same file. */
linnet_status *unread_subrange(const buffer *whole, size_t offset, size_t size, buffer **out);
/* Puts the file's name in front of a failure. Passes null through. */
linnet_status *unread_failure(const buffer *unread, linnet_status *status);

/* Reads a range, and detects a changed file by its size and times. `sum` may be null. */
linnet_status *unread_fetch(const buffer *unread, team *threads, range part, void *data,
                            digest *sum);
/* Reads a range again, and detects a change by comparing with the first read's `sum`. */
linnet_status *unread_refetch(const buffer *unread, team *threads, range part, void *data,
                              digest sum);

#endif

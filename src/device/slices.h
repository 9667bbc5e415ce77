/* A copy of a file in memory, shared by buffers called slices. Each huge page returns to the system
 * when the last slice that covers it is released, on any thread. */
#ifndef LINNET_DEVICE_SLICES_H
#define LINNET_DEVICE_SLICES_H

#include "base/file.h"
#include "device/buffer.h"

/* One slice that spans `size` new bytes. */
linnet_status *slice_create(size_t size, buffer **out);
/* A new slice for a range within it, which may overlap others. */
linnet_status *slice_subrange(const buffer *slice, const void *data, size_t size, buffer **out);
/* A slice that holds a whole file as it was at one moment. 0 threads means one for each core.
 * Messages omit the path. */
linnet_status *slice_read_file(const char *path, size_t threads, buffer **out, os_version *version);

#endif

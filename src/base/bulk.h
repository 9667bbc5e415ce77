/* Reading and hashing large data in parallel. The work is split into pieces, and a stop is checked
 * between them. */
#ifndef LINNET_BASE_BULK_H
#define LINNET_BASE_BULK_H

#include "base/digest.h"
#include "base/file.h"
#include "base/thread_pool.h"

/* `sum` may be null. Otherwise it receives the bulk_digest of the bytes that were read. */
linnet_status *bulk_read(team *threads, const input_file *file, size_t offset, void *data,
                         size_t size, digest *sum);
linnet_status *bulk_digest(team *threads, const void *data, size_t size, digest *sum);

#endif

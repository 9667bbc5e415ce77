/* Reading and hashing much data: in pieces, which threads share and a stop comes between. */
#ifndef LINNET_BASE_BULK_H
#define LINNET_BASE_BULK_H

#include "base/digest.h"
#include "base/file.h"
#include "base/thread_pool.h"

/* `sum` may be null. It gets what bulk_digest gives for those bytes. */
linnet_status *bulk_read(team *threads, const input_file *file, size_t offset, void *data,
                         size_t size, digest *sum);
linnet_status *bulk_digest(team *threads, const void *data, size_t size, digest *sum);

#endif

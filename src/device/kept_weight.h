/* A weight that a session keeps in case it is compiled again. Each compile borrows it. Once it has
 * an origin from which it can be made again, it takes no memory between loans. One thread at a time
 * may use a deposit and its loans. */
#ifndef LINNET_DEVICE_DEPOSIT_H
#define LINNET_DEVICE_DEPOSIT_H

#include "base/thread_pool.h"
#include "device/buffer.h"

/* The start of a struct from malloc. */
typedef struct weight_origin {
    linnet_status *(*remake)(struct weight_origin *self, team *threads, void *data);
    buffer *held; /* what it reads, which is released with it */
} weight_origin;

/* Of these bytes in `memory`, which may be unread. It takes a reference of its own. */
linnet_status *deposit_create(buffer *memory, const void *data, size_t size, buffer **out);
/* What its origin reads, or null. */
const buffer *deposit_origin_memory(const buffer *deposit);
/* Whether a loan needs `room`. */
bool deposit_is_empty(const buffer *deposit);
/* `room` is null, or is filled with the weight and gets another reference. */
linnet_status *deposit_lend(buffer *deposit, team *threads, buffer *room, buffer **loan);

/* Whether `memory`, which may be null, is a loan of just these bytes that has no origin. */
bool loan_lacks_origin(const buffer *memory, const void *data, size_t size);
void loan_set_origin(buffer *loan, weight_origin *origin);

#endif

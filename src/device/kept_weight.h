/* A weight that a session keeps in case it compiles the model again. A compile reads it through a
 * view. A weight that has an origin is freed when its last view is released, and restored for the
 * next. Only one thread at a time may use a kept weight and its views. */
#ifndef LINNET_DEVICE_KEPT_WEIGHT_H
#define LINNET_DEVICE_KEPT_WEIGHT_H

#include "device/weight_pool.h"

/* A way to restore the weight, from its file or its packed form. It is the first field of a struct
 * from malloc, which the kept weight frees. */
typedef struct weight_origin {
    linnet_status *(*restore)(struct weight_origin *self, team *threads, void *data);
    buffer *input; /* what it reads, which is released with it */
} weight_origin;

/* Keeps these bytes of `memory`, which may be an unread buffer, and retains it. */
linnet_status *kept_weight_create(buffer *memory, const void *data, size_t size, buffer **out);
/* What its origin reads, or null. */
const buffer *kept_weight_origin_memory(const buffer *kept);
/* Whether it has to be restored, so that kept_weight_view needs `space`. */
bool kept_weight_is_empty(const buffer *kept);
/* `space` is null unless the weight is empty. The weight is then restored into it, and retains it.
 */
linnet_status *kept_weight_view(buffer *kept, team *threads, buffer *space, buffer **view);

/* Whether it is part of a file's copy, and no view is reading it. */
bool kept_weight_is_idle_slice(const buffer *kept);
/* Gives such a weight memory of its own, so that the pages around it can go. */
linnet_status *kept_weight_copy_out(buffer *kept);
/* Moves the weight into the pool, if it takes memory and no view is reading it. */
linnet_status *kept_weight_share(buffer *kept, weight_pool *pool, team *threads);

/* Whether `memory`, which may be null, is a view of exactly these bytes, of a weight that has no
 * origin yet. */
bool weight_view_lacks_origin(const buffer *memory, const void *data, size_t size);
void weight_view_set_origin(buffer *view, weight_origin *origin);

#endif

/* One call from the host: it computes in the default floating-point mode, whatever the host's is,
 * and may have a limit on the memory that it takes. */
#ifndef LINNET_BASE_CALL_SCOPE_H
#define LINNET_BASE_CALL_SCOPE_H

#include "base/status.h"

typedef struct visit {
    struct visit *outer;
    uint64_t host_mode;
    size_t limit, taken, refused; /* bytes */
    void (*reclaim)(void *context);
    void *reclaim_context;
} visit;

/* A limit of 0 means none. */
void visit_begin(visit *v, size_t limit);
/* Passes `status` on, and names the limit in it if that was the cause. */
linnet_status *visit_end(visit *v, linnet_status *status);

/* For memory whose size a model or an input decides. False if the thread's visit cannot afford it.
 */
bool visit_take(size_t size);
void visit_give_back(size_t size);
/* Names a function that frees what is dead, to be tried before memory is refused. Null for none. */
void visit_reclaim_with(void (*reclaim)(void *context), void *context);
bool visit_has_limit(void);

#endif

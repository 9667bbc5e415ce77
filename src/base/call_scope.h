/* The state of one public call, on the calling thread. It sets the default floating-point mode,
 * whatever the host's is, and may limit the memory that the call allocates. */
#ifndef LINNET_BASE_CALL_SCOPE_H
#define LINNET_BASE_CALL_SCOPE_H

#include "base/status.h"

typedef struct call_scope {
    struct call_scope *outer;
    uint64_t host_mode;
    size_t limit, taken, refused; /* bytes */
    void (*reclaim)(void *context);
    void *reclaim_context;
} call_scope;

/* A limit of 0 means none. */
void call_scope_begin(call_scope *scope, size_t limit);
/* Passes `status` on, and names the limit in it if that was the cause. */
linnet_status *call_scope_end(call_scope *scope, linnet_status *status);

/* This thread's scope, or null if its call has no limit. */
call_scope *call_scope_current(void);
/* Continues a call that began in another module. Gives the scope that it replaces. */
call_scope *call_scope_adopt(call_scope *scope);

/* Counts an allocation whose size a model or an input decides. False if it would pass the current
 * call's limit. */
bool call_scope_charge(size_t size);
void call_scope_refund(size_t size);
/* Sets a function that frees garbage, which is called before an allocation is refused. Null for
 * none. */
void call_scope_set_reclaimer(void (*reclaim)(void *context), void *context);
bool call_scope_has_limit(void);

#endif

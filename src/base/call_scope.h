/* One call from the host: it computes in the default floating-point mode, whatever the host's is,
 * and may have a limit on the memory that it takes. */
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

/* For memory whose size a model or an input decides. False if the current call cannot afford it.
 */
bool call_scope_charge(size_t size);
void call_scope_refund(size_t size);
/* Names a function that frees what is dead, to be tried before memory is refused. Null for none. */
void call_scope_set_reclaimer(void (*reclaim)(void *context), void *context);
bool call_scope_has_limit(void);

#endif

#include "base/call_scope.h"

#include "platform/float_mode.h"

/* This thread's innermost scope that has a limit. */
static _Thread_local call_scope *current;

void call_scope_begin(call_scope *scope, size_t limit) {
    *scope = (call_scope){.host_mode = float_mode_get(), limit};
    if (scope->host_mode != FLOAT_MODE_DEFAULT)
        float_mode_set(FLOAT_MODE_DEFAULT);
    if (!limit)
        return;
    scope->outer = current;
    current = scope;
}

linnet_status *call_scope_end(call_scope *scope, linnet_status *status) {
    if (scope->limit)
        current = scope->outer;
    if (scope->refused && linnet_status_code(status) == LINNET_OUT_OF_MEMORY) {
        linnet_status *said = status_new(
            LINNET_OUT_OF_MEMORY, "%s; %zu more bytes would pass the memory limit of %zu",
            linnet_status_message(status), scope->refused, scope->limit);
        linnet_status_free(status);
        status = said;
    }
    if (scope->host_mode != FLOAT_MODE_DEFAULT)
        float_mode_set(scope->host_mode);
    return status;
}

call_scope *call_scope_current(void) {
    return current;
}

call_scope *call_scope_adopt(call_scope *scope) {
    call_scope *outer = current;
    current = scope;
    return outer;
}

bool call_scope_charge(size_t size) {
    call_scope *scope = current;
    if (scope && scope->reclaim && size > scope->limit - scope->taken)
        scope->reclaim(scope->reclaim_context);
    if (scope && size > scope->limit - scope->taken) {
        scope->refused = size;
        return false;
    }
    if (scope)
        scope->taken += size;
    return true;
}

void call_scope_refund(size_t size) {
    call_scope *scope = current;
    if (scope)
        scope->taken -= min_size(size, scope->taken);
}

void call_scope_set_reclaimer(void (*reclaim)(void *), void *context) {
    call_scope *scope = current;
    if (!scope)
        return;
    scope->reclaim = reclaim;
    scope->reclaim_context = context;
}

bool call_scope_has_limit(void) {
    return current;
}

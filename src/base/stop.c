#include "base/stop.h"

#include "platform/clock.h"

#include <stdlib.h>
#include <string.h>

enum { NOT_DUE, REQUESTED, TIMED_OUT };

static _Thread_local stop_scope *current;

linnet_status *linnet_stop_create(linnet_stop **out) {
    if (!out)
        return INVALID("the place for the flag is null");
    NEED(*out = calloc(1, sizeof **out));
    return NULL;
}

void linnet_stop_request(linnet_stop *stop) {
    atomic_store(&stop->requested, true);
}
void linnet_stop_clear(linnet_stop *stop) {
    atomic_store(&stop->requested, false);
}
void linnet_stop_release(linnet_stop *stop) {
    free(stop);
}

stop_scope *stop_current(void) {
    return current;
}

stop_scope *stop_adopt(stop_scope *scope) {
    stop_scope *outer = current;
    current = scope;
    return outer;
}

void stop_begin(stop_scope *scope, const linnet_stop *flag, double time_limit, const char *work) {
    *scope = (stop_scope){NULL, flag, time_limit > 0 ? os_seconds() + time_limit : 0, work};
    scope->outer = stop_adopt(flag || time_limit > 0 ? scope : NULL);
}

static linnet_status *stopped(const stop_scope *scope) {
    return status_new(LINNET_STOPPED,
                      atomic_load(&scope->cause) == REQUESTED ? "%s was stopped on request"
                                                              : "%s passed its time limit",
                      scope->work);
}

linnet_status *stop_end(stop_scope *scope, linnet_status *status) {
    current = scope->outer;
    if (!atomic_load(&scope->cause) || linnet_status_code(status) == LINNET_STOPPED)
        return status;
    linnet_status_free(status);
    return stopped(scope);
}

bool stop_due_in(stop_scope *scope) {
    if (atomic_load_explicit(&scope->cause, memory_order_relaxed))
        return true;
    if (scope->flag && atomic_load_explicit(&scope->flag->requested, memory_order_relaxed))
        atomic_store(&scope->cause, REQUESTED);
    else if (scope->deadline > 0 && os_seconds() > scope->deadline)
        atomic_store(&scope->cause, TIMED_OUT);
    else
        return false;
    return true;
}

bool stop_due(void) {
    stop_scope *scope = current;
    return scope && stop_due_in(scope);
}

linnet_status *check_stop(void) {
    return stop_due() ? stopped(current) : NULL;
}

/* Large enough for the C library to bypass the cache. */
enum { PIECE_BYTES = 16 << 20 };

void *copy_until_stop(void *to, const void *from, size_t size) {
    for (size_t at = 0; at < size && !stop_due_at(at, 1); at += PIECE_BYTES)
        memcpy((char *)to + at, (const char *)from + at, min_size(PIECE_BYTES, size - at));
    return to;
}

void *clear_until_stop(void *to, size_t size) {
    for (size_t at = 0; at < size && !stop_due_at(at, 1); at += PIECE_BYTES)
        memset((char *)to + at, 0, min_size(PIECE_BYTES, size - at));
    return to;
}

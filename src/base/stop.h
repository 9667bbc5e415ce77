/* Cancelling a call, on request or at its time limit.
 *
 * A long loop polls stop_due and exits if it is true. Its output is then undefined, so code that
 * would index with that output, or keep it, calls check_stop first. The run loop and op_run do so
 * after each kernel, and team_run starts no more tasks. */
#ifndef LINNET_BASE_STOP_H
#define LINNET_BASE_STOP_H

#include "base/status.h"
#include "platform/clock.h"

struct linnet_stop {
    atomic_bool requested;
};

/* The stop conditions of one call, shared by all threads that work for it. */
typedef struct stop_scope {
    struct stop_scope *outer;
    const linnet_stop *flag; /* may be null */
    double deadline;         /* by os_seconds; 0 for none */
    const char *work;        /* for messages, such as "the run" */
    atomic_int cause;        /* set once, so that clearing the flag does not resume the call */
} stop_scope;

/* A time limit of 0 means none. A nested call, made from a callback, is not stopped with the outer
 * one. */
void stop_begin(stop_scope *scope, const linnet_stop *flag, double time_limit, const char *work);
/* Passes `status` on. If a stop was ever found due, that is the error. */
linnet_status *stop_end(stop_scope *scope, linnet_status *status);

/* This thread's scope, or null if nothing can end its call. */
stop_scope *stop_current(void);
/* Makes `scope` this thread's, and returns the previous one. */
stop_scope *stop_adopt(stop_scope *scope);
bool stop_due_in(stop_scope *scope);

/* Whether this thread's call must end. Once true it stays true. It takes a few nanoseconds. */
bool stop_due(void);
/* The same, as a status. */
linnet_status *check_stop(void);

/* stop_due for a hot loop whose rounds each take `work` simple operations, inner loops included: it
 * polls only once in many rounds. `round` may advance in steps of a power of two, such as CHUNK.
 * False does not mean that earlier loops finished, so call stop_due before reading their output. */
static inline bool stop_due_at(size_t round, size_t work) {
    enum { WORK_BETWEEN_CHECKS = 1 << 16 };
    return __builtin_expect(round * work % WORK_BETWEEN_CHECKS < work, 0) && round && stop_due();
}

/* memcpy and memset to zero, which return early when a stop is due. They return `to`. */
void *copy_until_stop(void *to, const void *from, size_t size);
void *clear_until_stop(void *to, size_t size);

#endif

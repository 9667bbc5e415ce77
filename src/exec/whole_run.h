/* What all the parts and subgraphs of one run share. It is the `internal` of their executions. */
#ifndef LINNET_EXEC_WHOLE_RUN_H
#define LINNET_EXEC_WHOLE_RUN_H

#include "base/call_scope.h"
#include "base/stop.h"
#include "device/collector.h"
#include "ops/op.h"

typedef struct whole_run {
    collector objects; /* first, so that the two convert */
    stop_scope *stop;  /* may be null */
    call_scope *call;  /* may be null */
    size_t body_bytes; /* that the latest subgraph to end keeps for its next run */
    /* While steps are reported: the subgraphs entered, and the outer steps that wait for them. */
    size_t depth, outer_step, outer_bytes;
} whole_run;

static inline whole_run *whole_run_of(const run_state *run) {
    return (whole_run *)run->collector;
}

/* check_stop without a thread-local lookup in the usual case. A scope that has no deadline always
 * has a flag. */
static inline linnet_status *check_running(const whole_run *run) {
    const stop_scope *s = run->stop;
    bool may_be_due = s && (s->deadline > 0 || s->cause || s->flag->requested);
    return may_be_due ? check_stop() : NULL;
}

#endif

/* What all the parts and subgraphs of one run share. It is the `internal` of their executions. */
#ifndef LINNET_EXEC_WHOLE_RUN_H
#define LINNET_EXEC_WHOLE_RUN_H

#include "base/stop.h"
#include "device/collector.h"

typedef struct {
    collector objects;
    stop_scope *stop;  /* may be null */
    size_t body_bytes; /* that the latest subgraph to end keeps for its next run */
    /* While steps are reported: the subgraphs entered, and the outer steps that wait for them. */
    size_t depth, outer_step, outer_bytes;
} whole_run;

/* check_stop, for where every nanosecond counts. A scope without a deadline has a flag. */
static inline linnet_status *check_running(const whole_run *run) {
    const stop_scope *s = run->stop;
    bool may_be_due = s && (s->deadline > 0 || s->cause || s->flag->requested);
    return may_be_due ? check_stop() : NULL;
}

#endif

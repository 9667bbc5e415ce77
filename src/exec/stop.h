/* What all the parts and subgraphs of one run share. It is the `internal` of their executions. */
#ifndef LINNET_EXEC_STOP_H
#define LINNET_EXEC_STOP_H

#include "base/region.h"
#include "base/status.h"

typedef struct {
    region objects;
    const linnet_stop *stop; /* may be null */
    double deadline;         /* by os_seconds; 0 for none */
    /* While steps are reported: the subgraphs entered, and the outer steps that wait for them. */
    size_t depth, outer_step, outer_bytes;
} whole_run;

linnet_status *check_stop_and_deadline(const whole_run *run);

static inline linnet_status *check_running(const whole_run *run) {
    return run->stop || run->deadline > 0 ? check_stop_and_deadline(run) : NULL;
}

#endif

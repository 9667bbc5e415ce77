/* Timing and reporting steps, for profiles. */
#ifndef LINNET_EXEC_REPORT_H
#define LINNET_EXEC_REPORT_H

#include "exec/plan.h"

/* Runs a step's kernel and calls `on_step`, with the node counted from the program's first. */
linnet_status *step_run_reported(const step *s, const planned_step *ps);

#endif

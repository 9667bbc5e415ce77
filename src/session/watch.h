/* Passes the steps of a part on to the caller, with what only the session knows of them. */
#ifndef LINNET_SESSION_WATCH_H
#define LINNET_SESSION_WATCH_H

#include "session/schedule.h"

typedef struct {
    const linnet_run_options *options;
    const schedule *s;
    size_t part;
    size_t waiting_bytes; /* in host memory, between parts */
    double start;
    bool has_reported;
} step_watch;

/* An execution's `on_step`, whose context is a step_watch. */
void watch_step(void *context, const linnet_step *step);
/* A part whose provider reported no step counts as one, with this shape. */
linnet_status *watch_part_end(step_watch *watch, const linnet_view *result);

#endif

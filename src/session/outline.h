/* Makes the outlines of linnet/outline.h, and opens a model's inner values as outputs. */
#ifndef LINNET_SESSION_OUTLINE_H
#define LINNET_SESSION_OUTLINE_H

#include "session/session.h"

/* Does what `outline` and `extra_outputs` ask, for a model that has been surveyed. */
linnet_status *expose_model(linnet_model *model, const linnet_load_options *options);
/* For a schedule whose parts have been compiled. */
linnet_status *outline_schedule(const partition *p, schedule *s);

#endif

/* Level Zero says only that it has no driver. This works out what the user has to do about it. */
#ifndef LINNET_NPU_ABSENCE_H
#define LINNET_NPU_ABSENCE_H

#include "base/status.h"

/* `folder` holds the kernel's accelerator nodes. */
NEVER_NULL linnet_status *explain_absence(const char *folder);

#endif

/* The caller's operators, as rows like any other. */
#ifndef LINNET_SESSION_USER_OPS_H
#define LINNET_SESSION_USER_OPS_H

#include "ops/op.h"

/* Checks and copies them. The family is null if there are none. */
linnet_status *user_ops_create(region *memory, const linnet_options *options, const op **family);

#endif

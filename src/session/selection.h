/* Turns a policy, a list of names or a callback into an order of devices. */
#ifndef LINNET_SESSION_SELECTION_H
#define LINNET_SESSION_SELECTION_H

#include "session/env.h"

/* Start from {0}, and free it even after a failure. */
typedef struct {
    device_array preferred; /* in order; the CPU comes after these */
    bool by_name;           /* a device that fails is an error, not a reason to fall back */
    bool without_cpu;
    strbuf unmet; /* why a preference for another device found none; empty otherwise */
} selection;

/* Whether a preferred device's provider sets these. */
bool any_needs_fixed_shapes(const selection *s);
bool any_computes_in_float16(const selection *s);

/* For LINNET_POLICY_FASTEST, `preferred` holds every device that is worth timing. */
linnet_status *select_devices(linnet_env *env, const linnet_options *options,
                              const linnet_info *model, selection *out);

#endif

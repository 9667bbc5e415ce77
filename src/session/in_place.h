#ifndef LINNET_SESSION_IN_PLACE_H
#define LINNET_SESSION_IN_PLACE_H

#include "device/tensor.h"

/* Whether the output is a cache that may be updated in place, and the two tensors are that one. */
bool session_updates(const linnet_session *session, size_t input, const tensor *from, size_t output,
                     const tensor *to);

#endif

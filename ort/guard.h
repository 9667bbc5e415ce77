/* Custom operators report errors by throwing C++ exceptions, which must not pass through the
 * engine. */
#ifndef LINNET_ORT_GUARD_H
#define LINNET_ORT_GUARD_H

#include "ort_abi/status.h"

/* Calls `function`, and turns whatever it throws into a status. */
OrtStatus *call_guarded(OrtStatus *(*function)(void *context), void *context);

#endif

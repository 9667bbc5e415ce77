/* Keeps calls away from a driver, or a library over it, that can no longer take them. At exit it
 * may have run its destructors before a host releases a session. A forked child has copies of its
 * parent's objects, but not the threads and the device's state behind them. */
#ifndef LINNET_PROVIDERS_DRIVER_GUARD_H
#define LINNET_PROVIDERS_DRIVER_GUARD_H

#include "base/status.h"

/* Exit handlers run newest first, and a library registers one for each static that it makes. So
 * call this after whatever may have loaded a library, or taken it down a path for the first time.
 */
linnet_status *guard_against_exit(void);

/* Why a driver that the process `opener` opened may not be called, or null. */
const char *guard_objection(int opener);
/* Calls go between these, which may nest. False, with nothing to end, if there is an objection. */
bool guard_begin(int opener);
void guard_end(void);
/* Around a call that may be long, but waits for no other thread. An exit waits until it ends. */
void guard_begin_compile(void);
void guard_end_compile(void);

#endif

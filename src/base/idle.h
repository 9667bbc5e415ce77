/* An idle timer: a thread that calls back objects that have not been used for a while. It starts on
 * a use, and ends when no timer is running. Any thread may call these functions. */
#ifndef LINNET_BASE_IDLE_H
#define LINNET_BASE_IDLE_H

#include "base/status.h"

typedef struct idle_watch idle_watch;

/* Start from {0}. An entry with no watch is never called back. */
typedef struct idle_entry {
    idle_watch *watch;
    void (*on_idle)(void *context);
    void *context;
    atomic_int ticks_left; /* 0 once `on_idle` has been called */
    struct idle_entry *previous, *next;
} idle_entry;

linnet_status *idle_watch_create(double seconds, idle_watch **watch);
void idle_watch_release(idle_watch *watch);

/* The entry retains the watch, which may be null. `on_idle` may call idle_touch, but not idle_add
 * or idle_remove. */
void idle_add(idle_watch *watch, idle_entry *entry, void (*on_idle)(void *), void *context);
/* Once this returns, `on_idle` is not running and will not be called. */
void idle_remove(idle_entry *entry);
/* Restarts the entry's timer. Repeated calls within one tick cost one atomic load. */
void idle_touch(idle_entry *entry);

#endif

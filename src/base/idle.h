/* A thread that tells objects when they have gone unused for a while. It starts at a use, and
 * ends when nothing is left to be told. */
#ifndef LINNET_BASE_IDLE_H
#define LINNET_BASE_IDLE_H

#include "base/status.h"

typedef struct idle_watch idle_watch;

/* Start from {0}. An entry with no watch is never told. */
typedef struct idle_entry {
    idle_watch *watch;
    void (*on_idle)(void *context);
    void *context;
    atomic_int ticks_left; /* 0 once told */
    struct idle_entry *previous, *next;
} idle_entry;

linnet_status *idle_watch_create(double seconds, idle_watch **watch);
void idle_watch_release(idle_watch *watch);

/* The entry keeps the watch, which may be null. `on_idle` may touch entries, but not add or remove.
 */
void idle_add(idle_watch *watch, idle_entry *entry, void (*on_idle)(void *), void *context);
/* Once this returns, `on_idle` is not running and will not be called. */
void idle_remove(idle_entry *entry);
/* Notes a use. It costs one load while uses keep coming. */
void idle_touch(idle_entry *entry);

#endif

/* Fork safety. A fork waits until no thread holds a mutex through these functions, so that the
 * child finds none locked. Objects that own threads register to be reset in the child. */
#ifndef LINNET_BASE_LOCK_H
#define LINNET_BASE_LOCK_H

#include "base/status.h"
#include "platform/locks.h"

/* Not for a mutex that is used with a condition variable. */
void lock_take(os_mutex *lock);
/* For a lock that may be held for long. If the call is stopped while waiting, returns that error
 * without the lock. */
linnet_status *lock_take_unless_stopped(os_mutex *lock);
void lock_drop(os_mutex *lock);

typedef struct fork_entry {
    struct fork_entry *next;
    void (*in_child)(void *context); /* called before fork returns there */
    void *context;
} fork_entry;

void fork_entry_add(fork_entry *entry, void (*in_child)(void *), void *context);
void fork_entry_remove(fork_entry *entry);

#endif

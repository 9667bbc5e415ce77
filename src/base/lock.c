#include "base/lock.h"

#include "base/stop.h"
#include "platform/clock.h"
#include "platform/locks.h"
#include "platform/process.h"
#include "platform/threads.h"

/* Seconds. A fork must not wait for ever, since a lock's holder may be waiting for something that
 * the forking thread has. */
static const double LONGEST_WAIT = 2;

static atomic_size_t holders, forks; /* threads that hold or await a lock, and that are forking */
static _Thread_local size_t held;

static os_mutex entries_lock;
static fork_entry *entries;

static void block_forks(void) {
    if (!held++) {
        for (atomic_fetch_add(&holders, 1); atomic_load(&forks); atomic_fetch_add(&holders, 1)) {
            atomic_fetch_sub(&holders, 1);
            while (atomic_load(&forks))
                os_yield();
        }
    }
}

static void allow_forks(void) {
    if (!--held)
        atomic_fetch_sub(&holders, 1);
}

void lock_take(os_mutex *lock) {
    block_forks();
    os_mutex_lock(lock);
}

linnet_status *lock_take_unless_stopped(os_mutex *lock) {
    /* As a rule it is held only for a moment, which is not worth a sleep. */
    enum { QUICK_TRIES = 1000 };
    for (size_t tries = 0;; tries++) {
        block_forks();
        if (os_mutex_try_lock(lock))
            return NULL;
        allow_forks();
        TRY(check_stop());
        if (tries >= QUICK_TRIES)
            os_sleep(1e-3);
    }
}

void lock_drop(os_mutex *lock) {
    os_mutex_unlock(lock);
    allow_forks();
}

static void before_fork(void) {
    atomic_fetch_add(&forks, 1);
    /* A fork made while this thread holds a lock comes from a driver that is about to exec, so its
     * child needs no locks and there is no wait. */
    for (double end = os_seconds() + LONGEST_WAIT;
         !held && atomic_load(&holders) && os_seconds() < end;)
        os_yield();
    os_mutex_lock(&entries_lock);
}

static void in_parent(void) {
    os_mutex_unlock(&entries_lock);
    atomic_fetch_sub(&forks, 1);
}

static void in_child(void) {
    for (const fork_entry *e = entries; e; e = e->next)
        e->in_child(e->context);
    os_mutex_unlock(&entries_lock);
    atomic_store(&holders, held != 0);
    atomic_store(&forks, 0);
}

/* The handlers are removed when this library is unloaded. */
static void register_fork_handlers(void) {
    os_at_fork(before_fork, in_parent, in_child);
}

void fork_entry_add(fork_entry *e, void (*function)(void *), void *context) {
    static os_once once;
    os_call_once(&once, register_fork_handlers);
    os_mutex_lock(&entries_lock);
    *e = (fork_entry){entries, function, context};
    entries = e;
    os_mutex_unlock(&entries_lock);
}

void fork_entry_remove(fork_entry *e) {
    os_mutex_lock(&entries_lock);
    fork_entry **link = &entries;
    while (*link != e)
        link = &(*link)->next;
    *link = e->next;
    os_mutex_unlock(&entries_lock);
}

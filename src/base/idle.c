#include "base/idle.h"

#include "base/lock.h"
#include "platform/clock.h"
#include "platform/locks.h"
#include "platform/threads.h"

#include <math.h>
#include <stdlib.h>

/* An entry is idle after this many whole ticks without a use. */
enum { QUIET_TICKS = 4 };

struct idle_watch {
    ref_count references;
    double tick_seconds;
    os_mutex list_lock; /* held while callbacks run */
    idle_entry *entries;
    os_mutex wake_lock; /* guards the rest; never held with a callback running */
    os_condition wake;
    bool counting, stopping;
    bool running, joinable; /* a thread that has ended by itself is joined later */
    os_thread thread;
    fork_entry forks;
};

static void reset_without_thread(void *context) {
    idle_watch *w = context;
    os_mutex_init(&w->wake_lock);
    os_condition_init(&w->wake);
    w->counting = w->stopping = w->running = w->joinable = false;
    /* So that the next use starts the thread. */
    for (idle_entry *e = w->entries; e; e = e->next)
        atomic_store(&e->ticks_left, 0);
}

linnet_status *idle_watch_create(double seconds, idle_watch **out) {
    idle_watch *w = *out = calloc(1, sizeof *w);
    NEED(w);
    atomic_init(&w->references, 1);
    w->tick_seconds = fmin(seconds, 1e6) / QUIET_TICKS;
    os_mutex_init(&w->list_lock);
    reset_without_thread(w);
    fork_entry_add(&w->forks, reset_without_thread, w);
    return NULL;
}

/* Returns at once if another thread is already ending it. */
static void end_thread(idle_watch *w) {
    os_mutex_lock(&w->wake_lock);
    bool joins = w->joinable && !w->stopping;
    if (joins)
        w->stopping = w->running = true;
    os_condition_signal(&w->wake);
    os_mutex_unlock(&w->wake_lock);
    if (!joins)
        return;
    os_join_thread(w->thread);
    os_mutex_lock(&w->wake_lock);
    w->stopping = w->running = w->joinable = false;
    os_mutex_unlock(&w->wake_lock);
}

void idle_watch_release(idle_watch *w) {
    if (!w || !ref_release(&w->references))
        return;
    fork_entry_remove(&w->forks);
    end_thread(w);
    os_condition_destroy(&w->wake);
    os_mutex_destroy(&w->wake_lock);
    os_mutex_destroy(&w->list_lock);
    free(w);
}

/* False when the thread should end. */
static bool wait_for_tick(idle_watch *w, bool still_counting) {
    os_mutex_lock(&w->wake_lock);
    bool has_work = still_counting || w->counting;
    double end = os_seconds() + w->tick_seconds;
    for (bool waits = has_work; waits && !w->stopping;)
        waits = os_condition_wait_until(&w->wake, &w->wake_lock, end);
    w->counting = false;
    bool go_on = has_work && !w->stopping;
    w->running = has_work || w->stopping;
    os_mutex_unlock(&w->wake_lock);
    return go_on;
}

/* Gives whether any entry has ticks left. */
static bool tick(idle_watch *w) {
    bool counting = false;
    lock_take(&w->list_lock);
    for (idle_entry *e = w->entries; e; e = e->next) {
        int left = atomic_load(&e->ticks_left);
        if (!left)
            continue;
        if (atomic_compare_exchange_strong(&e->ticks_left, &left, left - 1) && left == 1)
            e->on_idle(e->context);
        else
            counting = true;
    }
    lock_drop(&w->list_lock);
    return counting;
}

static void *run_timer(void *argument) {
    for (bool counting = false; wait_for_tick(argument, counting);)
        counting = tick(argument);
    return NULL;
}

static void start_counting(idle_watch *w) {
    os_mutex_lock(&w->wake_lock);
    w->counting = true;
    if (!w->running && w->joinable)
        os_join_thread(w->thread);
    if (!w->running)
        w->running = w->joinable = os_start_thread(&w->thread, run_timer, w);
    os_mutex_unlock(&w->wake_lock);
}

static bool has_ticks_left(idle_watch *w) {
    lock_take(&w->list_lock);
    const idle_entry *e = w->entries;
    while (e && !atomic_load(&e->ticks_left))
        e = e->next;
    lock_drop(&w->list_lock);
    return e;
}

void idle_add(idle_watch *w, idle_entry *e, void (*on_idle)(void *), void *context) {
    if (!w)
        return;
    ref_retain(&w->references);
    lock_take(&w->list_lock);
    *e = (idle_entry){w, on_idle, context, .next = w->entries};
    if (e->next)
        e->next->previous = e;
    w->entries = e;
    lock_drop(&w->list_lock);
}

void idle_remove(idle_entry *e) {
    idle_watch *w = e->watch;
    if (!w)
        return;
    lock_take(&w->list_lock);
    *(e->previous ? &e->previous->next : &w->entries) = e->next;
    if (e->next)
        e->next->previous = e->previous;
    lock_drop(&w->list_lock);
    e->watch = NULL;
    if (!has_ticks_left(w)) {
        end_thread(w);
        /* An entry that was touched while the thread was ending did not start a new one. */
        if (has_ticks_left(w))
            start_counting(w);
    }
    idle_watch_release(w);
}

void idle_touch(idle_entry *e) {
    idle_watch *w = e->watch;
    if (!w || atomic_load_explicit(&e->ticks_left, memory_order_relaxed) > QUIET_TICKS)
        return;
    if (!atomic_exchange(&e->ticks_left, QUIET_TICKS + 1))
        start_counting(w);
}

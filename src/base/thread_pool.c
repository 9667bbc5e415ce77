#include "base/thread_pool.h"

#include "base/lock.h"
#include "platform/clock.h"
#include "platform/float_mode.h"
#include "platform/locks.h"
#include "platform/processor.h"
#include "platform/threads.h"

#include <math.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Longer than most serial steps inside a run, and far shorter than a time slice. */
static const double SPIN_SECONDS = 500e-6;

/* The job word: a serial number, whether workers may join, and how many have. The caller waits only
 * for those that joined, so a worker that is asleep or descheduled delays nobody. */
#define JOB_JOINED ((uint64_t)0xffff)
#define JOB_OPEN ((uint64_t)1 << 16)
#define JOB_SERIAL ((uint64_t)1 << 17)

/* Each thread starts on its own share, which keeps its data in its cache from step to step. */
typedef struct {
    alignas(CACHE_LINE) atomic_size_t next;
    size_t end;
    thread_pool *pool;
    os_thread thread;
    void *own_thread; /* in its place, if the user started it */
} thread_slot;

struct linnet_workers {
    alignas(CACHE_LINE) _Atomic uint64_t job;
    task_function *function;
    void *context;
    stop_scope *stop;
    size_t job_slots;
    uint64_t float_mode;

    alignas(CACHE_LINE) atomic_bool taken;
    os_mutex workers_lock; /* held while reservations start or end workers */
    alignas(CACHE_LINE) atomic_size_t running_teams, sleepers;
    atomic_size_t wanted_slots; /* by the latest job; the other workers stay asleep */
    atomic_bool stopping;
    os_mutex lock;
    os_condition wake;
    size_t started;           /* slots with a thread; the first is the caller's */
    atomic_size_t lost_slots; /* that were started before a fork */
    fork_entry forks;
    size_t reservations;
    ref_count references;
    linnet_worker_options options; /* which own their affinities */
    thread_slot slots[MAX_THREADS];
};

static void take_tasks(thread_pool *pool, size_t thread) {
    for (size_t i = 0; i < pool->job_slots; i++) {
        thread_slot *s = &pool->slots[(thread + i) % pool->job_slots];
        while (atomic_load_explicit(&s->next, memory_order_relaxed) < s->end) {
            if (pool->stop && stop_due_in(pool->stop))
                return;
            size_t task = atomic_fetch_add_explicit(&s->next, 1, memory_order_relaxed);
            if (task < s->end)
                pool->function(pool->context, task, thread);
        }
    }
}

static bool is_new_job(uint64_t job, uint64_t last_serial) {
    return (job & JOB_OPEN) && job / JOB_SERIAL != last_serial;
}

static bool has_job(thread_pool *pool, size_t thread, uint64_t last_serial) {
    return is_new_job(atomic_load(&pool->job), last_serial) &&
           thread < atomic_load(&pool->wanted_slots);
}

static bool spin_for_job(thread_pool *pool, size_t thread, uint64_t last_serial) {
    if (pool->options.spin_seconds < 0)
        return false;
    double deadline = os_seconds() + pool->options.spin_seconds;
    for (unsigned spins = 1; atomic_load(&pool->running_teams); spins++) {
        if (has_job(pool, thread, last_serial))
            return true;
        if (spins % 64 == 0 && os_seconds() > deadline)
            break;
        processor_pause();
    }
    return false;
}

static void sleep_once(thread_pool *pool, size_t thread, uint64_t last_serial) {
    os_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    if (!atomic_load(&pool->stopping) && !has_job(pool, thread, last_serial))
        os_condition_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    os_mutex_unlock(&pool->lock);
}

static void *work(void *argument) {
    thread_slot *own = argument;
    thread_pool *pool = own->pool;
    size_t thread = (size_t)(own - pool->slots);
    if (thread <= pool->options.affinity_count)
        os_pin_thread(pool->options.affinities[thread - 1].words, sizeof(linnet_affinity));
    for (uint64_t last_serial = 0; !atomic_load(&pool->stopping);) {
        if (thread >= atomic_load(&pool->wanted_slots) || !spin_for_job(pool, thread, last_serial))
            sleep_once(pool, thread, last_serial);
        uint64_t job = atomic_load(&pool->job);
        if (!is_new_job(job, last_serial) ||
            !atomic_compare_exchange_weak(&pool->job, &job, job + 1))
            continue;
        last_serial = job / JOB_SERIAL;
        stop_adopt(pool->stop);
        if (float_mode_get() != pool->float_mode)
            float_mode_set(pool->float_mode);
        if (thread < pool->job_slots)
            take_tasks(pool, thread);
        atomic_fetch_sub(&pool->job, 1);
    }
    return NULL;
}

static void wake_workers(thread_pool *pool) {
    os_mutex_lock(&pool->lock);
    os_mutex_unlock(&pool->lock);
    os_condition_broadcast(&pool->wake);
}

static void reset_without_threads(void *context) {
    thread_pool *pool = context;
    size_t lost = max_size(pool->started, atomic_load(&pool->lost_slots));
    memset(pool, 0, offsetof(thread_pool, forks));
    atomic_init(&pool->lost_slots, lost);
    os_mutex_init(&pool->lock);
    os_mutex_init(&pool->workers_lock);
    os_condition_init(&pool->wake);
    pool->started = 1;
}

linnet_status *thread_pool_create(thread_pool **out) {
    thread_pool *pool = *out = aligned_alloc(CACHE_LINE, sizeof *pool);
    NEED(pool);
    reset_without_threads(memset(pool, 0, sizeof *pool));
    atomic_init(&pool->references, 1);
    pool->options.spin_seconds = SPIN_SECONDS;
    fork_entry_add(&pool->forks, reset_without_threads, pool);
    return NULL;
}

linnet_status *linnet_workers_create(const linnet_worker_options *given, linnet_workers **out) {
    linnet_worker_options o = {0};
    if (!out)
        return INVALID("the place for the workers is null");
    *out = NULL;
    TRY(read_sized(&o, sizeof o, given));
    if (isnan(o.spin_seconds) || !o.start != !o.join || (o.affinity_count && !o.affinities))
        return INVALID("workers need a spin time that is a number, their affinities, and both or "
                       "neither of start and join");
    o.affinity_count = min_size(o.affinity_count, MAX_THREADS);
    linnet_affinity *affinities = calloc(o.affinity_count + 1, sizeof *affinities);
    linnet_status *status = affinities ? thread_pool_create(out) : status_no_memory();
    if (status) {
        free(affinities);
        return status;
    }
    for (size_t i = 0; i < o.affinity_count; i++)
        affinities[i] = o.affinities[i];
    o.affinities = affinities;
    o.spin_seconds = o.spin_seconds == 0 ? SPIN_SECONDS : o.spin_seconds;
    (*out)->options = o;
    return NULL;
}

thread_pool *thread_pool_retain(thread_pool *pool) {
    if (pool)
        ref_retain(&pool->references);
    return pool;
}

static void work_for_user(void *slot) {
    work(slot);
}

static bool start_worker(thread_pool *pool, thread_slot *s) {
    s->pool = pool;
    if (pool->options.start)
        return (s->own_thread = pool->options.start(pool->options.context, work_for_user, s));
    if (!os_start_thread(&s->thread, work, s))
        return false;
    /* Migrating would undo the affinity that the worker is setting. */
    if (pool->started > pool->options.affinity_count)
        os_migrate_thread(s->thread);
    return true;
}

static void start_workers(thread_pool *pool, size_t size) {
    os_mutex_lock(&pool->lock);
    while (pool->started < min_size(size, MAX_THREADS) &&
           start_worker(pool, &pool->slots[pool->started]))
        pool->started++;
    os_mutex_unlock(&pool->lock);
}

static void end_workers(thread_pool *pool) {
    atomic_store(&pool->stopping, true);
    wake_workers(pool);
    for (; pool->started > 1; pool->started--) {
        const thread_slot *s = &pool->slots[pool->started - 1];
        if (s->own_thread)
            pool->options.join(pool->options.context, s->own_thread);
        else
            os_join_thread(s->thread);
    }
    atomic_store(&pool->stopping, false);
    atomic_store(&pool->lost_slots, 0);
}

void thread_pool_reserve(thread_pool *pool, size_t size) {
    lock_take(&pool->workers_lock);
    pool->reservations++;
    start_workers(pool, size);
    lock_drop(&pool->workers_lock);
}

void thread_pool_release(thread_pool *pool) {
    lock_take(&pool->workers_lock);
    if (!--pool->reservations)
        end_workers(pool);
    lock_drop(&pool->workers_lock);
}

void linnet_workers_release(thread_pool *pool) {
    if (!pool || !ref_release(&pool->references))
        return;
    fork_entry_remove(&pool->forks);
    end_workers(pool);
    os_mutex_destroy(&pool->workers_lock);
    os_condition_destroy(&pool->wake);
    os_mutex_destroy(&pool->lock);
    free((void *)pool->options.affinities);
    free(pool);
}

static void open_job(team *t, size_t tasks, task_function *function, void *context) {
    thread_pool *pool = t->pool;
    if (atomic_load_explicit(&pool->lost_slots, memory_order_relaxed))
        start_workers(pool, atomic_exchange(&pool->lost_slots, 0));
    if (!t->woke_workers)
        atomic_fetch_add(&pool->running_teams, 1);
    t->woke_workers = true;
    if (atomic_load(&pool->wanted_slots) != t->size)
        atomic_store(&pool->wanted_slots, t->size);
    pool->function = function;
    pool->context = context;
    pool->stop = stop_current();
    pool->job_slots = t->size;
    pool->float_mode = float_mode_get();
    for (size_t i = 0; i < t->size; i++) {
        range share = share_of(tasks, t->size, i);
        atomic_store_explicit(&pool->slots[i].next, share.begin, memory_order_relaxed);
        pool->slots[i].end = share.end;
    }
    atomic_fetch_add(&pool->job, JOB_SERIAL + JOB_OPEN);
    if (atomic_load(&pool->sleepers))
        wake_workers(pool);
}

static void close_job(thread_pool *pool) {
    atomic_fetch_and(&pool->job, ~JOB_OPEN);
    for (unsigned spins = 1; atomic_load(&pool->job) & JOB_JOINED; spins++) {
        /* The worker may be waiting to be scheduled on this core. */
        if (spins % 1024 == 0)
            os_yield();
        processor_pause();
    }
}

void team_run(team *t, size_t tasks, task_function *function, void *context) {
    if (t->size < 2 || tasks < 2 || atomic_exchange(&t->pool->taken, true)) {
        for (size_t task = 0; task < tasks && !(task && stop_due()); task++)
            function(context, task, 0);
        return;
    }
    open_job(t, tasks, function, context);
    take_tasks(t->pool, 0);
    close_job(t->pool);
    atomic_store(&t->pool->taken, false);
}

void team_finish(team *t) {
    if (t->woke_workers)
        atomic_fetch_sub(&t->pool->running_teams, 1);
    t->woke_workers = false;
}

void team_create(team *t, size_t size) {
    *t = (team){.size = 1};
    if (size < 2 || !status_ignore(thread_pool_create(&t->pool)))
        return;
    t->size = min_size(size, MAX_THREADS);
    thread_pool_reserve(t->pool, t->size);
}

void team_destroy(team *t) {
    team_finish(t);
    linnet_workers_release(t->pool);
}

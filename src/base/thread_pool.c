#include "base/thread_pool.h"

#include "base/lock.h"
#include "platform/clock.h"
#include "platform/float_mode.h"
#include "platform/locks.h"
#include "platform/memory.h"
#include "platform/processor.h"
#include "platform/threads.h"

#include <math.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Longer than most serial steps inside a run, and far shorter than a time slice. */
static const double SPIN_SECONDS = 500e-6;
/* After the last run. About what a wake-up costs, which a run that follows at once is spared. */
static const double LINGER_SECONDS = 50e-6;

enum {
    MASK_BITS = 64,
    MASK_WORDS = MAX_THREADS / MASK_BITS,
    /* Each thread of a job wakes this many more, so that none makes many system calls. */
    WAKE_FAN_OUT = 4,
    /* A worker leaves after finding this many shares spent. Only the caller looks at them all. */
    MOST_SPENT_SHARES = 8
};

/* Each thread starts on its own share, which keeps its data in its cache from step to step. */
typedef struct {
    alignas(CACHE_LINE) atomic_size_t next;
    size_t end;
} share;

/* One team_run. The caller has seat 0, and the workers that it borrowed have the others. */
typedef struct {
    share callers_share;
    task_function *function;
    void *context;
    stop_scope *stop;
    uint64_t float_mode;
    size_t seats;
    uint8_t workers[MAX_THREADS]; /* by seat */
} job;

/* The caller takes back an offer that nobody accepted, so a worker that is asleep or descheduled
 * delays nobody. */
typedef enum { IDLE, OFFERED, WORKING } worker_state;

typedef struct {
    share share;
    alignas(CACHE_LINE) atomic_int state;
    job *job;
    size_t seat;
    alignas(CACHE_LINE) atomic_bool is_asleep;
    os_mutex lock;
    os_condition wake;
    thread_pool *pool;
    os_thread thread;
    void *own_thread; /* in its place, if the user started it */
} worker;

struct linnet_workers {
    alignas(CACHE_LINE) _Atomic uint64_t unborrowed[MASK_WORDS]; /* a bit for each worker */
    alignas(CACHE_LINE) atomic_size_t running_teams;
    atomic_size_t allotted_workers; /* of the allotments that have a running team */
    atomic_bool stopping;
    atomic_size_t started;    /* one more than the workers, since number 0 stands for a caller */
    atomic_size_t lost_slots; /* that were started before a fork */
    os_mutex workers_lock;    /* held while reservations start or end workers */
    os_mutex starting_lock;
    fork_entry forks;
    size_t reservations;
    atomic_size_t cores; /* 0 until two teams have met */

    ref_count references;
    linnet_worker_options options; /* which own their affinities */
    worker workers[MAX_THREADS];
};

_Static_assert(MAX_THREADS <= UINT8_MAX + 1, "a job numbers its workers in bytes");

/* ---- What the caller and the workers both do ---- */

static worker *worker_at(thread_pool *pool, const job *j, size_t seat) {
    return &pool->workers[j->workers[seat]];
}

static share *share_at(thread_pool *pool, job *j, size_t seat) {
    return seat ? &worker_at(pool, j, seat)->share : &j->callers_share;
}

/* False if it was spent already. */
static bool take_share(const job *j, share *s, size_t seat) {
    bool took_any = false;
    while (atomic_load_explicit(&s->next, memory_order_relaxed) < s->end &&
           !(j->stop && stop_due_in(j->stop))) {
        size_t task = atomic_fetch_add_explicit(&s->next, 1, memory_order_relaxed);
        if (task < s->end)
            j->function(j->context, task, seat);
        took_any = true;
    }
    return took_any;
}

static void take_tasks(thread_pool *pool, job *j, size_t seat) {
    for (size_t i = 0, spent = 0; i < j->seats && (!seat || spent < MOST_SPENT_SHARES); i++)
        spent += !take_share(j, share_at(pool, j, (seat + i) % j->seats), seat);
}

static void wake(worker *w) {
    if (!atomic_load(&w->is_asleep) || !atomic_exchange(&w->is_asleep, false))
        return;
    os_mutex_lock(&w->lock);
    os_mutex_unlock(&w->lock);
    os_condition_signal(&w->wake);
}

static void wake_next_seats(thread_pool *pool, const job *j, size_t seat) {
    size_t first = WAKE_FAN_OUT * seat + 1;
    for (size_t next = first; next < min_size(first + WAKE_FAN_OUT, j->seats); next++)
        wake(worker_at(pool, j, next));
}

/* ---- A worker ---- */

static bool is_wanted(const worker *w) {
    return atomic_load(&w->state) == OFFERED || atomic_load(&w->pool->stopping);
}

static bool has_more_threads_than_cores(const thread_pool *pool) {
    size_t teams = atomic_load_explicit(&pool->running_teams, memory_order_relaxed);
    return teams > 1 && teams + pool->allotted_workers > pool->cores;
}

static bool spin_until_wanted(const worker *w) {
    double most = w->pool->options.spin_seconds, start = os_seconds(), latest_run = start;
    for (unsigned spins = 1; most > 0; spins++) {
        if (is_wanted(w))
            return true;
        processor_pause();
        if (spins % 32)
            continue;
        if (has_more_threads_than_cores(w->pool))
            os_yield();
        double now = os_seconds();
        if (atomic_load_explicit(&w->pool->running_teams, memory_order_relaxed))
            latest_run = now;
        if (now > start + most || now > latest_run + LINGER_SECONDS)
            break;
    }
    return false;
}

static void sleep_once(worker *w) {
    os_mutex_lock(&w->lock);
    atomic_store(&w->is_asleep, true);
    if (!is_wanted(w))
        os_condition_wait(&w->wake, &w->lock);
    atomic_store(&w->is_asleep, false);
    os_mutex_unlock(&w->lock);
}

static void *work(void *argument) {
    worker *w = argument;
    thread_pool *pool = w->pool;
    size_t number = (size_t)(w - pool->workers);
    if (number <= pool->options.affinity_count && !atomic_load(&pool->stopping))
        os_pin_thread(pool->options.affinities[number - 1].words, sizeof(linnet_affinity));
    while (!atomic_load(&pool->stopping)) {
        if (!spin_until_wanted(w))
            sleep_once(w);
        if (!atomic_compare_exchange_strong(&w->state, &(int){OFFERED}, WORKING))
            continue;
        wake_next_seats(pool, w->job, w->seat);
        stop_adopt(w->job->stop);
        if (float_mode_get() != w->job->float_mode)
            float_mode_set(w->job->float_mode);
        take_tasks(pool, w->job, w->seat);
        atomic_store_explicit(&w->state, IDLE, memory_order_release);
    }
    return NULL;
}

/* ---- The pool ---- */

static void reset_without_threads(void *context) {
    thread_pool *pool = context;
    size_t lost = max_size(pool->started, atomic_load(&pool->lost_slots));
    memset(pool, 0, offsetof(thread_pool, forks));
    atomic_init(&pool->lost_slots, lost);
    atomic_init(&pool->started, 1);
    os_mutex_init(&pool->starting_lock);
    os_mutex_init(&pool->workers_lock);
}

linnet_status *thread_pool_create(thread_pool **out) {
    thread_pool *pool = *out = os_allocate_aligned(CACHE_LINE, sizeof *pool);
    NEED(pool);
    reset_without_threads(memset(pool, 0, offsetof(thread_pool, workers)));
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

static void work_for_user(void *w) {
    work(w);
}

static bool start_thread(thread_pool *pool, worker *w) {
    if (pool->options.start)
        return (w->own_thread = pool->options.start(pool->options.context, work_for_user, w));
    if (!os_start_thread(&w->thread, work, w))
        return false;
    /* Migrating would undo the affinity that the worker is setting. */
    if (pool->started > pool->options.affinity_count)
        os_migrate_thread(w->thread);
    return true;
}

static void destroy_worker(worker *w) {
    os_condition_destroy(&w->wake);
    os_mutex_destroy(&w->lock);
}

static bool start_worker(thread_pool *pool, size_t number) {
    worker *w = memset(&pool->workers[number], 0, sizeof *w);
    w->pool = pool;
    os_mutex_init(&w->lock);
    os_condition_init(&w->wake);
    if (!start_thread(pool, w)) {
        destroy_worker(w);
        return false;
    }
    atomic_fetch_or(&pool->unborrowed[number / MASK_BITS], (uint64_t)1 << number % MASK_BITS);
    return true;
}

static void start_workers(thread_pool *pool, size_t size) {
    os_mutex_lock(&pool->starting_lock);
    while (pool->started < min_size(size, MAX_THREADS) && start_worker(pool, pool->started))
        pool->started++;
    os_mutex_unlock(&pool->starting_lock);
}

static void end_workers(thread_pool *pool) {
    atomic_store(&pool->stopping, true);
    for (size_t i = 0; i < MASK_WORDS; i++)
        atomic_store(&pool->unborrowed[i], 0);
    for (size_t i = 1; i < pool->started; i++)
        wake(&pool->workers[i]);
    for (; pool->started > 1; pool->started--) {
        worker *w = &pool->workers[pool->started - 1];
        if (w->own_thread)
            pool->options.join(pool->options.context, w->own_thread);
        else
            os_join_thread(w->thread);
        destroy_worker(w);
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
    os_mutex_destroy(&pool->starting_lock);
    free((void *)pool->options.affinities);
    os_free_aligned(pool);
}

/* ---- A caller ---- */

/* A team inside another, such as a custom operator's, is not one more caller. */
static _Thread_local const thread_pool *counted_in;

static void join_pool(thread_pool *pool, team *t) {
    counted_in = pool;
    t->is_running = true;
    atomic_fetch_add(&pool->running_teams, 1);
    if (!t->allotted || atomic_fetch_add(&t->allotted->running_teams, 1))
        return;
    size_t wanted = atomic_fetch_add(&pool->allotted_workers, t->size - 1) + t->size;
    if (wanted > pool->started)
        start_workers(pool, wanted);
}

/* Callers count as threads, and divide the cores between them. */
static size_t fair_seats(thread_pool *pool, team *t) {
    if (atomic_load_explicit(&pool->lost_slots, memory_order_relaxed))
        start_workers(pool, atomic_exchange(&pool->lost_slots, 0));
    if (!t->is_running && counted_in != pool)
        join_pool(pool, t);
    size_t teams = pool->running_teams;
    if (teams < 2)
        return t->size;
    if (!pool->cores)
        pool->cores = (size_t)os_usable_cores();
    /* Workers that were started for allotments are not to be shared out a second time. */
    size_t fair = max_size(pool->allotted_workers ? 0 : pool->started, pool->cores) / teams;
    if (t->allotted && t->is_running)
        fair = max_size(fair, t->size / t->allotted->running_teams);
    return min_size(t->size, fair);
}

/* The lowest numbers first, so that a lone caller has the same worker in each seat every time. */
static void borrow_workers(thread_pool *pool, job *j, size_t seats) {
    j->seats = 1;
    for (size_t word = 0; word < MASK_WORDS && j->seats < seats; word++) {
        uint64_t wanted = 0, spare = atomic_load(&pool->unborrowed[word]);
        for (size_t i = j->seats; spare && i < seats; i++, spare &= spare - 1)
            wanted |= spare & -spare;
        uint64_t won = wanted ? atomic_fetch_and(&pool->unborrowed[word], ~wanted) & wanted : 0;
        for (; won; won &= won - 1)
            j->workers[j->seats++] = (uint8_t)(word * MASK_BITS + (size_t)__builtin_ctzll(won));
    }
}

static void return_workers(thread_pool *pool, const job *j) {
    uint64_t bits[MASK_WORDS] = {0};
    for (size_t seat = 1; seat < j->seats; seat++)
        bits[j->workers[seat] / MASK_BITS] |= (uint64_t)1 << j->workers[seat] % MASK_BITS;
    for (size_t word = 0; word < MASK_WORDS; word++)
        if (bits[word])
            atomic_fetch_or(&pool->unborrowed[word], bits[word]);
}

/* The last seats come first, so that each has its offer before another can wake it. */
static void offer_job(thread_pool *pool, job *j, size_t tasks) {
    for (size_t seat = 0; seat < j->seats; seat++) {
        range own = share_of(tasks, j->seats, seat);
        share *s = share_at(pool, j, seat);
        atomic_store_explicit(&s->next, own.begin, memory_order_relaxed);
        s->end = own.end;
    }
    for (size_t seat = j->seats - 1; seat; seat--) {
        worker *w = worker_at(pool, j, seat);
        w->job = j;
        w->seat = seat;
        /* A worker that is about to sleep must see its offer, or be seen to sleep. */
        if (seat == 1)
            atomic_store(&w->state, OFFERED);
        else
            atomic_store_explicit(&w->state, OFFERED, memory_order_release);
    }
    wake_next_seats(pool, j, 0);
}

static void wait_for_worker(worker *w) {
    if (atomic_load(&w->state) == OFFERED &&
        atomic_compare_exchange_strong(&w->state, &(int){OFFERED}, IDLE))
        return;
    for (unsigned spins = 1; atomic_load(&w->state) != IDLE; spins++) {
        /* It may be waiting to be scheduled on this core. */
        if (spins % 1024 == 0)
            os_yield();
        processor_pause();
    }
}

static bool run_shared(team *t, size_t tasks, task_function *function, void *context) {
    thread_pool *pool = t->pool;
    job j;
    borrow_workers(pool, &j, min_size(tasks, fair_seats(pool, t)));
    if (j.seats == 1)
        return false;
    j.function = function;
    j.context = context;
    j.stop = stop_current();
    j.float_mode = float_mode_get();
    offer_job(pool, &j, tasks);
    take_tasks(pool, &j, 0);
    for (size_t seat = 1; seat < j.seats; seat++)
        wait_for_worker(worker_at(pool, &j, seat));
    return_workers(pool, &j);
    return true;
}

void team_run(team *t, size_t tasks, task_function *function, void *context) {
    t->most_tasks = max_size(t->most_tasks, tasks);
    if (t->size > 1 && tasks > 1 && !t->works_alone && run_shared(t, tasks, function, context))
        return;
    for (size_t task = 0; task < tasks && !(task && stop_due()); task++)
        function(context, task, 0);
}

void team_finish(team *t) {
    if (!t->is_running)
        return;
    if (t->allotted && atomic_fetch_sub(&t->allotted->running_teams, 1) == 1)
        atomic_fetch_sub(&t->pool->allotted_workers, t->size - 1);
    atomic_fetch_sub(&t->pool->running_teams, 1);
    counted_in = NULL;
    t->is_running = false;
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

/* A parallel for loop: the caller and a pool's workers run numbered tasks. Threads may share a
 * pool, but each needs a team of its own. */
#ifndef LINNET_BASE_THREAD_POOL_H
#define LINNET_BASE_THREAD_POOL_H

#include "base/stop.h"

enum { MAX_THREADS = 256 };

typedef linnet_workers thread_pool;

/* `thread` is below the team's size, and no two tasks that run at once share it. */
typedef void task_function(void *context, size_t task, size_t thread);

/* Threads that a user asked for by number. While teams with an allotment run, the pool has that
 * many for them together, whatever else it serves. */
typedef struct {
    atomic_size_t running_teams;
} allotment;

/* One caller's use of a pool, with the number of threads that it wants. A team of size 1 needs no
 * pool. */
typedef struct {
    thread_pool *pool;
    size_t size;
    allotment *allotted; /* null to have only a fair share of the cores */
    bool is_running;
    bool works_alone;  /* the caller does every task */
    size_t most_tasks; /* of any team_run since this was cleared */
} team;

/* With default options. linnet_workers_release releases it. */
linnet_status *thread_pool_create(thread_pool **pool);
/* Accepts null. */
thread_pool *thread_pool_retain(thread_pool *pool);
/* Starts workers for a team of `size`. If the system refuses some, the rest do their work. */
void thread_pool_reserve(thread_pool *pool, size_t size);
/* Ends one reservation. The workers end with the last. */
void thread_pool_release(thread_pool *pool);

/* Returns when all tasks are done. After a stop it waits only for those that have started. It uses
 * no more threads than tasks, and teams that run at once divide the workers between them. Workers
 * take on the caller's floating-point mode. */
void team_run(team *t, size_t tasks, task_function *function, void *context);
/* Lets the workers sleep. Between a team's first team_run and this call they spin briefly. */
void team_finish(team *t);

/* A team with a pool of its own, for work outside any session. If the pool cannot be created, its
 * size is 1. */
void team_create(team *t, size_t size);
void team_destroy(team *t);

#endif

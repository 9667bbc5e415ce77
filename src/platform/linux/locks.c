/* This relies on two things that POSIX does not promise and Linux's C libraries do: the static
 * initializers are all zeros, and a condition variable can use the monotonic clock. */
#include "platform/locks.h"

#include "platform/posix/timespec.h"

#include <assert.h>
#include <pthread.h>

static_assert(sizeof(pthread_mutex_t) <= sizeof(os_mutex), "os_mutex is too small");
static_assert(sizeof(pthread_cond_t) <= sizeof(os_condition), "os_condition is too small");
static_assert(sizeof(pthread_once_t) <= sizeof(os_once), "os_once is too small");

void os_mutex_init(os_mutex *mutex) {
    pthread_mutex_init((pthread_mutex_t *)mutex, NULL);
}

void os_mutex_destroy(os_mutex *mutex) {
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

void os_mutex_lock(os_mutex *mutex) {
    pthread_mutex_lock((pthread_mutex_t *)mutex);
}

bool os_mutex_try_lock(os_mutex *mutex) {
    return pthread_mutex_trylock((pthread_mutex_t *)mutex) == 0;
}

void os_mutex_unlock(os_mutex *mutex) {
    pthread_mutex_unlock((pthread_mutex_t *)mutex);
}

void os_condition_init(os_condition *condition) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init((pthread_cond_t *)condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void os_condition_destroy(os_condition *condition) {
    pthread_cond_destroy((pthread_cond_t *)condition);
}

void os_condition_wait(os_condition *condition, os_mutex *mutex) {
    pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex);
}

bool os_condition_wait_until(os_condition *condition, os_mutex *mutex, double deadline) {
    struct timespec end = from_seconds(deadline);
    return pthread_cond_timedwait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex, &end) == 0;
}

void os_condition_signal(os_condition *condition) {
    pthread_cond_signal((pthread_cond_t *)condition);
}

void os_condition_broadcast(os_condition *condition) {
    pthread_cond_broadcast((pthread_cond_t *)condition);
}

void os_call_once(os_once *once, void (*function)(void)) {
    pthread_once((pthread_once_t *)once, function);
}

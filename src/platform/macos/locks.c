/* A static initializer here is a signature and then zeros, so the signature is set on first use. */
#include "platform/locks.h"

#include "platform/clock.h"
#include "platform/posix/timespec.h"

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

static_assert(sizeof(pthread_mutex_t) <= sizeof(os_mutex), "os_mutex is too small");
static_assert(sizeof(pthread_cond_t) <= sizeof(os_condition), "os_condition is too small");
static_assert(sizeof(pthread_once_t) <= sizeof(os_once), "os_once is too small");

static void *with_signature(void *object, long signature) {
    atomic_long *own = object;
    if (!atomic_load_explicit(own, memory_order_acquire))
        atomic_compare_exchange_strong(own, &(long){0}, signature);
    return object;
}

static pthread_mutex_t *mutex_of(os_mutex *mutex) {
    return with_signature(mutex, (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER.__sig);
}

void os_mutex_init(os_mutex *mutex) {
    pthread_mutex_init((pthread_mutex_t *)mutex, NULL);
}

void os_mutex_destroy(os_mutex *mutex) {
    pthread_mutex_destroy(mutex_of(mutex));
}

void os_mutex_lock(os_mutex *mutex) {
    pthread_mutex_lock(mutex_of(mutex));
}

bool os_mutex_try_lock(os_mutex *mutex) {
    return pthread_mutex_trylock(mutex_of(mutex)) == 0;
}

void os_mutex_unlock(os_mutex *mutex) {
    pthread_mutex_unlock((pthread_mutex_t *)mutex);
}

void os_condition_init(os_condition *condition) {
    pthread_cond_init((pthread_cond_t *)condition, NULL);
}

void os_condition_destroy(os_condition *condition) {
    pthread_cond_destroy((pthread_cond_t *)condition);
}

void os_condition_wait(os_condition *condition, os_mutex *mutex) {
    pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex);
}

bool os_condition_wait_until(os_condition *condition, os_mutex *mutex, double deadline) {
    double left = deadline - os_seconds();
    if (left <= 0)
        return false;
    struct timespec duration = from_seconds(left);
    pthread_cond_timedwait_relative_np((pthread_cond_t *)condition, (pthread_mutex_t *)mutex,
                                       &duration);
    return os_seconds() < deadline;
}

void os_condition_signal(os_condition *condition) {
    pthread_cond_signal((pthread_cond_t *)condition);
}

void os_condition_broadcast(os_condition *condition) {
    pthread_cond_broadcast((pthread_cond_t *)condition);
}

void os_call_once(os_once *once, void (*function)(void)) {
    pthread_once(with_signature(once, (pthread_once_t)PTHREAD_ONCE_INIT.__sig), function);
}

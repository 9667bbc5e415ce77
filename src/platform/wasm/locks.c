#include "platform/locks.h"

#include "platform/clock.h"
#include "platform/wasm/host.h"

#include <math.h>

enum { UNLOCKED, LOCKED, CONTENDED };

static atomic_int *word_of(uint64_t *storage) {
    return (atomic_int *)storage;
}

void os_mutex_init(os_mutex *mutex) {
    *mutex = (os_mutex){0};
}

void os_mutex_destroy(os_mutex *mutex) {
    (void)mutex;
}

bool os_mutex_try_lock(os_mutex *mutex) {
    return atomic_compare_exchange_strong(word_of(mutex->storage), &(int){UNLOCKED}, LOCKED);
}

void os_mutex_lock(os_mutex *mutex) {
    if (os_mutex_try_lock(mutex))
        return;
    while (atomic_exchange(word_of(mutex->storage), CONTENDED) != UNLOCKED)
        futex_wait(word_of(mutex->storage), CONTENDED, -1);
}

void os_mutex_unlock(os_mutex *mutex) {
    if (atomic_exchange(word_of(mutex->storage), UNLOCKED) == CONTENDED)
        futex_wake(word_of(mutex->storage), 1);
}

/* A condition counts its signals. */
void os_condition_init(os_condition *condition) {
    *condition = (os_condition){0};
}

void os_condition_destroy(os_condition *condition) {
    (void)condition;
}

static void wait_for_signal(os_condition *condition, os_mutex *mutex, double seconds) {
    int signals = atomic_load(word_of(condition->storage));
    os_mutex_unlock(mutex);
    futex_wait(word_of(condition->storage), signals, seconds);
    os_mutex_lock(mutex);
}

void os_condition_wait(os_condition *condition, os_mutex *mutex) {
    wait_for_signal(condition, mutex, -1);
}

bool os_condition_wait_until(os_condition *condition, os_mutex *mutex, double deadline) {
    wait_for_signal(condition, mutex, fmax(deadline - os_seconds(), 0));
    return os_seconds() < deadline;
}

static void send_signal(os_condition *condition, uint32_t count) {
    atomic_fetch_add(word_of(condition->storage), 1);
    futex_wake(word_of(condition->storage), count);
}

void os_condition_signal(os_condition *condition) {
    send_signal(condition, 1);
}

void os_condition_broadcast(os_condition *condition) {
    send_signal(condition, UINT32_MAX);
}

void os_call_once(os_once *once, void (*function)(void)) {
    enum { NOT_BEGUN, BEGUN, DONE };
    atomic_int *state = word_of(once->storage);
    if (atomic_compare_exchange_strong(state, &(int){NOT_BEGUN}, BEGUN)) {
        function();
        atomic_store(state, DONE);
        futex_wake(state, UINT32_MAX);
    }
    while (atomic_load(state) != DONE)
        futex_wait(state, BEGUN, -1);
}

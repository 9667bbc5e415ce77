/* Mutexes, condition variables and one-time initialization. Each type is opaque storage that is
 * large enough on every system. None may be copied or moved while it is in use. */
#ifndef LINNET_PLATFORM_LOCKS_H
#define LINNET_PLATFORM_LOCKS_H

#include <stdbool.h>
#include <stdint.h>

/* Not recursive. One with static storage needs neither init nor destroy. See base/lock.h for
 * locking that is safe across a fork. */
typedef struct {
#ifdef __APPLE__
    uint64_t storage[8];
#else
    uint64_t storage[6];
#endif
} os_mutex;

void os_mutex_init(os_mutex *mutex);
void os_mutex_destroy(os_mutex *mutex);
void os_mutex_lock(os_mutex *mutex);
/* True if it was taken. */
bool os_mutex_try_lock(os_mutex *mutex);
void os_mutex_unlock(os_mutex *mutex);

/* Always needs init. A wait may end for no reason, so wait in a loop. */
typedef struct {
    uint64_t storage[6];
} os_condition;

void os_condition_init(os_condition *condition);
void os_condition_destroy(os_condition *condition);
void os_condition_wait(os_condition *condition, os_mutex *mutex);
/* `deadline` is by os_seconds. False if it has passed. */
bool os_condition_wait_until(os_condition *condition, os_mutex *mutex, double deadline);
void os_condition_signal(os_condition *condition);
void os_condition_broadcast(os_condition *condition);

/* Must have static storage. */
typedef struct {
    uint64_t storage[2];
} os_once;

/* Every caller returns only after the one call of `function` has ended. */
void os_call_once(os_once *once, void (*function)(void));

#endif

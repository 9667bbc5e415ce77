/* Each of these objects is one word that starts as 0, and needs no destroying. When the process is
 * ending, a killed thread may own a lock or wait on it, and the one that is left needs none. */
#include "platform/locks.h"

#include "platform/clock.h"
#include "platform/process.h"
#include "platform/windows/system.h"

void os_mutex_init(os_mutex *mutex) {
    InitializeSRWLock((SRWLOCK *)mutex);
}

void os_mutex_destroy(os_mutex *mutex) {
    (void)mutex;
}

void os_mutex_lock(os_mutex *mutex) {
    if (!os_is_ending())
        AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

bool os_mutex_try_lock(os_mutex *mutex) {
    return os_is_ending() || TryAcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void os_mutex_unlock(os_mutex *mutex) {
    if (!os_is_ending())
        ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void os_condition_init(os_condition *condition) {
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}

void os_condition_destroy(os_condition *condition) {
    (void)condition;
}

void os_condition_wait(os_condition *condition, os_mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

bool os_condition_wait_until(os_condition *condition, os_mutex *mutex, double deadline) {
    const double longest = 1e6;
    double left = deadline - os_seconds();
    if (left > 0)
        SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex,
                                  1 + (DWORD)(1e3 * (left < longest ? left : longest)), 0);
    return os_seconds() < deadline;
}

void os_condition_signal(os_condition *condition) {
    if (!os_is_ending())
        WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void os_condition_broadcast(os_condition *condition) {
    if (!os_is_ending())
        WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void os_call_once(os_once *once, void (*function)(void)) {
    BOOL is_first = FALSE;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) && is_first) {
        function();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

#include "driver_guard.h"

#include "platform/clock.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

/* Unlike atexit's, these handlers can be withdrawn. Running one does that. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
extern int __cxa_atexit(void (*handler)(void *), void *argument, void *owner);
extern void __cxa_finalize(void *owner);
/* NOLINTEND(bugprone-reserved-identifier) */

/* Another thread's call may be waiting for something that the exiting thread has. */
static const double LONGEST_WAIT = 1;

static char owner;
static atomic_bool is_exiting;
static atomic_size_t calling_threads;
static _Thread_local size_t depth;
static _Thread_local bool is_withdrawing;

static void note_exit(void *unused) {
    (void)unused;
    if (is_withdrawing)
        return;
    is_exiting = true;
    for (double end = os_seconds() + LONGEST_WAIT;
         calling_threads > (depth != 0) && os_seconds() < end;)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

/* Also when the provider is unloaded, since the handler's code goes with it. */
__attribute__((destructor)) static void withdraw_handler(void) {
    is_withdrawing = true;
    __cxa_finalize(&owner);
    is_withdrawing = false;
}

static void forget_other_threads(void) {
    calling_threads = depth != 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_other_threads);
}

/* Threads need not take turns: the last to finish registers after every withdrawal. */
linnet_status *guard_against_exit(void) {
    if (is_exiting)
        return NULL;
    withdraw_handler();
    NEED(__cxa_atexit(note_exit, NULL, &owner) == 0);
    return NULL;
}

const char *guard_objection(pid_t opener) {
    if (is_exiting)
        return "the process is exiting";
    return opener == getpid() ? NULL : "the device was opened before this process was forked";
}

bool guard_begin(pid_t opener) {
    if (!depth++)
        calling_threads++;
    if (!guard_objection(opener))
        return true;
    guard_end();
    return false;
}

void guard_end(void) {
    if (!--depth)
        calling_threads--;
}

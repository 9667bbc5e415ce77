#include "driver_guard.h"

#include "platform/clock.h"
#include "platform/process.h"

/* Another thread's call may be waiting for something that the exiting thread has. */
static const double LONGEST_WAIT = 1;

static char owner;
static atomic_bool is_exiting;
static atomic_size_t calling_threads, compiling_threads;
static _Thread_local size_t depth;
static _Thread_local bool is_withdrawing;

static void note_exit(void *unused) {
    (void)unused;
    if (is_withdrawing)
        return;
    is_exiting = true;
    for (double end = os_seconds() + LONGEST_WAIT;
         compiling_threads || (calling_threads > (depth != 0) && os_seconds() < end);)
        os_sleep(1e-4);
}

/* Also when the provider is unloaded, since the handler's code goes with it. */
__attribute__((destructor)) static void withdraw_handler(void) {
    is_withdrawing = true;
    os_run_exit_handlers(&owner);
    is_withdrawing = false;
}

static void forget_other_threads(void) {
    calling_threads = depth != 0;
    compiling_threads = 0;
}

__attribute__((constructor)) static void watch_forks(void) {
    os_at_fork(NULL, NULL, forget_other_threads);
}

/* This needs no lock: each thread registers after it withdraws, so one handler is always left. */
linnet_status *guard_against_exit(void) {
    if (is_exiting)
        return NULL;
    withdraw_handler();
    NEED(os_at_exit(note_exit, &owner));
    return NULL;
}

const char *guard_objection(int opener) {
    if (is_exiting || os_is_ending())
        return "the process is exiting";
    return opener == os_process_id() ? NULL
                                     : "the device was opened before this process was forked";
}

bool guard_begin(int opener) {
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

void guard_begin_compile(void) {
    compiling_threads++;
}

void guard_end_compile(void) {
    compiling_threads--;
}

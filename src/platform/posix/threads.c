#include "platform/threads.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

static_assert(sizeof(pthread_t) <= sizeof(os_thread), "os_thread is too small");

bool os_start_thread(os_thread *thread, void *(*function)(void *), void *argument) {
    sigset_t all, before;
    pthread_t created;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&created, NULL, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        thread->handle = (uintptr_t)created;
        os_name_thread(*thread, "linnet");
    }
    return started;
}

void os_join_thread(os_thread thread) {
    pthread_join((pthread_t)thread.handle, NULL);
}

void os_detach_thread(os_thread thread) {
    pthread_detach((pthread_t)thread.handle);
}

bool os_is_current_thread(os_thread thread) {
    return pthread_equal((pthread_t)thread.handle, pthread_self());
}

void os_yield(void) {
    sched_yield();
}

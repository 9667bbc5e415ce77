#include "platform/threads.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

static_assert(sizeof(pthread_t) <= sizeof(os_thread), "os_thread is too small");

enum { SMALLEST_STACK = 2 << 20 };

bool os_start_thread(os_thread *thread, void *(*function)(void *), void *argument) {
    sigset_t all, before;
    pthread_t created;
    pthread_attr_t attributes;
    size_t stack = 0;
    if (pthread_attr_init(&attributes))
        return false;
    /* musl's default is 128 KB, and a driver's compiler may need far more than Linnet does. */
    if (pthread_attr_getstacksize(&attributes, &stack) == 0 && stack < SMALLEST_STACK)
        pthread_attr_setstacksize(&attributes, SMALLEST_STACK);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&created, &attributes, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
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

static void park(void *unused) {
    (void)unused;
    for (;;)
        pause();
}

void os_call_or_park(void (*function)(void *), void *argument) {
    pthread_cleanup_push(park, NULL);
    function(argument);
    pthread_cleanup_pop(0);
}

/* Threads. For thread-local variables use C11's _Thread_local. */
#ifndef LINNET_PLATFORM_THREADS_H
#define LINNET_PLATFORM_THREADS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uintptr_t handle;
} os_thread;

/* Starts a thread that receives none of the host's signals. It must be joined or detached. */
bool os_start_thread(os_thread *thread, void *(*function)(void *), void *argument);
void os_join_thread(os_thread thread);
void os_detach_thread(os_thread thread);
bool os_is_current_thread(os_thread thread);
/* The system's number for the calling thread, as profilers show it. */
int os_thread_id(void);
/* Offers the processor to another thread. */
void os_yield(void);
/* If the function ends the thread, that sleeps for ever in place of unwinding its callers. */
void os_call_or_park(void (*function)(void *), void *argument);

void os_name_thread(os_thread thread, const char *name);
/* Moves a new thread off the caller's processor, where it might wait for a whole time slice. It
 * stays free to run on any. */
void os_migrate_thread(os_thread thread);
/* Confines the calling thread, if the system agrees. Processor n is bit n % 64 of words[n / 64]. */
void os_pin_thread(const uint64_t *words, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif

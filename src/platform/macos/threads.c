/* macOS lets no thread name another, and places threads by itself. */
#include "platform/threads.h"

#include <pthread.h>

int os_thread_id(void) {
    uint64_t id = 0;
    pthread_threadid_np(NULL, &id);
    return (int)id;
}

void os_name_thread(os_thread thread, const char *name) {
    (void)thread, (void)name;
}

void os_migrate_thread(os_thread thread) {
    (void)thread;
}

void os_pin_thread(const uint64_t *words, size_t bytes) {
    (void)words, (void)bytes;
}

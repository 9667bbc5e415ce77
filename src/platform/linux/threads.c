#include "platform/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

int os_thread_id(void) {
    return (int)syscall(SYS_gettid);
}

void os_name_thread(os_thread thread, const char *name) {
    pthread_setname_np((pthread_t)thread.handle, name);
}

void os_migrate_thread(os_thread thread) {
    pthread_t handle = (pthread_t)thread.handle;
    cpu_set_t allowed;
    int here = sched_getcpu();
    if (here < 0 || pthread_getaffinity_np(handle, sizeof allowed, &allowed))
        return;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)here, &others);
    if (CPU_COUNT(&others) && pthread_setaffinity_np(handle, sizeof others, &others) == 0)
        pthread_setaffinity_np(handle, sizeof allowed, &allowed);
}

void os_pin_thread(const uint64_t *words, size_t bytes) {
    sched_setaffinity(0, bytes, (const cpu_set_t *)words);
}

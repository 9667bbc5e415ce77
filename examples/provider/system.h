/* What the example needs of the operating system. */
#ifndef EXAMPLE_SYSTEM_H
#define EXAMPLE_SYSTEM_H

#include <stddef.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef SRWLOCK mutex;
#define mutex_init InitializeSRWLock
#define mutex_destroy(m) ((void)(m))
#define mutex_lock AcquireSRWLockExclusive
#define mutex_unlock ReleaseSRWLockExclusive
#define sleep_milliseconds Sleep
#define map_pages(size) VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
#define unmap_pages(pages, size) VirtualFree(pages, 0, MEM_RELEASE)
#else
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

typedef pthread_mutex_t mutex;
#define mutex_init(m) pthread_mutex_init(m, NULL)
#define mutex_destroy pthread_mutex_destroy
#define mutex_lock pthread_mutex_lock
#define mutex_unlock pthread_mutex_unlock
#define sleep_milliseconds(count) usleep(1000 * (count))
#define unmap_pages munmap

static inline void *map_pages(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}
#endif

#endif

/* The one environment of the process. */
#ifndef LINNET_ORT_ENV_H
#define LINNET_ORT_ENV_H

#include "base/ort_settings.h"
#include "ort_abi/options.h"
#include "platform/locks.h"

typedef struct shared_allocator {
    struct shared_allocator *next;
    OrtAllocator *exposed; /* owned */
    OrtAllocator *shown;   /* what GetSharedAllocator gives */
} shared_allocator;

struct OrtEnv {
    size_t references; /* each session has one */
    linnet_env *engine;
    OrtLogger logger;
    bool has_global_threads, flushes_denormals;
    int global_threads;
    thread_functions thread_functions;
    linnet_workers *workers; /* the global ones; null if the engine's will do */
    OrtKeyValuePairs config;
    struct plugin_registry *plugins;
    os_mutex lock; /* guards the rest */
    shared_allocator *shared;
};

/* A reference to the environment, or null if there is none. ort_ReleaseEnv releases it. */
OrtEnv *env_current(void);

/* Null if the engine has a device of this name, and else the reason. It needs no environment. */
OrtStatus *check_device(const char *name);

/* The arena that these options of the CUDA provider ask for. */
OrtStatus *cuda_read_arena(const char *const *keys, const char *const *values, size_t count,
                           OrtArenaCfg *out);

/* ---- threading.c ---- */

OrtStatus *env_start_threads(OrtEnv *env, const OrtThreadingOptions *given);
/* As ort_create_workers. `theirs` must outlive the workers. */
OrtStatus *create_workers(const ort_settings *settings, int threads, thread_functions *theirs,
                          linnet_workers **out);

/* ---- shared_allocators.c. The allocators here come from allocator_expose. ---- */

/* Offers an allocator to sessions with session.use_env_allocators, in place of any for that memory.
 * It takes over `exposed`, even on failure. `shown` may be null, and must otherwise outlive the
 * entry. */
OrtStatus *env_share(OrtEnv *env, OrtAllocator *exposed, OrtAllocator *shown);
/* False if there was none. */
bool env_unshare(OrtEnv *env, const OrtMemoryInfo *info);

/* Makes an allocator for this memory. A null `arena` means direct allocation. */
OrtStatus *env_make_allocator(OrtEnv *env, const OrtMemoryInfo *info, const OrtArenaCfg *arena,
                              OrtAllocator **out);
/* A reference to the allocator that is shared for this memory, or else to a new, direct one. */
OrtStatus *env_find_allocator(OrtEnv *env, const OrtMemoryInfo *info, OrtAllocator **out);
/* Lets the engine draw on a caller's or a plugin's allocator, which it borrows. */
linnet_memory_source source_over(OrtAllocator *allocator, const OrtMemoryInfo *info);

#endif

/* What ONNX Runtime's entries and environment variables ask of the engine. Its C API and Python
 * both read them here. base/ort_keys.h lists them all. */
#ifndef LINNET_BASE_ORT_SETTINGS_H
#define LINNET_BASE_ORT_SETTINGS_H

#include "base/ort_options.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Entries that stand for a function of the session's options ---- */

typedef enum {
    ORT_ALIAS_NONE,
    ORT_ALIAS_THREADS,
    ORT_ALIAS_PER_SESSION_THREADS,
    ORT_ALIAS_CPU_ARENA,
    ORT_ALIAS_MEMORY_PATTERN,
    ORT_ALIAS_EXECUTION_MODE,
    ORT_ALIAS_LOG_LEVEL,
    ORT_ALIAS_LOG_ID, /* this and the next two take the entry's text */
    ORT_ALIAS_PROFILE_PREFIX,
    ORT_ALIAS_OPTIMIZED_PATH,
    ORT_ALIAS_WITHOUT_EFFECT
} ort_alias;

/* Sets `*alias` even if the value is refused. `*number` is the function's argument. */
linnet_status *ort_read_alias(linnet_property entry, ort_alias *alias, int *number);

/* ---- The other entries of a session ---- */

/* Start from {0}. Texts are borrowed from the entries. */
typedef struct {
    const char *data_folder, *affinities;
    int copy_files;      /* as in linnet_load_options */
    double spin_seconds; /* as in linnet_worker_options */
    ort_switch sharing;  /* of weights */
    bool never_spins, flushes_denormals, strict_shapes, no_cpu_fallback, uses_env_allocators;
} ort_settings;

/* Passes over the entries that the struct has no field for. */
linnet_status *ort_settings_read(ort_settings *settings, linnet_property entry);
/* The provider option that an entry such as "linnet.cuda.fp16" sets. Its key is null for none. */
linnet_property ort_provider_option(linnet_property entry);

/* ---- Threads ---- */

/* If `*threads` is 0, sets it from ORT_INTRA_OP_NUM_THREADS, or else from the affinities. */
linnet_status *ort_choose_threads(const ort_settings *settings, int *threads);
/* The workers for that count, or null if the environment's will do. `functions` may be null, and
 * gives only `start`, `join` and `context`. */
linnet_status *ort_create_workers(const ort_settings *settings, int threads,
                                  const linnet_worker_options *functions, linnet_workers **out);

/* ---- Options that a model carries ---- */

/* Whether ORT_LOAD_CONFIG_FROM_MODEL asks for them. */
linnet_status *ort_wants_model_config(bool *wanted);
/* Changes only what the property "ort_config" gives. */
linnet_status *ort_read_model_config(const linnet_info *model, int *threads, bool *profiles);

/* ---- Entries of a run ---- */

#define ORT_ARENA_SHRINKAGE "memory.enable_memory_arena_shrinkage"

typedef struct {
    bool is_gpu;
    int number;
} ort_arena;

/* Takes the first entry off a list such as "cpu:0;gpu:0", which must not be empty. */
linnet_status *ort_next_arena(const char **list, ort_arena *arena);
linnet_status *ort_missing_arena(ort_arena arena);

#ifdef __cplusplus
}
#endif

#endif

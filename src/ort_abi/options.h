/* The options of sessions and of runs. */
#ifndef LINNET_ORT_ABI_OPTIONS_H
#define LINNET_ORT_ABI_OPTIONS_H

#include "base/stop.h"
#include "ort_abi/key_values.h"
#include "ort_abi/logger.h"
#include "ort_abi/memory.h"

/* One call that added to the options something that they must release. */
typedef struct addition {
    struct addition *next;
    enum {
        ADDED_DEVICE,
        ADDED_CONSTANT,
        ADDED_EXTERNAL,
        ADDED_FILE,
        ADDED_DOMAIN,
        ADDED_LIBRARY
    } kind;
    OrtValue *value;   /* of a constant or an external one */
    const void *bytes; /* of a file */
    size_t size;
    OrtCustomOpDomain *domain;
    void *library;
    char name[];
} addition;

struct OrtSessionOptions {
    int threads;
    bool uses_global_threads, no_memory_pattern, no_cpu_arena;
    ExecutionMode mode;
    OrtLogger logger; /* an empty id and a null function mean the environment's */
    bool has_log_level;
    linnet_stop cancelled;
    OrtArenaCfg cuda_arena;
    OrtKeyValuePairs config;
    OrtKeyValuePairs fixed_dims;     /* sizes, in decimal */
    OrtKeyValuePairs engine_options; /* linnet_options' provider_options */
    char *profile_prefix, *optimized_path;
    addition *additions; /* oldest first */
    struct plugin_options *plugins;
};

/* Takes over what `like` holds, even on failure. */
OrtStatus *options_add(OrtSessionOptions *options, const addition *like, const char *name);
/* Appends a device by the engine's name for it, such as "cuda:0". */
OrtStatus *options_add_device(OrtSessionOptions *options, const char *name);
/* The first addition of this kind, and of this name unless that is null. Null if there is none. */
const addition *options_find(const OrtSessionOptions *options, unsigned kind, const char *name);

/* Lets go of the external initializers and files, of which a loaded model has its own copies. */
void options_drop_externals(OrtSessionOptions *options);

/* The arena that these options of the CUDA provider ask for. */
OrtStatus *cuda_read_arena(const char *const *keys, const char *const *values, size_t count,
                           OrtArenaCfg *out);

/* Checks an entry, and adds it to the configuration of a session or of a run. */
OrtStatus *config_add(OrtKeyValuePairs *config, const char *key, const char *value);
/* Replaces a string that is owned. `text` may be null. */
OrtStatus *replace_text(char **owned, const char *text);

struct OrtRunOptions {
    linnet_stop *stop;
    int log_level, log_verbosity;
    char *tag, *profile_prefix;
    OrtKeyValuePairs config;
};

#endif

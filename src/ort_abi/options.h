/* The options of sessions and of runs. The caller orders changes against other uses, apart from
 * cancelling a load and terminating a run, which any thread may do. */
#ifndef LINNET_ORT_ABI_OPTIONS_H
#define LINNET_ORT_ABI_OPTIONS_H

#include "base/region.h"
#include "ort_abi/ep_device.h"
#include "ort_abi/key_values.h"
#include "ort_abi/logger.h"
#include "ort_abi/memory.h"

struct OrtCustomOpDomain {
    ref_count references;
    region memory;
    const char *name;
    const OrtCustomOp **ops;
    size_t count;
};

/* Accepts null. */
OrtCustomOpDomain *domain_retain(OrtCustomOpDomain *domain);

/* A named thing that a caller added to the options, which release it. */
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

/* How devices are picked when none was appended. */
typedef struct {
    bool is_set;
    OrtExecutionProviderDevicePolicy policy;
    EpSelectionDelegate delegate; /* takes the place of `policy` unless it is null */
    void *delegate_context;
} device_selection;

/* Where OrtCompileApi puts a compiled model, beyond what the configuration entries say. */
typedef struct {
    bool is_set;
    uint32_t flags;
    OrtWriteBufferFunc write;
    OrtGetInitializerLocationFunc place;
    void *write_context, *place_context;
    size_t least_external; /* bytes */
} compile_output;

/* The caller's way to make threads. */
typedef struct {
    OrtCustomCreateThreadFn create;
    OrtCustomJoinThreadFn join;
    void *context;
} thread_functions;

struct OrtSessionOptions {
    int threads;
    bool uses_global_threads, no_memory_pattern, no_cpu_arena;
    ExecutionMode mode;
    OrtLogger logger; /* an empty id and a null function mean the environment's */
    bool has_log_level;
    OrtArenaCfg cuda_arena;
    device_selection selection;
    compile_output output;
    thread_functions thread_functions;
    atomic_bool is_cancelled;
    linnet_stop *load_stop; /* requested while `is_cancelled` */
    OrtKeyValuePairs config;
    OrtKeyValuePairs fixed_dims, denoted_dims; /* sizes, in decimal */
    OrtKeyValuePairs engine_options;           /* linnet_options' provider_options */
    char *profile_prefix, *optimized_path;
    addition *additions;           /* oldest first */
    ep_device_list plugin_devices; /* those that were appended */
};

/* Takes over what `like` holds, even on failure. */
OrtStatus *options_add(OrtSessionOptions *options, const addition *like, const char *name);
/* Appends a device by the engine's name for it, such as "cuda:0". */
OrtStatus *options_add_device(OrtSessionOptions *options, const char *name);
/* The first addition of this kind, and of this name unless that is null. Null if there is none. */
const addition *options_find(const OrtSessionOptions *options, unsigned kind, const char *name);

/* Lets go of the external initializers and files, of which a loaded model has its own copies. */
void options_drop_externals(OrtSessionOptions *options);

/* Sets the entry "ep.NAME.KEY". Unless `replace`, one that is there stays. */
OrtStatus *options_set_for_device(OrtSessionOptions *options, const OrtEpDevice *d, const char *key,
                                  const char *value, bool replace);

/* Checks an entry, and adds it to the configuration of a session or of a run. */
OrtStatus *config_add(OrtKeyValuePairs *config, const char *key, const char *value);
/* Replaces a string that is owned. `text` may be null. */
OrtStatus *replace_text(char **owned, const char *text);

struct OrtRunOptions {
    linnet_stop *stop;
    int log_level, log_verbosity;
    char *tag, *profile_prefix;
    OrtKeyValuePairs config;
    OrtLoraAdapter **adapters; /* the active ones */
    size_t adapter_count;
    OrtSyncStream *stream; /* the caller's, whose work comes before the run; may be null */
};

#endif

/* A session, and one run of it. Once it is made, any number of threads may use it. */
#ifndef LINNET_ORT_SESSION_H
#define LINNET_ORT_SESSION_H

#include "base/map.h"
#include "ort/env.h"
#include "ort_abi/kernel.h"
#include "ort_abi/options.h"
#include "platform/locks.h"
#include "plugin/provider.h"

/* One of the engine's allocators, and what callers call its memory. */
typedef struct session_memory {
    struct session_memory *next;
    OrtMemoryInfo info;
    OrtAllocator *exposed;
} session_memory;

struct OrtSession {
    kernel_services services; /* first, so that the two convert */
    ref_count references;     /* the caller's, and one for each binding */
    region memory;
    OrtEnv *env;
    OrtSessionOptions *options; /* a copy */
    ort_settings settings;      /* from their entries */
    int threads;                /* 0 for the engine's default */
    linnet_workers *workers;    /* null for the engine's */
    bool has_container;         /* of prepacked weights */
    OrtLogger logger;
    const char *path; /* null for a model in memory */
    linnet_session *engine;
    linnet_code engine_code; /* why there is none, if the engine refused */
    struct draft *draft;     /* of the model editor, until it is finalized */
    const linnet_info *info;
    map input_places, output_places; /* names to entries of `ports` */
    const linnet_port *ports;        /* as callers are told: the inputs, overridables and outputs */
    struct profile *profile;
    plugin_session *plugins; /* null if it can have none */
    os_mutex lock;           /* guards the rest */
    session_memory *memories;
    const OrtEpAssignedSubgraph **parts; /* once they were asked for */
    struct background *background;
    linnet_workers *helpers; /* for custom operators */
};

/* Where a model is: a file, or else bytes or a built model that are only borrowed for the call. */
typedef struct {
    const char *path;
    const void *bytes;
    size_t size;
    const OrtModel *built;
    bool has_container;
} model_source;

/* An empty session, or null when out of memory. session_drop releases it at any stage. */
OrtSession *session_allocate(void);
/* `options` may be null. */
OrtStatus *session_open(const OrtEnv *env, const model_source *source,
                        const OrtSessionOptions *options, OrtSession **out);

/* The two halves of that. The first gives a session without a model, and `path` may be null. The
 * second takes a file or bytes, and uses `given`, which may be null, only to see a cancellation. */
OrtStatus *session_begin(const OrtEnv *env, const char *path, const OrtSessionOptions *options,
                         OrtSession **out);
OrtStatus *session_finish(OrtSession *session, const model_source *source,
                          const OrtSessionOptions *given);
/* Passes the status on, and after a failure drops the session and clears the pointer. */
OrtStatus *session_keep_unless(OrtStatus *failure, OrtSession **session);
/* Loads and checks a model only to be described. It borrows the bytes and the options' tensors. */
OrtStatus *session_inspect(OrtSession *session, const model_source *source, linnet_model **out);

/* For whatever needs the `engine`. */
static inline OrtStatus *session_expect_ready(const OrtSession *session) {
    return session->draft ? fail(ORT_FAIL, "call FinalizeModelEditorSession first") : NULL;
}

/* ---- settings.c, in the order of their use ---- */

OrtStatus *session_read_settings(OrtSession *session);
/* Applies the options that the model carries, if the environment asks for that. */
OrtStatus *session_follow_model(OrtSession *session, const linnet_info *model);
OrtStatus *session_choose_threads(OrtSession *session, linnet_options *options);
/* These refuse the entries that Linnet cannot follow, and log those that have no effect. */
OrtStatus *session_review_entries(OrtSession *session, const linnet_info *model,
                                  const linnet_options *options);
OrtStatus *session_review_run(const OrtSession *session, const OrtRunOptions *options);

/* ---- The rest ---- */

/* Makes `session->engine`, and saves the model if the session's options say so. */
OrtStatus *create_and_save(OrtSession *session, const linnet_model *model, linnet_options *options);

void session_log_placement(const OrtSession *session);
void session_drop(OrtSession *session);
/* Sets the session's `ports` and places from its `info` and, if it has one yet, its `engine`. */
OrtStatus *session_describe(OrtSession *session);

/* The session's allocator for this memory, borrowed, and made now if there is none. */
OrtStatus *session_allocator(OrtSession *session, const OrtMemoryInfo *info, OrtAllocator **out);
/* What callers call the memory of one of the session's allocators, and the memory that a device
 * computes in. Each gives the CPU's if there is no name for it. */
const OrtMemoryInfo *session_memory_of_allocator(const OrtSession *session,
                                                 const linnet_allocator *engine);
const OrtMemoryInfo *session_memory_of_device(const OrtSession *session,
                                              const linnet_device *device);
/* Gives the engine the allocators of the session's GPUs and, if wanted, the shared ones. */
OrtStatus *session_choose_allocators(OrtSession *session, linnet_options *options);
/* Whether it was given, or runs on, a device with memory of its own. */
bool session_has_device_memory(const OrtSession *session);
/* Checks a list of arenas such as "cpu:0;gpu:0" and, if `now`, frees what is spare in them. */
OrtStatus *session_shrink(OrtSession *session, const char *list, bool now);

/* The arguments of Run. */
typedef struct {
    const OrtRunOptions *options;
    const char *const *input_names;
    const OrtValue *const *inputs;
    size_t input_count;
    const char *const *output_names;
    size_t output_count;
    OrtValue **outputs;
    const OrtMemoryInfo *output_memories; /* null, or where each new output is to be */
    bool adapts; /* as in ONNX Runtime, only Run itself applies LoRA adapters */
} run_arguments;

/* As linnet_adapter_feed, for each active adapter. The last overrides the others, as in ONNX
 * Runtime's C API. */
OrtStatus *run_options_feed_adapters(const OrtRunOptions *options, const linnet_info *model,
                                     linnet_tensor **inputs);
OrtStatus *run_by_name(OrtSession *session, const run_arguments *arguments);
/* Waits for the runs in the background. False if one of their callbacks is the caller: its thread
 * then drops the session when the rest are done. */
bool background_finish(OrtSession *session);

#endif

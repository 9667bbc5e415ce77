/* A session, and one run of it. */
#ifndef LINNET_ORT_SESSION_H
#define LINNET_ORT_SESSION_H

#include "base/map.h"
#include "ort/env.h"
#include "ort/options.h"
#include "ort/value.h"

/* One of the engine's allocators, and what callers call its memory. */
typedef struct session_memory {
    struct session_memory *next;
    OrtMemoryInfo info;
    linnet_allocator *engine;
} session_memory;

struct OrtSession {
    ref_count
        references; /* the caller's, and one for each binding and each run in the background */
    region memory;
    OrtEnv *env;
    OrtSessionOptions *options; /* a copy */
    OrtLogger logger;
    const char *path; /* null for a model in memory */
    linnet_session *engine;
    const linnet_info *info;
    map input_places, output_places; /* names to entries of the info's arrays */
    struct profile *profile;
    struct plugin_session *plugins;
    pthread_mutex_t lock; /* guards the rest */
    session_memory *memories;
};

/* Where a model is: a file, or else bytes that are only borrowed for the call. */
typedef struct {
    const char *path;
    const void *bytes;
    size_t size;
} model_source;

/* `options` may be null. */
OrtStatus *session_open(const OrtEnv *env, const model_source *source,
                        const OrtSessionOptions *options, OrtSession **out);

/* The session's allocator for this memory, borrowed, and made now if there is none. */
OrtStatus *session_allocator(OrtSession *session, const OrtMemoryInfo *info,
                             linnet_allocator **out);

/* A copy of the model's description, for the caller to release. */
OrtStatus *metadata_create(const linnet_info *info, OrtModelMetadata **out);

#endif

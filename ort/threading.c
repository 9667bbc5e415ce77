/* The options of the environment's global threads, and threads that the caller makes. */
#include "ort/env.h"

#include <stdlib.h>
#include <string.h>

static void *start_thread(void *context, void (*work)(void *), void *argument) {
    const thread_functions *theirs = context;
    return (void *)theirs->create(theirs->context, work, argument);
}

static void join_thread(void *context, void *thread) {
    ((const thread_functions *)context)->join(thread);
}

OrtStatus *create_workers(const ort_settings *settings, int threads, thread_functions *theirs,
                          linnet_workers **out) {
    if (theirs->create && !theirs->join && threads != 1)
        return fail(ORT_FAIL, "a function that creates threads was set, and none that joins them");
    linnet_worker_options functions = {
        .start = start_thread, .join = join_thread, .context = theirs};
    return with_code(ORT_FAIL, from_engine(ort_create_workers(
                                   settings, threads, theirs->create ? &functions : NULL, out)));
}

struct OrtThreadingOptions {
    int threads;
    bool never_spins, flushes_denormals;
    char *affinities;
    thread_functions thread_functions;
};

OrtStatus *env_start_threads(OrtEnv *env, const OrtThreadingOptions *given) {
    ort_settings settings = {.affinities = given->affinities, .never_spins = given->never_spins};
    env->has_global_threads = true;
    env->global_threads = given->threads;
    env->flushes_denormals = given->flushes_denormals;
    env->thread_functions = given->thread_functions;
    ORT_TRY(with_code(ORT_FAIL, from_engine(ort_choose_threads(&settings, &env->global_threads))));
    return create_workers(&settings, env->global_threads, &env->thread_functions, &env->workers);
}

OrtStatus *ort_CreateThreadingOptions(OrtThreadingOptions **out) {
    GIVEN(out);
    ORT_NEED(*out = calloc(1, sizeof **out));
    return NULL;
}

void ort_ReleaseThreadingOptions(OrtThreadingOptions *options) {
    if (options)
        free(options->affinities);
    free(options);
}

OrtStatus *ort_SetGlobalIntraOpNumThreads(OrtThreadingOptions *options, int threads) {
    GIVEN(options);
    options->threads = threads;
    return NULL;
}

OrtStatus *ort_SetGlobalSpinControl(OrtThreadingOptions *options, int spins) {
    GIVEN(options);
    if (spins != 0 && spins != 1)
        return BAD_ARGUMENT("whether threads may spin is 0 or 1, not %d", spins);
    options->never_spins = !spins;
    return NULL;
}

OrtStatus *ort_SetGlobalDenormalAsZero(OrtThreadingOptions *options) {
    GIVEN(options);
    options->flushes_denormals = true;
    return NULL;
}

OrtStatus *ort_SetGlobalIntraOpThreadAffinity(OrtThreadingOptions *options, const char *text) {
    enum { LONGEST = 4096 };
    GIVEN(options && text);
    if (!*text || strlen(text) > LONGEST)
        return BAD_ARGUMENT("a list of thread affinities has 1 to %d bytes", LONGEST);
    return replace_text(&options->affinities, text);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it defines functions
#define SETTERS(Name, Type, field)                                                                 \
    OrtStatus *ort_SetGlobalCustom##Name(OrtThreadingOptions *options, Type given) {               \
        GIVEN(options);                                                                            \
        options->thread_functions.field = given;                                                   \
        return NULL;                                                                               \
    }                                                                                              \
    OrtStatus *ort_SessionOptionsSetCustom##Name(OrtSessionOptions *options, Type given) {         \
        GIVEN(options);                                                                            \
        options->thread_functions.field = given;                                                   \
        return NULL;                                                                               \
    }
// NOLINTEND(bugprone-macro-parentheses)

SETTERS(CreateThreadFn, OrtCustomCreateThreadFn, create)
SETTERS(JoinThreadFn, OrtCustomJoinThreadFn, join)
SETTERS(ThreadCreationOptions, void *, context)

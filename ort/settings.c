/* What a session's entries and the environment's variables ask for, and the threads that follow. */
#include "base/ort_keys.h"
#include "base/thread_pool.h"
#include "ort/profile.h"
#include "ort/session.h"

#include <string.h>

static linnet_property entry_at(const OrtKeyValuePairs *config, size_t index) {
    return (linnet_property){config->keys[index], config->values[index]};
}

static OrtStatus *choose_thread_count(OrtSession *session) {
    const OrtSessionOptions *given = session->options;
    session->threads = given->uses_global_threads ? session->env->global_threads : given->threads;
    return given->uses_global_threads
               ? NULL
               : with_code(ORT_FAIL,
                           from_engine(ort_choose_threads(&session->settings, &session->threads)));
}

OrtStatus *session_read_settings(OrtSession *session) {
    const OrtKeyValuePairs *config = &session->options->config;
    for (size_t i = 0; i < config->count; i++)
        ORT_TRY(from_engine(ort_settings_read(&session->settings, entry_at(config, i))));
    /* Appending a plugin changes the entries, so their texts are not borrowed. */
    const char **texts[] = {&session->settings.data_folder, &session->settings.affinities};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        ORT_NEED(!*texts[i] || (*texts[i] = region_text(&session->memory, *texts[i])));
    return choose_thread_count(session);
}

OrtStatus *session_follow_model(OrtSession *session, const linnet_info *model) {
    bool wanted, profiles = false;
    ORT_TRY(with_code(ORT_FAIL, from_engine(ort_wants_model_config(&wanted))));
    if (!wanted)
        return NULL;
    ORT_TRY(with_code(ORT_FAIL, from_engine(ort_read_model_config(model, &session->options->threads,
                                                                  &profiles))));
    if (profiles && !session->profile)
        ORT_TRY(profile_start("onnxruntime_profile_", &session->logger, &session->profile));
    return choose_thread_count(session);
}

static OrtStatus *review_entries(const OrtSession *session, const ort_review *review,
                                 ort_key_scope scope, const OrtKeyValuePairs *config) {
    for (size_t i = 0; i < config->count; i++) {
        ort_note note;
        ORT_TRY(from_engine(ort_review_entry(review, scope, entry_at(config, i), &note)));
        if (*note.text)
            logger_say(&session->logger,
                       note.is_warning ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO, "%s",
                       note.text);
    }
    return NULL;
}

OrtStatus *session_review_run(const OrtSession *session, const OrtRunOptions *options) {
    return review_entries(session, &(ort_review){0}, ORT_KEYS_OF_RUN, &options->config);
}

OrtStatus *session_review_entries(OrtSession *session, const linnet_info *model,
                                  const linnet_options *options) {
    bool has_device = options->policy != LINNET_POLICY_DEFAULT;
    for (const addition *a = session->options->additions; a; a = a->next)
        has_device |= a->kind == ADDED_DEVICE && strcmp(a->name, "cpu") != 0;
    ort_review review = {model, has_device, session->options->optimized_path != NULL};
    return review_entries(session, &review, ORT_KEYS_OF_SESSION, &session->options->config);
}

OrtStatus *session_choose_threads(OrtSession *session, linnet_options *options) {
    const OrtEnv *env = session->env;
    bool is_global = session->options->uses_global_threads;
    if (is_global && !env->has_global_threads)
        return fail(
            ORT_RUNTIME_EXCEPTION,
            "DisablePerSessionThreads needs an environment that was made with global thread pools");
    if (is_global)
        session->workers = thread_pool_retain(env->workers);
    else
        ORT_TRY(create_workers(&session->settings, session->threads,
                               &session->options->thread_functions, &session->workers));
    options->threads = session->threads;
    options->workers = session->workers;
    options->shares_threads = is_global;
    options->flush_denormals =
        session->settings.flushes_denormals || (is_global && env->flushes_denormals);
    return NULL;
}

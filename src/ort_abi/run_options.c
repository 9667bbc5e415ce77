#include "ort_abi/options.h"
#include "ort_abi/paths.h"

#include <stdlib.h>

OrtStatus *ort_CreateRunOptions(OrtRunOptions **out) {
    GIVEN(out);
    OrtRunOptions *options = calloc(1, sizeof *options);
    ORT_NEED(options);
    options->log_level = -1;
    OrtStatus *status = from_engine(linnet_stop_create(&options->stop));
    if (status)
        free(options);
    else
        *out = options;
    return status;
}

void ort_ReleaseRunOptions(OrtRunOptions *options) {
    if (!options)
        return;
    linnet_stop_release(options->stop);
    for (size_t i = 0; i < options->adapter_count; i++)
        ort_ReleaseLoraAdapter(options->adapters[i]);
    free(options->adapters);
    key_values_free(&options->config);
    free(options->tag);
    free(options->profile_prefix);
    free(options);
}

OrtStatus *ort_RunOptionsSetTerminate(OrtRunOptions *options) {
    GIVEN(options);
    linnet_stop_request(options->stop);
    return NULL;
}

OrtStatus *ort_RunOptionsUnsetTerminate(OrtRunOptions *options) {
    GIVEN(options);
    linnet_stop_clear(options->stop);
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunLogVerbosityLevel(OrtRunOptions *options, int level) {
    GIVEN(options);
    options->log_verbosity = level;
    return NULL;
}

OrtStatus *ort_RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions *options, int *out) {
    GIVEN(options && out);
    *out = options->log_verbosity;
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunLogSeverityLevel(OrtRunOptions *options, int level) {
    GIVEN(options);
    options->log_level = level;
    return NULL;
}

OrtStatus *ort_RunOptionsGetRunLogSeverityLevel(const OrtRunOptions *options, int *out) {
    GIVEN(options && out);
    *out = options->log_level;
    return NULL;
}

OrtStatus *ort_RunOptionsSetRunTag(OrtRunOptions *options, const char *tag) {
    GIVEN(options);
    return tag ? replace_text(&options->tag, tag) : NULL;
}

OrtStatus *ort_RunOptionsGetRunTag(const OrtRunOptions *options, const char **out) {
    GIVEN(options && out);
    *out = options->tag ? options->tag : "";
    return NULL;
}

OrtStatus *ort_AddRunConfigEntry(OrtRunOptions *options, const char *key, const char *value) {
    GIVEN(options);
    return config_add(&options->config, key, value);
}

const char *ort_GetRunConfigEntry(const OrtRunOptions *options, const char *key) {
    return options && key ? key_values_get(&options->config, key) : NULL;
}

OrtStatus *ort_RunOptionsEnableProfiling(OrtRunOptions *options, const ORTCHAR_T *native_prefix) {
    GIVEN(options && native_prefix);
    UTF8_PATH(prefix, native_prefix);
    return replace_text(&options->profile_prefix, prefix);
}

OrtStatus *ort_RunOptionsDisableProfiling(OrtRunOptions *options) {
    GIVEN(options);
    return replace_text(&options->profile_prefix, NULL);
}

void ort_RunOptionsSetSyncStream(OrtRunOptions *options, OrtSyncStream *stream) {
    if (options)
        options->stream = stream;
}

/* What the Python package uses of libonnxruntime's code, in the terms of Linnet's own API: custom
 * operators, plugins, saving, profiles and the log. Only liblinnet_ort has these functions, and
 * they are no public interface. This header is for both languages. */
#ifndef LINNET_ORT_PYTHON_BRIDGE_H
#define LINNET_ORT_PYTHON_BRIDGE_H

#include <linnet/save.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t count;
    const char *const *keys, *const *values;
} linnet_ort_pairs;

/* The OrtErrorCode of a status that ONNX Runtime's side has just made on this thread, or else 0. */
LINNET_API int linnet_ort_code(const linnet_status *status);

/* Random nodes without a seed repeat their results in the sessions that are made from now on. */
LINNET_API void linnet_ort_set_seed(uint64_t seed);

/* ---- The log. Levels are OrtLoggingLevel. ---- */

/* Called on any thread. If it returns false, the message goes to the standard error stream. */
typedef bool linnet_ort_log_sink(int level, const char *category, const char *id,
                                 const char *location, const char *message);
/* `sink` may be null. */
LINNET_API void linnet_ort_set_log_sink(linnet_ort_log_sink *sink);

/* ---- Libraries of custom operators ---- */

typedef struct linnet_ort_library linnet_ort_library;

/* The library may read `config`, the session's entries. It must outlive its sessions. */
LINNET_API linnet_status *linnet_ort_library_open(const char *path, linnet_ort_pairs config,
                                                  linnet_ort_library **out);
LINNET_API void linnet_ort_library_release(linnet_ort_library *library);

/* ---- Plugins. What describes one is valid as long as its handle. ---- */

typedef struct {
    int type;
    uint32_t vendor_id, device_id;
    const char *vendor;
    linnet_ort_pairs metadata;
} linnet_ort_hardware;

typedef struct {
    const char *name; /* "" for no memory */
    int allocator_type, device_id, use, memory_type;
    uint32_t vendor;
} linnet_ort_memory;

typedef struct {
    const char *engine_name, *name, *vendor;
    linnet_ort_pairs metadata, options;
    linnet_ort_hardware hardware;
    linnet_ort_memory memories[2]; /* the device's own, and that which the host can reach */
    const struct OrtEpDevice *inner;
} linnet_ort_device;

typedef struct linnet_ort_plugin linnet_ort_plugin;

/* linnet_env_register_provider, for a plugin that is told its name. For a provider of Linnet's own,
 * `plugin` is set to null. An empty name is for a plugin that was found installed: its file gives
 * the name, and it comes behind Linnet's own providers. */
LINNET_API linnet_status *linnet_ort_register(linnet_env *env, const char *path, const char *name,
                                              int log_level, linnet_provider_handle **handle,
                                              const linnet_ort_plugin **plugin);
/* These two are false after the last one. The CPU is the last hardware. */
LINNET_API bool linnet_ort_plugin_device(const linnet_ort_plugin *plugin, size_t index,
                                         linnet_ort_device *out);
LINNET_API bool linnet_ort_hardware_at(size_t index, linnet_ort_hardware *out);
/* Gives an OrtCompiledModelCompatibility. */
LINNET_API linnet_status *linnet_ort_compatibility(const struct OrtEpDevice *const *devices,
                                                   size_t count, const char *info, int *out);

/* ---- Sessions ---- */

typedef struct {
    const char *path; /* of the model; null for one in memory */
    linnet_ort_pairs config;
    size_t library_count;
    const linnet_ort_library *const *libraries;
    bool has_plugins; /* whether linnet_ort_register added any to the environment */
    int log_level;
    const char *log_id;
    const char *optimized_path; /* may be null */
    /* Null, or as through OrtCompileApi. Only the callbacks and their context are read. */
    const linnet_save_options *compile;
    uint32_t compile_flags;
    size_t least_external;
} linnet_ort_request;

/* What a session's custom operators and plugins call. It is released after the session. */
typedef struct linnet_ort_host linnet_ort_host;

/* linnet_session_create, with all that the request adds. */
LINNET_API linnet_status *linnet_ort_session_create(const linnet_model *model,
                                                    linnet_options options,
                                                    const linnet_ort_request *request,
                                                    linnet_session **session,
                                                    linnet_ort_host **host);
LINNET_API void linnet_ort_host_release(linnet_ort_host *host);
/* Every run of a session with plugins is made through this, which tells them of it. */
LINNET_API linnet_status *linnet_ort_run(linnet_ort_pairs config, linnet_status *(*run)(void *),
                                         void *context);
/* `host` may be null. */
LINNET_API linnet_status *linnet_ort_set_dynamic_options(linnet_ort_host *host,
                                                         linnet_ort_pairs options);

/* ---- Profiles: see ort/profile.h ---- */

typedef struct profile linnet_ort_profile;

LINNET_API linnet_status *linnet_ort_profile_start(const char *prefix, linnet_ort_profile **out);
LINNET_API void linnet_ort_profile_step(void *profile, const linnet_step *step);
LINNET_API void linnet_ort_profile_span(linnet_ort_profile *profile, const char *name,
                                        double seconds);
LINNET_API uint64_t linnet_ort_profile_start_ns(const linnet_ort_profile *profile);
LINNET_API linnet_status *linnet_ort_profile_end(linnet_ort_profile *profile, const char **path);
LINNET_API void linnet_ort_profile_release(linnet_ort_profile *profile);

#ifdef __cplusplus
}
#endif

#endif

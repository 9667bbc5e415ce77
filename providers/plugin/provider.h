/* Hosts one of ONNX Runtime's plugin execution providers as a linnet_provider.
 *
 * Linnet loads the host as a module: see module.c. libonnxruntime links it in and calls this
 * header, because its callers and its plugins pass the same objects to each other. */
#ifndef LINNET_PLUGIN_PROVIDER_H
#define LINNET_PLUGIN_PROVIDER_H

#include "ort_abi/kernel.h"
#include "ort_abi/options.h"

typedef struct {
    char text[64];
} provider_name;

/* The text in the letters that a provider's name may have. */
provider_name provider_name_of(const char *text, size_t length);
/* libonnxruntime_providers_qnn.so gives "qnn". */
provider_name provider_name_of_file(const char *path);

/* Loads a plugin, which is told that it is `name`. The engine knows it as `engine_name`, and takes
 * over the reference along with the library's `provider`. With no name, the file gives one in ONNX
 * Runtime's form, such as QNNExecutionProvider. One that is still loaded under the name is shared,
 * and keeps its `engine_name`. */
OrtStatus *plugin_open(const char *path, const char *name, const char *engine_name,
                       const OrtLogger *logger, ep_library **out);

/* ---- Sessions that were made through ONNX Runtime's ABI ---- */

/* As a session's `provider_context`, it gives plugins that session's options, logger and services.
 * It borrows them, and is destroyed after the linnet_session. Any thread may use it. */
typedef struct plugin_session plugin_session;

OrtStatus *plugin_session_create(const OrtSessionOptions *options, const OrtLogger *logger,
                                 kernel_services *services, plugin_session **out);

/* These accept null, as a session without plugins. */
void plugin_session_destroy(plugin_session *session);
/* The device of each OrtEp that was made for it, and null after the last. */
const OrtEpDevice *plugin_session_device(plugin_session *session, size_t index);
/* Whether a plugin gave an EPContext node to save. */
bool plugin_session_has_contexts(const plugin_session *session);
OrtStatus *plugin_session_set_options(plugin_session *session, const char *const *keys,
                                      const char *const *values, size_t count);

/* Surrounds one run of such a session, on its thread, so that a plugin gets one OnRunStart and one
 * OnRunEnd however many parts it has. The fields are the host's. */
typedef struct plugin_run {
    struct plugin_run *outer;
    const OrtRunOptions *options;
    size_t count;
    struct plugin_instance *begun[MOST_FACTORIES * MOST_DEVICES];
} plugin_run;

/* `options` may be null. */
void plugin_run_begin(plugin_run *run, const OrtRunOptions *options);
/* Takes over the run's status, and gives the first failure. */
OrtStatus *plugin_run_end(plugin_run *run, OrtStatus *status);

#endif

/* Where the rest of this library calls the plugin host. Each object has a `plugins` field for it,
 * which starts null. The release hooks are called even if the others failed or never ran. */
#ifndef LINNET_ORT_HOOKS_H
#define LINNET_ORT_HOOKS_H

#include "ort/session.h"

/* After the engine's environment is made, and before it is released. */
OrtStatus *plugins_start(OrtEnv *env);
void plugins_stop(OrtEnv *env);
/* The engine's name for the plugin's device that has this memory. False if there is none. */
bool plugins_find_memory(OrtEnv *env, const OrtMemoryInfo *info, char *device_name, size_t room);

OrtStatus *plugins_copy_options(OrtSessionOptions *to, const OrtSessionOptions *from);
void plugins_release_options(OrtSessionOptions *options);
/* SessionOptionsAppendExecutionProvider, for a name that is neither the CPU's nor CUDA's. */
OrtStatus *plugins_append(OrtSessionOptions *options, const char *name,
                          const OrtKeyValuePairs *settings);

/* Before the model is loaded. The session has its `env`, `options`, `logger` and `path`. */
OrtStatus *plugins_before_load(OrtSession *session, linnet_load_options *load);
/* Makes `session->engine`, with linnet_session_create or as it sees fit. `options` has the appended
 * devices, and may be changed. */
OrtStatus *plugins_create_session(OrtSession *session, const linnet_model *model,
                                  linnet_options *options);
/* After `session->engine` is released. */
void plugins_release_session(OrtSession *session);
/* Takes the place of linnet_session_run_with if `session->plugins` is set. `given` may be null. */
OrtStatus *plugins_run(OrtSession *session, const OrtRunOptions *given,
                       const linnet_run_options *options, linnet_tensor *const *inputs,
                       size_t input_count, linnet_tensor **outputs, size_t output_count);

#endif

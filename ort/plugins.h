/* Where the rest of this library calls the plugin host. Each object has a `plugins` field for it,
 * which starts null. The release hooks are called even if the others failed or never ran. */
#ifndef LINNET_ORT_PLUGINS_H
#define LINNET_ORT_PLUGINS_H

#include "ort/session.h"

/* After the engine's environment is made, and before it is released. */
OrtStatus *plugins_start(OrtEnv *env);
void plugins_stop(OrtEnv *env);
/* A new allocator of the plugin that has this memory, or null if none has it. */
OrtStatus *plugins_make_allocator(OrtEnv *env, const OrtMemoryInfo *info, linnet_allocator **out);

OrtStatus *plugins_copy_options(OrtSessionOptions *to, const OrtSessionOptions *from);
void plugins_release_options(OrtSessionOptions *options);
/* Whether `name` is the stem, or the stem and "ExecutionProvider". */
bool names_provider(const char *name, const char *stem);
/* SessionOptionsAppendExecutionProvider, for a name that is neither the CPU's nor CUDA's. */
OrtStatus *plugins_append(OrtSessionOptions *options, const char *name,
                          const OrtKeyValuePairs *settings);

/* Appends the devices that the session's policy picks, or sets the engine's policy. */
OrtStatus *plugins_follow_policy(OrtSession *session, const linnet_info *model,
                                 linnet_options *options);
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

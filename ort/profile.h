/* Writes what a session does as a Chrome trace, under the names that ONNX Runtime gives events. */
#ifndef LINNET_ORT_PROFILE_H
#define LINNET_ORT_PROFILE_H

#include "ort_abi/logger.h"
#include "platform/clock.h"

typedef struct profile profile;

/* The file is named by the prefix and the time. If it cannot be made, that is only logged. */
OrtStatus *profile_start(const char *prefix, const OrtLogger *logger, profile **out);

/* These accept null. */
/* Closes the file. Gives its name the first time, and then "". */
OrtStatus *profile_end(profile *p, const char **path);
uint64_t profile_start_ns(const profile *p); /* since 1970 */
bool profile_is_open(profile *p);
/* An event from `start`, by os_seconds, until now. */
void profile_span(profile *p, const char *name, double start);
void profile_destroy(profile *p);

/* For linnet_run_options, with a profile as the context. */
void profile_step(void *context, const linnet_step *step);

#endif

/* Events in Chrome's trace format, which Perfetto opens. Each is an item of an array that the
 * caller has opened. Times are in nanoseconds. */
#ifndef LINNET_BASE_TRACE_H
#define LINNET_BASE_TRACE_H

#include "base/json.h"

#include <linnet/linnet.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    int64_t process, thread;
} trace_track;

/* These two leave the event's "args" open for the caller to fill, until trace_end. */
void trace_begin_span(json *j, trace_track track, const char *category, const char *name,
                      int64_t start, int64_t duration);
void trace_begin_counter(json *j, trace_track track, const char *name, int64_t time);
void trace_end(json *j);

/* `what` is "process_name" or "thread_name". */
void trace_name(json *j, trace_track track, const char *what, const char *name);

/* A step, with the name and the fields that readers of ONNX Runtime's profiles look for. */
void trace_node(json *j, trace_track track, const linnet_step *step, int64_t start,
                int64_t duration);

#ifdef __cplusplus
}
#endif

#endif

#include "base/trace.h"

#include <string.h>

static void open_event(json *j, trace_track track, const char *phase, const char *name,
                       const char *suffix) {
    json_open(j, NULL, '{');
    json_text(j, "ph", phase);
    json_joined(j, "name", name, suffix);
    json_whole(j, "pid", track.process);
    json_whole(j, "tid", track.thread);
}

/* The format counts in microseconds. */
static void put_span(json *j, const char *category, int64_t start, int64_t duration) {
    json_text(j, "cat", category);
    json_thousandths(j, "ts", start);
    json_thousandths(j, "dur", duration);
    json_open(j, "args", '{');
}

void trace_begin_span(json *j, trace_track track, const char *category, const char *name,
                      int64_t start, int64_t duration) {
    open_event(j, track, "X", name, "");
    put_span(j, category, start, duration);
}

void trace_begin_counter(json *j, trace_track track, const char *name, int64_t time) {
    open_event(j, track, "C", name, "");
    json_thousandths(j, "ts", time);
    json_open(j, "args", '{');
}

void trace_end(json *j) {
    json_close(j, '}');
    json_close(j, '}');
}

void trace_name(json *j, trace_track track, const char *what, const char *name) {
    open_event(j, track, "M", what, "");
    json_open(j, "args", '{');
    json_text(j, "name", name);
    trace_end(j);
}

/* Readers know the CPU and CUDA by ONNX Runtime's names. */
static const char *provider_of(const char *device) {
    return strncmp(device, "cuda:", strlen("cuda:")) == 0 ? "CUDAExecutionProvider"
           : strcmp(device, "cpu") == 0                   ? "CPUExecutionProvider"
                                                          : device;
}

void trace_node(json *j, trace_track track, const linnet_step *step, int64_t start,
                int64_t duration) {
    open_event(j, track, "X", step->name, "_kernel_time");
    put_span(j, "Node", start, duration);
    json_text(j, "op_name", step->kernel);
    json_text(j, "provider", provider_of(step->device));
    json_open(j, "output_shape", '[');
    for (size_t axis = 0; axis < step->rank; axis++)
        json_whole(j, NULL, step->dims[axis]);
    json_close(j, ']');
    trace_end(j);
}

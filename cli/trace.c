/* A profile in Chrome's trace event format, which Perfetto opens. */
#include "profile.h"

#include "base/trace.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RUNS = 10, DIGITS = 15 };

static const trace_track RUN_TRACK = {1, 1};

typedef struct {
    json j;
    double origin;
    const char **devices; /* each has a track */
    size_t device_count;
    int64_t busy_until;
} trace;

/* Rounded to eighths of a microsecond, which add up exactly in a viewer's floating point. A viewer
 * drops events that overlap by a rounding error. */
static int64_t nanoseconds(double seconds) {
    return 125 * llround(8e6 * seconds);
}

static trace_track track_of(trace *t, const char *device) {
    size_t at = 0;
    while (at < t->device_count && strcmp(t->devices[at], device) != 0)
        at++;
    trace_track track = {RUN_TRACK.process, RUN_TRACK.thread + 1 + (int64_t)at};
    if (at == t->device_count) {
        t->devices = grow(t->devices, t->device_count, sizeof *t->devices);
        t->devices[t->device_count++] = device;
        trace_name(&t->j, track, "thread_name", device);
    }
    return track;
}

/* A device may report its steps all at once, and those are then laid end to end. */
static int64_t start_of(const trace *t, timing when) {
    return max_int(nanoseconds(when.end - when.seconds - t->origin), t->busy_until);
}

static void put_step(trace *t, const profiled_step *s, timing when) {
    int64_t start = start_of(t, when);
    t->busy_until = start + nanoseconds(when.seconds);
    json *j = &t->j;
    trace_track track = track_of(t, s->device);
    trace_begin_span(j, track, "step", s->kernel, start, t->busy_until - start);
    json_text(j, "node", s->name);
    json_text(j, "shape", s->shape);
    json_real(j, "flops", s->flops, DIGITS);
    trace_end(j);
    trace_begin_counter(j, track, "bytes in use", start);
    json_size(j, s->device, s->bytes_in_use);
    trace_end(j);
}

static void put_run(trace *t, const profile *p, size_t run) {
    int64_t start = t->busy_until = start_of(t, p->runs[run]);
    for (size_t i = 0; i < p->count; i++)
        if (p->timings[run * p->count + i].end > 0)
            put_step(t, &p->steps[i], p->timings[run * p->count + i]);
    t->busy_until = max_int(t->busy_until, nanoseconds(p->runs[run].end - t->origin));
    trace_begin_span(&t->j, RUN_TRACK, "run", "run", start, t->busy_until - start);
    trace_end(&t->j);
}

static void put_trace(FILE *file, const char *model, const profile *p) {
    size_t first = p->run_count - min_size(p->run_count, MOST_RUNS);
    trace t = {{file, JSON_COMPACT}, p->runs[first].end - p->runs[first].seconds};
    json_open(&t.j, NULL, '{');
    json_open(&t.j, "traceEvents", '[');
    trace_name(&t.j, RUN_TRACK, "process_name", model);
    trace_name(&t.j, RUN_TRACK, "thread_name", "runs");
    for (size_t run = first; run < p->run_count; run++)
        put_run(&t, p, run);
    json_close(&t.j, ']');
    json_close(&t.j, '}');
    free(t.devices);
}

bool write_trace(const char *path, const char *model, const profile *p) {
    new_file f;
    bool written = begin_file(path, &f);
    if (written)
        put_trace(f.stream, model, p);
    written = written && finish_file(&f) && publish_file(&f);
    close_file(&f);
    return written;
}

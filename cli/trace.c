/* A profile in Chrome's trace event format, which Perfetto opens. */
#include "profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RUNS = 10, RUN_TRACK = 1, DIGITS = 15 };

typedef struct {
    json j;
    double origin;
    const char **devices; /* each has a track */
    size_t device_count;
    double busy_until;
} trace;

/* In eighths, which add up exactly: a viewer drops events that overlap by a rounding error. */
static double microseconds(double seconds) {
    return round(8e6 * seconds) / 8;
}

static void open_event(json *j, const char *phase, const char *name, size_t track) {
    json_open(j, NULL, '{');
    json_text(j, "ph", phase);
    json_text(j, "name", name);
    json_whole(j, "pid", 1);
    json_size(j, "tid", track);
}

static void close_with_arguments(json *j) {
    json_close(j, '}');
    json_close(j, '}');
}

static void put_name(json *j, const char *of, size_t track, const char *name) {
    open_event(j, "M", of, track);
    json_open(j, "args", '{');
    json_text(j, "name", name);
    close_with_arguments(j);
}

static size_t track_of(trace *t, const char *device) {
    size_t at = 0;
    while (at < t->device_count && strcmp(t->devices[at], device) != 0)
        at++;
    if (at == t->device_count) {
        t->devices = grow(t->devices, t->device_count, sizeof *t->devices);
        t->devices[t->device_count++] = device;
        put_name(&t->j, "thread_name", RUN_TRACK + 1 + at, device);
    }
    return RUN_TRACK + 1 + at;
}

static void put_step(trace *t, const profiled_step *s, span when) {
    /* A device may tell of its steps all at once, and those are then laid end to end. */
    double start = fmax(microseconds(when.end - when.seconds - t->origin), t->busy_until);
    t->busy_until = start + microseconds(when.seconds);
    json *j = &t->j;
    size_t track = track_of(t, s->device);
    open_event(j, "X", s->kernel, track);
    json_text(j, "cat", "step");
    json_real(j, "ts", start, DIGITS);
    json_real(j, "dur", t->busy_until - start, DIGITS);
    json_open(j, "args", '{');
    json_text(j, "node", s->name);
    json_text(j, "shape", s->shape);
    json_real(j, "flops", s->flops, DIGITS);
    close_with_arguments(j);
    open_event(j, "C", "bytes in use", track);
    json_real(j, "ts", start, DIGITS);
    json_open(j, "args", '{');
    json_size(j, s->device, s->bytes_in_use);
    close_with_arguments(j);
}

static void put_run(trace *t, const profile *p, size_t run) {
    span whole = p->runs[run];
    double start = t->busy_until =
        fmax(microseconds(whole.end - whole.seconds - t->origin), t->busy_until);
    for (size_t i = 0; i < p->count; i++)
        if (p->spans[run * p->count + i].end > 0)
            put_step(t, &p->steps[i], p->spans[run * p->count + i]);
    t->busy_until = fmax(t->busy_until, microseconds(whole.end - t->origin));
    open_event(&t->j, "X", "run", RUN_TRACK);
    json_text(&t->j, "cat", "run");
    json_real(&t->j, "ts", start, DIGITS);
    json_real(&t->j, "dur", t->busy_until - start, DIGITS);
    json_close(&t->j, '}');
}

static void put_trace(FILE *file, const char *model, const profile *p) {
    size_t first = p->run_count - min_size(p->run_count, MOST_RUNS);
    trace t = {{file, .compact = true}, p->runs[first].end - p->runs[first].seconds};
    json_open(&t.j, NULL, '{');
    json_open(&t.j, "traceEvents", '[');
    put_name(&t.j, "process_name", RUN_TRACK, model);
    put_name(&t.j, "thread_name", RUN_TRACK, "runs");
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

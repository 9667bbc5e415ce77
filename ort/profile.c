#include "ort/profile.h"

#include "base/lock.h"
#include "base/trace.h"
#include "ort/session.h"
#include "platform/clock.h"
#include "platform/files.h"
#include "platform/locks.h"
#include "platform/process.h"
#include "platform/threads.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* ONNX Runtime's limit, which keeps a forgotten profile from filling the disk. */
enum { MOST_EVENTS = 1000000, MOST_NAMES = 1000 };

struct profile {
    os_mutex lock;
    json trace; /* its file is null once the profile has ended */
    size_t event_count;
    double start;
    uint64_t start_ns; /* since 1970 */
    char path[];
};

/* Sessions that start in the same millisecond take the following ones for their names. */
static void open_file(profile *p, const char *prefix, size_t room) {
    errno = EEXIST;
    for (uint64_t i = 0, ms = p->start_ns / 1000000;
         !p->trace.file && errno == EEXIST && i < MOST_NAMES; i++, ms++) {
        struct tm local = os_local_time((time_t)(ms / 1000));
        char date[32];
        strftime(date, sizeof date, "%Y-%m-%d_%H-%M-%S", &local);
        snprintf(p->path, room, "%s_%s_%03d.json", prefix, date, (int)(ms % 1000));
        p->trace.file = os_open_stream(p->path, "wx");
    }
}

OrtStatus *profile_start(const char *prefix, const OrtLogger *logger, profile **out) {
    size_t room = strlen(prefix) + 64;
    profile *p = *out = calloc(1, sizeof *p + room);
    ORT_NEED(p);
    os_mutex_init(&p->lock);
    p->start = os_seconds();
    p->start_ns = (uint64_t)os_wall_time();
    open_file(p, prefix, room);
    if (p->trace.file) {
        p->trace.layout = JSON_LINES;
        json_open(&p->trace, NULL, '[');
        return NULL;
    }
    logger_say(logger, ORT_LOGGING_LEVEL_ERROR, "cannot write the profile %s: %s", p->path,
               strerror(errno));
    *p->path = '\0';
    return NULL;
}

bool profile_is_open(profile *p) {
    if (!p)
        return false;
    lock_take(&p->lock);
    bool is_open = p->trace.file;
    lock_drop(&p->lock);
    return is_open;
}

/* Where and when an event happened. */
typedef struct {
    trace_track track;
    int64_t start, duration;
} event;

/* For an event that ends now. False if the profile takes no more. Under the lock. */
static bool next_event(profile *p, double seconds, event *e) {
    if (!p->trace.file || p->event_count == MOST_EVENTS)
        return false;
    p->event_count++;
    /* ONNX Runtime's times are whole microseconds. Its reader divides by their sum. */
    *e = (event){{os_process_id(), os_thread_id()},
                 1000 * (int64_t)((os_seconds() - seconds - p->start) * 1e6),
                 1000 * max_int((int64_t)(seconds * 1e6 + 0.5), 1)};
    return true;
}

void profile_span(profile *p, const char *name, double start) {
    if (!p)
        return;
    event e;
    lock_take(&p->lock);
    if (next_event(p, os_seconds() - start, &e)) {
        trace_begin_span(&p->trace, e.track, "Session", name, e.start, e.duration);
        trace_end(&p->trace);
    }
    /* A child of fork would write what is still buffered a second time. */
    if (p->trace.file)
        fflush(p->trace.file);
    lock_drop(&p->lock);
}

void profile_step(void *context, const linnet_step *step) {
    profile *p = context;
    event e;
    lock_take(&p->lock);
    if (next_event(p, step->seconds, &e))
        trace_node(&p->trace, e.track, step, e.start, e.duration);
    lock_drop(&p->lock);
}

OrtStatus *profile_end(profile *p, const char **path) {
    *path = "";
    if (!p)
        return NULL;
    lock_take(&p->lock);
    json trace = p->trace;
    p->trace.file = NULL;
    lock_drop(&p->lock);
    if (!trace.file)
        return NULL;
    *path = p->path;
    json_close(&trace, ']');
    bool is_whole = !ferror(trace.file);
    return fclose(trace.file) == 0 && is_whole
               ? NULL
               : fail(ORT_FAIL, "cannot write the profile %s", p->path);
}

uint64_t profile_start_ns(const profile *p) {
    return p ? p->start_ns : 0;
}

void profile_destroy(profile *p) {
    if (!p)
        return;
    const char *path;
    ort_ReleaseStatus(profile_end(p, &path));
    os_mutex_destroy(&p->lock);
    free(p);
}

OrtStatus *ort_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out) {
    GIVEN(session && allocator && out);
    const char *path;
    ORT_TRY(profile_end(session->profile, &path));
    return give_text(allocator, path, out);
}

OrtStatus *ort_SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *out) {
    GIVEN(session && out);
    *out = profile_start_ns(session->profile);
    return NULL;
}

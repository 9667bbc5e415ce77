#include "ort/profile.h"

#include "base/lock.h"
#include "base/os.h"
#include "ort/session.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* ONNX Runtime's limit, which keeps a forgotten profile from filling the disk. */
enum { MOST_EVENTS = 1000000, MOST_NAMES = 1000 };

struct profile {
    pthread_mutex_t lock;
    FILE *file; /* null once it has ended */
    size_t event_count;
    double start;
    uint64_t start_ns; /* since 1970 */
    char path[];
};

/* Sessions that start in the same millisecond take the following ones for their names. */
static void open_file(profile *p, const char *prefix, size_t room) {
    errno = EEXIST;
    for (uint64_t i = 0, ms = p->start_ns / 1000000; !p->file && errno == EEXIST && i < MOST_NAMES;
         i++, ms++) {
        struct tm local = {0};
        char date[32];
        localtime_r(&(time_t){(time_t)(ms / 1000)}, &local);
        strftime(date, sizeof date, "%Y-%m-%d_%H-%M-%S", &local);
        snprintf(p->path, room, "%s_%s_%03d.json", prefix, date, (int)(ms % 1000));
        p->file = fopen(p->path, "wxe");
    }
}

OrtStatus *profile_start(const char *prefix, const OrtLogger *logger, profile **out) {
    size_t room = strlen(prefix) + 64;
    profile *p = *out = calloc(1, sizeof *p + room);
    ORT_NEED(p);
    pthread_mutex_init(&p->lock, NULL);
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    p->start = os_seconds();
    p->start_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    open_file(p, prefix, room);
    if (p->file) {
        fputs("[", p->file);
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
    bool is_open = p->file;
    lock_drop(&p->lock);
    return is_open;
}

static void write_escaped(FILE *file, const char *text) {
    for (size_t length; *text; text += max_size(length, 1)) {
        length = text_printable_length(text);
        if (!length || *text == '"' || *text == '\\')
            fprintf(file, "\\u%04x", (unsigned char)*text);
        else
            fwrite(text, 1, length, file);
    }
}

/* Writes an event as far as its arguments, unless there is to be none. Under the lock. */
static bool begin_event(profile *p, const char *category, const char *name, const char *suffix,
                        double seconds) {
    if (!p->file || p->event_count == MOST_EVENTS)
        return false;
    /* Whole numbers, so that the locale's decimal point plays no part. */
    fprintf(p->file,
            "%s\n{\"cat\": \"%s\", \"pid\": %d, \"tid\": %d, \"dur\": %" PRId64 ", \"ts\": %" PRId64
            ", \"ph\": \"X\", \"name\": \"",
            p->event_count++ ? "," : "", category, getpid(), gettid(),
            (int64_t)(seconds * 1e6 + 0.5), (int64_t)((os_seconds() - seconds - p->start) * 1e6));
    write_escaped(p->file, name);
    fprintf(p->file, "%s\", \"args\": {", suffix);
    return true;
}

void profile_span(profile *p, const char *name, double start) {
    if (!p)
        return;
    lock_take(&p->lock);
    if (begin_event(p, "Session", name, "", os_seconds() - start))
        fputs("}}", p->file);
    lock_drop(&p->lock);
}

void profile_step(void *context, const linnet_step *step) {
    profile *p = context;
    lock_take(&p->lock);
    if (begin_event(p, "Node", step->name, "_kernel_time", step->seconds)) {
        fputs("\"op_name\": \"", p->file);
        write_escaped(p->file, step->kernel);
        fputs("\", \"provider\": \"Linnet\", \"output_shape\": [", p->file);
        for (size_t axis = 0; axis < step->rank; axis++)
            fprintf(p->file, "%s%" PRId64, axis ? ", " : "", step->dims[axis]);
        fputs("]}}", p->file);
    }
    lock_drop(&p->lock);
}

/* Gives the file's name the first time, and then "". Null if the file is not whole. */
static const char *finish(profile *p) {
    lock_take(&p->lock);
    FILE *file = p->file;
    p->file = NULL;
    lock_drop(&p->lock);
    if (!file)
        return "";
    bool is_whole = fputs("\n]\n", file) >= 0 && !ferror(file);
    return fclose(file) == 0 && is_whole ? p->path : NULL;
}

void profile_destroy(profile *p) {
    if (!p)
        return;
    finish(p);
    pthread_mutex_destroy(&p->lock);
    free(p);
}

OrtStatus *ort_SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **out) {
    GIVEN(session && allocator && out);
    const char *path = session->profile ? finish(session->profile) : "";
    return path ? give_text(allocator, path, out)
                : fail(ORT_FAIL, "cannot write the profile %s", session->profile->path);
}

OrtStatus *ort_SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *out) {
    GIVEN(session && out);
    *out = session->profile ? session->profile->start_ns : 0;
    return NULL;
}

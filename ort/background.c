/* RunAsync: a queue for each session, and threads that start as they are needed. */
#include "base/thread_pool.h"
#include "ort/session.h"
#include "platform/locks.h"
#include "platform/threads.h"

#include <stdlib.h>

typedef struct job {
    struct job *next;
    run_arguments arguments; /* which the caller keeps until the callback */
    RunAsyncCallbackFn done;
    void *context;
} job;

/* The session's lock guards it. */
typedef struct background {
    os_condition changed;
    job *first, *last;
    size_t waiting_jobs, idle_threads, thread_count;
    bool is_closed;
    os_thread threads[MAX_THREADS];
} background;

/* The session that a callback on this thread has released. */
static _Thread_local OrtSession *released_here;

/* Null when the session is closed and no job is left. */
static job *next_job(OrtSession *session) {
    os_mutex_lock(&session->lock);
    background *b = session->background;
    b->idle_threads++;
    while (!b->first && !b->is_closed)
        os_condition_wait(&b->changed, &session->lock);
    b->idle_threads--;
    job *j = b->first;
    if (j) {
        b->first = j->next;
        b->waiting_jobs--;
    }
    os_mutex_unlock(&session->lock);
    return j;
}

static void destroy(OrtSession *session) {
    os_condition_destroy(&session->background->changed);
    free(session->background);
    session->background = NULL;
}

static void *work(void *context) {
    OrtSession *session = context;
    for (job *j; (j = next_job(session)); free(j)) {
        OrtStatus *status = run_by_name(session, &j->arguments);
        j->done(j->context, j->arguments.outputs, status ? 0 : j->arguments.output_count, status);
    }
    if (released_here == session) {
        destroy(session);
        session_drop(session);
    }
    return NULL;
}

/* Under the lock. */
static OrtStatus *enqueue(OrtSession *session, job *j) {
    if (!session->background) {
        ORT_NEED(session->background = calloc(1, sizeof(background)));
        os_condition_init(&session->background->changed);
    }
    background *b = session->background;
    if (b->is_closed)
        return fail(ORT_FAIL, "the session is being released");
    if (b->waiting_jobs >= b->idle_threads &&
        b->thread_count < (size_t)linnet_session_threads(session->engine))
        b->thread_count += os_start_thread(&b->threads[b->thread_count], work, session);
    if (!b->thread_count)
        return fail(ORT_FAIL, "the system refused a thread");
    *(b->first ? &b->last->next : &b->first) = j;
    b->last = j;
    b->waiting_jobs++;
    os_condition_signal(&b->changed);
    return NULL;
}

OrtStatus *ort_RunAsync(OrtSession *session, const OrtRunOptions *options,
                        const char *const *input_names, const OrtValue *const *inputs,
                        size_t input_count, const char *const *output_names, size_t output_count,
                        OrtValue **outputs, RunAsyncCallbackFn done, void *context) {
    GIVEN(session && done);
    ORT_TRY(session_expect_ready(session));
    /* As in ONNX Runtime: a session that was limited to one thread must not start another. */
    if (session->options->threads == 1 && !session->options->uses_global_threads)
        return BAD_ARGUMENT("RunAsync needs a session with more than one thread");
    job *j = malloc(sizeof *j);
    ORT_NEED(j);
    *j = (job){NULL,
               {options, input_names, inputs, input_count, output_names, output_count, outputs},
               done,
               context};
    os_mutex_lock(&session->lock);
    OrtStatus *status = enqueue(session, j);
    os_mutex_unlock(&session->lock);
    if (status)
        free(j);
    return status;
}

bool background_finish(OrtSession *session) {
    os_mutex_lock(&session->lock);
    background *b = session->background;
    if (b) {
        b->is_closed = true;
        os_condition_broadcast(&b->changed);
    }
    os_mutex_unlock(&session->lock);
    bool is_callback = false;
    for (size_t i = 0; b && i < b->thread_count; i++) {
        bool is_self = os_is_current_thread(b->threads[i]);
        (is_self ? os_detach_thread : os_join_thread)(b->threads[i]);
        is_callback |= is_self;
    }
    if (is_callback) {

        released_here = session;
    } else if (b) {
        destroy(session);
    }
    return !is_callback;
}

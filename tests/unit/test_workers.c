/* Workers that the caller gives to sessions. */
#include "models.h"

#include <math.h>

enum { THREADS = 3 };

typedef struct {
    os_thread thread;
    void (*work)(void *);
    void *argument;
} own_thread;

typedef struct {
    own_thread threads[THREADS];
    size_t room, started, joined;
} thread_source;

static void *enter(void *argument) {
    const own_thread *t = argument;
    t->work(t->argument);
    return NULL;
}

static void *start(void *context, void (*work)(void *), void *argument) {
    thread_source *source = context;
    if (source->started == source->room)
        return NULL;
    own_thread *t = &source->threads[source->started++];
    *t = (own_thread){.work = work, .argument = argument};
    assert_true(os_start_thread(&t->thread, enter, t));
    return t;
}

static void join(void *context, void *thread) {
    os_join_thread(((own_thread *)thread)->thread);
    ((thread_source *)context)->joined++;
}

static linnet_session *open_with(const char *path, linnet_workers *workers) {
    linnet_session *session;
    linnet_options options = {sizeof options, .threads = THREADS, .workers = workers};
    assert_ok(linnet_session_open(path, &options, &session));
    return session;
}

static void expect_same_result(const char *path, linnet_session *a, linnet_session *b) {
    linnet_tensor *x = input_for(path, 8), *first = NULL, *second = NULL;
    assert_ok(linnet_session_run(a, &x, 1, &first, 1));
    assert_ok(linnet_session_run(b, &x, 1, &second, 1));
    assert_same_tensor(first, second);
    linnet_tensor_release(x);
    linnet_tensor_release(first);
    linnet_tensor_release(second);
}

static void sessions_share_the_threads_that_could_be_started(void **state) {
    const char *path = model_for(state);
    linnet_session *usual = open_with(path, NULL);
    for (size_t room = 0; room < THREADS; room++) {
        thread_source source = {.room = room};
        linnet_workers *workers;
        assert_ok(linnet_workers_create(&(linnet_worker_options){sizeof(linnet_worker_options),
                                                                 room == 1 ? -1 : 0, .start = start,
                                                                 .join = join, .context = &source},
                                        &workers));
        linnet_session *first = open_with(path, workers), *second = open_with(path, workers);
        linnet_workers_release(workers);
        expect_same_result(path, first, usual);
        linnet_session_release(first);
        assert_true(source.started == room && !source.joined);
        expect_same_result(path, second, usual);
        linnet_session_release(second);
        assert_int_equal(source.joined, room);
    }
    linnet_session_release(usual);
}

static void options_that_make_no_sense_are_refused(void **state) {
    const size_t size = sizeof(linnet_worker_options);
    const linnet_worker_options wrong[] = {
        {size, NAN}, {size, .affinity_count = 1}, {size, .start = start}, {size, .join = join}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        linnet_workers *workers;
        linnet_status *status = linnet_workers_create(&wrong[i], &workers);
        assert_true(linnet_status_code(status) == LINNET_INVALID_ARGUMENT && !workers);
        linnet_status_free(status);
    }
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_MODEL(sessions_share_the_threads_that_could_be_started, "convolutional"),
        cmocka_unit_test(options_that_make_no_sense_are_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

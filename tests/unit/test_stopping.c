/* Runs that are stopped from outside. */
#include "models.h"

/* y = x after a Loop that never ends, and whose body computes nothing. */
static linnet_session *endless_session(void) {
    message *m = begin_model();
    size_t loop = begin_node(m, "Loop", "  x", "y"), body_attribute = begin_field(m, 5);
    write_text(m, 1, "body");
    write_number(m, 20, 5);
    size_t body = begin_field(m, 6);
    const char *ports[] = {"i", "c", "v", "c", "v"};
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        size_t port = begin_field(m, i < 3 ? INPUT_PORT : OUTPUT_PORT);
        write_text(m, 1, ports[i]);
        end_field(m, port);
    }
    end_field(m, body);
    end_field(m, body_attribute);
    end_field(m, loop);
    write_port(m, INPUT_PORT, "x");
    write_port(m, OUTPUT_PORT, "y");
    linnet_model *model;
    linnet_session *session;
    assert_ok(load_written(m, NULL, &model));
    assert_ok(linnet_session_create(model, NULL, &session));
    linnet_model_release(model);
    return session;
}

static void assert_stopped(linnet_session *session, linnet_run_options options, const char *part) {
    linnet_tensor *x = layered_input(2), *y = NULL;
    options.size = sizeof options;
    assert_fails(linnet_session_run_with(session, &options, &x, 1, &y, 1), LINNET_STOPPED, part);
    assert_null(y);
    linnet_tensor_release(x);
}

static void *request(void *stop) {
    linnet_stop_request(stop);
    return NULL;
}

static void an_endless_loop_can_be_stopped(void **state) {
    linnet_session *session = endless_session();
    assert_stopped(session, (linnet_run_options){.time_limit = 0.01}, "time limit");
    linnet_stop *stop;
    os_thread other;
    assert_ok(linnet_stop_create(&stop));
    assert_true(os_start_thread(&other, request, stop));
    assert_stopped(session, (linnet_run_options){.stop = stop}, "stopped");
    os_join_thread(other);
    linnet_stop_release(stop);
    linnet_session_release(session);
    (void)state;
}

typedef struct {
    linnet_stop *stop;
    int steps;
} watcher;

static void stop_at_once(void *context, const linnet_step *step) {
    watcher *w = context;
    w->steps++;
    linnet_stop_request(w->stop);
    (void)step;
}

static void no_step_starts_until_the_flag_is_cleared(void **state) {
    linnet_session *session = layered_session(true, (linnet_options){0});
    watcher w = {0};
    assert_ok(linnet_stop_create(&w.stop));
    linnet_run_options options = {sizeof options, stop_at_once, &w, .stop = w.stop};
    assert_stopped(session, options, "stopped");
    assert_stopped(session, options, "stopped");
    assert_int_equal(w.steps, 1);
    linnet_stop_clear(w.stop);
    options.on_step = NULL;
    linnet_tensor *x = layered_input(2), *y = NULL;
    assert_ok(linnet_session_run_with(session, &options, &x, 1, &y, 1));
    assert_layered_output(true, y);
    linnet_tensor_release(x);
    linnet_tensor_release(y);
    linnet_stop_release(w.stop);
    linnet_session_release(session);
    (void)state;
}

static void stop_after_the_last(void *context, const linnet_step *step) {
    watcher *w = context;
    if (!--w->steps)
        linnet_stop_request(w->stop);
    (void)step;
}

static void a_stop_in_the_last_step_is_an_error(void **state) {
    linnet_session *session = layered_session(true, (linnet_options){0});
    watcher w = {0};
    assert_ok(linnet_stop_create(&w.stop));
    linnet_run_options options = {sizeof options, stop_after_the_last, &w, .stop = w.stop};
    linnet_tensor *x = layered_input(2), *y = NULL;
    assert_ok(linnet_session_run_with(session, &options, &x, 1, &y, 1));
    w.steps = -w.steps;
    assert_stopped(session, options, "stopped");
    assert_int_equal(w.steps, 0);
    linnet_tensor_release(x);
    linnet_tensor_release(y);
    linnet_stop_release(w.stop);
    linnet_session_release(session);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_endless_loop_can_be_stopped),
                                       cmocka_unit_test(a_stop_in_the_last_step_is_an_error),
                                       cmocka_unit_test(no_step_starts_until_the_flag_is_cleared)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

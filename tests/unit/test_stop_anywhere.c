/* Stops a load and a run at each of their looks at the clock, which the linker sends through here.
 */
#include "models.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LIMIT_SECONDS = 1000000 };

static atomic_size_t looks, last_look = SIZE_MAX;
static _Thread_local bool is_test_thread;

/* Time leaps only for the test's thread, and only once. Workers learn of it through their scope. */
double real_seconds(void) __asm__("__real_linnet__os_seconds");
double leaping_seconds(void) __asm__("__wrap_linnet__os_seconds");
double leaping_seconds(void) {
    return real_seconds() + (is_test_thread && looks++ == last_look ? 2 * LIMIT_SECONDS : 0);
}

static void leap_at(size_t look) {
    is_test_thread = true;
    looks = 0;
    last_look = look;
}

/* Gives whether the call was stopped. Not every look at the clock is one for the limit. */
static bool was_stopped(linnet_status *status) {
    last_look = SIZE_MAX;
    if (status)
        assert_fails(status, LINNET_STOPPED, "time limit");
    return status;
}

static void assert_gives(linnet_session *session, linnet_tensor *x, const linnet_tensor *expected) {
    linnet_tensor *y = NULL;
    assert_ok(linnet_session_run(session, &x, 1, &y, 1));
    assert_same_tensor(y, expected);
    linnet_tensor_release(y);
}

static linnet_tensor *answer_of(const char *path, linnet_tensor *x) {
    linnet_session *session;
    linnet_tensor *y = NULL;
    assert_ok(linnet_session_open(path, NULL, &session));
    assert_ok(linnet_session_run(session, &x, 1, &y, 1));
    linnet_session_release(session);
    return y;
}

/* Each round starts without a plan, so that planning is stopped too. */
static void a_stopped_run_leaves_the_session_right(void **state) {
    linnet_tensor *x = input_for(model_for(state), 2), *expected = answer_of(*state, x);
    linnet_session *session;
    assert_ok(linnet_session_open(*state, &(linnet_options){sizeof(linnet_options), .threads = 3},
                                  &session));
    linnet_run_options options = {sizeof options, .time_limit = LIMIT_SECONDS};
    size_t stops = 0;
    for (size_t look = 1, seen = SIZE_MAX; look < seen; look++) {
        linnet_tensor *y = NULL;
        linnet_session_trim(session);
        leap_at(look);
        if (was_stopped(linnet_session_run_with(session, &options, &x, 1, &y, 1))) {
            assert_null(y);
            stops++;
        } else {
            seen = looks;
            assert_same_tensor(y, expected);
        }
        linnet_tensor_release(y);
        assert_gives(session, x, expected);
    }
    assert_true(stops > 20);
    linnet_session_release(session);
    linnet_tensor_release(x);
    linnet_tensor_release(expected);
}

/* All rounds share a cache, so the last would meet an entry that a stopped one had left. */
static void a_stopped_load_leaves_nothing(void **state) {
    linnet_tensor *x = input_for(model_for(state), 2), *expected = answer_of(*state, x);
    strbuf folder = make_scratch_folder();
    linnet_options options = {sizeof options, .threads = 3,
                              .provider_options = &(linnet_property){"cpu.cache", "1"},
                              .provider_option_count = 1, .time_limit = LIMIT_SECONDS};
    assert_ok(linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), 0, folder.text},
                                &options.env));
    linnet_model *model;
    assert_ok(linnet_model_load(*state, &model));
    size_t stops = 0;
    for (size_t look = 1, seen = SIZE_MAX; look < seen; look++) {
        linnet_session *session;
        leap_at(look);
        if (was_stopped(linnet_session_create(model, &options, &session))) {
            assert_null(session);
            stops++;
        } else {
            seen = looks;
            assert_gives(session, x, expected);
        }
        linnet_session_release(session);
    }
    assert_true(stops > 20);
    linnet_session *session;
    assert_ok(linnet_session_create(model, &options, &session));
    assert_gives(session, x, expected);
    linnet_session_release(session);
    linnet_model_release(model);
    linnet_env_release(options.env);
    linnet_tensor_release(x);
    linnet_tensor_release(expected);
    remove_folder(folder.text);
}

static void a_stop_puts_no_device_out_of_a_contest(void **state) {
    linnet_options options = {sizeof options, .threads = 1, .policy = LINNET_POLICY_FASTEST,
                              .time_limit = LIMIT_SECONDS};
    assert_ok(
        linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), 0, ""}, &options.env));
    assert_ok(linnet_env_register_provider(options.env, EXAMPLE_PROVIDER, NULL));
    linnet_model *model = layered_model(false);
    size_t stops = 0;
    for (size_t look = 1, seen = SIZE_MAX; look < seen; look += 7) {
        linnet_session *session;
        leap_at(look);
        if (was_stopped(linnet_session_create(model, &options, &session))) {
            stops++;
            continue;
        }
        seen = looks;
        const linnet_placement *report = linnet_session_placement(session);
        for (size_t i = 0; i < report->note_count; i++)
            assert_null(strstr(report->notes[i], "is out"));
        linnet_session_release(session);
    }
    assert_true(stops > 20);
    linnet_model_release(model);
    linnet_env_release(options.env);
    (void)state;
}

static void a_flag_that_is_set_ends_each_half_of_a_load(void **state) {
    linnet_stop *stop;
    linnet_model *model;
    linnet_session *session;
    assert_ok(linnet_stop_create(&stop));
    linnet_stop_request(stop);
    linnet_load_options load = {sizeof load, DIGITS, .stop = stop};
    linnet_options options = {sizeof options, .stop = stop};
    assert_fails(linnet_model_load_with(&load, &model), LINNET_STOPPED, "stopped on request");
    assert_fails(linnet_session_open(DIGITS, &options, &session), LINNET_STOPPED, "loading");
    assert_ok(linnet_model_load(DIGITS, &model));
    assert_fails(linnet_session_create(model, &options, &session), LINNET_STOPPED, "loading");
    linnet_stop_clear(stop);
    assert_ok(linnet_session_create(model, &options, &session));
    linnet_stop_release(stop);
    linnet_tensor *x = digit_images(1), *y = NULL;
    assert_ok(linnet_session_run(session, &x, 1, &y, 1));
    linnet_tensor_release(x);
    linnet_tensor_release(y);
    linnet_session_release(session);
    linnet_model_release(model);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_EACH_MODEL(a_stopped_run_leaves_the_session_right),
        FOR_EACH_MODEL(a_stopped_load_leaves_nothing),
        cmocka_unit_test(a_stop_puts_no_device_out_of_a_contest),
        cmocka_unit_test(a_flag_that_is_set_ends_each_half_of_a_load)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

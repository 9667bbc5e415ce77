/* Sessions that share weights. */
#include "models.h"

#include "device/weight_pool.h"
#include "session/env.h"

static linnet_env *new_env(void) {
    linnet_env *env;
    assert_ok(linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), -1}, &env));
    return env;
}

static linnet_sharing_stats stats_of(const linnet_env *env) {
    linnet_sharing_stats stats = LINNET_SHARING_STATS_INIT;
    weight_pool_count(env->weights, &stats);
    return stats;
}

static linnet_session *open_in(linnet_env *env, const char *path, bool shares, int threads) {
    linnet_session *session;
    linnet_options options = {sizeof options, env, threads, .share_weights = shares};
    assert_ok(linnet_session_open(path, &options, &session));
    return session;
}

static linnet_tensor *result_of(linnet_session *session, linnet_tensor *x) {
    linnet_tensor *y = NULL;
    assert_ok(linnet_session_run(session, &x, 1, &y, 1));
    return y;
}

static void expect_result(linnet_session *session, linnet_tensor *x,
                          const linnet_tensor *expected) {
    linnet_tensor *y = result_of(session, x);
    assert_same_tensor(y, expected);
    linnet_tensor_release(y);
}

static void weights_are_held_once_and_go_with_their_last_user(void **state) {
    enum { SESSIONS = 3 };
    const char *path = model_for(state);
    linnet_env *env = new_env();
    linnet_session *alone = open_in(env, path, false, 1), *sessions[SESSIONS];
    linnet_tensor *x = input_for(path, 2), *expected = result_of(alone, x);
    assert_int_equal(stats_of(env).held, 0);
    for (size_t first = 0; first < SESSIONS; first++) {
        sessions[0] = open_in(env, path, true, 1);
        size_t held = stats_of(env).held;
        assert_true(held >= linnet_session_info(alone)->weight_bytes / 2);
        for (int i = 1; i < SESSIONS; i++)
            sessions[i] = open_in(env, path, true, i + 1);
        for (size_t i = 0; i < SESSIONS; i++) {
            assert_int_equal(stats_of(env).held, held);
            expect_result(sessions[(first + i) % SESSIONS], x, expected);
            linnet_session_release(sessions[(first + i) % SESSIONS]);
        }
        assert_int_equal(stats_of(env).held, 0);
    }
    linnet_session_release(alone);
    linnet_tensor_release(x);
    linnet_tensor_release(expected);
    linnet_env_release(env);
}

static void *come_and_go(void *env) {
    linnet_tensor *x = layered_input(2);
    for (int round = 0; round < 30; round++) {
        linnet_session *session =
            layered_session(false, (linnet_options){.env = env, .threads = 1, .share_weights = 1});
        linnet_tensor *y = result_of(session, x);
        linnet_session_release(session);
        assert_layered_output(false, y);
        linnet_tensor_release(y);
    }
    linnet_tensor_release(x);
    return NULL;
}

static void sessions_come_and_go_on_any_thread(void **state) {
    os_thread threads[4];
    linnet_env *env = new_env();
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_true(os_start_thread(&threads[i], come_and_go, env));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        os_join_thread(threads[i]);
    assert_int_equal(stats_of(env).held, 0);
    linnet_env_release(env);
    (void)state;
}

static void environments_share_nothing(void **state) {
    linnet_session *sessions[2];
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        linnet_env *env = new_env();
        sessions[i] = layered_session(false, (linnet_options){.env = env, .share_weights = 1});
        linnet_env_release(env);
        linnet_sharing_stats stats = LINNET_SHARING_STATS_INIT;
        linnet_session_get_sharing_stats(sessions[i], &stats);
        assert_true(stats.held >= sizeof(float[WIDTH][WIDTH]) && !stats.reused);
    }
    linnet_session_release(sessions[0]);
    linnet_session_release(sessions[1]);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_MODEL(weights_are_held_once_and_go_with_their_last_user, "convolutional"),
        FOR_MODEL(weights_are_held_once_and_go_with_their_last_user, "transformer"),
        cmocka_unit_test(sessions_come_and_go_on_any_thread),
        cmocka_unit_test(environments_share_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

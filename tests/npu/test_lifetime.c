/* The one context: who shares it, when it goes, and what failures leave behind. The test driver
 * checks the order of destruction itself, and counts a breach if that is wrong. */
#include "driver/control.h"
#include "models.h"

#include "base/libraries.h"

#include <string.h>

enum { ROWS = 3, PATIENCE_MS = 120000 };

static __typeof__(test_npu_count) *count;
static __typeof__(test_npu_lose) *lose;
static __typeof__(test_npu_fault) *fault;
static __typeof__(test_npu_fail_call) *fail_call;

static int contexts(void) {
    return count("context made") - count("context destroyed");
}

static int nothing_is_left(void **state) {
    (void)state;
    return count("live") || count("breach");
}

static linnet_status *open_env(linnet_env **env) {
    TRY(linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), -1, ""}, env));
    return linnet_env_register_provider(*env, PROVIDER, NULL);
}

static linnet_env *new_env(void) {
    linnet_env *env;
    assert_ok(open_env(&env));
    return env;
}

static linnet_model *model;

/* With no CPU to fall back on. */
static linnet_status *open_session(linnet_env *env, linnet_session **session) {
    linnet_options options = {sizeof options, env, .threads = 1, .devices = "npu"};
    options.fixed_dims = &(linnet_fixed_dim){"rows", ROWS};
    options.fixed_dim_count = 1;
    return linnet_session_create(model, &options, session);
}

static linnet_session *new_session(linnet_env *env) {
    linnet_session *session;
    assert_ok(open_session(env, &session));
    return session;
}

/* It holds no memory but its tensors'. */
static linnet_allocator *new_pinned(linnet_env *env) {
    linnet_allocator *pinned;
    linnet_allocator_options options = {sizeof options, LINNET_PINNED_MEMORY, "npu", LINNET_DIRECT};
    assert_ok(linnet_allocator_create(env, &options, &pinned));
    return pinned;
}

static linnet_tensor *input;

static linnet_status *run(linnet_session *session, linnet_allocator *memory, linnet_tensor **out) {
    linnet_run_options options = {sizeof options, .output_allocators = &memory};
    return linnet_session_run_with(session, &options, &input, 1, out, 1);
}

static void assert_works(linnet_session *session) {
    linnet_tensor *output = NULL;
    assert_ok(run(session, NULL, &output));
    assert_layered_output(false, output);
    linnet_tensor_release(output);
}

/* The last three use the context. */
enum { ENV, ALLOCATOR, FIRST, SECOND, OUTPUT, OBJECTS, ORDERS = 120, USERS = 3 };

static void release_in_order(int order) {
    int made = count("context made"), users = USERS;
    linnet_env *env = new_env();
    linnet_allocator *pinned = new_pinned(env);
    linnet_session *sessions[] = {new_session(env), new_session(env)};
    linnet_tensor *output = NULL;
    assert_ok(run(sessions[0], pinned, &output));
    assert_ok(run(sessions[1], pinned, &output));
    int left[] = {ENV, ALLOCATOR, FIRST, SECOND, OUTPUT};
    for (int remaining = OBJECTS; remaining; order /= remaining--) {
        int which = left[order % remaining];
        left[order % remaining] = left[remaining - 1];
        if (which == ENV) {
            linnet_env_release(env);
        } else if (which == ALLOCATOR) {
            linnet_allocator_release(pinned);
        } else if (which == OUTPUT) {
            assert_layered_output(false, output);
            linnet_tensor_release(output);
        } else {
            linnet_session_release(sessions[which - FIRST]);
        }
        users -= which >= FIRST;
        assert_int_equal(count("context made"), made + 1);
        assert_int_equal(contexts(), users > 0);
    }
}

static void one_context_goes_with_its_last_user_in_every_order(void **state) {
    for (int order = 0; order < ORDERS; order++) {
        release_in_order(order);
        assert_false(nothing_is_left(state));
    }
}

static void environments_share_the_context_and_the_next_use_makes_another(void **state) {
    linnet_env *envs[] = {new_env(), new_env()};
    for (int round = 0; round < 2; round++) {
        int made = count("context made");
        linnet_session *first = new_session(envs[0]), *second = new_session(envs[1]);
        linnet_session_release(first);
        assert_works(second);
        linnet_session_release(second);
        assert_int_equal(count("context made"), made + 1);
        assert_int_equal(contexts(), 0);
    }
    linnet_env_release(envs[0]);
    linnet_env_release(envs[1]);
    (void)state;
}

static void listing_devices_makes_no_context(void **state) {
    int made = count("context made");
    linnet_env *env = new_env();
    linnet_device_list *list;
    assert_ok(linnet_env_list_devices(env, &list));
    assert_string_equal(list->devices[1]->name, "npu:0");
    assert_int_equal(count("context made"), made);
    linnet_device_list_release(list);
    linnet_env_release(env);
    (void)state;
}

static void pinned_tensors_are_used_in_place(void **state) {
    linnet_env *env = new_env();
    linnet_allocator *pinned = new_pinned(env);
    linnet_session *session = new_session(env);
    linnet_tensor *x, *y = NULL;
    assert_ok(linnet_tensor_allocate(pinned, LINNET_FLOAT32, linnet_tensor_dims(input), 2, &x));
    assert_ok(linnet_tensor_copy(x, input));
    linnet_run_options options = {sizeof options, .output_allocators = &pinned};
    /* The second output may well get the first one's address. */
    for (int round = 0; round < 2; round++) {
        int allocated = count("allocate"), recorded = count("record");
        for (int i = 0; i < 3; i++)
            assert_ok(linnet_session_run_with(session, &options, &x, 1, &y, 1));
        assert_int_equal(count("allocate"), allocated + 1);
        assert_int_equal(count("record"), recorded + 1);
        assert_layered_output(false, y);
        linnet_tensor_release(y);
        y = NULL;
    }
    linnet_tensor_release(x);
    linnet_session_release(session);
    linnet_allocator_release(pinned);
    linnet_env_release(env);
    (void)state;
}

static void a_lost_device_fails_its_users_and_a_new_session_works(void **state) {
    linnet_env *env = new_env();
    /* The loss is noticed by a run, or else by the new session. */
    for (int runs_first = 0; runs_first < 2; runs_first++) {
        linnet_session *old = new_session(env);
        linnet_tensor *output = NULL;
        assert_works(old);
        lose();
        if (runs_first)
            assert_fails(run(old, NULL, &output), LINNET_DEVICE_ERROR, "the NPU was lost");
        linnet_session *fresh = new_session(env);
        assert_int_equal(contexts(), 2);
        assert_fails(run(old, NULL, &output), LINNET_DEVICE_ERROR, "only a new session");
        linnet_session_trim(old);
        linnet_session_release(old);
        assert_int_equal(contexts(), 1);
        assert_works(fresh);
        linnet_session_release(fresh);
    }
    linnet_env_release(env);
    (void)state;
}

static void a_new_session_works_after_an_mmu_fault(void **state) {
    linnet_env *env = new_env();
    linnet_session *old = new_session(env);
    linnet_tensor *output = NULL;
    assert_works(old);
    fault();
    linnet_status *failure = run(old, NULL, &output);
    linnet_session *fresh = new_session(env);
    assert_works(fresh);
    assert_fails(failure, LINNET_DEVICE_ERROR, "only a new session");
    assert_fails(run(old, NULL, &output), LINNET_DEVICE_ERROR, "only a new session");
    linnet_session_release(old);
    assert_int_equal(contexts(), 1);
    assert_works(fresh);
    linnet_session_release(fresh);
    linnet_env_release(env);
    (void)state;
}

static void any_call_of_the_driver_may_fail(void **state) {
    linnet_env *env = new_env();
    int failed = count("failed"), number = 0;
    while (count("failed") == failed + number) {
        fail_call(++number);
        linnet_session *session;
        linnet_tensor *output = NULL;
        linnet_status *status = open_session(env, &session);
        if (!status)
            status = run(session, NULL, &output);
        fail_call(0);
        if (status)
            assert_non_null(strstr(linnet_status_message(status), "out of memory"));
        if (session)
            assert_works(session);
        linnet_status_free(status);
        linnet_tensor_release(output);
        linnet_session_release(session);
        assert_false(nothing_is_left(state));
    }
    assert_true(number > 15);
    linnet_env_release(env);
}

/* ---- Racing ---- */

enum { RACERS = 4, ROUNDS = 60 };

typedef struct {
    barrier *turn;
    linnet_env *shared; /* null for one of its own each time */
    int index;
    linnet_status *failure; /* the first */
} racer;

/* Half of the threads take their first use while the other half let go of the last. */
static void *race(void *context) {
    racer *r = context;
    linnet_session *session = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        barrier_wait(r->turn);
        linnet_session_trim(session);
        linnet_session_release(session);
        session = NULL;
        /* Every third round leaves nothing, so that first uses race each other too. */
        if (round % 3 != r->index % 2)
            continue;
        linnet_env *own = NULL;
        linnet_tensor *output = NULL;
        linnet_status *status = r->shared ? NULL : open_env(&own);
        if (!status)
            status = open_session(own ? own : r->shared, &session);
        if (!status)
            status = run(session, NULL, &output);
        if (r->failure)
            linnet_status_free(status);
        else
            r->failure = status;
        linnet_tensor_release(output);
        linnet_env_release(own);
    }
    return NULL;
}

static void first_use_races_last_release(void **state) {
    for (int shares = 0; shares < 2; shares++) {
        linnet_env *env = shares ? new_env() : NULL;
        int made = count("context made");
        barrier turn;
        os_thread threads[RACERS];
        racer racers[RACERS];
        barrier_init(&turn, RACERS);
        for (int i = 0; i < RACERS; i++) {
            racers[i] = (racer){&turn, env, i};
            assert_true(os_start_thread(&threads[i], race, &racers[i]));
        }
        for (int i = 0; i < RACERS; i++)
            os_join_thread(threads[i]);
        for (int i = 0; i < RACERS; i++)
            assert_ok(racers[i].failure);
        barrier_destroy(&turn);
        assert_true(count("context made") >= made + ROUNDS / 3);
        assert_int_equal(contexts(), 0);
        linnet_env_release(env);
    }
    (void)state;
}

/* Each thread brings more shapes than a session keeps, and some inputs that overflow. */
static void *bring_shapes(void *session) {
    enum { SHAPES = 11, RUNS = 30, OVERFLOWING = 7 };
    linnet_status *status = NULL;
    for (int i = 0; i < RUNS && !status; i++) {
        linnet_tensor *x = layered_input(1 + i % SHAPES), *y = NULL;
        if (i == OVERFLOWING)
            *(float *)linnet_tensor_data(x) = 1e6f;
        status = linnet_session_run(session, &x, 1, &y, 1);
        if (!status && i != OVERFLOWING)
            assert_layered_output(false, y);
        if (i % SHAPES == 0)
            linnet_session_trim(session);
        linnet_tensor_release(y);
        linnet_tensor_release(x);
    }
    assert_ok(status);
    return NULL;
}

static void variants_compile_while_threads_run_and_go_with_their_session(void **state) {
    linnet_env *env = new_env();
    for (int by_name = 0; by_name < 2; by_name++) {
        const linnet_options *options =
            &(linnet_options){sizeof *options, env, .devices = by_name ? "npu" : NULL,
                              .policy = by_name ? LINNET_POLICY_DEFAULT : LINNET_POLICY_PREFER_NPU};
        int compiles = count("compile");
        linnet_session *session;
        os_thread threads[3];
        assert_ok(linnet_session_create(model, options, &session));
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            assert_true(os_start_thread(&threads[i], bring_shapes, session));
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            os_join_thread(threads[i]);
        /* Under a policy the runs do not wait for the compile, and a release would stop it. */
        for (int tries = 0; tries < PATIENCE_MS && count("compile") == compiles; tries++)
            os_sleep(1e-3);
        assert_true(count("compile") > compiles);
        linnet_session_release(session);
        /* This one is released while its first compile is under way. */
        assert_ok(linnet_session_create(model, options, &session));
        assert_works(session);
        linnet_session_release(session);
    }
    linnet_env_release(env);
    (void)state;
}

#define TEST(name) cmocka_unit_test_teardown(name, nothing_is_left)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(first_use_races_last_release),
        TEST(one_context_goes_with_its_last_user_in_every_order),
        TEST(environments_share_the_context_and_the_next_use_makes_another),
        TEST(listing_devices_makes_no_context),
        TEST(pinned_tensors_are_used_in_place),
        TEST(a_lost_device_fails_its_users_and_a_new_session_works),
        TEST(a_new_session_works_after_an_mmu_fault),
        TEST(variants_compile_while_threads_run_and_go_with_their_session),
        TEST(any_call_of_the_driver_may_fail),
    };
    void *driver = os_library_open(DRIVER, 0);
    assert_non_null(driver);
    count = (__typeof__(count))os_library_find(driver, "test_npu_count");
    lose = (__typeof__(lose))os_library_find(driver, "test_npu_lose");
    fault = (__typeof__(fault))os_library_find(driver, "test_npu_fault");
    fail_call = (__typeof__(fail_call))os_library_find(driver, "test_npu_fail_call");
    model = layered_model(false);
    input = layered_input(ROWS);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    linnet_tensor_release(input);
    linnet_model_release(model);
    return failed != 0;
}

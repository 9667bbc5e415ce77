/* What Linnet promises of its threads. */
#include "support.h"

#include "exec/solo_trial.h"
#include "platform/threads.h"

#include <fenv.h>
#include <float.h>

#ifdef __linux__
#include <sched.h>
#endif

static linnet_session *open_and_run(linnet_options options, const linnet_run_options *how) {
    linnet_session *session;
    linnet_tensor *x = digit_images(200), *y = NULL;
    options.size = sizeof options;
    assert_ok(linnet_session_open(DIGITS, &options, &session));
    assert_ok(linnet_session_run_with(session, how, &x, 1, &y, 1));
    linnet_tensor_release(x);
    linnet_tensor_release(y);
    return session;
}

static linnet_env *env_idle_after(double seconds) {
    linnet_env *env;
    assert_ok(linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), seconds}, &env));
    return env;
}

/* Three threads are the caller, two workers, and one that watches for idleness. */
static void they_end_with_the_last_session_of_a_live_environment(void **state) {
    linnet_options options = {.env = env_idle_after(1000), .threads = 3};
    for (int round = 0; round < 3; round++) {
        linnet_session *first = open_and_run(options, NULL), *second = open_and_run(options, NULL);
        linnet_session_release(first);
        assert_int_equal(count_threads_with(""), 3);
        linnet_session_release(second);
        assert_threads_end();
    }
    linnet_env_release(options.env);
    (void)state;
}

enum { MANY = 64, CALLERS = 3 };

static void note_most_tasks(void *most, const linnet_step *step) {
    *(size_t *)most = max_size(*(size_t *)most, step->tasks);
}

static linnet_tensor *read_digits(linnet_session *session, size_t *most_tasks) {
    linnet_tensor *x = digit_images(200), *y = NULL;
    linnet_run_options how = {sizeof how, note_most_tasks, most_tasks};
    assert_ok(linnet_session_run_with(session, &how, &x, 1, &y, 1));
    linnet_tensor_release(x);
    return y;
}

typedef struct {
    linnet_session *session;
    linnet_tensor *result;
    size_t most_tasks;
} reader;

static void *read_digits_twice(void *context) {
    reader *r = context;
    linnet_tensor_release(read_digits(r->session, &r->most_tasks));
    r->result = read_digits(r->session, &r->most_tasks);
    return NULL;
}

/* Two callers share one session, and the third has another. */
static void many_threads_have_work_and_give_the_same_bits(void **state) {
    reader alone = {open_and_run((linnet_options){.threads = 1}, NULL)};
    linnet_session *shared = open_and_run((linnet_options){.threads = MANY}, NULL),
                   *other = open_and_run((linnet_options){.threads = MANY}, NULL);
    reader readers[CALLERS] = {{shared}, {shared}, {other}};
    os_thread threads[CALLERS];
    read_digits_twice(&alone);
    for (size_t i = 0; i < CALLERS; i++)
        assert_true(os_start_thread(&threads[i], read_digits_twice, &readers[i]));
    for (size_t i = 0; i < CALLERS; i++) {
        os_join_thread(threads[i]);
        assert_true(readers[i].most_tasks >= 16);
        assert_memory_equal(linnet_tensor_data(readers[i].result), linnet_tensor_data(alone.result),
                            sizeof(float) * 200 * 10);
        linnet_tensor_release(readers[i].result);
    }
    linnet_tensor_release(alone.result);
    linnet_session_release(alone.session);
    linnet_session_release(shared);
    linnet_session_release(other);
    assert_threads_end();
    (void)state;
}

/* The percentage of one period's runs that go without workers. The first `cold` shared runs gain
 * nothing. */
static unsigned percent_solo(solo_trial *t, double shared, double alone, unsigned cold) {
    unsigned runs = 0, solo = 0;
    do {
        bool is_alone = solo_trial_is_alone(t);
        solo += is_alone;
        solo_trial_record(t, is_alone || runs - solo < cold ? alone : shared);
        runs++;
    } while (t->elapsed > 0);
    return 100 * solo / runs;
}

static void short_runs_use_workers_only_while_that_is_quicker(void **state) {
    solo_trial t = {0};
    assert_int_equal(percent_solo(&t, 40e-6, 30e-6, 0), 98);
    assert_int_equal(percent_solo(&t, 20e-6, 30e-6, 0), 1);
    assert_int_equal(percent_solo(&t, 20e-6, 30e-6, 100), 1);
    assert_int_equal(percent_solo(&t, 1e-3, 30e-6, 0), 0);
    for (int run = 0; run < 1000; run++)
        solo_trial_record(&t, 30e-6);
    assert_true(solo_trial_is_alone(&t));
    solo_trial_record(&t, 1e-3);
    assert_false(solo_trial_is_alone(&t));
    (void)state;
}

typedef struct {
    linnet_session *session;
    barrier *both;
    int steps;
} meeting;

/* A run that has shared out some work counts as running. */
static void meet_once(void *context, const linnet_step *step) {
    meeting *m = context;
    if (step->tasks > 1 && !m->steps++)
        barrier_wait(m->both);
}

static void *run_and_meet(void *context) {
    linnet_tensor *x = digit_images(200), *y = NULL;
    linnet_run_options how = {sizeof how, meet_once, context};
    assert_ok(linnet_session_run_with(((meeting *)context)->session, &how, &x, 1, &y, 1));
    linnet_tensor_release(x);
    linnet_tensor_release(y);
    return NULL;
}

/* Besides the workers, there is one thread that watches for idleness, and the joined one may
 * linger. */
static void sessions_that_name_a_number_each_have_it_unless_they_share(void **state) {
    for (int shares = 0; shares < 2; shares++) {
        linnet_options options = {sizeof options, env_idle_after(1000), 4,
                                  .shares_threads = shares};
        barrier both;
        meeting meetings[2] = {{NULL, &both}, {NULL, &both}};
        os_thread other;
        barrier_init(&both, 2);
        for (size_t i = 0; i < 2; i++)
            assert_ok(linnet_session_open(DIGITS, &options, &meetings[i].session));
        assert_true(os_start_thread(&other, run_and_meet, &meetings[1]));
        run_and_meet(&meetings[0]);
        os_join_thread(other);
        assert_in_range(count_threads_with(""), 1 + (shares ? 3 : 6), 2 + (shares ? 3 : 6));
        for (size_t i = 0; i < 2; i++)
            linnet_session_release(meetings[i].session);
        barrier_destroy(&both);
        linnet_env_release(options.env);
        assert_threads_end();
    }
    (void)state;
}

static void the_watch_ends_once_an_arena_has_given_its_memory_back(void **state) {
    linnet_env *env = env_idle_after(0.01);
    linnet_allocator *arena;
    assert_ok(linnet_allocator_create(env, NULL, &arena));
    for (int round = 0; round < 2; round++) {
        linnet_session_release(open_and_run(
            (linnet_options){.env = env, .threads = 2, .allocators = &arena, .allocator_count = 1},
            NULL));
        assert_threads_end();
        linnet_allocator_stats stats = LINNET_ALLOCATOR_STATS_INIT;
        linnet_allocator_get_stats(arena, &stats);
        assert_true(stats.peak_reserved > 0 && stats.reserved == 0);
    }
    linnet_allocator_release(arena);
    linnet_env_release(env);
    (void)state;
}

#ifdef __linux__
static void they_sleep_between_runs_and_block_signals(void **state) {
    linnet_env *env = env_idle_after(1000);
    linnet_session *session = open_and_run((linnet_options){.env = env, .threads = 3}, NULL);
    for (int waits = 0; waits < 10000 && count_threads_with("State:\tS") < 3; waits++)
        os_sleep(1e-3);
    assert_int_equal(count_threads_with("State:\tS"), 3);
#if defined(__GLIBC__) && !defined(SANITIZED) && !defined(EMULATED) /* those keep some signals */
    /* All but SIGKILL, SIGSTOP and the C library's two. */
    assert_int_equal(count_threads_with("SigBlk:\tfffffffe7ffbfeff"), 3);
#endif
    linnet_session_release(session);
    linnet_env_release(env);
    assert_threads_end();
    (void)state;
}

static void there_are_no_more_than_the_affinity_mask_allows(void **state) {
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    linnet_env *env = env_idle_after(-1);
    linnet_session *session = open_and_run((linnet_options){.env = env}, NULL);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_int_equal(linnet_session_threads(session), 1);
    assert_int_equal(count_threads_with(""), 0);
    linnet_session_release(session);
    linnet_env_release(env);
    (void)state;
}
#else
SKIPPED_TEST(they_sleep_between_runs_and_block_signals, "it is of Linux's kernel")
SKIPPED_TEST(there_are_no_more_than_the_affinity_mask_allows, "it is of Linux's kernel")
#endif

static void count_default_modes(void *context, const linnet_step *step) {
    volatile float one = 1, tiny = FLT_MIN;
    ((int *)context)[one + tiny == 1 && tiny / 2 > 0]++;
    (void)step;
}

static void callbacks_see_the_default_floating_point_mode(void **state) {
    int counts[2] = {0};
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    enum { FLUSH_TO_ZERO = 0x8040 };
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | FLUSH_TO_ZERO);
#endif
    linnet_run_options how = {sizeof how, count_default_modes, counts};
    linnet_session_release(open_and_run((linnet_options){0}, &how));
#ifdef __x86_64__
    assert_int_equal(__builtin_ia32_stmxcsr() & FLUSH_TO_ZERO, FLUSH_TO_ZERO);
#endif
    fesetenv(FE_DFL_ENV);
    assert_true(counts[0] == 0 && counts[1] > 0);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(they_end_with_the_last_session_of_a_live_environment),
        cmocka_unit_test(many_threads_have_work_and_give_the_same_bits),
        cmocka_unit_test(short_runs_use_workers_only_while_that_is_quicker),
        cmocka_unit_test(sessions_that_name_a_number_each_have_it_unless_they_share),
        cmocka_unit_test(the_watch_ends_once_an_arena_has_given_its_memory_back),
        cmocka_unit_test(they_sleep_between_runs_and_block_signals),
        cmocka_unit_test(there_are_no_more_than_the_affinity_mask_allows),
        cmocka_unit_test(callbacks_see_the_default_floating_point_mode)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

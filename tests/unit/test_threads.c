/* What Linnet promises of its threads. */
#include "support.h"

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
        cmocka_unit_test(the_watch_ends_once_an_arena_has_given_its_memory_back),
        cmocka_unit_test(they_sleep_between_runs_and_block_signals),
        cmocka_unit_test(there_are_no_more_than_the_affinity_mask_allows),
        cmocka_unit_test(callbacks_see_the_default_floating_point_mode)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

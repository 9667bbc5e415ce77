/* Living in someone else's process. */
#include "support.h"

#include <fenv.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef _WIN32
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

typedef struct {
    const char *path;
    linnet_tensor *input, *expected;
    linnet_session *session;
    atomic_bool stopping;
    atomic_int faults;
} trial;

/* Idle so soon that the watch's thread is always at work. */
static linnet_session *open_with(const char *path, int threads) {
    linnet_options options = {sizeof options, .threads = threads};
    linnet_session *session = NULL;
    linnet_status_free(
        linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), 1e-3}, &options.env));
    linnet_status_free(linnet_session_open(path, &options, &session));
    linnet_env_release(options.env);
    return session;
}

static void begin(trial *t, void **state) {
    *t = (trial){model_for(state)};
    t->input = input_for(t->path, 4);
    linnet_session *alone = open_with(t->path, 1);
    assert_ok(linnet_session_run(alone, &t->input, 1, &t->expected, 1));
    linnet_session_release(alone);
    t->session = open_with(t->path, 3);
}

static void end(trial *t) {
    linnet_session_release(t->session);
    linnet_tensor_release(t->input);
    linnet_tensor_release(t->expected);
    assert_int_equal(t->faults, 0);
}

static void check_bits(trial *t, linnet_session *session) {
    linnet_tensor *y = NULL;
    linnet_status_free(linnet_session_run(session, &t->input, 1, &y, 1));
    size_t count = linnet_tensor_count(t->expected);
    t->faults +=
        !y || linnet_tensor_count(y) != count ||
        memcmp(linnet_tensor_data(y), linnet_tensor_data(t->expected), count * sizeof(float)) != 0;
    linnet_tensor_release(y);
}

static void *use_own_session(void *context) {
    trial *t = context;
    linnet_session *own = NULL;
    linnet_status_free(linnet_session_open(t->path, NULL, &own));
    check_bits(t, own);
    linnet_session_release(own);
    return NULL;
}

static void *come_and_go(void *context) {
    while (!((trial *)context)->stopping)
        use_own_session(context);
    return NULL;
}

static void *share(void *context) {
    for (int i = 0; i < 4; i++)
        check_bits(context, ((trial *)context)->session);
    return NULL;
}

static void threads_get_the_bits_of_one(void **state) {
    enum { SHARING = 8, OTHERS = 2 };
    trial t;
    os_thread threads[SHARING + OTHERS];
    begin(&t, state);
    for (size_t i = SHARING + OTHERS; i--;)
        assert_true(os_start_thread(&threads[i], i < SHARING ? share : come_and_go, &t));
    for (size_t i = 0; i < SHARING + OTHERS; i++) {
        t.stopping = i >= SHARING;
        os_join_thread(threads[i]);
    }
    end(&t);
}

#ifndef _WIN32
/* musl's default. */
static void a_small_stack_is_enough(void **state) {
    trial t;
    pthread_attr_t small;
    pthread_t thread;
    begin(&t, state);
    pthread_attr_init(&small);
#ifndef SANITIZED
    assert_int_equal(pthread_attr_setstacksize(&small, 128 << 10), 0);
#endif
    assert_int_equal(pthread_create(&thread, &small, use_own_session, &t), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small);
    end(&t);
}
#else
SKIPPED_TEST(a_small_stack_is_enough, "it needs POSIX threads")
#endif

static void the_host_s_modes_are_kept_and_change_no_result(void **state) {
    trial t;
    begin(&t, state);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
#ifdef __GLIBC__
    int traps = feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW) < 0
                    ? 0
                    : fegetexcept();
#endif
    use_own_session(&t);
    check_bits(&t, t.session);
    volatile float one = 1, tiny = 1e-20f, sum = one + tiny;
    t.faults += sum == 1;
#ifdef __GLIBC__
    t.faults += fegetexcept() != traps;
#endif
    fesetenv(FE_DFL_ENV);
#ifdef __linux__
    struct sigaction action;
    sigset_t mask = {0};
    assert_true(uselocale((locale_t)0) == LC_GLOBAL_LOCALE);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    assert_true(sigisemptyset(&mask));
    for (int number = SIGUSR2; number <= SIGTERM; number++)
        assert_true(sigaction(number, NULL, &action) == 0 &&
                    (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
#endif
    end(&t);
}

#ifndef _WIN32
static void assert_exits_well(pid_t child) {
    int how;
    assert_int_equal(waitpid(child, &how, 0), child);
    assert_int_equal(how, 0);
}

static void *keep_running(void *context) {
    while (!((trial *)context)->stopping)
        check_bits(context, ((trial *)context)->session);
    return NULL;
}

static void skip_if_sanitized(void) {
#ifdef SANITIZED
    print_message("skipped: sanitizers do not survive a fork while threads run\n");
    skip();
#elif defined(EMULATED)
    print_message("skipped: QEMU does not survive a fork while threads run\n");
    skip();
#endif
}

static void a_child_runs_and_releases_what_it_inherits(void **state) {
    trial t;
    os_thread threads[2];
    skip_if_sanitized();
    begin(&t, state);
    for (size_t i = 0; i < 2; i++)
        assert_true(os_start_thread(&threads[i], i ? come_and_go : keep_running, &t));
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        if (child) {
            assert_exits_well(child);
            continue;
        }
        alarm(60);
        share(&t);
        use_own_session(&t);
        linnet_session_release(t.session);
        _exit(t.faults);
    }
    t.stopping = true;
    for (size_t i = 0; i < 2; i++)
        os_join_thread(threads[i]);
    end(&t);
}

static void exit_with_a_live_session(void **state) {
    trial t;
    skip_if_sanitized();
    fflush(NULL);
    model_for(state);
    pid_t child = fork();
    if (child) {
        assert_exits_well(child);
        return;
    }
    alarm(60);
    begin(&t, state);
    check_bits(&t, t.session);
    exit(t.faults);
}
#else
SKIPPED_TEST(a_child_runs_and_releases_what_it_inherits, "Windows has no fork")
SKIPPED_TEST(exit_with_a_live_session, "Windows has no fork")
#endif

#define FIND(name)                                                                                 \
    __typeof__(&linnet_##name) name##_there =                                                      \
        (__typeof__(&linnet_##name))os_library_find(library, "linnet_" #name)

static void unloading_leaves_nothing(void **state) {
    linnet_tensor *input = input_for(model_for(state), 4);
    for (int round = 0; round < 5; round++) {
        void *library = os_library_open(LIBRARY, 0);
        assert_non_null(library);
        FIND(session_open);
        FIND(session_run);
        FIND(session_release);
        FIND(tensor_release);
        linnet_session *session;
        linnet_tensor *y = NULL;
        assert_null(session_open_there(
            *state, &(linnet_options){sizeof(linnet_options), .threads = 3}, &session));
        assert_null(session_run_there(session, &input, 1, &y, 1));
        session_release_there(session);
        tensor_release_there(y);
        os_library_close(library);
        assert_false(UNLOADS_LIBRARIES && is_loaded(LIBRARY));
    }
    assert_threads_end();
    linnet_tensor_release(input);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_EACH_MODEL(threads_get_the_bits_of_one),
        FOR_EACH_MODEL(a_small_stack_is_enough),
        FOR_MODEL(a_small_stack_is_enough, "nested"),
        FOR_EACH_MODEL(the_host_s_modes_are_kept_and_change_no_result),
        FOR_MODEL(unloading_leaves_nothing, "convolutional"),
        FOR_MODEL(exit_with_a_live_session, "convolutional"),
        FOR_EACH_MODEL(a_child_runs_and_releases_what_it_inherits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

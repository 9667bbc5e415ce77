/* Text, element types, processor limits and the thread pool. */
#include "support.h"

#include "base/lock.h"
#include "base/stop.h"
#include "platform/linux/cgroup.h"
#include "platform/threads.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __linux__
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#endif

static void messages_are_one_safe_line(void **state) {
    linnet_status *status =
        status_within(INVALID("%s", "a\nb\x1b[0m \xc3\xa9 \xc2\x9b \xff \xc0\xaf"), "in %s", "\r");
    assert_string_equal(linnet_status_message(status),
                        "in \\x0d: a\\x0ab\\x1b[0m \xc3\xa9 \\xc2\\x9b \\xff \\xc0\\xaf");
    linnet_status_free(status);
    (void)state;
}

/* Every value survives, and a value halfway to the next goes to the even one. */
static void check_rounding(linnet_type type, uint16_t infinity) {
    for (uint16_t bits = 0, back; bits + 1 < infinity; bits++) {
        double pair[2];
        load_reals(pair, type, (uint16_t[]){bits, (uint16_t)(bits + 1)}, 0, 1, 2);
        store_reals(type, &back, 0, &(double){-pair[0]}, 1);
        assert_int_equal(back, bits | 0x8000);
        store_reals(type, &back, 0, &(double){(pair[0] + pair[1]) / 2}, 1);
        assert_int_equal(back, bits + bits % 2);
    }
    uint16_t special[2];
    store_reals(type, special, 0, (double[]){1e300, NAN}, 2);
    assert_true(special[0] == infinity && (special[1] & 0x7fff) > infinity);
}

static void short_floats_round_to_even(void **state) {
    check_rounding(LINNET_FLOAT16, 0x7c00);
    check_rounding(LINNET_BFLOAT16, 0x7f80);
    assert_near(real_at(&(tensor){LINNET_FLOAT16, .data = &(uint16_t){0x7bff}}, 0), 65504, 0);
    assert_near(real_at(&(tensor){LINNET_BFLOAT16, .data = &(uint16_t){0x3fc0}}, 0), 1.5, 0);
    (void)state;
}

#ifdef __linux__
static void write_file(const char *root, const char *name, const char *text) {
    strbuf path = {0};
    strbuf_printf(&path, "%s/%s", root, name);
    if (!text) {
        assert_int_equal(mkdir(path.text, 0700), 0);
        return;
    }
    FILE *file = fopen(path.text, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void cgroup_quotas_are_read(void **state) {
    static const char *const tree[][2] = {
        {"a", NULL},
        {"a/b", NULL},
        {"cpu", NULL},
        {"a/cpu.max", "250000 100000\n"},
        {"a/b/cpu.max", "max 100000\n"},
        {"cpu/cpu.cfs_quota_us", "50000\n"},
        {"cpu/cpu.cfs_period_us", "100000\n"},
        {"v2", "0::/a/b\n"},
        {"v1", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n"},
        {"free", "0::/\n"},
    };
    static const int expected[] = {2, 1, 0};
    char root[] = "cgroup-XXXXXX";
    assert_non_null(mkdtemp(root));
    for (size_t i = 0; i < COUNT_OF(tree); i++)
        write_file(root, tree[i][0], tree[i][1]);
    for (size_t i = COUNT_OF(tree), first_case = i - COUNT_OF(expected); i--;) {
        strbuf path = {0};
        strbuf_printf(&path, "%s/%s", root, tree[i][0]);
        if (i >= first_case)
            assert_int_equal(os_cgroup_quota(path.text, root), expected[i - first_case]);
        assert_int_equal(remove(path.text), 0);
    }
    assert_int_equal(remove(root), 0);
    (void)state;
}
#else
SKIPPED_TEST(cgroup_quotas_are_read, "it is of Linux's kernel")
#endif

enum { TASKS = 137, ROUNDS = 1000, CALLERS = 3, MANY_THREADS = 70 };

typedef struct {
    team threads;
    int done[TASKS];
    atomic_int busy[MANY_THREADS], clashes;
} caller;

static void count_task(void *context, size_t task, size_t thread) {
    caller *c = context;
    c->clashes += thread >= c->threads.size || c->busy[thread]++;
    c->done[task]++;
    c->busy[thread]--;
}

static void *call_often(void *context) {
    caller *c = context;
    for (int round = 0; round < ROUNDS; round++) {
        team_run(&c->threads, TASKS, count_task, c);
        if (round % 5 == 4)
            team_finish(&c->threads);
    }
    return NULL;
}

static void teams_share_a_pool(void **state) {
    thread_pool *pool;
    assert_ok(thread_pool_create(&pool));
    thread_pool_reserve(pool, MANY_THREADS);
    caller callers[CALLERS] = {{{pool, 2}}, {{pool, 7}}, {{pool, MANY_THREADS}}};
    os_thread threads[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        assert_true(os_start_thread(&threads[i], call_often, &callers[i]));
    for (size_t i = 0; i < CALLERS; i++) {
        os_join_thread(threads[i]);
        assert_int_equal(callers[i].clashes, 0);
        for (size_t task = 0; task < TASKS; task++)
            assert_int_equal(callers[i].done[task], ROUNDS);
    }
    linnet_workers_release(pool);
    (void)state;
}

typedef struct {
    team threads;
    barrier *everyone;
    size_t tasks;
} meeting;

static void meet(void *context, size_t task, size_t thread) {
    const meeting *m = context;
    assert_true(task < m->tasks && thread < m->tasks);
    barrier_wait(m->everyone);
}

static void *hold_meeting(void *context) {
    meeting *m = context;
    team_run(&m->threads, m->tasks, meet, m);
    team_finish(&m->threads);
    return NULL;
}

/* No task ends until all have begun, so these hang unless each task gets a thread. */
static void hold_meetings(size_t callers, size_t tasks, size_t team_size, allotment *each) {
    thread_pool *pool;
    barrier everyone;
    os_thread threads[CALLERS];
    meeting meetings[CALLERS];
    assert_ok(thread_pool_create(&pool));
    thread_pool_reserve(pool, team_size);
    barrier_init(&everyone, callers * tasks);
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < callers; i++) {
            meetings[i] = (meeting){{pool, team_size, each ? &each[i] : NULL}, &everyone, tasks};
            assert_true(os_start_thread(&threads[i], hold_meeting, &meetings[i]));
        }
        for (size_t i = 0; i < callers; i++)
            os_join_thread(threads[i]);
    }
    barrier_destroy(&everyone);
    linnet_workers_release(pool);
}

static void each_allotment_has_its_own_workers(void **state) {
    allotment each[CALLERS] = {0};
    hold_meetings(CALLERS, 20, 20, each);
    (void)state;
}

static void every_sleeping_worker_is_woken(void **state) {
    hold_meetings(1, MANY_THREADS, MANY_THREADS, NULL);
    (void)state;
}

static void runs_at_one_time_each_get_workers_and_no_more_than_tasks(void **state) {
    hold_meetings(CALLERS, 4, (size_t)CALLERS * 4, NULL);
    (void)state;
}

#ifdef __linux__
static void *wait_for(void *lock) {
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
    return NULL;
}

static void a_migrated_thread_is_not_pinned(void **state) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    os_thread thread;
    cpu_set_t ours, its;
    pthread_mutex_lock(&lock);
    assert_true(os_start_thread(&thread, wait_for, &lock));
    os_migrate_thread(thread);
    assert_int_equal(pthread_getaffinity_np((pthread_t)thread.handle, sizeof its, &its), 0);
    pthread_mutex_unlock(&lock);
    os_join_thread(thread);
    assert_int_equal(sched_getaffinity(0, sizeof ours, &ours), 0);
    assert_true(CPU_EQUAL(&ours, &its));
    (void)state;
}
#else
SKIPPED_TEST(a_migrated_thread_is_not_pinned, "it is of Linux's kernel")
#endif

static void a_wait_for_a_lock_ends_at_the_time_limit(void **state) {
    static os_mutex lock;
    stop_scope scope;
    assert_null(lock_take_unless_stopped(&lock));
    stop_begin(&scope, NULL, 0.01, "the run");
    linnet_status *status = stop_end(&scope, lock_take_unless_stopped(&lock));
    assert_int_equal(linnet_status_code(status), LINNET_STOPPED);
    linnet_status_free(status);
    lock_drop(&lock);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_for_a_lock_ends_at_the_time_limit),
        cmocka_unit_test(messages_are_one_safe_line),
        cmocka_unit_test(short_floats_round_to_even),
        cmocka_unit_test(cgroup_quotas_are_read),
        cmocka_unit_test(teams_share_a_pool),
        cmocka_unit_test(each_allotment_has_its_own_workers),
        cmocka_unit_test(every_sleeping_worker_is_woken),
        cmocka_unit_test(runs_at_one_time_each_get_workers_and_no_more_than_tasks),
        cmocka_unit_test(a_migrated_thread_is_not_pinned)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

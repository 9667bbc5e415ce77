/* Arenas, and what sessions ask of them and of the example provider. */
#include "models.h"

#include "../../examples/provider/example.h"
#include "device/transfer.h"
#include "platform/memory.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef _WIN32
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

static void *example_library;
static example_counters *counts;

static linnet_env *example_env(double idle_seconds) {
    linnet_env *env;
    assert_ok(
        linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), idle_seconds}, &env));
    assert_ok(linnet_env_register_provider(env, EXAMPLE_PROVIDER, NULL));
    return env;
}

static linnet_allocator *new_allocator(linnet_env *env, linnet_allocator_options options) {
    linnet_allocator *allocator;
    options.size = sizeof options;
    assert_ok(linnet_allocator_create(env, &options, &allocator));
    return allocator;
}

static linnet_allocator_stats stats_of(linnet_allocator *allocator) {
    linnet_allocator_stats stats = LINNET_ALLOCATOR_STATS_INIT;
    linnet_allocator_get_stats(allocator, &stats);
    return stats;
}

static void run_times(linnet_session *session, int times) {
    linnet_tensor *input = layered_input(2), *output = NULL;
    for (int i = 0; i < times; i++)
        assert_ok(linnet_session_run(session, &input, 1, &output, 1));
    assert_layered_output(true, output);
    linnet_tensor_release(input);
    linnet_tensor_release(output);
}

/* A source that knows what it has handed out, and sometimes has nothing to give. */
typedef struct {
    size_t held, limit, destroyed;
    bool flaky;
} ledger;

static void *ledger_allocate(void *context, size_t size) {
    ledger *l = context;
    if (l->flaky && random_below(8) == 0)
        return NULL;
    l->held += size;
    assert_true(!l->limit || l->held <= l->limit);
    return os_allocate_aligned(64, size);
}

static void ledger_free(void *context, void *data, size_t size) {
    ((ledger *)context)->held -= size;
    os_free_aligned(data);
}

static void ledger_destroy(void *context) {
    ((ledger *)context)->destroyed++;
}

enum { LIVE = 48 };

static void take_and_check(linnet_allocator *allocator, linnet_tensor **live, size_t slot) {
    int64_t size = (int64_t)random_below((size_t)1 << random_below(18));
    linnet_status *status = linnet_tensor_allocate(allocator, LINNET_UINT8, &size, 1, &live[slot]);
    if (status) {
        assert_fails(status, LINNET_OUT_OF_MEMORY, "cannot allocate");
        return;
    }
    uintptr_t begin = (uintptr_t)linnet_tensor_data(live[slot]);
    assert_int_equal(begin % 64, 0);
    memset(linnet_tensor_data(live[slot]), 1, (size_t)size);
    for (size_t i = 0; i < LIVE; i++) {
        uintptr_t other = live[i] && i != slot ? (uintptr_t)linnet_tensor_data(live[i]) : 0;
        assert_true(!other || other >= begin + max_size((size_t)size, 1) ||
                    other + linnet_tensor_count(live[i]) <= begin);
    }
}

static void blocks_never_overlap_or_pass_the_limit(void **state) {
    linnet_env *env = example_env(-1);
    for (int round = 0; round < 24; round++) {
        ledger l = {.limit = round % 3 ? 100000 + random_below(400000) : 0,
                    .flaky = round % 4 == 0};
        linnet_memory_source source = {&l, ledger_allocate, ledger_free, ledger_destroy};
        linnet_allocator *allocator =
            new_allocator(env, (linnet_allocator_options){
                                   .strategy = round < 20 ? LINNET_ARENA : LINNET_DIRECT,
                                   .limit = l.limit,
                                   .growth = round % 2 ? LINNET_GROW_EXACTLY : LINNET_GROW_DOUBLING,
                                   .first_chunk = 1 + random_below(50000),
                                   .source = &source});
        linnet_tensor *live[LIVE] = {NULL};
        for (int step = 0; step < 2000; step++) {
            size_t slot = random_below(LIVE);
            linnet_tensor_release(live[slot]);
            take_and_check(allocator, live, slot);
            if (step % 97 == 0)
                linnet_allocator_trim(allocator);
            assert_true(stats_of(allocator).reserved == l.held &&
                        stats_of(allocator).in_use <= l.held);
        }
        assert_true(stats_of(allocator).allocations > 1000);
        for (size_t i = 0; i < LIVE; i++)
            linnet_tensor_release(live[i]);
        /* A chunk goes back only if all its blocks have joined up again. */
        linnet_allocator_trim(allocator);
        assert_int_equal(l.held + stats_of(allocator).in_use + l.destroyed, 0);
        linnet_allocator_release(allocator);
        assert_int_equal(l.destroyed, 1);
    }
    linnet_env_release(env);
    (void)state;
}

static void a_block_in_flight_is_not_reused(void **state) {
    linnet_env *env = example_env(-1);
    linnet_allocator *pinned =
        new_allocator(env, (linnet_allocator_options){
                               .kind = LINNET_PINNED_MEMORY, .device = "example", .limit = 512});
    linnet_allocator *memory = new_allocator(
        env, (linnet_allocator_options){.kind = LINNET_DEVICE_MEMORY, .device = "example"});
    buffer *target;
    assert_ok(allocator_allocate(memory, 5, &target));
    /* Two stages fit in the limit, so the third has to wait for the device. */
    char sent[] = "flock", received[sizeof sent] = "";
    for (size_t i = 0; i < 5; i++)
        assert_ok(transfer(location_in(memory, (char *)target->data + i),
                           location_in(NULL, sent + i), 1, pinned));
    assert_true(device_finished(memory->device) < device_queued(memory->device));
    assert_ok(transfer(location_in(NULL, received), location_in(memory, target->data), 5, pinned));
    assert_string_equal(received, sent);
    buffer_release(target);
    linnet_allocator_release(pinned);
    linnet_allocator_release(memory);
    linnet_env_release(env);
    (void)state;
}

static size_t pinned_calls_in_steady_runs(linnet_strategy strategy) {
    linnet_env *env = example_env(-1);
    linnet_allocator *pinned = new_allocator(
        env, (linnet_allocator_options){
                 .kind = LINNET_PINNED_MEMORY, .device = "example", .strategy = strategy});
    linnet_session *session = layered_session(true, (linnet_options){.env = env,
                                                                     .devices = "example,cpu",
                                                                     .allocators = &pinned,
                                                                     .allocator_count = 1});
    run_times(session, 1);
    size_t before = counts->allocations[LINNET_PINNED_MEMORY],
           on_device = counts->allocations[LINNET_DEVICE_MEMORY];
    run_times(session, 1000);
    assert_int_equal(counts->allocations[LINNET_DEVICE_MEMORY], on_device);
    linnet_session_release(session);
    linnet_allocator_release(pinned);
    linnet_env_release(env);
    return counts->allocations[LINNET_PINNED_MEMORY] - before;
}

static void pinned_memory_is_pooled_or_direct_by_choice(void **state) {
    assert_int_equal(pinned_calls_in_steady_runs(LINNET_ARENA), 0);
    /* The device has two parts, each with one copy in and one out. */
    assert_int_equal(pinned_calls_in_steady_runs(LINNET_DIRECT), 4000);
    (void)state;
}

static void two_sessions_share_an_arena(void **state) {
    linnet_env *env = example_env(-1);
    linnet_allocator *pinned = new_allocator(
        env, (linnet_allocator_options){.kind = LINNET_PINNED_MEMORY, .device = "example"});
    assert_ok(linnet_env_share_allocator(env, pinned));
    linnet_session *sessions[2];
    for (size_t i = 0; i < 2; i++) {
        sessions[i] = layered_session(true, (linnet_options){.env = env, .devices = "example,cpu"});
        run_times(sessions[i], 5);
        assert_int_equal(stats_of(pinned).allocations, 20 * (i + 1));
        assert_int_equal(stats_of(pinned).source_allocations, 1);
    }
    for (size_t i = 0; i < 2; i++)
        linnet_session_release(sessions[i]);
    linnet_allocator_release(pinned);
    linnet_env_release(env);
    (void)state;
}

static void bound_tensors_are_not_copied(void **state) {
    linnet_env *env = example_env(-1);
    linnet_allocator *pinned = new_allocator(
        env, (linnet_allocator_options){.kind = LINNET_PINNED_MEMORY, .device = "example"});
    linnet_allocator *memory = new_allocator(
        env, (linnet_allocator_options){.kind = LINNET_DEVICE_MEMORY, .device = "example"});
    linnet_session *session = layered_session(
        false, (linnet_options){
                   .env = env, .devices = "example", .allocators = &pinned, .allocator_count = 1});
    for (int on_device = 0; on_device < 2; on_device++) {
        linnet_tensor *host = layered_input(4), *owner, *input, *output;
        linnet_allocator *home = on_device ? memory : pinned;
        assert_ok(linnet_tensor_allocate(home, LINNET_FLOAT32, host->view.dims, 2, &owner));
        assert_ok(linnet_tensor_allocate(home, LINNET_FLOAT32, host->view.dims, 2, &output));
        assert_ok(linnet_tensor_wrap_in(home, LINNET_FLOAT32, host->view.dims, 2,
                                        linnet_tensor_data(owner), &input));
        assert_ok(linnet_tensor_copy(input, host));
        size_t copies = counts->copies, stages = stats_of(pinned).allocations;
        assert_ok(linnet_session_run(session, &input, 1, &output, 1));
        assert_int_equal(counts->copies - copies, on_device ? 0 : 2);
        assert_int_equal(stats_of(pinned).allocations, stages);
        assert_ok(linnet_tensor_copy(host, output));
        assert_layered_output(false, host);
        for (linnet_tensor **t = (linnet_tensor *[]){host, owner, input, output, NULL}; *t; t++)
            linnet_tensor_release(*t);
    }
    linnet_session_release(session);
    linnet_allocator_release(pinned);
    linnet_allocator_release(memory);
    linnet_env_release(env);
    (void)state;
}

static void a_limit_fails_one_run_and_not_the_next(void **state) {
    linnet_env *env = example_env(-1);
    for (int kind = 0; kind <= LINNET_DEVICE_MEMORY; kind++) {
        linnet_allocator *small = new_allocator(
            env, (linnet_allocator_options){
                     .kind = (linnet_memory_kind)kind, .device = "example", .limit = 100000});
        linnet_session *session = layered_session(true, (linnet_options){.env = env,
                                                                         .devices = "example,cpu",
                                                                         .allocators = &small,
                                                                         .allocator_count = 1});
        linnet_tensor *input = layered_input(300), *output = NULL;
        assert_fails(linnet_session_run(session, &input, 1, &output, 1), LINNET_OUT_OF_MEMORY,
                     "limit is 100000 bytes");
        assert_null(output);
        run_times(session, 1);
        linnet_tensor_release(input);
        linnet_session_release(session);
        assert_int_equal(stats_of(small).in_use, 0);
        linnet_allocator_release(small);
    }
    linnet_env_release(env);
    (void)state;
}

/* Gives whether the arena, which also holds the CPU's scratch block, has emptied. */
static bool empties(double idle_seconds, int patience) {
    linnet_env *env = example_env(idle_seconds);
    linnet_allocator *host = new_allocator(env, (linnet_allocator_options){0});
    linnet_session *whole = layered_session(
        true, (linnet_options){.env = env, .allocators = &host, .allocator_count = 1});
    linnet_session *split =
        layered_session(true, (linnet_options){.env = env, .devices = "example,cpu"});
    bool emptied = true;
    for (int round = 0; round < 2; round++) {
        size_t trims = counts->trims, taken = stats_of(host).source_allocations;
        run_times(whole, 1);
        run_times(split, 1);
        for (int waits = 0; (stats_of(host).reserved || counts->trims == trims) && waits < patience;
             waits++)
            nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        emptied &= stats_of(host).source_allocations > taken && !stats_of(host).reserved &&
                   counts->trims > trims;
    }
    linnet_session_trim(whole);
    assert_int_equal(stats_of(host).reserved, 0);
    linnet_session_release(whole);
    linnet_session_release(split);
    linnet_allocator_release(host);
    linnet_env_release(env);
    return emptied;
}

static void idle_memory_goes_back_unless_that_is_turned_off(void **state) {
    assert_true(empties(0.01, 10000));
    assert_false(empties(-1, 10));
    (void)state;
}

#ifndef _WIN32
typedef enum { RIGHTLY, BY_THE_CORE, BY_THE_PROVIDER } freeing;

static bool survives(freeing how) {
    pid_t child = fork();
    if (!child) {
        __typeof__(&heap_allocate) take =
            (__typeof__(take))os_library_find(example_library, "heap_allocate");
        __typeof__(&heap_free) give =
            (__typeof__(give))os_library_find(example_library, "heap_free");
        signal(SIGSEGV, SIG_DFL);
        close(STDERR_FILENO);
        heap h = {0};
        void *block = how == BY_THE_PROVIDER ? malloc(100) : take(&h, 100);
        if (how == BY_THE_CORE)
            free(block);
        else
            give(&h, block);
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status == 0;
}

/* Every other test with this provider relies on a wrong free being fatal. */
static void a_free_by_the_wrong_module_is_caught(void **state) {
    assert_true(survives(RIGHTLY));
    assert_false(survives(BY_THE_CORE));
    assert_false(survives(BY_THE_PROVIDER));
    (void)state;
}
#else
SKIPPED_TEST(a_free_by_the_wrong_module_is_caught, "Windows has no fork")
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_never_overlap_or_pass_the_limit),
        cmocka_unit_test(a_block_in_flight_is_not_reused),
        cmocka_unit_test(pinned_memory_is_pooled_or_direct_by_choice),
        cmocka_unit_test(two_sessions_share_an_arena),
        cmocka_unit_test(bound_tensors_are_not_copied),
        cmocka_unit_test(a_limit_fails_one_run_and_not_the_next),
        cmocka_unit_test(idle_memory_goes_back_unless_that_is_turned_off),
        cmocka_unit_test(a_free_by_the_wrong_module_is_caught),
    };
    example_library = os_library_open(EXAMPLE_PROVIDER, 0);
    counts = example_library ? (void *)(uintptr_t)os_library_find(example_library, "example_counts")
                             : NULL;
    return counts ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}

/* Counts and fails the library's allocations, which the linker sends through here. */
#include "models.h"

#include "platform/files.h"

#include <errno.h>
#include <stdlib.h>

static atomic_size_t allocations, failing = SIZE_MAX;

static bool may_allocate(void) {
    if (allocations++ != failing)
        return true;
    errno = ENOMEM;
    return false;
}

#define WRAP(name, failure, parameters, arguments)                                                 \
    void *real_##name parameters __asm__("__real_" #name);                                         \
    void *counted_##name parameters __asm__("__wrap_" #name);                                      \
    void *counted_##name parameters {                                                              \
        return may_allocate() ? real_##name arguments : (failure);                                 \
    }

WRAP(malloc, NULL, (size_t size), (size))
WRAP(calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(realloc, NULL, (void *block, size_t size), (block, size))
WRAP(aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(linnet__os_map_pages, NULL, (size_t size), (size))
WRAP(linnet__os_map_file, NULL, (os_handle file, size_t size), (file, size))

static void a_steady_run_allocates_nothing(void **state) {
    enum { SHAPES = 3 };
    linnet_session *session;
    linnet_tensor *inputs[SHAPES], *outputs[SHAPES];
    /* On a stalled machine the session would go idle, and give its memory back. */
    linnet_options options = {sizeof options, .threads = 2};
    assert_ok(
        linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), -1}, &options.env));
    assert_ok(linnet_session_open(DIGITS, &options, &session));
    linnet_env_release(options.env);
    for (int i = 0; i < SHAPES; i++) {
        inputs[i] = digit_images(1 + 100 * i);
        outputs[i] = digit_answers(1 + 100 * i);
    }
    for (int round = 0; round < 4; round++) {
        allocations = 0;
        for (int i = 0; i < SHAPES; i++)
            assert_ok(linnet_session_run(session, &inputs[i], 1, &outputs[i], 1));
        assert_int_equal(allocations > 0, round == 0);
    }
    for (int i = 0; i < SHAPES; i++) {
        linnet_tensor_release(inputs[i]);
        linnet_tensor_release(outputs[i]);
    }
    linnet_session_release(session);
    (void)state;
}

/* Gives whether the allocation at `failing` was reached. Sanitizers catch what a failure leaks. */
static bool load_and_run(const char *path, linnet_tensor *input) {
    linnet_session *session;
    linnet_tensor *output = NULL;
    allocations = 0;
    linnet_status *status = linnet_session_open(path, NULL, &session);
    if (!status)
        status = linnet_session_run(session, &input, 1, &output, 1);
    bool reached = allocations > failing;
    assert_int_equal(linnet_status_code(status), reached ? LINNET_OUT_OF_MEMORY : LINNET_OK);
    assert_int_equal(output == NULL, reached);
    if (session && reached)
        assert_ok(linnet_session_run(session, &input, 1, &output, 1));
    linnet_status_free(status);
    linnet_tensor_release(output);
    linnet_session_release(session);
    return reached;
}

static void any_allocation_may_fail(void **state) {
    linnet_tensor *input = input_for(model_for(state), 3);
    for (failing = 0; load_and_run(*state, input);)
        failing++;
    assert_true(failing > 30);
    failing = SIZE_MAX;
    linnet_tensor_release(input);
}

/* Gives whether the allocation at `failing` was reached. A preference may absorb the failure. */
static bool split_and_run(const linnet_model *model, linnet_tensor *input, size_t fail_at) {
    linnet_options options = {sizeof options, .policy = LINNET_POLICY_PREFER_NPU};
    linnet_session *session = NULL;
    linnet_tensor *output = NULL;
    allocations = 0;
    failing = fail_at;
    linnet_status *status =
        linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), -1}, &options.env);
    if (!status)
        status = linnet_env_register_provider(options.env, EXAMPLE_PROVIDER, NULL);
    if (!status)
        status = linnet_session_create(model, &options, &session);
    if (!status)
        status = linnet_session_run(session, &input, 1, &output, 1);
    bool reached = allocations > failing;
    failing = SIZE_MAX;
    if (status)
        assert_fails(status, LINNET_OUT_OF_MEMORY, "out of memory");
    if (session) {
        /* The first run may make the output, which is then one more live block in the second. */
        for (int run = 0; run < 2; run++)
            assert_ok(linnet_session_run(session, &input, 1, &output, 1));
        assert_layered_output(true, output);
        allocations = 0;
        assert_ok(linnet_session_run(session, &input, 1, &output, 1));
        assert_int_equal(allocations, 0);
    }
    linnet_tensor_release(output);
    linnet_session_release(session);
    linnet_env_release(options.env);
    return reached;
}

static void any_allocation_may_fail_in_a_split_model(void **state) {
    linnet_model *model = layered_model(true);
    linnet_tensor *input = layered_input(2);
    size_t fail_at = 0;
    while (split_and_run(model, input, fail_at))
        fail_at++;
    assert_true(fail_at > 50);
    linnet_tensor_release(input);
    linnet_model_release(model);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_steady_run_allocates_nothing),
                                       FOR_EACH_MODEL(any_allocation_may_fail),
                                       cmocka_unit_test(any_allocation_may_fail_in_a_split_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

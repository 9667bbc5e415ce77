/* Choosing devices through the API. The command's tests cover the policies and the reasons. */
#include "models.h"

#include <stdlib.h>
#include <string.h>

static int make_env(void **state) {
    linnet_env *env;
    set_variable("LINNET_EXAMPLE", "npu,gpu");
    assert_ok(linnet_env_create(
        &(linnet_env_options){sizeof(linnet_env_options), .cache_folder = ""}, &env));
    *state = env;
    return 0;
}

static int release_env(void **state) {
    linnet_env_release(*state);
    return 0;
}

static void assert_refused(linnet_options options, linnet_code code, const char *part) {
    linnet_model *model = layered_model(true);
    linnet_session *session;
    options.size = sizeof options;
    assert_fails(linnet_session_create(model, &options, &session), code, part);
    linnet_model_release(model);
}

/* The context is how many to pick, and then their positions. */
static size_t pick(void *context, const linnet_device_list *list, const linnet_info *model,
                   size_t *order) {
    const size_t *picks = context;
    assert_string_equal(model->inputs[0]->name, "x");
    assert_int_equal(list->count, 3);
    memcpy(order, picks + 1, picks[0] * sizeof *order);
    return picks[0];
}

static void a_callback_chooses_and_the_report_follows(void **state) {
    static const char *const expected[] = {"example:1", "example:1", "example:1",
                                           "cpu",       "example:1", "example:1"};
    assert_ok(linnet_env_register_provider(*state, EXAMPLE_PROVIDER, NULL));
    linnet_session *session = layered_session(
        true,
        (linnet_options){.env = *state, .chooser = pick, .chooser_context = (size_t[]){2, 2, 1}});
    const linnet_placement *report = linnet_session_placement(session);
    assert_true(report->node_count == 6 && report->part_count == 3 && report->fallback_count == 1);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_string_equal(report->nodes[i]->device, expected[i]);
        assert_int_equal(report->nodes[i]->declined_count, i == 3 ? 2 : 0);
        assert_int_equal(report->nodes[i]->part, (i >= 3) + (i > 3));
    }
    assert_string_equal(report->nodes[3]->declined[1].key, "example:0");
    assert_string_equal(report->nodes[3]->declined[1].value,
                        "it has only Add, Mul, Relu and MatMul");
    linnet_session_release(session);
    assert_refused(
        (linnet_options){.env = *state, .chooser = pick, .chooser_context = (size_t[]){0}},
        LINNET_INVALID_ARGUMENT, "picked 0 of 3");
    assert_refused(
        (linnet_options){.env = *state, .chooser = pick, .chooser_context = (size_t[]){1, 3}},
        LINNET_INVALID_ARGUMENT, "position 3");
    assert_refused((linnet_options){.env = *state, .chooser = pick, .devices = "cpu"},
                   LINNET_INVALID_ARGUMENT, "only one of");
}

static void a_session_outlives_its_provider_s_registration(void **state) {
    linnet_provider_handle *handle;
    assert_ok(linnet_env_register_provider(*state, EXAMPLE_PROVIDER, &handle));
    assert_fails(linnet_env_register_provider(*state, EXAMPLE_PROVIDER, NULL),
                 LINNET_INVALID_ARGUMENT, "already there");
    linnet_session *session =
        layered_session(false, (linnet_options){.env = *state, .devices = "example"});
    linnet_env_unregister_provider(*state, handle);
    linnet_provider_handle_release(handle);
    assert_refused((linnet_options){.env = *state, .devices = "example"}, LINNET_NOT_FOUND,
                   "no provider is named 'example'");
    linnet_tensor *input = layered_input(2), *output = NULL;
    assert_ok(linnet_session_run(session, &input, 1, &output, 1));
    linnet_session_release(session);
    assert_false(UNLOADS_LIBRARIES && is_loaded(EXAMPLE_PROVIDER));
    assert_layered_output(false, output);
    linnet_tensor_release(input);
    linnet_tensor_release(output);
}

static void ports_say_where_they_are_used(void **state) {
    assert_ok(linnet_env_register_provider(*state, EXAMPLE_PROVIDER, NULL));
    linnet_session *session =
        layered_session(true, (linnet_options){.env = *state, .devices = "example:1,cpu"});
    const linnet_placement *report = linnet_session_placement(session);
    assert_int_equal(report->device_count, 2);
    assert_string_equal(report->devices[0]->name, "cpu");
    assert_string_equal(report->devices[1]->name, "example:1");
    const linnet_port_placement *x = report->inputs[0], *y = report->outputs[0];
    assert_true(x->device == report->devices[1] && y->device == x->device);
    assert_true(y->type == LINNET_FLOAT32 && y->rank == 2 && y->dims[0] < 0 && y->dims[1] == WIDTH);
    assert_int_equal(y->updated_input, LINNET_NONE);
    linnet_session_release(session);
}

static void only_the_providers_in_question_are_asked(void **state) {
    assert_ok(linnet_env_register_provider(*state, EXAMPLE_PROVIDER, NULL));
    linnet_device_list *list;
    assert_ok(linnet_env_list_devices_of(*state, 0, &list));
    assert_int_equal(list->count, 1);
    linnet_device_list_release(list);
    assert_ok(linnet_env_list_devices_of(*state, LINNET_NPU, &list));
    assert_string_equal(list->devices[1]->name, "example:0");
    linnet_device_list_release(list);
    assert_ok(linnet_env_check_device(*state, "example:1"));
    assert_fails(linnet_env_check_device(*state, "example:2"), LINNET_NOT_FOUND, "example:1");
}

static void a_cpu_user_loads_no_provider(void **state) {
    set_variable("LINNET_PROVIDER_PATH", EXAMPLE_PROVIDER);
    linnet_session_release(layered_session(true, (linnet_options){.env = *state}));
    assert_false(UNLOADS_LIBRARIES && is_loaded(EXAMPLE_PROVIDER));
    linnet_session *session = layered_session(
        false,
        (linnet_options){.env = *state, .policy = LINNET_POLICY_FASTEST, .no_cpu_fallback = 1});
    assert_non_null(strstr(linnet_session_device(session), "example:"));
    linnet_session_release(session);
    set_variable("LINNET_PROVIDER_PATH", NULL);
}

static void tensors_on_another_device_are_fetched(void **state) {
    assert_ok(linnet_env_register_provider(*state, EXAMPLE_PROVIDER, NULL));
    linnet_allocator *memory;
    assert_ok(
        linnet_allocator_create(*state,
                                &(linnet_allocator_options){sizeof(linnet_allocator_options),
                                                            LINNET_DEVICE_MEMORY, "example:1"},
                                &memory));
    for (const char *const *devices = (const char *[]){"cpu", "example:0,cpu", NULL}; *devices;
         devices++) {
        linnet_session *session =
            layered_session(true, (linnet_options){.env = *state, .devices = *devices});
        linnet_tensor *host = layered_input(5), *input, *output = NULL, *refused;
        assert_ok(linnet_tensor_allocate(memory, LINNET_FLOAT32, host->view.dims, 2, &input));
        assert_ok(linnet_tensor_copy(input, host));
        assert_ok(linnet_session_run_with(
            session,
            &(linnet_run_options){sizeof(linnet_run_options), .output_allocators = &memory}, &input,
            1, &output, 1));
        assert_fails(linnet_tensor_convert(output, LINNET_FLOAT64, &refused),
                     LINNET_INVALID_ARGUMENT, "device memory");
        assert_ok(linnet_tensor_copy(host, output));
        assert_layered_output(true, host);
        for (linnet_tensor **t = (linnet_tensor *[]){host, input, output, NULL}; *t; t++)
            linnet_tensor_release(*t);
        linnet_session_release(session);
    }
    linnet_allocator_release(memory);
}

#define WITH_ENV(test) cmocka_unit_test_setup_teardown(test, make_env, release_env)

int main(void) {
    const struct CMUnitTest tests[] = {WITH_ENV(a_callback_chooses_and_the_report_follows),
                                       WITH_ENV(a_session_outlives_its_provider_s_registration),
                                       WITH_ENV(ports_say_where_they_are_used),
                                       WITH_ENV(only_the_providers_in_question_are_asked),
                                       WITH_ENV(a_cpu_user_loads_no_provider),
                                       WITH_ENV(tensors_on_another_device_are_fetched)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Providers that link the kit, of Linnet's own build and of another. */
#include "models.h"

#include "kit/kit.h"

#include <linnet/outline.h>
#include <stdlib.h>
#include <string.h>

static linnet_env *env_with(const char *library) {
    linnet_env *env;
    assert_ok(linnet_env_create(NULL, &env));
    assert_ok(linnet_env_register_provider(env, library, NULL));
    return env;
}

static linnet_tensor *result_of(const char *path, linnet_tensor *input, linnet_env *env,
                                const char *devices) {
    linnet_model *model;
    linnet_session *session;
    linnet_tensor *outputs[8] = {0};
    assert_ok(linnet_model_load(path, &model));
    linnet_options options = {sizeof options, .env = env, .devices = devices,
                              .no_cpu_fallback = env != NULL};
    assert_ok(linnet_session_create(model, &options, &session));
    size_t count = linnet_model_info(model)->output_count;
    linnet_model_release(model);
    assert_in_range(count, 1, COUNT_OF(outputs));
    assert_ok(linnet_session_run(session, &input, 1, outputs, count));
    for (size_t i = 1; i < count; i++)
        linnet_tensor_release(outputs[i]);
    linnet_session_release(session);
    return outputs[0];
}

static void the_loaded_cpu_gives_the_same_bits(void **state) {
    static const char *const libraries[] = {CPU_SAME_BUILD, CPU_ANOTHER_BUILD};
    const char *path = model_for(state);
    linnet_tensor *input = input_for(path, 2), *expected = result_of(path, input, NULL, "cpu");
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        linnet_env *env = env_with(libraries[i]);
        linnet_tensor *got = result_of(path, input, env, "loaded");
        assert_same_tensor(got, expected);
        linnet_tensor_release(got);
        linnet_env_release(env);
    }
    linnet_tensor_release(expected);
    linnet_tensor_release(input);
}

static strbuf outline_on(const char *library, const char *devices) {
    linnet_env *env = env_with(library);
    linnet_session *session =
        layered_session(false, (linnet_options){.env = env, .devices = devices, .outline = 1});
    const linnet_outline *outline = linnet_session_outline(session);
    strbuf kernels = {0};
    for (size_t i = 0; i < outline->node_count; i++)
        strbuf_printf(&kernels, "%s%s", i ? ", " : "", outline->nodes[i]->kernel);
    linnet_session_release(session);
    linnet_env_release(env);
    return kernels;
}

static void only_the_same_build_shows_its_steps(void **state) {
    assert_string_equal(outline_on(LINNET_DENSE, "dense").text,
                        "MatMul+Add+Relu (dense), MatMul+Relu (dense)");
    assert_string_equal(outline_on(CPU_ANOTHER_BUILD, "loaded").text,
                        "MatMul, Add, Relu, MatMul, Relu");
    (void)state;
}

typedef struct {
    linnet_stop *stop;
    size_t steps;
} stopper;

static void stop_after_step(void *context, const linnet_step *step) {
    stopper *s = context;
    s->steps++;
    linnet_stop_request(s->stop);
    (void)step;
}

static size_t steps_until_stopped(const char *library) {
    linnet_env *env = env_with(library);
    linnet_session *session =
        layered_session(true, (linnet_options){.env = env, .devices = "loaded"});
    linnet_tensor *input = layered_input(3), *output = NULL;
    stopper s = {0};
    assert_ok(linnet_stop_create(&s.stop));
    linnet_run_options options = {sizeof options, stop_after_step, &s, .stop = s.stop};
    assert_fails(linnet_session_run_with(session, &options, &input, 1, &output, 1), LINNET_STOPPED,
                 "on request");
    linnet_stop_release(s.stop);
    linnet_tensor_release(input);
    linnet_session_release(session);
    linnet_env_release(env);
    return s.steps;
}

static void a_stop_ends_the_step_or_else_the_part(void **state) {
    assert_int_equal(steps_until_stopped(CPU_SAME_BUILD), 1);
    assert_int_equal(steps_until_stopped(CPU_ANOTHER_BUILD), 3);
    (void)state;
}

static linnet_status *create_directly(void *library, size_t host_size, linnet_provider **provider) {
    __typeof__(&linnet_provider_create) create =
        (__typeof__(create))os_library_find(library, "linnet_provider_create");
    return create(&(linnet_host){host_size, LINNET_PROVIDER_VERSION, status_new}, provider);
}

static void a_status_outlives_the_library_that_made_it(void **state) {
    void *library = os_library_open(LINNET_DENSE, 0);
    linnet_provider *provider;
    assert_non_null(library);
    assert_true(!os_library_find(library, "linnet_status_free"));
    assert_ok(create_directly(library, sizeof(linnet_host), &provider));
    linnet_compile_options options = {sizeof options, .option_count = 1,
                                      .options = &(linnet_property){"speed", "1"}};
    linnet_status *status = provider->compile(provider, 0, NULL, &options, NULL);
    provider->destroy(provider);
    os_library_close(library);
    assert_false(UNLOADS_LIBRARIES && is_loaded(LINNET_DENSE));
    assert_fails(status, LINNET_INVALID_ARGUMENT, "no option dense.speed");
    (void)state;
}

static void a_linnet_without_the_kit_is_refused(void **state) {
    void *library = os_library_open(LINNET_DENSE, 0);
    linnet_provider *provider;
    assert_non_null(library);
    assert_fails(create_directly(library, offsetof(linnet_host, kit_build), &provider),
                 LINNET_UNSUPPORTED, "newer Linnet");
    os_library_close(library);
    (void)state;
}

#ifdef RELEASED_EXAMPLE
static void count_softmaxes(void *context, const char *op_type, const char *name,
                            const char *condition) {
    assert_true(*op_type && *name && condition);
    *(size_t *)context += strcmp(op_type, "Softmax") == 0;
}

static void kernels_are_listed_by_providers_that_can(void **state) {
    linnet_env *env = env_with(RELEASED_EXAMPLE);
    size_t count = 0;
    assert_ok(linnet_env_list_kernels(env, "cpu", count_softmaxes, &count));
    assert_true(count > 0);
    assert_fails(linnet_env_list_kernels(env, "example", count_softmaxes, &count),
                 LINNET_UNSUPPORTED, "does not list");
    assert_fails(linnet_env_list_kernels(env, "nobody", count_softmaxes, &count), LINNET_NOT_FOUND,
                 "'nobody'");
    assert_fails(linnet_env_list_kernels(env, "cpu", NULL, NULL), LINNET_INVALID_ARGUMENT, "null");
    linnet_env_release(env);
    (void)state;
}
#else
SKIPPED_TEST(kernels_are_listed_by_providers_that_can, "that release was only for 64-bit Linux")
#endif

static void an_alias_keeps_its_owner_s_room(void **state) {
    region memory = {0};
    memory_plan plan;
    placement x, view, y, z;
    assert_ok(memory_plan_init(&plan, &memory, 4, 256));
    place_tensor(&plan, &x, 300, 1);
    place_alias(&view, &x, 100, 2);
    release_placement(&plan, &x, 1);
    place_tensor(&plan, &y, 1, 3);
    assert_int_equal(view.offset, 100);
    assert_int_equal(y.offset, 512);
    /* A step may read one tensor twice. */
    release_placement(&plan, &view, 2);
    release_placement(&plan, &view, 2);
    assert_int_equal(place_scratch(&plan, 512), 0);
    place_tensor(&plan, &z, 257, 4);
    assert_int_equal(z.offset, 0);
    assert_int_equal(plan.layout.in_use, 768);
    assert_int_equal(plan.layout.peak, 768);
    region_free(&memory);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        {"the_loaded_cpu_gives_the_same_bits digits", the_loaded_cpu_gives_the_same_bits,
         .initial_state = DIGITS},
        FOR_MODEL(the_loaded_cpu_gives_the_same_bits, "convolutional"),
        FOR_MODEL(the_loaded_cpu_gives_the_same_bits, "transformer"),
        cmocka_unit_test(only_the_same_build_shows_its_steps),
        cmocka_unit_test(a_stop_ends_the_step_or_else_the_part),
        cmocka_unit_test(a_status_outlives_the_library_that_made_it),
        cmocka_unit_test(a_linnet_without_the_kit_is_refused),
        cmocka_unit_test(kernels_are_listed_by_providers_that_can),
        cmocka_unit_test(an_alias_keeps_its_owner_s_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

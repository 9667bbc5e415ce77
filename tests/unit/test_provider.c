/* The suite that every provider must pass, on each of its devices. Usage: test_provider [LIBRARY]
 */
#include "models.h"

#include "device/device.h"

#include <stdlib.h>
#include <string.h>

static const char *library = EXAMPLE_PROVIDER;
static const linnet_device *tested;
static strbuf devices; /* the tested one, and then the CPU */
static bool needs_fixed_shapes;

static linnet_env *new_env(linnet_provider_handle **handle) {
    linnet_env *env;
    assert_ok(linnet_env_create(
        &(linnet_env_options){sizeof(linnet_env_options), .idle_seconds = 0.001}, &env));
    assert_ok(linnet_env_register_provider(env, library, handle));
    return env;
}

/* Only a device that needs it is told the number of rows. */
static linnet_session *new_session(linnet_env *env, bool split, int64_t rows) {
    linnet_session *session =
        layered_session(split, (linnet_options){.env = env,
                                                .devices = devices.text,
                                                .fixed_dims = &(linnet_fixed_dim){"rows", rows},
                                                .fixed_dim_count = needs_fixed_shapes});
    assert_non_null(strstr(linnet_session_device(session), tested->name));
    return session;
}

static bool offers(linnet_memory_kind kind) {
    return kind == LINNET_HOST_MEMORY ||
           (kind == LINNET_PINNED_MEMORY ? tested->has_pinned_memory : tested->has_device_memory);
}

/* Of host memory if the device lacks that kind. */
static linnet_allocator *new_allocator(linnet_env *env, linnet_memory_kind kind,
                                       linnet_strategy strategy) {
    linnet_allocator *allocator;
    linnet_allocator_options options = {sizeof options, offers(kind) ? kind : LINNET_HOST_MEMORY,
                                        tested->name, strategy};
    assert_ok(linnet_allocator_create(env, &options, &allocator));
    return allocator;
}

/* Takes over `source`. */
static linnet_tensor *moved_to(linnet_allocator *allocator, linnet_tensor *source) {
    linnet_tensor *copy;
    assert_ok(
        linnet_tensor_allocate(allocator, LINNET_FLOAT32, linnet_tensor_dims(source), 2, &copy));
    assert_ok(linnet_tensor_copy(copy, source));
    linnet_tensor_release(source);
    return copy;
}

static void elements_survive_every_route(void **state) {
    static const linnet_memory_kind route[] = {LINNET_DEVICE_MEMORY, LINNET_DEVICE_MEMORY,
                                               LINNET_PINNED_MEMORY, LINNET_DEVICE_MEMORY,
                                               LINNET_HOST_MEMORY};
    linnet_env *env = new_env(NULL);
    for (int64_t rows = 0; rows < 5000; rows = 7 * rows + 1) {
        linnet_tensor *t = layered_input(rows), *expected = layered_input(rows);
        for (size_t i = 0; i < COUNT_OF(route); i++) {
            linnet_allocator *allocator =
                new_allocator(env, route[i], rows % 2 ? LINNET_ARENA : LINNET_DIRECT);
            t = moved_to(allocator, t);
            assert_int_equal((uintptr_t)linnet_tensor_data(t) % 64, 0);
            linnet_allocator_release(allocator);
        }
        assert_same_tensor(t, expected);
        linnet_tensor_release(t);
        linnet_tensor_release(expected);
    }
    linnet_env_release(env);
    (void)state;
}

static void check_run(linnet_session *session, bool split, linnet_allocator *memory, int64_t rows) {
    linnet_tensor *input = moved_to(memory, layered_input(rows)), *output = NULL;
    linnet_run_options options = {sizeof options, .output_allocators = &memory};
    /* First into a new tensor, and then into that one. */
    for (int run = 0; run < 2; run++)
        assert_ok(linnet_session_run_with(session, &options, &input, 1, &output, 1));
    assert_int_equal(linnet_tensor_memory_kind(output), linnet_tensor_memory_kind(input));
    output = moved_to(NULL, output);
    assert_layered_output(split, output);
    linnet_tensor_release(output);
    linnet_tensor_release(input);
}

static void results_are_the_cpu_s_from_any_memory(void **state) {
    enum { FIXED_ROWS = 31 };
    linnet_env *env = new_env(NULL);
    for (int split = 0; split < 2; split++) {
        linnet_session *session = new_session(env, split, FIXED_ROWS);
        for (int kind = 0; kind <= LINNET_DEVICE_MEMORY; kind++) {
            linnet_allocator *memory = new_allocator(env, (linnet_memory_kind)kind, LINNET_ARENA);
            for (int64_t rows = 0; rows < 50; rows = 5 * rows + 1)
                check_run(session, split, memory, needs_fixed_shapes ? FIXED_ROWS : rows);
            linnet_allocator_release(memory);
            linnet_session_trim(session);
        }
        linnet_session_release(session);
    }
    linnet_env_release(env);
    (void)state;
}

enum { ENV, PROVIDER, ALLOCATOR, SESSION, OUTPUT, OBJECTS, ORDERS = 120, ROWS = 3 };

typedef struct {
    linnet_env *env;
    linnet_provider_handle *provider;
    linnet_allocator *allocator;
    linnet_session *session;
    linnet_tensor *output, *read_back;
    barrier start;
    atomic_int next, failures;
} objects;

static void make_objects(objects *o) {
    o->env = new_env(&o->provider);
    o->allocator = new_allocator(
        o->env, tested->has_device_memory ? LINNET_DEVICE_MEMORY : LINNET_PINNED_MEMORY,
        LINNET_ARENA);
    assert_ok(linnet_env_share_allocator(o->env, o->allocator));
    o->session = new_session(o->env, true, ROWS);
    linnet_tensor *input = layered_input(ROWS);
    linnet_run_options options = {sizeof options, .output_allocators = &o->allocator};
    assert_ok(linnet_session_run_with(o->session, &options, &input, 1, &o->output, 1));
    o->read_back = input;
}

static void release_object(objects *o, int which) {
    if (which == ENV)
        linnet_env_release(o->env);
    if (which == PROVIDER)
        linnet_provider_handle_release(o->provider);
    if (which == ALLOCATOR)
        linnet_allocator_release(o->allocator);
    if (which == SESSION)
        linnet_session_release(o->session);
    if (which != OUTPUT)
        return;
    o->failures += linnet_tensor_copy(o->read_back, o->output) != NULL;
    linnet_tensor_release(o->output);
}

static void check_all_released(objects *o) {
    assert_false(UNLOADS_LIBRARIES && is_loaded(library));
    assert_int_equal(o->failures, 0);
    assert_layered_output(true, o->read_back);
    linnet_tensor_release(o->read_back);
}

static void objects_are_released_in_every_order(void **state) {
    for (int order = 0; order < ORDERS; order++) {
        objects o = {0};
        make_objects(&o);
        int left[] = {ENV, PROVIDER, ALLOCATOR, SESSION, OUTPUT};
        for (int count = OBJECTS, rest = order; count; rest /= count--) {
            if (count == 1 && (tested->has_device_memory || tested->has_pinned_memory ||
                               (left[0] != ALLOCATOR && left[0] != OUTPUT)))
                assert_true(is_loaded(library));
            release_object(&o, left[rest % count]);
            left[rest % count] = left[count - 1];
        }
        check_all_released(&o);
    }
    (void)state;
}

static void *release_one(void *context) {
    objects *o = context;
    barrier_wait(&o->start);
    release_object(o, o->next++);
    return NULL;
}

static void objects_are_released_by_racing_threads(void **state) {
    for (int round = 0; round < ORDERS; round++) {
        objects o = {0};
        make_objects(&o);
        os_thread threads[OBJECTS];
        barrier_init(&o.start, OBJECTS);
        for (int i = 0; i < OBJECTS; i++)
            assert_true(os_start_thread(&threads[i], release_one, &o));
        for (int i = 0; i < OBJECTS; i++)
            os_join_thread(threads[i]);
        barrier_destroy(&o.start);
        check_all_released(&o);
    }
    (void)state;
}

typedef struct {
    linnet_session *session;
    linnet_tensor *input, *first;
    int wrong;
} runner;

static void *run_often(void *context) {
    runner *r = context;
    for (int round = 0; round < 40; round++) {
        linnet_tensor *output = NULL;
        r->wrong +=
            linnet_session_run(r->session, &r->input, 1, &output, 1) ||
            memcmp(output->view.data, r->first->view.data, tensor_bytes(&output->view)) != 0;
        linnet_tensor_release(output);
        if (round % 8 == 0)
            linnet_session_trim(r->session);
    }
    return NULL;
}

static void threads_run_and_trim_one_session(void **state) {
    enum { RUNNERS = 4 };
    linnet_env *env = new_env(NULL);
    linnet_session *session = new_session(env, true, ROWS);
    runner runners[RUNNERS];
    os_thread threads[RUNNERS];
    for (int i = 0; i < RUNNERS; i++) {
        runners[i] = (runner){session, layered_input(needs_fixed_shapes ? ROWS : 1 + 3 * i)};
        assert_ok(linnet_session_run(session, &runners[i].input, 1, &runners[i].first, 1));
        assert_true(os_start_thread(&threads[i], run_often, &runners[i]));
    }
    for (int i = 0; i < RUNNERS; i++) {
        os_join_thread(threads[i]);
        assert_int_equal(runners[i].wrong, 0);
        assert_layered_output(true, runners[i].first);
        linnet_tensor_release(runners[i].input);
        linnet_tensor_release(runners[i].first);
    }
    linnet_session_release(session);
    linnet_env_release(env);
    (void)state;
}

/* Copies what the tests need of the provider's device at `index`, so that it can be unloaded. */
static bool describe_device(size_t index, linnet_device *d, strbuf *name) {
    linnet_provider_handle *handle;
    linnet_env *env = new_env(&handle);
    linnet_device_list *list;
    assert_ok(linnet_env_list_devices(env, &list));
    *name = (strbuf){0};
    strbuf_printf(name, "%s:%zu", handle->api.name, index);
    size_t at = 0;
    while (at < list->count && strcmp(list->devices[at]->name, name->text) != 0)
        at++;
    bool found = at < list->count;
    if (found)
        *d = *list->devices[at];
    for (size_t i = 0; !found && !index && i < list->absent_count; i++)
        print_message("%s: %s\n", list->absent[i].key, list->absent[i].value);
    d->name = name->text;
    linnet_device_list_release(list);
    linnet_provider_handle_release(handle);
    linnet_env_release(env);
    return found;
}

static bool declines_free_axes(void) {
    linnet_env *env = new_env(NULL);
    linnet_session *session =
        layered_session(false, (linnet_options){.env = env, .devices = devices.text});
    bool declines = !strstr(linnet_session_device(session), tested->name);
    linnet_session_release(session);
    linnet_env_release(env);
    return declines;
}

int main(int argc, char **argv) {
    enum { SKIPPED = 77 };
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elements_survive_every_route),
        cmocka_unit_test(results_are_the_cpu_s_from_any_memory),
        cmocka_unit_test(objects_are_released_in_every_order),
        cmocka_unit_test(objects_are_released_by_racing_threads),
        cmocka_unit_test(threads_run_and_trim_one_session),
    };
    if (argc > 1)
        library = argv[1];
    else
        set_variable("LINNET_EXAMPLE", "npu,igpu");
    static linnet_device d;
    static strbuf name;
    size_t index = 0;
    int failed = 0;
    for (tested = &d; describe_device(index, &d, &name); index++) {
        devices = name;
        strbuf_printf(&devices, ",cpu");
        needs_fixed_shapes = declines_free_axes();
        failed += cmocka_run_group_tests_name(name.text, tests, NULL, NULL);
    }
    return index ? failed != 0 : SKIPPED;
}

/* Strings, containers, and data that is handed over at load. */
#include "models.h"

#include <string.h>

static void strings_are_copied_whole(void **state) {
    linnet_tensor *t, *numbers = layered_input(1);
    assert_ok(linnet_tensor_create(LINNET_STRING, (int64_t[]){2}, 1, &t));
    char text[] = "a\0b";
    assert_ok(linnet_tensor_set_string(t, 1, text, 3));
    text[2] = 'c';
    size_t size;
    assert_memory_equal(linnet_tensor_string(t, 1, &size), "a\0b", 4);
    assert_int_equal(size, 3);
    assert_string_equal(linnet_tensor_string(t, 0, NULL), "");
    assert_null(linnet_tensor_string(t, 2, NULL));
    assert_null(linnet_tensor_string(numbers, 0, NULL));
    assert_fails(linnet_tensor_set_string(t, 2, "x", 1), LINNET_INVALID_ARGUMENT, "");
    assert_fails(linnet_tensor_set_string(numbers, 0, "x", 1), LINNET_INVALID_ARGUMENT, "");
    linnet_tensor_release(t);
    linnet_tensor_release(numbers);
    (void)state;
}

static void strings_are_resized_where_they_stay(void **state) {
    linnet_tensor *t, *copy;
    char *first, *second;
    assert_ok(linnet_tensor_create(LINNET_STRING, (int64_t[]){2}, 1, &t));
    assert_ok(linnet_tensor_set_string(t, 0, "abc", 3));
    assert_ok(linnet_tensor_resize_string(t, 0, 5, &first));
    for (size_t size = 100; size; size--)
        assert_ok(linnet_tensor_resize_string(t, 1, size, &second));
    first[4] = second[0] = 'z';
    assert_fails(linnet_tensor_resize_string(t, 2, 1, &first), LINNET_INVALID_ARGUMENT, "at 2");
    assert_null(first);
    assert_ok(
        linnet_tensor_create_from(LINNET_STRING, (int64_t[]){2}, 1, linnet_tensor_data(t), &copy));
    linnet_tensor_release(t);
    assert_memory_equal(linnet_tensor_string(copy, 0, NULL), "abc\0z", 6);
    assert_string_equal(linnet_tensor_string(copy, 1, NULL), "z");
    linnet_tensor_release(copy);
    (void)state;
}

static void elements_are_measured_and_copied_from_any_address(void **state) {
    const float numbers[] = {1, 2, 3};
    const int64_t three[] = {3};
    _Alignas(float) char room[sizeof numbers + 1];
    linnet_tensor *t;
    size_t bytes;
    assert_ok(linnet_tensor_measure(LINNET_INT4, three, 1, &bytes));
    assert_int_equal(bytes, 2);
    assert_fails(linnet_tensor_measure(LINNET_INT4, (int64_t[]){-1}, 1, &bytes),
                 LINNET_INVALID_ARGUMENT, "negative");
    assert_fails(linnet_tensor_create_from(LINNET_FLOAT32, three, 1, NULL, &t),
                 LINNET_INVALID_ARGUMENT, "null");
    assert_null(t);
    assert_ok(linnet_tensor_create_from(LINNET_FLOAT32, three, 1,
                                        memcpy(room + 1, numbers, sizeof numbers), &t));
    assert_memory_equal(linnet_tensor_data(t), numbers, sizeof numbers);
    linnet_tensor_release(t);
    (void)state;
}

static void containers_copy_and_check_their_items(void **state) {
    linnet_tensor *items[] = {layered_input(1), layered_input(3)}, *c, *expected = layered_input(3);
    const linnet_tensor *const *given = (const linnet_tensor *const *)items;
    const linnet_type wrong[] = {LINNET_SEQUENCE_OF(LINNET_INT64), LINNET_FLOAT32,
                                 LINNET_OPTIONAL_OF(LINNET_FLOAT32),
                                 LINNET_MAP_OF(LINNET_INT64, LINNET_FLOAT32)};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_fails(linnet_container_create(wrong[i], given, 2, &c), LINNET_INVALID_ARGUMENT, "");
    assert_ok(linnet_container_create(LINNET_SEQUENCE_OF(LINNET_FLOAT32), given, 2, &c));
    linnet_tensor_release(items[0]);
    linnet_tensor_release(items[1]);
    assert_int_equal(linnet_container_count(c), 2);
    assert_same_tensor(linnet_container_item(c, 1), expected);
    assert_null(linnet_container_item(c, 2));
    assert_int_equal(linnet_container_count(expected), 0);
    linnet_tensor_release(c);
    linnet_tensor_release(expected);
    (void)state;
}

/* y = x + b, where b is in the external file "part". */
static linnet_status *load_sum(linnet_load_options options, linnet_model **model) {
    message *m = begin_model();
    write_node(m, "Add", "xb", "y");
    size_t b = begin_field(m, 5);
    write_number(m, 1, WIDTH);
    write_number(m, 2, LINNET_FLOAT32);
    write_text(m, 8, "b");
    write_number(m, 14, 1);
    size_t entry = begin_field(m, 13);
    write_text(m, 1, "location");
    write_text(m, 2, "part");
    end_field(m, entry);
    end_field(m, b);
    write_port(m, INPUT_PORT, "x");
    write_port(m, OUTPUT_PORT, "y");
    options.size = sizeof options;
    return load_written(m, &options, model);
}

/* Spoils `b` after loading, which must have copied it. */
static void assert_doubles(linnet_load_options options, float *b) {
    linnet_tensor *x = layered_input(1), *y = NULL;
    memcpy(b, linnet_tensor_data(x), WIDTH * sizeof *b);
    linnet_model *model;
    linnet_session *session;
    assert_ok(load_sum(options, &model));
    memset(b, 0, WIDTH * sizeof *b);
    assert_ok(linnet_session_create(model, NULL, &session));
    assert_ok(linnet_session_run(session, &x, 1, &y, 1));
    for (size_t i = 0; i < WIDTH; i++)
        assert_near(real_at(&y->view, i), 2 * real_at(&x->view, i), 0);
    linnet_tensor_release(x);
    linnet_tensor_release(y);
    linnet_session_release(session);
    linnet_model_release(model);
}

static void external_data_may_be_in_memory(void **state) {
    float b[WIDTH];
    linnet_named_bytes file = {"part", b, sizeof b};
    linnet_load_options options = {.external_files = &file, .external_file_count = 1};
    assert_doubles(options, b);
    file.size--;
    linnet_model *model;
    assert_fails(load_sum(options, &model), LINNET_INVALID_FILE, "part");
    (void)state;
}

static void tensors_may_stand_in_for_initializers(void **state) {
    float b[WIDTH];
    linnet_tensor *right, *wrong = layered_input(1);
    assert_ok(linnet_tensor_wrap(LINNET_FLOAT32, (int64_t[]){WIDTH}, 1, b, &right));
    linnet_named_tensor constants[] = {{"unknown", wrong}, {"b", right}};
    linnet_load_options options = {.constants = constants, .constant_count = 2};
    assert_doubles(options, b);
    constants[1].tensor = wrong;
    linnet_model *model;
    assert_fails(load_sum(options, &model), LINNET_INVALID_ARGUMENT, "'b'");
    linnet_tensor_release(right);
    linnet_tensor_release(wrong);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_are_copied_whole),
        cmocka_unit_test(strings_are_resized_where_they_stay),
        cmocka_unit_test(elements_are_measured_and_copied_from_any_address),
        cmocka_unit_test(containers_copy_and_check_their_items),
        cmocka_unit_test(external_data_may_be_in_memory),
        cmocka_unit_test(tensors_may_stand_in_for_initializers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

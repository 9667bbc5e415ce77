/* The public API's promises about ownership, threads and errors. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

static linnet_tensor *classify(linnet_session *session, int64_t batch) {
    linnet_tensor *input = digit_images(batch), *output = NULL;
    assert_ok(linnet_session_run(session, &input, 1, &output, 1));
    linnet_tensor_release(input);
    return output;
}

static linnet_tensor *classify_once(int64_t batch) {
    linnet_session *session;
    assert_ok(linnet_session_open(DIGITS, &(linnet_options){sizeof(linnet_options), .threads = 1},
                                  &session));
    linnet_tensor *output = classify(session, batch);
    linnet_session_release(session);
    return output;
}

static void check_from_memory(linnet_bytes_use how) {
    buffer *file;
    assert_ok(buffer_map(DIGITS, &file, NULL));
    /* At an odd address, as a resource inside an executable may be. */
    size_t size = file->size;
    char *block = malloc(size + 1), *bytes = block + 1;
    memcpy(bytes, file->data, size);
    buffer_release(file);
    linnet_options options = LINNET_OPTIONS_INIT;
    linnet_model *model;
    linnet_session *session;
    assert_ok(linnet_env_create(NULL, &options.env));
    assert_ok(linnet_model_load_memory(bytes, size, how, NULL, &model));
    if (how == LINNET_COPY_BYTES)
        memset(bytes, 0xff, size);
    assert_ok(linnet_session_create(model, &options, &session));
    linnet_model_release(model);
    linnet_env_release(options.env);
    assert_string_equal(linnet_session_info(session)->inputs[0]->dim_names[0], "batch");
    linnet_tensor *got = classify(session, 5), *expected = classify_once(5);
    linnet_session_release(session);
    free(block);
    assert_same_tensor(got, expected);
    linnet_tensor_release(got);
    linnet_tensor_release(expected);
}

static void objects_outlive_what_made_them(void **state) {
    check_from_memory(LINNET_COPY_BYTES);
    check_from_memory(LINNET_BORROW_BYTES);
    (void)state;
}

static void outputs_are_checked(void **state) {
    linnet_session *session;
    assert_ok(linnet_session_open(DIGITS, NULL, &session));
    linnet_tensor *input = digit_images(2), *right = digit_answers(2), *wrong = digit_answers(3),
                  *none = NULL, *alias, *expected = classify_once(2);
    assert_ok(linnet_tensor_wrap(LINNET_FLOAT32, (int64_t[]){2, 10}, 2,
                                 (float *)linnet_tensor_data(input) + 100, &alias));
    assert_fails(linnet_session_run(session, &input, 1, &wrong, 1), LINNET_INVALID_ARGUMENT,
                 "is float32 [2, 10], but the tensor given for it is float32 [3, 10]");
    assert_fails(linnet_session_run(session, &input, 1, &alias, 1), LINNET_INVALID_ARGUMENT,
                 "shares memory with input 'image'");
    assert_fails(linnet_session_run(session, &input, 0, &none, 1), LINNET_INVALID_ARGUMENT,
                 "0 inputs were given");
    assert_fails(linnet_session_run(session, &input, 1, &none, 2), LINNET_INVALID_ARGUMENT,
                 "room for 2 outputs");
    assert_fails(linnet_session_run(session, &none, 1, &right, 1), LINNET_INVALID_ARGUMENT,
                 "'image' is missing");
    assert_null(none);
    assert_ok(linnet_session_run(session, &input, 1, &right, 1));
    assert_same_tensor(right, expected);
    for (linnet_tensor **t = (linnet_tensor *[]){input, right, wrong, alias, expected, NULL}; *t;
         t++)
        linnet_tensor_release(*t);
    linnet_session_release(session);
    (void)state;
}

static void bad_arguments_are_errors(void **state) {
    linnet_tensor *t;
    linnet_session *session;
    float data[2];
    assert_fails(linnet_tensor_create(LINNET_FLOAT32, (int64_t[]){-1}, 1, &t),
                 LINNET_INVALID_ARGUMENT, "negative");
    assert_fails(linnet_tensor_create(LINNET_INT8, (int64_t[]){1LL << 32, 0, 1LL << 32}, 3, &t),
                 LINNET_INVALID_ARGUMENT, "too large");
    assert_fails(linnet_tensor_create((linnet_type)14, NULL, 0, &t), LINNET_UNSUPPORTED, "complex");
    assert_fails(linnet_tensor_wrap(LINNET_FLOAT32, NULL, 0, NULL, &t), LINNET_INVALID_ARGUMENT,
                 "null");
    assert_fails(linnet_tensor_wrap(LINNET_FLOAT32, NULL, 0, (char *)data + 1, &t),
                 LINNET_INVALID_ARGUMENT, "aligned");
    assert_fails(linnet_session_open("absent.onnx", NULL, &session), LINNET_NOT_FOUND,
                 "absent.onnx: no such file");
    assert_fails(linnet_session_open(".", NULL, &session), LINNET_IO_ERROR, "a folder");
    assert_fails(linnet_session_open(DIGITS, &(linnet_options){0}, &session),
                 LINNET_INVALID_ARGUMENT, "size field");
    assert_true(!t && !session);
    (void)state;
}

static void options_may_be_shorter_or_longer(void **state) {
    struct {
        linnet_options known;
        size_t future;
    } newer = {{sizeof newer, .threads = -1}, 1};
    linnet_session *session;
    assert_fails(linnet_session_open(DIGITS, &newer.known, &session), LINNET_UNSUPPORTED,
                 "an option is set");
    newer.future = 0;
    assert_fails(linnet_session_open(DIGITS, &newer.known, &session), LINNET_INVALID_ARGUMENT,
                 "-1 threads");
    newer.known.size = offsetof(linnet_options, threads);
    assert_ok(linnet_session_open(DIGITS, &newer.known, &session));
    linnet_session_release(session);
    (void)state;
}

typedef struct {
    linnet_session *session;
    linnet_tensor *input, *output, *expected;
    int wrong;
} worker;

static void *run_often(void *context) {
    worker *w = context;
    for (int round = 0; round < 50; round++) {
        linnet_session *other = NULL;
        w->wrong += linnet_session_run(w->session, &w->input, 1, &w->output, 1) ||
                    linnet_session_open(DIGITS, NULL, &other);
        w->wrong += memcmp(w->output->view.data, w->expected->view.data,
                           tensor_bytes(&w->output->view)) != 0;
        linnet_session_release(other);
    }
    return NULL;
}

static void threads_share_a_session(void **state) {
    enum { WORKERS = 6 };
    linnet_session *session;
    assert_ok(linnet_session_open(DIGITS, &(linnet_options){sizeof(linnet_options), .threads = 3},
                                  &session));
    worker workers[WORKERS];
    os_thread threads[WORKERS];
    for (int i = 0; i < WORKERS; i++) {
        int64_t batch = 1 + 20 * i;
        workers[i] =
            (worker){session, digit_images(batch), digit_answers(batch), classify_once(batch)};
        assert_true(os_start_thread(&threads[i], run_often, &workers[i]));
    }
    for (int i = 0; i < WORKERS; i++) {
        os_join_thread(threads[i]);
        assert_int_equal(workers[i].wrong, 0);
        linnet_tensor_release(workers[i].input);
        linnet_tensor_release(workers[i].output);
        linnet_tensor_release(workers[i].expected);
    }
    linnet_session_release(session);
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(objects_outlive_what_made_them),
                                       cmocka_unit_test(outputs_are_checked),
                                       cmocka_unit_test(bad_arguments_are_errors),
                                       cmocka_unit_test(options_may_be_shorter_or_longer),
                                       cmocka_unit_test(threads_share_a_session)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* A loaded model, and what happens to its file before a session is made. */
#include "support.h"

#include "device/slices.h"
#include "platform/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __linux__
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#endif

static char path[OS_PATH_MAX];

static void copy_digits(void) {
    buffer *file;
    assert_ok(buffer_map(DIGITS, &file, NULL));
    assert_true(file_replace(path, file->data, file->size));
    buffer_release(file);
}

static void a_model_outlasts_its_file_until_its_weights_are_taken(void **state) {
    linnet_model *model;
    linnet_session *session;
    copy_digits();
    assert_ok(linnet_model_load(path, &model));
    cut_short(path);
    assert_non_null(strstr(linnet_model_info(model)->files->key, path));
    for (int takes = 0; takes < 2; takes++) {
        assert_ok(linnet_session_create(
            model, &(linnet_options){sizeof(linnet_options), .take_weights = takes}, &session));
        linnet_session_release(session);
    }
    linnet_status *refusal = linnet_session_create(model, NULL, &session);
    assert_int_equal(linnet_status_code(refusal), LINNET_INVALID_ARGUMENT);
    linnet_status_free(refusal);
    linnet_model_release(model);
    (void)state;
}

#ifdef __linux__
static void a_write_is_noticed_even_with_the_old_time(void **state) {
    input_file file;
    struct stat before;
    copy_digits();
    assert_ok(file_open(path, &file));
    assert_ok(file_await_writers(&file));
    assert_ok(file_check_unchanged(&file, path));
    int writer = open(path, O_WRONLY);
    assert_int_equal(fstat(writer, &before), 0);
    assert_int_equal(write(writer, "x", 1), 1);
    assert_int_equal(futimens(writer, (struct timespec[]){before.st_atim, before.st_mtim}), 0);
    close(writer);
    assert_false(status_ignore(file_check_unchanged(&file, path)));
    file_close(&file);
    (void)state;
}
#else
SKIPPED_TEST(a_write_is_noticed_even_with_the_old_time, "it sets the time as Linux does")
#endif

static void replacing_a_file_is_no_change_to_it(void **state) {
    input_file file;
    copy_digits();
    assert_ok(file_open(path, &file));
    assert_ok(file_await_writers(&file));
    copy_digits();
    assert_ok(file_check_unchanged(&file, path));
    file_close(&file);
    (void)state;
}

#ifdef __linux__
static bool is_resident(const char *page) {
    unsigned char flags;
    assert_int_equal(mincore((void *)page, 1, &flags), 0);
    return flags & 1;
}

static void a_copy_s_pages_go_with_their_last_slice(void **state) {
    const size_t page = HUGE_PAGE;
    buffer *whole, *across, *within;
    assert_ok(slice_create(3 * page, &whole));
    char *start = memset(whole->data, 7, whole->size);
    assert_ok(slice_subrange(whole, start + 2 * page - 1, 2, &across));
    assert_ok(slice_subrange(whole, start + 2 * page, 1, &within));
    buffer_release(whole);
    assert_true(!is_resident(start) && start[2 * page - 1] == 7);
    buffer_release(across);
    assert_true(!is_resident(start + page) && start[2 * page] == 7);
    buffer_release(within);
    (void)state;
}
#else
SKIPPED_TEST(a_copy_s_pages_go_with_their_last_slice, "it is of Linux's kernel")
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_outlasts_its_file_until_its_weights_are_taken),
        cmocka_unit_test(a_write_is_noticed_even_with_the_old_time),
        cmocka_unit_test(replacing_a_file_is_no_change_to_it),
        cmocka_unit_test(a_copy_s_pages_go_with_their_last_slice)};
    strbuf folder = make_scratch_folder();
    snprintf(path, sizeof path, "%s/model.onnx", folder.text);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove_folder(folder.text);
    return failures;
}

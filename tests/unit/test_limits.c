/* Limits on memory, files that change, and caches that cannot be written. */
#include "support.h"

#include "base/file.h"
#include "device/buffer.h"
#include "platform/folders.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef _WIN32
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#endif

static void a_memory_limit_turns_a_huge_tensor_into_an_error(void **state) {
    linnet_session *session;
    linnet_tensor *small = input_for(model_for(state), 1), *y = NULL;
    assert_fails(
        linnet_session_open(*state, &(linnet_options){sizeof(linnet_options), .memory_limit = 4096},
                            &session),
        LINNET_OUT_OF_MEMORY, "the memory limit of 4096");
    assert_ok(linnet_session_open(
        *state, &(linnet_options){sizeof(linnet_options), .memory_limit = 1 << 21}, &session));
    linnet_status *refusal = NULL;
    for (int64_t batch = 200; !refusal && batch < 200000; batch *= 8) {
        linnet_tensor *huge = input_for(*state, batch), *result = NULL;
        refusal = linnet_session_run(session, &huge, 1, &result, 1);
        linnet_tensor_release(result);
        linnet_tensor_release(huge);
    }
    assert_fails(refusal, LINNET_OUT_OF_MEMORY, "the memory limit of 2097152");
    for (int run = 0; run < 3; run++)
        assert_ok(linnet_session_run(session, &small, 1, &y, 1));
    linnet_session_release(session);
    linnet_tensor_release(small);
    linnet_tensor_release(y);
}

static void memory_falls_back_while_runs_go_on(void **state) {
    linnet_options options = {sizeof options, .allocator_count = 1};
    linnet_allocator *counted;
    linnet_session *session;
    linnet_tensor *inputs[] = {input_for(model_for(state), 200), input_for(*state, 1)};
    assert_ok(
        linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), -1}, &options.env));
    assert_ok(linnet_allocator_create(
        options.env,
        &(linnet_allocator_options){sizeof(linnet_allocator_options), .strategy = LINNET_DIRECT},
        &counted));
    options.allocators = &counted;
    assert_ok(linnet_session_open(*state, &options, &session));
    for (int run = 0; run < 100; run++) {
        linnet_tensor *y = NULL;
        assert_ok(linnet_session_run(session, &inputs[run > 0], 1, &y, 1));
        linnet_tensor_release(y);
    }
    linnet_allocator_stats stats = LINNET_ALLOCATOR_STATS_INIT;
    linnet_allocator_get_stats(counted, &stats);
    assert_true(stats.reserved < stats.peak_reserved / 8);
    linnet_session_release(session);
    linnet_allocator_release(counted);
    linnet_env_release(options.env);
    linnet_tensor_release(inputs[0]);
    linnet_tensor_release(inputs[1]);
}

static strbuf folder;
static char path[OS_PATH_MAX];

static void a_copied_file_may_be_cut_short(void **state) {
    buffer *file;
    linnet_model *model;
    linnet_session *session;
    linnet_tensor *x = input_for(model_for(state), 1), *y = NULL;
    assert_ok(buffer_map(*state, &file, NULL));
    assert_true(file_replace(path, file->data, file->size));
    assert_ok(linnet_model_load_with(
        &(linnet_load_options){sizeof(linnet_load_options), path, .copy_files = 1}, &model));
    cut_short(path);
    assert_ok(linnet_session_create(model, NULL, &session));
    assert_ok(linnet_session_run(session, &x, 1, &y, 1));
    linnet_session_release(session);
    linnet_model_release(model);
    buffer_release(file);
    linnet_tensor_release(x);
    linnet_tensor_release(y);
}

/* ---- Every cache is written by file_replace ---- */

enum { ENTRY_BYTES = 1 << 18 };

static bool write_entry(int letter) {
    static char entry[ENTRY_BYTES];
    return file_replace(path, memset(entry, letter, sizeof entry), sizeof entry);
}

static int letter_of_whole_entry(void) {
    buffer *file;
    assert_ok(buffer_map(path, &file, NULL));
    const char *bytes = file->data;
    assert_int_equal(file->size, ENTRY_BYTES);
    assert_memory_equal(bytes, bytes + 1, ENTRY_BYTES - 1);
    int letter = (unsigned char)*bytes;
    buffer_release(file);
    return letter;
}

static void an_entry_may_be_replaced_while_it_is_mapped(void **state) {
    buffer *old;
    assert_true(write_entry('a'));
    assert_ok(buffer_map(path, &old, NULL));
    bool is_replaced = write_entry('b');
    assert_int_equal(letter_of_whole_entry(), is_replaced ? 'b' : 'a');
    assert_int_equal(((const char *)old->data)[ENTRY_BYTES - 1], 'a');
    buffer_release(old);
    assert_true(write_entry('c') && letter_of_whole_entry() == 'c');
    (void)state;
}

#ifndef _WIN32
static size_t count_files(void) {
    os_names found = os_glob(folder.text, "*");
    size_t count = found.count;
    os_free_names(&found);
    return count;
}

static void an_entry_is_whole_while_writers_race_and_are_killed(void **state) {
    assert_true(write_entry('a'));
    for (int round = 0; round < 10; round++) {
        pid_t writers[2];
        for (int i = 0; i < 2; i++)
            if (!(writers[i] = fork()))
                for (alarm(60);;)
                    write_entry('b' + i);
        for (int read = 0; read < 10; read++)
            assert_in_range(letter_of_whole_entry(), 'a', 'c');
        for (int i = 0; i < 2; i++) {
            kill(writers[i], SIGKILL);
            waitpid(writers[i], NULL, 0);
        }
    }
    assert_true(write_entry('d'));
    assert_int_equal(letter_of_whole_entry(), 'd');
    (void)state;
}

static void a_failed_write_keeps_the_old_entry(void **state) {
    struct rlimit before;
    assert_true(write_entry('a'));
    size_t files = count_files();
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ENTRY_BYTES / 2, before.rlim_max});
    bool written = write_entry('b');
    setrlimit(RLIMIT_FSIZE, &before);
    assert_false(written);
    assert_int_equal(letter_of_whole_entry(), 'a');
    assert_int_equal(count_files(), files);
    assert_false(file_replace("/proc/read-only/entry", "", 1));
    (void)state;
}
#else
SKIPPED_TEST(an_entry_is_whole_while_writers_race_and_are_killed,
             "Windows has no fork, and no limit on a file's size")
SKIPPED_TEST(a_failed_write_keeps_the_old_entry,
             "Windows has no fork, and no limit on a file's size")
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        FOR_EACH_MODEL(a_memory_limit_turns_a_huge_tensor_into_an_error),
        FOR_MODEL(memory_falls_back_while_runs_go_on, "convolutional"),
        FOR_MODEL(a_copied_file_may_be_cut_short, "transformer"),
        cmocka_unit_test(an_entry_may_be_replaced_while_it_is_mapped),
        cmocka_unit_test(an_entry_is_whole_while_writers_race_and_are_killed),
        cmocka_unit_test(a_failed_write_keeps_the_old_entry)};
    folder = make_scratch_folder();
    snprintf(path, sizeof path, "%s/entry", folder.text);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    remove_folder(folder.text);
    return failures;
}

/* What every port of src/platform must do, through its portable headers alone. */
#include "support.h"

#include "base/text.h"
#include "platform/clock.h"
#include "platform/files.h"
#include "platform/folders.h"
#include "platform/libc.h"
#include "platform/libraries.h"
#include "platform/locks.h"
#include "platform/memory.h"
#include "platform/process.h"
#include "platform/processor.h"
#include "platform/threads.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 4, ROUNDS = 10000 };

static os_mutex counter_lock;
static os_once counter_once;
static size_t counter;

static void start_counter(void) {
    os_sleep(0.01);
    counter += 7;
}

static void *count_up(void *unused) {
    os_call_once(&counter_once, start_counter);
    for (size_t i = 0; i < ROUNDS; i++) {
        os_mutex_lock(&counter_lock);
        counter++;
        os_mutex_unlock(&counter_lock);
    }
    return unused;
}

static void static_locks_need_no_initializer(void **state) {
    os_thread threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        assert_true(os_start_thread(&threads[i], count_up, NULL));
    assert_false(os_is_current_thread(threads[0]));
    for (size_t i = 0; i < THREADS; i++)
        os_join_thread(threads[i]);
    assert_int_equal(counter, 7 + THREADS * ROUNDS);
    (void)state;
}

typedef struct {
    os_mutex lock;
    os_condition changed;
    bool is_set;
} event;

static void *set_event(void *argument) {
    event *e = argument;
    os_mutex_lock(&e->lock);
    e->is_set = true;
    os_condition_signal(&e->changed);
    os_mutex_unlock(&e->lock);
    return NULL;
}

static void a_wait_ends_at_its_deadline_or_on_a_signal(void **state) {
    event e = {.is_set = false};
    os_thread thread;
    os_mutex_init(&e.lock);
    os_condition_init(&e.changed);
    assert_true(os_mutex_try_lock(&e.lock));
    double deadline = os_seconds() + 0.02;
    while (os_condition_wait_until(&e.changed, &e.lock, deadline))
        continue;
    assert_true(os_seconds() >= deadline - 1e-6);
    assert_true(os_start_thread(&thread, set_event, &e));
    while (!e.is_set)
        assert_true(os_condition_wait_until(&e.changed, &e.lock, os_seconds() + 60));
    os_mutex_unlock(&e.lock);
    os_join_thread(thread);
    os_condition_destroy(&e.changed);
    os_mutex_destroy(&e.lock);
    (void)state;
}

static strbuf scratch_path(const char *name) {
    strbuf path = {0};
    strbuf_printf(&path, "platform-%d%s", os_process_id(), name);
    return path;
}

static void a_file_is_written_locked_mapped_and_renamed(void **state) {
    strbuf path = scratch_path(".a"), moved = scratch_path(".b");
    os_handle writer, reader;
    os_file_info opened, named;
    char text[8];
    assert_false(os_open(path.text, OS_READ, &reader));
    assert_int_equal(errno, ENOENT);
    assert_true(os_open(path.text, OS_WRITE_PRIVATE, &writer) && os_try_lock_file(writer, true));
    assert_int_equal(os_write(writer, "linnet", 6), 6);
    assert_true(os_open(path.text, OS_READ, &reader));
    assert_false(os_try_lock_file(reader, false));
    os_close(writer);
    assert_true(os_try_lock_file(reader, false));
    assert_int_equal(os_read_at(reader, 3, text, sizeof text), 3);
    assert_memory_equal(text, "net", 3);
    assert_int_equal(os_read_at(reader, 6, text, sizeof text), 0);
    assert_true(os_handle_info(reader, &opened));
    void *mapping = os_map_file(reader, 6);
    os_close(reader);
    assert_memory_equal(mapping, "linnet", 6);
    os_unmap(mapping, 6);
    assert_true(os_rename(path.text, moved.text));
    assert_true(os_path_info(moved.text, &named));
    assert_true(named.kind == OS_REGULAR_FILE && named.version.size == 6 &&
                named.version.inode == opened.version.inode);
    assert_null(os_open_stream(moved.text, "wx"));
    assert_true(os_remove_file(moved.text));
    assert_false(os_path_exists(moved.text) || os_path_exists(path.text));
    (void)state;
}

static void folders_are_listed_in_order(void **state) {
    static const char *const files[] = {"/c.so", "/a.so", "/d.txt", "/e.so", "/F.so", "/b.so"};
    static const char *const expected[] = {"F.so", "a.so", "b.so", "c.so", "e.so"};
    strbuf folder = scratch_path("");
    os_names names;
    assert_false(os_list_folder(folder.text, "*", &names));
    assert_true(errno == ENOENT && !names.count);
    assert_true(os_make_folder(folder.text, true));
    assert_true(!os_make_folder(folder.text, true) && errno == EEXIST);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_int_equal(fclose(os_open_stream(scratch_path(files[i]).text, "wx")), 0);
    assert_true(os_list_folder(folder.text, "*.so", &names));
    assert_int_equal(names.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(names.at[i], expected[i]);
    os_free_names(&names);
    names = os_glob(".", scratch_path("*/*").text);
    assert_int_equal(names.count, COUNT_OF(files));
    for (size_t i = 0; i < names.count; i++)
        assert_true(os_remove_file(names.at[i]));
    os_free_names(&names);
    remove_folder(folder.text);
    (void)state;
}

static void a_path_may_be_long_and_in_any_script(void **state) {
    strbuf folder = make_scratch_folder();
    char path[OS_PATH_MAX];
    size_t length = (size_t)snprintf(path, sizeof path, "%s", folder.text);
    while (length < 1000) {
        length += (size_t)snprintf(path + length, sizeof path - length, "/Ελληνικά 🐦 %040d", 0);
        assert_true(os_make_folder(path, true));
    }
    snprintf(path + length, sizeof path - length, "/файл");
    cut_short(path);
    char *real = os_real_path(path);
    assert_true(real && os_is_rooted(real) && strstr(real, path) && os_path_exists(real));
    free(real);
    remove_folder(folder.text);
    (void)state;
}

static void large_pages_are_zeroed_and_aligned(void **state) {
    size_t size = HUGE_PAGE + 1;
    char *pages = os_map_pages(size);
    assert_true(pages && !pages[0] && !pages[size - 1]);
#ifndef _WIN32
    assert_true((uintptr_t)pages % HUGE_PAGE == 0);
#endif
    os_unmap(pages, size);
    assert_true(os_memory_bytes() > size && os_peak_memory() > 0 && os_usable_cores() > 0);
    (void)state;
}

#ifndef __APPLE__
typedef struct {
    uintptr_t address;
    size_t holders, identity_bytes;
} image_search;

static void add_identity(void *context, const void *bytes, size_t size) {
    ((image_search *)context)->identity_bytes += bytes ? size : 0;
}

static void look_in_image(void *context, const os_image *image) {
    image_search *s = context;
    if (!os_image_holds(image, s->address))
        return;
    s->holders++;
    os_image_identify(image, add_identity, s);
}

static void a_library_is_loaded_and_identified(void **state) {
    assert_null(os_library_open("./no-such-library", 0));
    assert_true(*os_library_error());
    assert_null(os_library_open(EXAMPLE_PROVIDER, OS_LIBRARY_IF_LOADED));
    void *library = os_library_open(EXAMPLE_PROVIDER, 0);
    assert_non_null(library);
    assert_true(!os_library_find(library, "no_such_function"));
    image_search s = {(uintptr_t)os_library_find(library, "linnet_provider_create")};
    os_each_image(look_in_image, &s);
    assert_true(s.holders == 1 && s.identity_bytes > 0);
    os_library_close(library);
    char *own = os_own_path();
    assert_true(own && strstr(own, "test_platform"));
    free(own);
    (void)state;
}
#else
SKIPPED_TEST(a_library_is_loaded_and_identified, "macOS has no provider that needs it")
#endif

#ifdef __GLIBC__
static void count_call(void *key) {
    ++*(int *)key;
}

static void an_exit_handler_runs_once(void **state) {
    static int calls;
    assert_true(os_at_exit(count_call, &calls));
    os_run_exit_handlers(&calls);
    os_run_exit_handlers(&calls);
    assert_int_equal(calls, 1);
    (void)state;
}
#else
SKIPPED_TEST(an_exit_handler_runs_once, "only glibc withdraws one")
#endif

static int by_sign(const void *a, const void *b, void *sign) {
    return *(int *)sign * (*(const int *)a - *(const int *)b);
}

static void sorting_searching_and_case(void **state) {
    int numbers[] = {2, 3, 1};
    os_sort(numbers, 3, sizeof *numbers, by_sign, &(int){-1});
    assert_true(numbers[0] == 3 && numbers[1] == 2 && numbers[2] == 1);
    static const char bytes[] = "a\0b\0c";
    assert_ptr_equal(os_find_bytes(bytes, 5, "\0c", 2), bytes + 3);
    assert_null(os_find_bytes(bytes, 4, "\0c", 2));
    assert_true(text_same_ignoring_case("MiB", "mib") && !text_same_ignoring_case("mi", "mib"));
    assert_true(text_same_prefix_ignoring_case("GPU1", "gpu", 3));
    (void)state;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(static_locks_need_no_initializer),
        cmocka_unit_test(a_wait_ends_at_its_deadline_or_on_a_signal),
        cmocka_unit_test(a_file_is_written_locked_mapped_and_renamed),
        cmocka_unit_test(folders_are_listed_in_order),
        cmocka_unit_test(a_path_may_be_long_and_in_any_script),
        cmocka_unit_test(large_pages_are_zeroed_and_aligned),
        cmocka_unit_test(a_library_is_loaded_and_identified),
        cmocka_unit_test(an_exit_handler_runs_once),
        cmocka_unit_test(sorting_searching_and_case)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

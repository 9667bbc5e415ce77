/* The part of cmocka's interface that the tests use, for systems that lack cmocka. */
#ifndef LINNET_TESTS_RUNNER_CMOCKA_H
#define LINNET_TESTS_RUNNER_CMOCKA_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*test_func)(void **state);
    int (*setup_func)(void **state), (*teardown_func)(void **state);
    void *initial_state;
};

int run_tests(const struct CMUnitTest *tests, size_t count);
_Noreturn void skip(void);
/* Ends the process. */
_Noreturn void runner_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void compare_numbers(const char *file, int line, intmax_t got, intmax_t expected);
void check_range(const char *file, int line, intmax_t got, intmax_t low, intmax_t high);
void compare_strings(const char *file, int line, const char *got, const char *expected);

#define cmocka_unit_test(test)                                                                     \
    { #test, test }
#define cmocka_unit_test_teardown(test, teardown)                                                  \
    { #test, test, NULL, teardown }
#define cmocka_unit_test_setup_teardown(test, setup, teardown)                                     \
    { #test, test, setup, teardown }
#define cmocka_run_group_tests(tests, setup, teardown)                                             \
    run_tests(tests, sizeof(tests) / sizeof *(tests))
#define cmocka_run_group_tests_name(name, tests, setup, teardown)                                  \
    (puts(name), cmocka_run_group_tests(tests, setup, teardown))

#define print_message printf
#define fail_msg(...) runner_fail(__FILE__, __LINE__, __VA_ARGS__)
#define assert_true(condition) ((condition) ? (void)0 : fail_msg("%s", #condition))
#define assert_false(condition) assert_true(!(condition))
#define assert_null(pointer) assert_true(!(pointer))
#define assert_non_null(pointer) assert_true(pointer)
#define assert_ptr_equal(a, b) assert_true((const void *)(a) == (const void *)(b))
#define assert_memory_equal(a, b, size) assert_true(memcmp(a, b, size) == 0)
#define assert_string_equal(a, b) compare_strings(__FILE__, __LINE__, a, b)
#define assert_in_range(got, low, high)                                                            \
    check_range(__FILE__, __LINE__, (intmax_t)(got), (intmax_t)(low), (intmax_t)(high))
#define assert_int_equal(got, expected)                                                            \
    compare_numbers(__FILE__, __LINE__, (intmax_t)(got), (intmax_t)(expected))

#endif

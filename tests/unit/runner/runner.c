#include "cmocka.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

static jmp_buf skipped;

void skip(void) {
    longjmp(skipped, 1);
}

void runner_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("[  FAILED  ] %s:%d: ", file, line);
    vprintf(format, arguments);
    va_end(arguments);
    puts("");
    fflush(stdout);
    _Exit(1);
}

void check_range(const char *file, int line, intmax_t got, intmax_t low, intmax_t high) {
    if (got < low || got > high)
        runner_fail(file, line, "got %jd, and expected %jd to %jd", got, low, high);
}

void compare_numbers(const char *file, int line, intmax_t got, intmax_t expected) {
    check_range(file, line, got, expected, expected);
}

void compare_strings(const char *file, int line, const char *got, const char *expected) {
    if (strcmp(got, expected) != 0)
        runner_fail(file, line, "got '%s', and expected '%s'", got, expected);
}

static bool run_unless_skipped(const struct CMUnitTest *test, void **state) {
    if (setjmp(skipped))
        return false;
    test->test_func(state);
    return true;
}

int run_tests(const struct CMUnitTest *tests, size_t count) {
    for (const struct CMUnitTest *test = tests; test < tests + count; test++) {
        void *state = test->initial_state;
        printf("[ RUN      ] %s\n", test->name);
        fflush(stdout);
        assert_false(test->setup_func && test->setup_func(&state));
        bool has_run = run_unless_skipped(test, &state);
        assert_false(test->teardown_func && test->teardown_func(&state));
        printf("[ %s ] %s\n", has_run ? "      OK" : " SKIPPED", test->name);
    }
    return 0;
}

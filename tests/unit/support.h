/* What the unit tests share. */
#ifndef LINNET_TESTS_SUPPORT_H
#define LINNET_TESTS_SUPPORT_H

#include "system.h"

#include "cpu/microkernels/microkernels.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define assert_ok(call) assert_string_equal(linnet_status_message(call), "no error")

/* Frees the status. */
void assert_fails(linnet_status *status, linnet_code code, const char *part);
void assert_near(double got, double expected, double tolerance);

/* Seeded, so every run is the same. */
size_t random_below(size_t limit);
/* Between -1 and 1, in a block of exactly this size, where a sanitizer sees any overrun. */
float *random_floats(size_t count);

/* One test for each instruction set. The test gets its set from isa_for, which skips it on a
 * processor that cannot run that set. */
#define FOR_SET(test, set)                                                                         \
    { .name = #test " " set, .test_func = (test), .initial_state = (void *)(set) }
#ifdef __aarch64__
#define FOR_EACH_SET(test) FOR_SET(test, "portable"), FOR_SET(test, "neon")
#else
#define FOR_EACH_SET(test)                                                                         \
    FOR_SET(test, "portable"), FOR_SET(test, "avx2"), FOR_SET(test, "avx512"), FOR_SET(test, "wide")
#endif
instruction_set isa_for(void **state);

/* One test for each model of tests/models.py. The test gets the path from model_for, which skips it
 * if the model was not written. */
#define FOR_MODEL(test, model)                                                                     \
    { .name = #test " " model, .test_func = (test), .initial_state = MODELS "/" model ".onnx" }
#define FOR_EACH_MODEL(test)                                                                       \
    FOR_MODEL(test, "convolutional"), FOR_MODEL(test, "transformer"),                              \
        FOR_MODEL(test, "control_flow")
const char *model_for(void **state);
/* Seeded, for the model's first input, with this size on its first axis. */
linnet_tensor *input_for(const char *path, int64_t batch);

/* A batch of seeded images for the digit classifier, and room for its answers. */
linnet_tensor *digit_images(int64_t batch);
linnet_tensor *digit_answers(int64_t batch);
void assert_same_tensor(const linnet_tensor *a, const linnet_tensor *b);

#endif

#include "support.h"

#include "platform/files.h"
#include "platform/processor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void assert_fails(linnet_status *status, linnet_code code, const char *part) {
    if (linnet_status_code(status) != code || !strstr(linnet_status_message(status), part))
        fail_msg("expected code %d with '%s', and got %d: %s", code, part,
                 linnet_status_code(status), linnet_status_message(status));
    linnet_status_free(status);
}

void assert_near(double got, double expected, double tolerance) {
    if (got != expected && !(fabs(got - expected) <= tolerance) && !(isnan(got) && isnan(expected)))
        fail_msg("got %.9g, and expected %.9g to within %.3g", got, expected, tolerance);
}

size_t random_below(size_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(state >> 33) % limit;
}

float *random_floats(size_t count) {
    float *x = malloc(max_size(count * sizeof *x, 1));
    if (!x)
        abort();
    for (size_t i = 0; i < count; i++)
        x[i] = (float)random_below(20001) / 10000 - 1;
    return x;
}

instruction_set isa_for(void **state) {
    const char *name = *state;

#ifdef WITH_ISA_PORTABLE
    if (strcmp(name, "portable") == 0)
        return ISA_PORTABLE;
#endif
#ifdef WITH_ISA_NEON
    if (strcmp(name, "neon") == 0)
        return ISA_NEON;
#endif
#ifdef WITH_ISA_WIDE
    if (strcmp(name, "wide") == 0)
        return ISA_WIDE;
#endif
#ifdef WITH_ISA_AVX2
    if (strcmp(name, "avx2") == 0 && processor_detect().avx2)
        return ISA_AVX2;
#endif
#ifdef WITH_ISA_AVX512
    if (strcmp(name, "avx512") == 0 && processor_detect().avx512)
        return ISA_AVX512;
#endif
    print_message("this processor or this build lacks %s\n", name);
    skip();
    return ISA_PORTABLE;
}

linnet_tensor *digit_images(int64_t batch) {
    linnet_tensor *t;
    assert_ok(linnet_tensor_create(LINNET_FLOAT32, (int64_t[]){batch, 1, 8, 8}, 4, &t));
    float *pixels = linnet_tensor_data(t);
    for (size_t i = 0; i < linnet_tensor_count(t); i++)
        pixels[i] = (float)(i * 7 % 11) / 10;
    return t;
}

linnet_tensor *digit_answers(int64_t batch) {
    linnet_tensor *t;
    assert_ok(linnet_tensor_create(LINNET_FLOAT32, (int64_t[]){batch, 10}, 2, &t));
    return t;
}

void assert_same_tensor(const linnet_tensor *a, const linnet_tensor *b) {
    assert_true(a->view.type == b->view.type && tensor_same_shape(&a->view, &b->view));
    assert_memory_equal(a->view.data, b->view.data, tensor_bytes(&a->view));
}

const char *model_for(void **state) {
    if (!os_path_exists(*state)) {
        print_message("skipped: make test writes %s\n", (const char *)*state);
        skip();
    }
    return *state;
}

linnet_tensor *input_for(const char *path, int64_t batch) {
    linnet_model *model;
    linnet_tensor *t;
    assert_ok(linnet_model_load(path, &model));
    const linnet_port *port = linnet_model_info(model)->inputs[0];
    int64_t dims[LINNET_MAX_RANK] = {batch};
    for (int axis = 1; axis < port->rank; axis++)
        dims[axis] = port->dims[axis];
    assert_ok(linnet_tensor_create(LINNET_FLOAT32, dims, (size_t)port->rank, &t));
    for (size_t i = 0; i < linnet_tensor_count(t); i++)
        ((float *)linnet_tensor_data(t))[i] = (float)random_below(2001) / 100 - 10;
    linnet_model_release(model);
    return t;
}

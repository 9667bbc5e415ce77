/* linnet check */
#include "cli.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A stored tensor goes to the port of its name, and otherwise to that of its number. */
static size_t port_for(const linnet_port *const *ports, size_t count, const char *name,
                       size_t number) {
    if (number < count && strcmp(ports[number]->name, name) == 0)
        return number;
    for (size_t i = 0; i < count; i++)
        if (strcmp(ports[i]->name, name) == 0)
            return i;
    return number;
}

static bool read_stored(const char *path, size_t number, const linnet_port *const *ports,
                        size_t count, linnet_tensor **tensors) {
    tensor_file file;
    bool read =
        read_tensor_file(path, &file) && (file.count == 1 || FAIL("%s: expected one tensor", path));
    size_t index = read ? port_for(ports, count, file.items->name, number) : 0;
    read = read && ((index < count && !tensors[index]) ||
                    FAIL("%s: the model has no place for this tensor", path));
    if (read) {
        tensors[index] = file.items->tensor;
        file.items->tensor = NULL;
    }
    free_tensor_file(&file);
    return read;
}

static bool read_side(const char *folder, const char *side, const linnet_port *const *ports,
                      size_t count, linnet_tensor **tensors) {
    bool read = true;
    for (size_t number = 0, more = 1; read && more; number++) {
        char *path = format_text("%s/%s_%zu.pb", folder, side, number);
        more = number < count || access(path, F_OK) == 0;
        read = !more || read_stored(path, number, ports, count, tensors);
        free(path);
    }
    return read;
}

static double usual_rtol(linnet_type type) {
    if (type == LINNET_FLOAT16 || type == LINNET_BFLOAT16)
        return type == LINNET_FLOAT16 ? 0x1p-8 : 0x1p-5;
    return 1e-3;
}

static double usual_atol(const double *expected, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = isfinite(expected[i]) ? fmax(largest, fabs(expected[i])) : largest;
    return fmax(1e-5 * largest, 1e-7);
}

/* Integers must be the same bytes. The reals are then only for the message. */
static bool compare_elements(const arguments *args, const char *name, const linnet_tensor *got,
                             const linnet_tensor *expected, const double *x, const double *y) {
    linnet_type type = linnet_tensor_type(got);
    size_t count = linnet_tensor_count(got), size = linnet_type_size(type), wrong = 0, first = 0;
    double rtol = args->rtol < 0 ? usual_rtol(type) : args->rtol,
           atol = args->atol < 0 ? usual_atol(y, count) : args->atol;
    const char *a = linnet_tensor_data(got), *b = linnet_tensor_data(expected);
    bool is_real = strstr(linnet_type_name(type), "float");
    for (size_t i = 0; i < count; i++) {
        bool close = isfinite(y[i]) ? fabs(x[i] - y[i]) <= atol + rtol * fabs(y[i])
                                    : x[i] == y[i] || (isnan(x[i]) && isnan(y[i]));
        if (!(is_real ? close : memcmp(a + i * size, b + i * size, size) == 0) && !wrong++)
            first = i;
    }
    return !wrong || FAIL("output '%s': %zu of %zu values differ; at index %zu it is %.9g, and "
                          "%.9g was expected",
                          name, wrong, count, first, x[first], y[first]);
}

static bool compare(const arguments *args, const char *name, const linnet_tensor *got,
                    const linnet_tensor *expected) {
    if (strcmp(tensor_text(got).text, tensor_text(expected).text) != 0)
        return FAIL("output '%s' is %s, and %s was expected", name, tensor_text(got).text,
                    tensor_text(expected).text);
    linnet_tensor *x = NULL, *y = NULL;
    bool same =
        succeeded(linnet_tensor_convert(got, LINNET_FLOAT64, &x), NULL) &&
        succeeded(linnet_tensor_convert(expected, LINNET_FLOAT64, &y), NULL) &&
        compare_elements(args, name, got, expected, linnet_tensor_data(x), linnet_tensor_data(y));
    linnet_tensor_release(x);
    linnet_tensor_release(y);
    return same;
}

static bool check_data_set(const arguments *args, workload *w, const char *name) {
    const linnet_info *info = w->info;
    char *folder = format_text("%s/%s", args->target, name);
    linnet_tensor **expected = allocate(info->output_count, sizeof(linnet_tensor *));
    bool ran = read_side(folder, "input", info->inputs, info->input_count, w->inputs) &&
               read_side(folder, "output", info->outputs, info->output_count, expected) &&
               run_workload(w, NULL);
    bool passed = ran;
    for (size_t i = 0; i < info->output_count; i++) {
        if (ran)
            passed &= compare(args, info->outputs[i]->name, w->outputs[i], expected[i]);
        linnet_tensor_release(expected[i]);
    }
    print_line("%s  %s", passed ? "ok  " : "FAIL", name);
    clear_tensors(w);
    free(expected);
    free(folder);
    return passed;
}

static int is_data_set(const struct dirent *entry) {
    return strncmp(entry->d_name, "test_data_set_", 14) == 0;
}

bool check_command(const arguments *args) {
    struct dirent **sets;
    int count = scandir(args->target, &sets, is_data_set, versionsort), passed = 0;
    if (count < 0)
        return FAIL("%s: %s; expected a folder with model.onnx and test_data_set_*", args->target,
                    strerror(errno));
    char *path = format_text("%s/model.onnx", args->target);
    workload w;
    bool ready = load_workload(path, &w) && start_workload(args, &w) &&
                 (count || FAIL("%s has no test_data_set_* folder, so there is nothing to check",
                                args->target));
    for (int i = 0; i < count; i++) {
        passed += ready && check_data_set(args, &w, sets[i]->d_name);
        free(sets[i]);
    }
    if (ready)
        print_line("%d passed, %d failed", passed, count - passed);
    close_workload(&w);
    free(path);
    free(sets);
    return ready && passed == count;
}

/* linnet check */
#include "cli.h"

#include "platform/console.h"
#include "platform/files.h"
#include "platform/folders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define DATA_SET "test_data_set_"

/* A stored value goes to the port of its name, and otherwise to that of its number. */
static size_t port_for(port_list ports, const char *name, size_t number) {
    if (number < ports.count && strcmp(ports.at[number]->name, name) == 0)
        return number;
    size_t named = find_port(ports, name);
    return named == NOT_FOUND ? number : named;
}

static bool read_stored(const char *path, size_t number, port_list ports, linnet_tensor **tensors) {
    tensor_file file;
    bool read = read_tensor_file(path, ports, number, &file) &&
                (file.count == 1 || FAIL("%s: expected one tensor", path)) &&
                open_item(&file, 0, path);
    size_t index = read ? port_for(ports, file.items->name, number) : 0;
    read = read && ((index < ports.count && !tensors[index]) ||
                    FAIL("%s: the model has no place for this tensor", path));
    if (read && (ports.at[index]->type & LINNET_OPTIONAL)) {
        read = adapt_input(file.items, ports.at[index]->type, path, &tensors[index]);
    } else if (read) {
        tensors[index] = file.items->tensor;
        file.items->tensor = NULL;
    }
    free_tensor_file(&file);
    return read;
}

static bool read_side(const char *folder, const char *side, port_list ports, size_t required,
                      linnet_tensor **tensors) {
    bool read = true;
    for (size_t number = 0, more = 1; read && more; number++) {
        char *path = format_text("%s/%s_%zu.pb", folder, side, number);
        more = number < required || os_path_exists(path);
        read = !more || read_stored(path, number, ports, tensors);
        free(path);
    }
    return read;
}

bool read_stored_inputs(const char *folder, workload *w) {
    return read_side(folder, "input", w->feeds, w->info->input_count, w->inputs);
}

/* An output whose type the file leaves out has the type of the result. */
static bool compare_outputs(const arguments *args, const workload *w, const char *folder) {
    size_t count = w->info->output_count;
    linnet_port *typed = allocate(count, sizeof *typed);
    const linnet_port **ports = allocate(count, sizeof(linnet_port *));
    linnet_tensor **expected = allocate(count, sizeof(linnet_tensor *));
    for (size_t i = 0; i < count; i++) {
        typed[i] = (linnet_port){w->info->outputs[i]->name, linnet_tensor_type(w->outputs[i])};
        ports[i] = &typed[i];
    }
    bool read = read_side(folder, "output", (port_list){ports, count}, count, expected),
         same = read;
    for (size_t i = 0; i < count; i++) {
        strbuf difference = {0};
        if (read && !values_agree((tolerance){args->rtol, args->atol}, w->outputs[i], expected[i],
                                  &difference))
            same = FAIL("output '%s'%s", typed[i].name, difference.text);
        linnet_tensor_release(expected[i]);
    }
    free(expected);
    free(ports);
    free(typed);
    return same;
}

/* `j` is null unless JSON was asked for. */
static bool check_data_set(const arguments *args, workload *w, const char *name, json *j) {
    char *folder = format_text("%s/%s", args->target, name);
    bool passed =
        read_stored_inputs(folder, w) && run_workload(w, NULL) && compare_outputs(args, w, folder);
    char *error = take_complaints();
    progress_end();
    if (j) {
        json_open(j, NULL, '{');
        json_text(j, "name", name);
        json_bool(j, "passed", passed);
        json_text(j, "error", error);
        json_close(j, '}');
    } else {
        print_line("%s  %s", passed ? "ok  " : "FAIL", name);
    }
    clear_tensors(w);
    free(error);
    free(folder);
    return passed;
}

static bool check_data_sets(const arguments *args, workload *w, char *const *sets, size_t count) {
    json j = args->json ? json_report() : (json){0};
    if (args->json)
        json_open(&j, "data_sets", '[');
    size_t passed = 0;
    for (size_t i = 0; i < count; i++) {
        /* On a terminal, the progress line would erase the last line of JSON. */
        if (!args->json || !os_is_terminal(stdout))
            progress_begin("Checking");
        progress_reach((double)i / (double)count);
        passed += check_data_set(args, w, sets[i], args->json ? &j : NULL);
    }
    if (args->json) {
        json_close(&j, ']');
        json_size(&j, "passed", passed);
        json_size(&j, "failed", count - passed);
        json_close(&j, '}');
    } else {
        print_line("%zu passed, %zu failed", passed, count - passed);
    }
    return passed == count;
}

/* Puts test_data_set_2 before test_data_set_10. */
static int by_number(const void *left, const void *right) {
    const char *a = *(char *const *)left + strlen(DATA_SET),
               *b = *(char *const *)right + strlen(DATA_SET);
    size_t a_digits = strspn(a, "0123456789"), b_digits = strspn(b, "0123456789");
    if (a_digits && b_digits && a_digits != b_digits)
        return a_digits < b_digits ? -1 : 1;
    return strcmp(a, b);
}

bool check_command(const arguments *args) {
    if (args->layers)
        return check_layers(args);
    os_names sets;
    if (!os_list_folder(args->target, DATA_SET "*", &sets))
        return FAIL("%s: %s; expected a folder with model.onnx and test_data_set_*, or a model and "
                    "--layers",
                    args->target, strerror(errno));
    if (sets.count)
        qsort(sets.at, sets.count, sizeof *sets.at, by_number);
    char *path = format_text("%s/model.onnx", args->target);
    workload w;
    bool ready =
        load_workload(args, path, &w) && start_workload(args, &w) &&
        (sets.count ||
         FAIL("%s has no test_data_set_* folder, so there is nothing to check", args->target));
    bool passed = ready && check_data_sets(args, &w, sets.at, sets.count);
    close_workload(&w);
    free(path);
    os_free_names(&sets);
    return passed;
}

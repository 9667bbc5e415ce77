/* linnet run */
#include "cli.h"

#include <stdlib.h>

/* `paths` holds nulls if nothing was saved. */
static bool print_json(const workload *w, char *const *paths) {
    json j = json_report();
    json_text(&j, "device", linnet_session_device(w->session));
    json_open(&j, "outputs", '[');
    bool written = true;
    for (size_t i = 0; written && i < w->info->output_count; i++) {
        json_open(&j, NULL, '{');
        json_text(&j, "name", w->info->outputs[i]->name);
        if (paths[i]) {
            json_describe(&j, w->outputs[i]);
            json_text(&j, "file", paths[i]);
        } else {
            written = json_value(&j, w->outputs[i]);
        }
        json_close(&j, '}');
    }
    json_close(&j, ']');
    json_close(&j, '}');
    return written;
}

static bool report(const arguments *args, const workload *w) {
    size_t count = w->info->output_count;
    char **paths = allocate(count, sizeof *paths);
    bool done = (!args->output_folder || save_outputs(args->output_folder, w, paths)) &&
                (!args->json || print_json(w, paths));
    for (size_t i = 0; i < count; i++) {
        const char *name = w->info->outputs[i]->name;
        if (done && !args->json && paths[i])
            print_line("%s: %s -> %s", name, tensor_text(w->outputs[i]).text, paths[i]);
        else if (done && !args->json)
            done = print_value(name, w->outputs[i], 0);
        free(paths[i]);
    }
    free(paths);
    return done;
}

bool run_command(const arguments *args) {
    workload w;
    bool done = load_workload(args, args->target, &w) &&
                gather_inputs(args, args->random_inputs, &w) && start_workload(args, &w);
    progress_begin("Running");
    done = done && run_workload(&w, NULL) && report(args, &w);
    close_workload(&w);
    return done;
}

#include "cli.h"

#include <stdlib.h>

bool load_workload(const char *path, workload *w) {
    *w = (workload){0};
    if (!succeeded(linnet_model_load(path, &w->model), NULL))
        return false;
    w->info = linnet_model_info(w->model);
    w->inputs = allocate(w->info->input_count, sizeof(linnet_tensor *));
    w->outputs = allocate(w->info->output_count, sizeof(linnet_tensor *));
    return true;
}

static void note_fallback(const linnet_placement *report) {
    for (size_t i = 0; i < report->note_count; i++)
        note("%s", report->notes[i]);
    if (report->fallback_count)
        note("%zu of %zu nodes fall back to the CPU; see 'linnet inspect --placement'",
             report->fallback_count, report->node_count);
}

bool start_workload(const arguments *args, workload *w) {
    linnet_options options = args->session;
    if (w->info->input_count && w->inputs[0])
        options.sample_inputs = w->inputs;
    if (!succeeded(linnet_session_create(w->model, &options, &w->session), NULL))
        return false;
    w->info = linnet_session_info(w->session);
    linnet_model_release(w->model);
    w->model = NULL;
    if (!args->placement)
        note_fallback(linnet_session_placement(w->session));
    return true;
}

bool run_workload(workload *w, const linnet_run_options *options) {
    return succeeded(linnet_session_run_with(w->session, options, w->inputs, w->info->input_count,
                                             w->outputs, w->info->output_count),
                     NULL);
}

static void release_all(linnet_tensor **tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        linnet_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

void clear_tensors(workload *w) {
    release_all(w->inputs, w->info->input_count);
    release_all(w->outputs, w->info->output_count);
}

void close_workload(workload *w) {
    if (w->info)
        clear_tensors(w);
    free(w->inputs);
    free(w->outputs);
    linnet_session_release(w->session);
    linnet_model_release(w->model);
}

#include "cli.h"

#include <stdlib.h>

bool open_workload(const char *path, const arguments *args, workload *w) {
    *w = (workload){0};
    if (!succeeded(linnet_session_open(path, &args->session, &w->session), NULL))
        return false;
    w->info = linnet_session_info(w->session);
    w->inputs = allocate(w->info->input_count, sizeof(linnet_tensor *));
    w->outputs = allocate(w->info->output_count, sizeof(linnet_tensor *));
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
}

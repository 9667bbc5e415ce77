#include "cli.h"

#include <stdlib.h>
#include <string.h>

bool load_workload_with(const arguments *args, const linnet_load_options *options, workload *w) {
    *w = (workload){0};
    linnet_load_options load = *options;
    load.copy_files = args->copy_files;
    load.threads = args->session.threads;
    load.memory_limit = args->session.memory_limit;
    load.time_limit = args->session.time_limit;
    if (!succeeded(linnet_model_load_with(&load, &w->model), NULL))
        return false;
    const linnet_info *info = w->info = linnet_model_info(w->model);
    size_t count = info->input_count + info->overridable_count;
    const linnet_port **feeds = allocate(count, sizeof(linnet_port *));
    for (size_t i = 0; i < count; i++)
        feeds[i] =
            i < info->input_count ? info->inputs[i] : info->overridables[i - info->input_count];
    w->feeds = (port_list){feeds, count};
    w->inputs = allocate(count, sizeof(linnet_tensor *));
    w->outputs = allocate(info->output_count, sizeof(linnet_tensor *));
    return true;
}

bool load_workload(const arguments *args, const char *path, workload *w) {
    progress_begin("Loading the model");
    return load_workload_with(args, &(linnet_load_options){sizeof(linnet_load_options), path}, w);
}

static void suggest_device(const linnet_device_list *list, const char *name) {
    suggestion s = {name};
    for (size_t i = 0; i < list->count; i++) {
        suggest(&s, list->devices[i]->name);
        suggest(&s, list->devices[i]->provider);
    }
    for (size_t i = 0; i < list->absent_count; i++)
        suggest(&s, list->absent[i].key);
    /* 'gpu' and 'npu' are kinds of device, so suggest a policy and not the similar name 'cpu'. */
    bool is_gpu = text_same_prefix_ignoring_case(name, "gpu", 3);
    if ((is_gpu || text_same_prefix_ignoring_case(name, "npu", 3)) && !(s.best && !s.distance))
        note("to use any %s, give --policy prefer-%s", is_gpu ? "GPU" : "NPU",
             is_gpu ? "gpu" : "npu");
    else
        note_suggestion(&s);
}

static void suggest_devices(const linnet_options *options) {
    linnet_device_list *list = NULL;
    if (options->devices)
        linnet_status_free(linnet_env_list_devices(options->env, &list));
    char *names = format_text("%s", list ? options->devices : "");
    for (char *name = strtok(names, ", "); list && name; name = strtok(NULL, ", "))
        suggest_device(list, name);
    free(names);
    linnet_device_list_release(list);
}

static void suggest_axes(const linnet_options *options, port_list ports) {
    for (size_t i = 0; i < options->fixed_dim_count; i++) {
        suggestion s = {options->fixed_dims[i].name};
        for (size_t j = 0; j < ports.count; j++)
            for (int axis = 0; axis < ports.at[j]->rank; axis++)
                suggest(&s, ports.at[j]->dim_names[axis]);
        note_suggestion(&s);
    }
}

/* Leaves out each --dim that only names an axis inside a container, since the session would refuse
 * it. Gives how many are kept. */
static size_t keep_session_axes(const arguments *args, port_list ports, linnet_fixed_dim *kept) {
    size_t count = 0;
    for (size_t i = 0; i < args->session.fixed_dim_count; i++) {
        bool is_of[2] = {false, false};
        for (size_t j = 0; j < ports.count; j++)
            for (int axis = 0; axis < ports.at[j]->rank; axis++)
                is_of[is_container(ports.at[j]->type)] |=
                    strcmp(ports.at[j]->dim_names[axis], args->dims[i].name) == 0;
        if (is_of[false] || !is_of[true])
            kept[count++] = args->dims[i];
    }
    return count;
}

static void note_fallback(const linnet_placement *report) {
    for (size_t i = 0; i < report->note_count; i++)
        note("%s", report->notes[i]);
    if (report->fallback_count)
        note("%zu of %zu nodes fall back to the CPU; see 'linnet inspect --placement'",
             report->fallback_count, report->node_count);
}

bool start_workload(const arguments *args, workload *w) {
    progress_begin("Compiling");
    linnet_options options = args->session;
    options.take_weights = 1;
    if (w->info->input_count && w->inputs[0])
        options.sample_inputs = w->inputs;
    linnet_fixed_dim *dims = allocate(options.fixed_dim_count, sizeof *dims);
    options.fixed_dim_count = keep_session_axes(args, w->feeds, dims);
    options.fixed_dims = dims;
    linnet_status *status = linnet_session_create(w->model, &options, &w->session);
    free(dims);
    bool is_misnamed = linnet_status_code(status) == LINNET_NOT_FOUND;
    if (!succeeded(status, NULL)) {
        if (is_misnamed) {
            suggest_devices(&args->session);
            suggest_axes(&args->session, w->feeds);
        }
        return false;
    }
    if (args->save.path)
        note("saved the compiled model as %s", args->save.path);
    w->time_limit = args->time_limit;
    w->info = linnet_session_info(w->session);
    linnet_model_release(w->model);
    w->model = NULL;
    if (!w->is_quiet)
        note_fallback(linnet_session_placement(w->session));
    return true;
}

static void release_all(linnet_tensor **tensors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        linnet_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

bool run_workload(workload *w, const linnet_run_options *given) {
    linnet_run_options options = given ? *given : (linnet_run_options)LINNET_RUN_OPTIONS_INIT;
    options.time_limit = w->time_limit;
    size_t count = w->info->output_count;
    if (w->shapes_vary)
        release_all(w->outputs, count);
    bool reuses = count && w->outputs[0];
    linnet_status *status =
        linnet_session_run_with(w->session, &options, w->inputs, w->feeds.count, w->outputs, count);
    if (!reuses || linnet_status_code(status) != LINNET_INVALID_ARGUMENT)
        return succeeded(status, NULL);
    /* The last run's outputs do not fit although the inputs are the same, so the model's output
     * shapes are random. Stop reusing outputs. */
    linnet_status_free(status);
    w->shapes_vary = true;
    return run_workload(w, given);
}

void clear_tensors(workload *w) {
    release_all(w->inputs, w->feeds.count);
    release_all(w->outputs, w->info->output_count);
}

void close_workload(workload *w) {
    if (w->info)
        clear_tensors(w);
    free((void *)w->feeds.at);
    free(w->inputs);
    free(w->outputs);
    linnet_session_release(w->session);
    linnet_model_release(w->model);
}

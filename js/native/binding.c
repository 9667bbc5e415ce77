/* What js/src/engine.ts calls besides the C API, so that it needs no struct's layout. */
#include "device/slices.h"
#include "platform/wasm/host.h"
#include "session/session.h"

#include <linnet/outline.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT(name) HOST_EXPORT(#name)

/* ---- Loading ---- */

/* A model on its way to being a session. */
typedef struct {
    held_files held;
    linnet_named_bytes *files; /* as in `held` */
    size_t file_count;
    linnet_model *model;
    linnet_options options;
} loader;

EXPORT(loader_create) linnet_status *loader_create(loader **out) {
    NEED(*out = calloc(1, sizeof **out));
    return NULL;
}

static void release_files(loader *l) {
    while (l->file_count)
        buffer_release(l->held.contents[--l->file_count]);
}

EXPORT(loader_release) void loader_release(loader *l) {
    release_files(l);
    linnet_model_release(l->model);
    region_free(&l->held.memory);
    free(l);
}

/* Gives room for the caller to fill. The model comes first, and then its external data. */
EXPORT(loader_add_file)
linnet_status *loader_add_file(loader *l, const char *name, double size, void **data) {
    region *memory = &l->held.memory;
    if (size > SIZE_MAX)
        return status_new(LINNET_OUT_OF_MEMORY, "out of memory: %s has %.0f bytes", name, size);
    NEED(region_grow(memory, &l->files, l->file_count, sizeof *l->files) &&
         region_grow(memory, &l->held.contents, l->file_count, sizeof(buffer *)) &&
         (name = region_text(memory, name)));
    TRY(slice_create((size_t)size, &l->held.contents[l->file_count]));
    *data = l->held.contents[l->file_count]->data;
    l->files[l->file_count++] = (linnet_named_bytes){name, *data, (size_t)size};
    return NULL;
}

static bool has_axis(const linnet_info *info, const char *name) {
    for (size_t i = 0; i < info->input_count; i++)
        for (int axis = 0; axis < info->inputs[i]->rank; axis++)
            if (info->inputs[i]->dims[axis] < 0 &&
                strcmp(info->inputs[i]->dim_names[axis], name) == 0)
                return true;
    return false;
}

/* Once the model is read. As in ONNX Runtime, a name that it lacks is passed over. */
EXPORT(loader_fix_dim) linnet_status *loader_fix_dim(loader *l, const char *name, double size) {
    if (!has_axis(linnet_model_info(l->model), name))
        return NULL;
    linnet_options *o = &l->options;
    NEED(region_grow(&l->held.memory, &o->fixed_dims, o->fixed_dim_count, sizeof *o->fixed_dims) &&
         (name = region_text(&l->held.memory, name)));
    ((linnet_fixed_dim *)o->fixed_dims)[o->fixed_dim_count++] =
        (linnet_fixed_dim){name, (int64_t)size};
    return NULL;
}

EXPORT(loader_set_option)
linnet_status *loader_set_option(loader *l, const char *key, const char *setting) {
    linnet_options *o = &l->options;
    region *memory = &l->held.memory;
    NEED(region_grow(memory, &o->provider_options, o->provider_option_count,
                     sizeof(linnet_property)) &&
         (key = region_text(memory, key)) && (setting = region_text(memory, setting)));
    ((linnet_property *)o->provider_options)[o->provider_option_count++] =
        (linnet_property){key, setting};
    return NULL;
}

/* After a failure for want of an external file, add it and call this again. */
EXPORT(loader_read) linnet_status *loader_read(loader *l, const char **missing) {
    const linnet_load_options options = {sizeof options,
                                         .bytes = l->files->bytes,
                                         .byte_count = l->files->size,
                                         .use = LINNET_BORROW_BYTES,
                                         .external_files = l->files + 1,
                                         .external_file_count = l->file_count - 1,
                                         .only_external_files = true};
    l->held.origin = l->files->name;
    l->held.missing = NULL;
    linnet_status *status = model_load_held(&options, &l->held, &l->model);
    *missing = l->held.missing;
    if (!status)
        release_files(l);
    return status;
}

EXPORT(loader_finish)
linnet_status *loader_finish(loader *l, int threads, int plain, int outline, size_t memory_limit,
                             linnet_session **out) {
    /* Its timer would take a worker, to free memory that no system takes back. */
    const linnet_env_options never_idle = {sizeof never_idle, -1, ""};
    static linnet_env *env;
    TRY(env ? NULL : linnet_env_create(&never_idle, &env));
    linnet_options *o = &l->options;
    o->size = sizeof *o;
    o->env = env;
    o->threads = threads;
    o->plain = plain;
    o->outline = outline;
    o->memory_limit = memory_limit;
    o->take_weights = true;
    return linnet_session_create(l->model, o, out);
}

/* ---- Describing ---- */

typedef enum { INPUTS, OUTPUTS, OVERRIDABLES, VALUES } port_list;

HOST_IMPORT("port")
void host_port(port_list list, const char *name, linnet_type type, int rank, const int64_t *dims,
               const char *const *dim_names);
HOST_IMPORT("node")
void host_node(const char *name, const char *kernel, const size_t *inputs, size_t input_count,
               const size_t *outputs, size_t output_count);
HOST_IMPORT("step")
void host_step(const char *name, const char *kernel, size_t node, double seconds);

static void describe_ports(port_list list, const linnet_port *const *ports, size_t count) {
    for (const linnet_port *const *p = ports; p < ports + count; p++)
        host_port(list, (*p)->name, (*p)->type, (*p)->rank, (*p)->dims, (*p)->dim_names);
}

EXPORT(describe_session) void describe_session(const linnet_session *session) {
    const linnet_info *info = linnet_session_info(session);
    const linnet_outline *outline = linnet_session_outline(session);
    describe_ports(INPUTS, info->inputs, info->input_count);
    describe_ports(OUTPUTS, info->outputs, info->output_count);
    describe_ports(OVERRIDABLES, info->overridables, info->overridable_count);
    if (!outline)
        return;
    describe_ports(VALUES, outline->values, outline->value_count);
    for (size_t i = 0; i < outline->node_count; i++) {
        const linnet_outline_node *n = outline->nodes[i];
        host_node(n->name, n->kernel, n->inputs, n->input_count, n->outputs, n->output_count);
    }
}

/* ---- Running ---- */

static void report_step(void *context, const linnet_step *step) {
    (void)context;
    host_step(step->name, step->kernel, step->node, step->seconds);
}

/* The outputs follow the inputs. */
EXPORT(run_session)
linnet_status *run_session(linnet_session *session, linnet_tensor **values, size_t input_count,
                           int is_profiled, double time_limit) {
    const linnet_run_options options = {sizeof options, is_profiled ? report_step : NULL,
                                        .time_limit = time_limit};
    return linnet_session_run_with(session, &options, values, input_count, values + input_count,
                                   linnet_session_info(session)->output_count);
}

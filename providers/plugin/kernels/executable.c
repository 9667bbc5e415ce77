/* A program of kernels as the engine's executable. Each part is a run of its own to the plugin, so
 * that no lock of the plugin's is held while another device works. */
#include "kit/kit.h"
#include "ort_abi/stream.h"
#include "plugin/kernels/kernels.h"
#include "plugin/kernels/program.h"

#include <stdlib.h>
#include <string.h>

/* Blocks that this many whole runs did not use are for shapes that have passed. */
enum { KEPT_RUNS = 4 };

typedef struct {
    linnet_executable base; /* first, so that the two convert */
    plugin_instance *instance;
    kernel_program *program;
} executable;

/* ---- Calls into the engine. Its allocators call the plugin under their own locks, so ours goes
 * first. ---- */

typedef struct {
    linnet_execution execution; /* first, so that the two convert */
    const linnet_execution *engine;
    const plugin_instance *instance;
} engine_call;

static const linnet_execution *leave_plugin(const void *self) {
    const engine_call *c = self;
    ep_library_unlock(c->instance->is_exclusive);
    return c->engine;
}

static linnet_status *return_to_plugin(const void *self, linnet_status *status) {
    const engine_call *c = self;
    if (c->instance->is_exclusive)
        ep_library_lock(c->instance->device->library);
    return status;
}

static void give_input(const linnet_execution *self, size_t index, linnet_view *view) {
    const linnet_execution *engine = ((const engine_call *)self)->engine;
    engine->input(engine, index, view);
}

static linnet_status *fetch(const linnet_execution *self, size_t index, int on_host,
                            linnet_view *view) {
    const linnet_execution *engine = leave_plugin(self);
    return return_to_plugin(self, engine->fetch(engine, index, on_host, view));
}

static linnet_status *give_output(const linnet_execution *self, size_t index, linnet_view *view) {
    const linnet_execution *engine = leave_plugin(self);
    return return_to_plugin(self, engine->output(engine, index, view));
}

static linnet_status *give_host_output(const linnet_execution *self, size_t index,
                                       linnet_view *view) {
    const linnet_execution *engine = leave_plugin(self);
    return return_to_plugin(self, engine->host_output(engine, index, view));
}

static void pass_step(void *self, const linnet_step *step) {
    const linnet_execution *engine = leave_plugin(self);
    engine->on_step(engine->step_context, step);
    return_to_plugin(self, NULL);
}

/* ---- The executable ---- */

static void trim_pools(plugin_instance *instance, uint64_t age) {
    for (size_t side = 0; side < COUNT_OF(instance->pools); side++)
        pool_trim(&instance->pools[side], age);
}

static linnet_status *run_locked(const executable *e, const linnet_execution *execution) {
    engine_call call = {{sizeof call.execution, give_input, give_output,
                         execution->on_step ? pass_step : NULL, &call, .fetch = fetch,
                         give_host_output},
                        execution,
                        e->instance};
    kit_scope outer = kit_enter_run(execution);
    linnet_status *status = kernel_program_run(e->program, &call.execution);
    kit_leave(outer);
    return status;
}

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    const executable *e = (executable *)self;
    plugin_instance *instance = e->instance;
    const OrtRunOptions *options = session_run_options();
    TRY(to_engine(instance_begin_run(instance, options)));
    linnet_status *status = run_locked(e, execution);
    OrtStatus *late = stream_wait(instance->stream);
    trim_pools(instance, KEPT_RUNS * instance->kernel_part_count);
    late = instance_end_run(instance, options, late);
    if (!status)
        return to_engine(late);
    ort_ReleaseStatus(late);
    return status;
}

static void trim(linnet_executable *self) {
    plugin_instance *instance = ((executable *)self)->instance;
    if (!instance_try_lock(instance))
        return;
    trim_pools(instance, 0);
    instance_unlock(instance);
}

static void destroy(linnet_executable *self) {
    executable *e = (executable *)self;
    instance_lock(e->instance);
    kernel_program_destroy(e->program);
    e->instance->kernel_part_count--;
    instance_unlock(e->instance);
    instance_release(e->instance);
    free(e);
}

static linnet_status *build(executable *e, const linnet_graph *part, const map *sizes) {
    bool *is_size = calloc(part->input_count + 1, sizeof *is_size);
    NEED(is_size);
    for (size_t i = 0; i < part->input_count; i++)
        is_size[i] = map_get(sizes, part->inputs[i]->name, strlen(part->inputs[i]->name));
    graph *g;
    kit_scope outer = kit_enter(part);
    linnet_status *status = kit_copy_graph(part, &g);
    if (!status)
        status = kernel_program_create(e->instance, g, is_size, &e->program);
    kit_leave(outer);
    kit_evict_files(part);
    free(is_size);
    return status;
}

linnet_status *kernel_executable_create(plugin_instance *instance, const linnet_graph *part,
                                        const map *sizes, linnet_executable **out) {
    executable *e = malloc(sizeof *e);
    NEED(e);
    *e = (executable){{sizeof e->base, destroy, execute, trim, .fetches_inputs = true}, instance};
    ref_retain(&instance->references);
    instance_lock(instance);
    instance->kernel_part_count++;
    linnet_status *status = build(e, part, sizes);
    instance_unlock(instance);
    if (status)
        destroy(&e->base);
    else
        *out = &e->base;
    return status;
}

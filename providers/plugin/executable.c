/* Runs one group that a plugin compiled. */
#include "ort_abi/stream.h"
#include "platform/clock.h"
#include "plugin/instance.h"

#include <stdlib.h>
#include <string.h>

struct OrtNodeComputeContext {
    const char *name;
};

const char *ort_NodeComputeContext_NodeName(const OrtNodeComputeContext *context) {
    return context->name;
}

/* An input or an output of the fused node. */
typedef struct {
    size_t place; /* among the engine's */
    linnet_type type;
    OrtValue *constant;
} port;

typedef struct {
    linnet_executable base; /* first, so that the two convert */
    plugin_instance *instance;
    const OrtNode *node;
    OrtNodeComputeInfo *info;
    OrtNodeComputeContext context;
    void *state;
    bool has_state;
    port ports[]; /* the inputs, then the outputs */
} executable;

typedef struct {
    OrtKernelContext context; /* first, so that the two convert */
    const executable *e;
    const linnet_execution *execution;
    OrtValue *outputs; /* one that is not made yet has no type */
} call;

static OrtStatus *make_output(OrtKernelContext *self, size_t index, const int64_t *dims,
                              size_t rank, OrtValue **out) {
    const call *c = (call *)self;
    const OrtEpDevice *d = c->e->instance->device;
    const port *p = &c->e->ports[self->input_count + index];
    if (!c->outputs[index].type) {
        linnet_view view = {p->type, rank, dims};
        ep_library_unlock(c->e->instance->is_exclusive);
        linnet_status *status = c->execution->output(c->execution, p->place, &view);
        if (c->e->instance->is_exclusive)
            ep_library_lock(d->library);
        ORT_TRY(from_engine(status));
        ORT_TRY(value_view(&c->outputs[index], p->type, dims, rank, view.data, working_memory(d)));
    }
    *out = &c->outputs[index];
    return NULL;
}

static void report_step(const call *c, double start) {
    const OrtValue *first = c->context.output_count ? c->outputs : &(OrtValue){0};
    c->execution->on_step(c->execution->step_context,
                          &(linnet_step){c->e->node->name, c->e->instance->device->name,
                                         first->rank, first->dims, os_seconds() - start});
}

static OrtStatus *compute(const executable *e, const linnet_execution *execution, OrtValue *values,
                          const OrtValue **inputs) {
    const plugin_instance *instance = e->instance;
    call c = {{e->node->input_count, e->node->output_count, inputs, make_output, &instance->logger,
               instance->session ? instance->session->services : NULL, instance->stream},
              e,
              execution,
              values + e->node->input_count};
    for (size_t i = 0; i < e->node->input_count; i++) {
        inputs[i] = e->ports[i].constant ? e->ports[i].constant : &values[i];
        if (e->ports[i].constant)
            continue;
        linnet_view view;
        execution->input(execution, e->ports[i].place, &view);
        ORT_TRY(value_view(&values[i], view.type, view.dims, view.rank, view.data,
                           working_memory(instance->device)));
    }
    double start = execution->on_step ? os_seconds() : 0;
    OrtStatus *status = e->info->Compute(e->info, e->state, &c.context);
    ORT_TRY(first_failure(status, stream_wait(instance->stream)));
    for (size_t i = 0; i < e->node->output_count; i++)
        if (!c.outputs[i].type)
            return fail(ORT_EP_FAIL, "%s did not make '%s'", instance->device->name,
                        e->node->outputs[i]->name);
    if (execution->on_step)
        report_step(&c, start);
    return NULL;
}

static OrtStatus *run(const executable *e, const linnet_execution *execution) {
    size_t count = e->node->input_count + e->node->output_count;
    OrtValue *values = calloc(count + 1, sizeof *values + sizeof(OrtValue *));
    ORT_NEED(values);
    OrtStatus *status = compute(e, execution, values, (const OrtValue **)(values + count));
    free(values);
    return status;
}

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    const executable *e = (executable *)self;
    plugin_instance *instance = e->instance;
    /* With kernels, each part is a run of its own: see kernels/executable.c. */
    bool joins = instance->session && !instance->registry;
    const OrtRunOptions *options = session_run_options();
    OrtStatus *status = joins ? session_join_run(instance) : instance_begin_run(instance, options);
    if (!status)
        status = joins ? run(e, execution) : instance_end_run(instance, options, run(e, execution));
    return to_engine(status);
}

static void destroy(linnet_executable *self) {
    executable *e = (executable *)self;
    if (e->has_state && e->info->ReleaseState)
        e->info->ReleaseState(e->info, e->state);
    for (size_t i = 0; i < e->node->input_count; i++)
        ort_ReleaseValue(e->ports[i].constant);
    instance_release(e->instance);
    free(e);
}

OrtStatus *upload_constant(const plugin_instance *instance, const linnet_value *v, bool on_host,
                           OrtValue **out) {
    const OrtEpDevice *d = instance->device;
    if (on_host || !d->transfer)
        return value_copy(v->type, v->dims, (size_t)v->rank, v->data, out);
    OrtAllocator *allocator = instance->registry ? instance->weight_allocator : d->allocator;
    ORT_TRY(
        ort_CreateTensorAsOrtValue(allocator, v->dims, (size_t)v->rank, ort_type(v->type), out));
    OrtValue *made = *out;
    return made->size ? device_copy(d, NULL, LINNET_TO_DEVICE, made->data, v->data, made->size)
                      : NULL;
}

static OrtStatus *find_place(const linnet_value *const *values, size_t count, const OrtValueInfo *v,
                             port *p) {
    for (p->type = v->type.type; p->place < count; p->place++)
        if (strcmp(values[p->place]->name, v->name) == 0)
            return NULL;
    return fail(ORT_EP_FAIL,
                "'%s' is at the edge of a plugin's group, and not of the engine's part", v->name);
}

static OrtStatus *fill(executable *e, const linnet_graph *part) {
    const OrtNode *n = e->node;
    for (size_t i = 0; i < n->input_count; i++)
        ORT_TRY(
            n->inputs[i]->is_constant
                ? upload_constant(e->instance, n->inputs[i]->source, false, &e->ports[i].constant)
                : find_place(part->inputs, part->input_count, n->inputs[i], &e->ports[i]));
    for (size_t i = 0; i < n->output_count; i++)
        ORT_TRY(find_place(part->outputs, part->output_count, n->outputs[i],
                           &e->ports[n->input_count + i]));
    if (!e->info->Compute)
        return fail(ORT_EP_FAIL, "%s gave no function to compute with", e->instance->device->name);
    ORT_TRY(e->info->CreateState ? e->info->CreateState(e->info, &e->context, &e->state) : NULL);
    e->has_state = e->info->CreateState;
    return NULL;
}

OrtStatus *executable_create(plugin_instance *instance, const fused_group *group,
                             const linnet_graph *part, linnet_executable **out) {
    const OrtNode *n = group->fused->nodes;
    executable *e = calloc(1, sizeof *e + (n->input_count + n->output_count) * sizeof *e->ports);
    ORT_NEED(e);
    *e = (executable){{sizeof e->base, destroy, execute}, instance, n, group->info, {n->name}};
    ref_retain(&instance->references);
    OrtStatus *status = fill(e, part);
    if (status)
        destroy(&e->base);
    else
        *out = &e->base;
    return status;
}

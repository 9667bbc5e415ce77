#include "executable.h"

#include "ir/translate.h"

#include <stdlib.h>

static linnet_type type_of_precision(uint32_t precision) {
    static const linnet_type types[] = {
        [1] = LINNET_FLOAT32, [2] = LINNET_FLOAT16, [3] = LINNET_UINT16,
        [4] = LINNET_UINT8,   [5] = LINNET_INT32,   [6] = LINNET_INT16,
        [7] = LINNET_INT8,    [0xe] = LINNET_BOOL,  [0x11] = LINNET_INT64};
    return precision < COUNT_OF(types) ? types[precision] : LINNET_UNDEFINED;
}

/* The buffers are sized from what we asked for, so the driver must agree with that. */
static linnet_status *read_argument(npu_executable *e, size_t at, const ir_port *port,
                                    const linnet_value *v) {
    ze_argument theirs = {ZE_TAG_ARGUMENT};
    TRY(CALL(e->context, graph.GraphGetArgumentProperties3, e->graph.handle, (uint32_t)at,
             &theirs));
    size_t count = 1;
    for (size_t axis = 0; axis < min_size(theirs.rank, ZE_ARGUMENT_RANK); axis++)
        count = size_product(count, theirs.dims[axis]);
    npu_argument *a = &e->arguments[at];
    *a =
        (npu_argument){port->index, v ? tensor_of(v) : port->t, type_of_precision(theirs.precision),
                       port->limits, v ? region_text(&e->memory, v->name) : "a divisor"};
    NEED(a->name);
    if (is_for_host(a))
        a->t.type = a->stored;
    if (!a->stored || count != tensor_count(&a->t) || !theirs.is_output != (at < e->input_count))
        return status_new(LINNET_DEVICE_ERROR, "the compiled graph does not fit '%s'", a->name);
    return NULL;
}

static linnet_status *read_arguments(npu_executable *e, const linnet_graph *g, const ir_model *m,
                                     size_t count) {
    e->input_count = m->inputs.count;
    e->argument_count = m->inputs.count + m->outputs.count;
    if (count != e->argument_count)
        return status_new(LINNET_DEVICE_ERROR, "the compiled graph has %zu arguments, and not %zu",
                          count, e->argument_count);
    NEED(e->arguments = REGION_NEW(&e->memory, npu_argument, count));
    for (size_t at = 0; at < count; at++) {
        bool is_input = at < e->input_count;
        const ir_port *port = is_input ? &m->inputs.at[at] : &m->outputs.at[at - e->input_count];
        const linnet_value *const *values = is_input ? g->inputs : g->outputs;
        TRY(read_argument(e, at, port,
                          port->index >= IR_WATCHED ? port->checked : values[port->index]));
    }
    return NULL;
}

static linnet_status *compile_or_blame(refusal_search *s, const ir_model *m, npu_graph *graph) {
    if (*s->caches.path)
        s->key = compiler_key(&s->context->driver, m);
    TRY(refusal_recall(s));
    linnet_status *status = graph_load(s->context, m, s->caches, s->key, graph);
    if (linnet_status_code(status) == LINNET_DEVICE_ERROR && !s->context->is_retired)
        refusal_find(s);
    return status;
}

static linnet_status *load(npu_executable *e, refusal_search *s, ir_model *m) {
    npu_context *c = e->context;
    const linnet_graph *g = s->g;
    TRY(translate_graph(g, NULL, m));
    TRY(compile_or_blame(s, m, &e->graph));
    ze_graph_facts facts = {ZE_TAG_GRAPH};
    TRY(CALL(c, graph.GraphGetProperties2, e->graph.handle, &facts));
    TRY(read_arguments(e, g, m, facts.argument_count));
    ze_queue *queue = NULL;
    TRY(CALL(c, core.zeCommandQueueCreate, c->handle, c->driver.device,
             &(ze_queue_request){ZE_TAG_QUEUE, .group = c->driver.queue_group}, &queue));
    e->queue = queue;
    if (facts.initialization & ZE_INITIALIZE_BY_CALL)
        TRY(CALL_JOB(c, graph.GraphInitialize, e->graph.handle));
    return facts.initialization & ZE_INITIALIZE_IN_LIST ? request_initialization(e) : NULL;
}

static linnet_status *prepare(npu_executable *e, const linnet_graph *g,
                              const linnet_compile_options *options, npu_settings s,
                              refusal_list *refusals) {
    NEED(e->name = region_text(&e->memory, g->outputs[0]->name));
    TRY(context_acquire(&e->context));
    if (!s.idle_optimizations)
        TRY(context_block_idling(e->context));
    e->blocks_idling = !s.idle_optimizations;
    ir_model m = {.newest_opset = e->context->driver.compiler.newest_opset};
    cache_folder caches = {s.cache ? options->cache_folder : "", options->cache_limit};
    linnet_status *status = load(e, &(refusal_search){e->context, g, refusals, caches}, &m);
    ir_free(&m);
    return status ? status : guard_against_exit();
}

static void destroy(linnet_executable *self) {
    npu_executable *e = (npu_executable *)self;
    request_free_spares(e);
    if (e->queue)
        (void)ZE(&e->context->driver, core.zeCommandQueueDestroy, e->queue);
    graph_unload(e->context, &e->graph);
    if (e->blocks_idling)
        context_unblock_idling(e->context);
    context_release(e->context);
    os_mutex_destroy(&e->lock);
    region_free(&e->memory);
    free(e);
}

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    return request_run((npu_executable *)self, execution);
}

static void trim(linnet_executable *self) {
    request_free_spares((npu_executable *)self);
}

linnet_status *executable_create(const linnet_graph *g, const linnet_compile_options *options,
                                 npu_settings s, refusal_list *refusals, linnet_executable **out) {
    npu_executable *e = calloc(1, sizeof *e);
    NEED(e);
    e->interface = (linnet_executable){sizeof e->interface, destroy, execute, trim};
    os_mutex_init(&e->lock);
    linnet_status *status = prepare(e, g, options, s, refusals);
    if (status)
        destroy(&e->interface);
    else
        *out = &e->interface;
    return status;
}

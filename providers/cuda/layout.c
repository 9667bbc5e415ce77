/* What is settled once for an executable: its steps, its values' lifetimes and its constants. */
#include "passes/gpu_passes.h"
#include "steps/steps.h"

#include <string.h>

static linnet_status *map_fault_record(executable *e) {
    void *record;
    CUdeviceptr address;
    TRY(gpu_allocate(e->gpu, LINNET_PINNED_MEMORY, sizeof *e->fault, &record));
    e->fault = memset(record, 0, sizeof *e->fault);
    TRY(DRIVER(e->gpu->cu, cuMemHostGetDevicePointer, &address, record, 0));
    e->fault_on_device = (fault *)(uintptr_t)address;
    return NULL;
}

static linnet_status *add_step(executable *e, const node *n) {
    const gpu_operator *how = gpu_operator_named(n->op_type);
    const method *m = how ? how->method : NULL;
    if (!m && !(n->op->flags & OP_SHAPE_ONLY))
        return UNSUPPORTED("this form of the operator is not supported");
    if (m && m->load)
        TRY(m->load(e, n));
    if (m && m->checks_data && m->checks_data(n) && !e->fault)
        TRY(map_fault_record(e));
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i])
            e->values[n->inputs[i]->id].last_use = e->step_count;
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i])
            e->values[n->outputs[i]->id].last_use = e->step_count;
    e->steps[e->step_count++] = (step){n, how};
    return NULL;
}

static linnet_status *number_steps(executable *e) {
    graph *g = e->g;
    size_t count = 0;
    bool *host_needs;
    FOR_EACH_NODE (n, g)
        count++;
    NEED(e->steps = REGION_NEW(&g->memory, step, count));
    NEED(e->values = REGION_NEW(&g->memory, value_facts, g->value_count));
    TRY(find_host_needs(g, &host_needs));
    for (size_t i = 0; i < g->value_count; i++)
        e->values[i] = (value_facts){0, SIZE_MAX, host_needs[i]};
    FOR_EACH_NODE (n, g)
        TRY(node_failure(n, add_step(e, n)));
    for (size_t i = g->results->input_count; i--;) {
        value_facts *facts = &e->values[g->results->inputs[i]->id];
        facts->last_use = e->step_count;
        facts->port = g->input_count + i;
    }
    for (size_t i = 0; i < g->input_count; i++)
        e->values[g->inputs[i]->id].port = i;
    return NULL;
}

static bool device_reads(const graph *g, const value *v) {
    for (const use *u = v->t.known ? v->uses : NULL; u; u = u->next)
        if (u->reader == g->results || !is_host_input(gpu_operator_named(u->reader->op_type),
                                                      (size_t)(u - u->reader->input_uses)))
            return true;
    return false;
}

/* The elements may be Linnet's, which are lent only while compiling. */
static linnet_status *keep_on_host(value *v) {
    const void *lent = v->t.data;
    if (v->memory)
        return NULL;
    TRY(value_allocate(v));
    memcpy(v->t.data, lent, tensor_bytes(&v->t));
    return NULL;
}

static linnet_status *settle_constant(executable *e, value *v, uintptr_t *next) {
    size_t bytes = tensor_bytes(&v->t);
    if (device_reads(e->g, v)) {
        e->values[v->id].address = *next;
        *next += round_up(bytes + 1, PLACEMENT_UNIT);
        void *to = (void *)e->values[v->id].address;
        if (bytes)
            TRY(gpu_copy(e->gpu, LINNET_TO_DEVICE, to, v->t.data, bytes));
        TRY(gpu_wait(e->gpu, e->gpu->queued));
    }
    if (v->uses && (bytes <= PLANNED_BYTES || e->values[v->id].host_needs))
        return keep_on_host(v);
    value_drop_elements(v);
    return NULL;
}

static linnet_status *upload_constants(executable *e) {
    const graph *g = e->g;
    size_t total = 0;
    for (size_t i = 0; i < g->value_count; i++)
        if (device_reads(g, g->values[i]))
            total += round_up(tensor_bytes(&g->values[i]->t) + 1, PLACEMENT_UNIT);
    if (total)
        TRY(reserve(e, total, &e->weights));
    uintptr_t next = e->weights.start;
    for (size_t i = 0; i < g->value_count; i++)
        if (g->values[i]->t.known)
            TRY(settle_constant(e, g->values[i], &next));
    return NULL;
}

linnet_status *lay_out_steps(executable *e) {
    graph *g = e->g;
    e->port_count = g->input_count + g->results->input_count;
    NEED(e->views = REGION_NEW(&g->memory, linnet_view, g->input_count));
    NEED(e->ports = REGION_NEW(&g->memory, uintptr_t, e->port_count));
    NEED(e->bases = REGION_NEW(&g->memory, uintptr_t, BASE_PORTS + e->port_count));
    TRY(number_steps(e));
    return upload_constants(e);
}

/* What is settled once for an executable: its steps, its values' lifetimes and its constants. */
#include "lower.h"
#include "steps.h"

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

/* Loads what each candidate that a plan may choose needs. */
static linnet_status *load_candidates(executable *e, const node *n, const gpu_candidate *first) {
    for (const gpu_candidate *next = first; next->method; next++) {
        const method *m = next->method;
        if (!method_accepts(m, n))
            continue;
        TRY(m->load ? m->load(e, n) : NULL);
        if (m->checks_data && m->checks_data(n) && !e->fault)
            TRY(map_fault_record(e));
        if (!m->may_decline || (m->suffices && m->suffices(e, n)))
            break;
    }
    return NULL;
}

static linnet_status *add_step(executable *e, const node *n) {
    const gpu_operator *how = gpu_operator_named(n->op_type);
    e->steps[e->step_count++] = (step){n, how};
    if (how && how->candidates)
        return load_candidates(e, n, how->candidates);
    return n->op->flags & OP_SHAPE_ONLY ? NULL
                                        : UNSUPPORTED("this form of the operator is not supported");
}

static linnet_status *number_steps(executable *e) {
    graph *g = e->g;
    size_t count = 0;
    bool *host_needs;
    live_range *live;
    FOR_EACH_NODE (n, g)
        count++;
    NEED(e->steps = REGION_NEW(&g->memory, step, count));
    NEED(e->values = REGION_NEW(&g->memory, value_facts, g->value_count));
    TRY(find_host_needs(g, &host_needs));
    TRY(find_live_ranges(g, &g->memory, &live));
    for (size_t i = 0; i < g->value_count; i++) {
        size_t port = live[i].output == NO_INDEX ? NO_INDEX : g->input_count + live[i].output;
        e->values[i] = (value_facts){live[i].last_use, port, host_needs[i]};
    }
    FOR_EACH_NODE (n, g)
        TRY(node_failure(n, add_step(e, n)));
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

/* A small constant is copied, so that it does not keep the model's file in memory. */
static linnet_status *keep_on_host(value *v) {
    const value old = *v;
    if (old.memory && !buffer_is_of_file(old.memory))
        return NULL;
    linnet_status *status = value_allocate(v);
    if (!status)
        memcpy(v->t.data, old.t.data, tensor_bytes(&v->t));
    buffer_release(old.memory);
    return status;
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

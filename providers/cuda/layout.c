/* What is settled once for an executable: its steps and its values' lifetimes. */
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
    const gpu_operator *how = gpu_operator_of(n);
    e->steps[e->step_count++] = (step){n, how};
    if (how && how->candidates)
        return load_candidates(e, n, how->candidates);
    return n->op->flags & OP_SHAPE_ONLY ? NULL
                                        : UNSUPPORTED("this form of the operator is not supported");
}

static linnet_status *number_steps(executable *e, const recipe_book *book) {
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
        e->values[i] =
            (value_facts){live[i].last_use, port, host_needs[i], is_constant(book, g->values[i])};
    }
    FOR_EACH_NODE (n, g)
        TRY(node_failure(n, add_step(e, n)));
    for (size_t i = 0; i < g->input_count; i++)
        e->values[g->inputs[i]->id].port = i;
    return NULL;
}

linnet_status *lay_out_steps(executable *e, const recipe_book *book) {
    graph *g = e->g;
    e->port_count = g->input_count + g->results->input_count;
    NEED(e->views = REGION_NEW(&g->memory, linnet_view, g->input_count));
    NEED(e->ports = REGION_NEW(&g->memory, uintptr_t, e->port_count));
    NEED(e->bases = REGION_NEW(&g->memory, uintptr_t, BASE_PORTS + e->port_count));
    TRY(number_steps(e, book));
    TRY(find_growing_axes(e));
    return upload_constants(e, book);
}

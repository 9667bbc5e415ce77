/* One run: finds the plan, and launches its steps one by one or as a CUDA graph. */
#include "steps.h"

#include "platform/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DIRECT_GRAPHS = 4, MOST_FAILED_GRAPHS = 3, MOST_LIBRARY_PLANS = 4096 };

void drop_plans(executable *e) {
    for (size_t i = 0; i < CACHED_PLANS; i++) {
        gpu_plan_destroy(e, e->plans[i]);
        e->plans[i] = NULL;
    }
    unreserve(e, &e->block);
    drop_library_plans(e);
}

/* ---- Finding the plan ---- */

static size_t list_bytes(const executable *e, size_t input) {
    const linnet_view *view = &e->views[input];
    size_t bytes = e->values[e->g->inputs[input]->id].host_needs ? linnet_type_size(view->type) : 0;
    for (size_t axis = 0; axis < view->rank; axis++)
        bytes *= (size_t)view->dims[axis];
    return bytes;
}

static linnet_status *download_lists(executable *e) {
    TRY(gpu_begin_work(e->gpu, e->stream, COMPUTING));
    char *list = e->lists;
    for (size_t i = 0; i < e->g->input_count; list += list_bytes(e, i++))
        if (list_bytes(e, i))
            TRY(DRIVER(e->gpu->cu, cuMemcpyDtoHAsync, list, device_address(e->views[i].data),
                       list_bytes(e, i), e->stream));
    return DRIVER(e->gpu->cu, cuStreamSynchronize, e->stream);
}

/* This waits for the device only if a shape depends on the elements of an input. */
static linnet_status *read_inputs(executable *e, const linnet_execution *execution) {
    e->lists_size = 0;
    for (size_t i = 0; i < e->g->input_count; i++) {
        execution->input(execution, i, &e->views[i]);
        e->ports[i] = (uintptr_t)e->views[i].data;
        e->lists_size += list_bytes(e, i);
    }
    if (e->lists_size >= e->lists_room) {
        free(e->lists);
        e->lists_room = 0;
        NEED(e->lists = malloc(e->lists_size + 1));
        e->lists_room = e->lists_size + 1;
    }
    return e->lists_size ? download_lists(e) : NULL;
}

static bool has_shapes(const executable *e, const plan *p, bool may_grow) {
    for (size_t i = 0; i < e->g->input_count; i++) {
        const tensor *t = &port_slot(e, p, i)->t;
        const linnet_view *view = &e->views[i];
        unsigned free = may_grow ? e->values[e->g->inputs[i]->id].growing_axes : 0;
        if (view->rank != (size_t)t->rank)
            return false;
        for (int axis = 0; axis < t->rank; axis++)
            if (view->dims[axis] != t->dims[axis] && !(free >> axis & 1))
                return false;
    }
    return true;
}

static uint64_t last_run_of(const plan *p) {
    return p ? p->last_run : 0;
}

static linnet_status *find_plan(executable *e, plan **found) {
    plan **oldest = e->plans, **near = NULL;
    for (plan **p = e->plans; p < e->plans + CACHED_PLANS; p++) {
        if (*p && has_shapes(e, *p, e->revises_plans)) {
            *found = *p;
            if (has_shapes(e, *p, false) && memcmp((*p)->lists, e->lists, e->lists_size) == 0)
                return NULL;
            near = e->revises_plans ? p : NULL;
        }
        oldest = last_run_of(*p) < last_run_of(*oldest) ? p : oldest;
    }
    e->is_new_to_libraries = true;
    if (near && e->library_plans.count <= MOST_LIBRARY_PLANS && revise_plan(e, *near))
        return NULL;
    oldest = near ? near : oldest;
    if (e->library_plans.count > MOST_LIBRARY_PLANS)
        drop_plans(e);
    gpu_plan_destroy(e, *oldest);
    *oldest = NULL;
    TRY(gpu_plan_create(e, oldest));
    *found = *oldest;
    return NULL;
}

static linnet_status *ask_for_outputs(executable *e, const plan *p,
                                      const linnet_execution *execution) {
    for (size_t port = e->g->input_count; port < e->port_count; port++) {
        const tensor *t = &port_slot(e, p, port)->t;
        linnet_view view = {t->type, (size_t)t->rank, t->dims, NULL};
        TRY(execution->output(execution, port - e->g->input_count, &view));
        e->ports[port] = (uintptr_t)view.data;
    }
    return NULL;
}

/* ---- Launching ---- */

static linnet_status *bind_memory(executable *e, const plan *p, bool staged) {
    size_t size = p->port_offsets[staged ? e->port_count : 0];
    if (size > e->block.size) {
        for (size_t i = 0; i < CACHED_PLANS; i++)
            if (e->plans[i])
                plan_drop_graphs(e, e->plans[i]);
        unreserve(e, &e->block);
        TRY(reserve(e, size, &e->block));
    }
    e->bases[BASE_BLOCK] = e->block.start;
    e->bases[BASE_TABLES] = p->tables_on_device.start;
    for (size_t i = 0; i < e->port_count; i++)
        e->bases[BASE_PORTS + i] = staged ? e->block.start + p->port_offsets[i] : e->ports[i];
    return NULL;
}

static linnet_status *copy_port(executable *e, const plan *p, size_t port, uintptr_t to,
                                uintptr_t from) {
    return queue_bytes(e, to, from, tensor_bytes(&port_slot(e, p, port)->t));
}

static linnet_status *launch_timed(executable *e, call *c, const linnet_execution *execution) {
    const node *n = c->op.node;
    const tensor *y = c->op.out[0];
    TRY(DRIVER(e->gpu->cu, cuStreamSynchronize, e->stream));
    double start = os_seconds();
    TRY(c->method->launch(c));
    TRY(DRIVER(e->gpu->cu, cuStreamSynchronize, e->stream));
    linnet_step report = {node_label(n), .rank = (size_t)y->rank, .dims = y->dims,
                          .seconds = os_seconds() - start, .flops = c->flops};
    strbuf name = {0};
    strbuf_printf(&name, "%s", n->summary ? n->summary : n->op_type);
    if (c->variant)
        strbuf_printf(&name, " (%s)", c->variant);
    report.kernel = name.text;
    execution->on_step(execution->step_context, &report);
    return NULL;
}

linnet_status *launch_step(executable *e, const plan *p, size_t index) {
    if (index < e->step_count) {
        const call *c = &p->calls[index];
        return c->method ? node_failure(c->op.node, c->method->launch(c)) : NULL;
    }
    /* Views, planned values and repeats. */
    for (size_t port = e->g->input_count; port < e->port_count; port++)
        TRY(copy_port(e, p, port, e->bases[BASE_PORTS + port],
                      (uintptr_t)slot_address(e, port_slot(e, p, port))));
    return NULL;
}

static linnet_status *launch_steps(executable *e, const plan *p,
                                   const linnet_execution *execution) {
    for (size_t i = 0; i <= e->step_count; i++) {
        call *c = &p->calls[i];
        TRY(execution->on_step && i < e->step_count && c->method
                ? node_failure(c->op.node, launch_timed(e, c, execution))
                : launch_step(e, p, i));
    }
    return NULL;
}

typedef struct {
    bool staged;
    plan_graph *graph; /* null to launch step by step */
} route;

static bool is_bound(const executable *e, const plan *p, const uintptr_t *ports) {
    return memcmp(p->bound, ports, e->port_count * sizeof *ports) == 0;
}

/* A capture holds addresses. One is made for the caller's own if they are the same twice running.
 */
static route route_for_capture(executable *e, plan *p, bool is_aligned) {
    size_t size = e->port_count * sizeof *e->ports;
    if (p->direct_graphs && is_bound(e, p, e->ports))
        return (route){false, &p->direct};
    if (!is_aligned || memcmp(p->latest, e->ports, size) != 0 ||
        p->direct_graphs == MOST_DIRECT_GRAPHS)
        return (route){true, &p->staged};
    drop_graph(e, &p->direct);
    p->direct_graphs++;
    memcpy(p->bound, e->ports, size);
    return (route){false, &p->direct};
}

/* The first run goes step by step, since that is when the libraries load their kernels. */
static route choose_route(executable *e, plan *p, bool is_profiled) {
    bool is_aligned = true, is_new = !p->last_run;
    for (size_t i = 0; i < e->port_count; i++)
        is_aligned &= e->ports[i] % TENSOR_ALIGNMENT == 0;
    if (p->calls_libraries && p->is_revised) {
        plan_drop_graphs(e, p);
        p->is_revised = false;
        is_new = true;
    }
    route r = {!is_aligned, NULL};
    if (!is_new && !is_profiled && e->settings.graphs && p->failed_graphs < MOST_FAILED_GRAPHS) {
        if (!p->calls_libraries)
            r.graph = &p->direct;
        else if (e->settings.capture)
            r = route_for_capture(e, p, is_aligned);
    }
    memcpy(p->latest, e->ports, e->port_count * sizeof *e->ports);
    return r;
}

static void update_graph(executable *e, plan *p, plan_graph *g) {
    const uintptr_t *ports = e->bases + BASE_PORTS;
    if (g->ready && !p->calls_libraries && (p->is_revised || !is_bound(e, p, ports)))
        patch_graph(e, p, g);
    if (!g->ready) {
        e->is_new_to_libraries |= p->calls_libraries;
        make_graph(e, p, g);
    }
    if (!p->calls_libraries)
        memcpy(p->bound, ports, e->port_count * sizeof *ports);
    p->is_revised = false;
}

static linnet_status *queue_work(executable *e, const plan *p, CUgraphExec replayed,
                                 const linnet_execution *execution) {
    size_t inputs = e->g->input_count;
    e->launching_on = e->stream;
    TRY(gpu_begin_work(e->gpu, e->stream, COMPUTING));
    for (size_t i = 0; i < inputs; i++)
        TRY(copy_port(e, p, i, e->bases[BASE_PORTS + i], e->ports[i]));
    TRY(replayed ? DRIVER(e->gpu->cu, cuGraphLaunch, replayed, e->stream)
                 : launch_steps(e, p, execution));
    for (size_t i = inputs; i < e->port_count; i++)
        TRY(copy_port(e, p, i, e->ports[i], e->bases[BASE_PORTS + i]));
    return NULL;
}

/* The next run reuses the fault record, so this one waits for its work while it has the lock. */
static linnet_status *check_for_fault(executable *e, linnet_status *status) {
    linnet_status *late = gpu_wait(e->gpu, e->gpu->queued);
    fault found = *e->fault;
    e->fault->step = 0;
    if (status)
        linnet_status_free(late);
    if (status || late || !found.step)
        return status ? status : late;
    return node_failure(e->steps[found.step - 1].node,
                        found.size < 0
                            ? INVALID("an integer is divided by zero")
                            : INVALID("index %" PRId64 " is out of range for an axis of size "
                                      "%" PRId64,
                                      found.index, found.size));
}

/* A run waits for its work, but a stream that is being captured only records it. */
static linnet_status *check_callers_stream(const executable *e) {
    CUstreamCaptureStatus state;
    TRY(DRIVER(e->gpu->cu, cuStreamIsCapturing, e->stream, &state));
    return state == CU_STREAM_CAPTURE_STATUS_NONE
               ? NULL
               : INVALID("the stream of option cuda.stream is being captured, and a run cannot be");
}

linnet_status *run_execution(executable *e, const linnet_execution *execution) {
    plan *p;
    TRY(e->settings.has_stream ? check_callers_stream(e) : NULL);
    TRY(read_inputs(e, execution));
    TRY(find_plan(e, &p));
    TRY(ask_for_outputs(e, p, execution));
    route r = choose_route(e, p, execution->on_step);
    TRY(bind_memory(e, p, r.staged));
    p->last_run = ++e->runs;
    if (r.graph)
        update_graph(e, p, r.graph);
    linnet_status *status = gpu_end_work(
        e->gpu, e->stream, COMPUTING, queue_work(e, p, r.graph ? r.graph->ready : NULL, execution));
    return p->checks_data ? check_for_fault(e, status) : status;
}

/* Turns a plan's launches into a CUDA graph. While a stream is being captured, in any mode, no
 * thread may wait for the whole device. So a graph is built node by node, and one with a library's
 * kernels, which only a capture can see, is made only if the user asked for that. A built graph is
 * patched when addresses or sizes change. */
#include "steps.h"

#include <stdlib.h>
#include <string.h>

static linnet_status *queue_nodes(executable *e, plan *p, plan_graph *g) {
    TRY(DRIVER(e->gpu->cu, cuGraphCreate, &g->source, 0));
    NEED(g->first_nodes = calloc(e->step_count + 2, sizeof *g->first_nodes));
    linnet_status *status = NULL;
    e->editing = g;
    for (size_t i = 0; !status && i <= e->step_count; i++) {
        status = launch_step(e, p, i);
        g->first_nodes[i + 1] = g->node_count;
    }
    e->editing = NULL;
    return status;
}

/* On a stream of its own, which no other thread's work can stray into. */
static linnet_status *capture(executable *e, plan *p, plan_graph *g) {
    const driver_calls *cu = e->gpu->cu;
    if (!e->capturing_stream)
        TRY(DRIVER(cu, cuStreamCreate, &e->capturing_stream, CU_STREAM_NON_BLOCKING));
    e->launching_on = e->capturing_stream;
    TRY(DRIVER(cu, cuStreamBeginCapture, e->launching_on, CU_STREAM_CAPTURE_MODE_RELAXED));
    linnet_status *status = NULL;
    for (size_t i = 0; !status && i <= e->step_count; i++)
        status = launch_step(e, p, i);
    CUresult result = cu->cuStreamEndCapture(e->launching_on, &g->source);
    if (result != CUDA_SUCCESS)
        g->source = NULL;
    return status ? status : driver_status(cu, result, "cuStreamEndCapture");
}

/* The driver keeps a graph until its launches are done. */
void drop_graph(const executable *e, plan_graph *g) {
    if (g->ready && !e->is_abandoned)
        e->gpu->cu->cuGraphExecDestroy(g->ready);
    if (g->source && !e->is_abandoned)
        e->gpu->cu->cuGraphDestroy(g->source);
    free(g->nodes);
    free(g->first_nodes);
    *g = (plan_graph){0};
}

void make_graph(executable *e, plan *p, plan_graph *g) {
    CUgraphExec ready;
    if (p->calls_libraries && !gpu_try_begin_capture())
        return;
    bool is_made = status_ignore((p->calls_libraries ? capture : queue_nodes)(e, p, g));
    if (p->calls_libraries)
        gpu_end_capture();
    if (is_made && e->gpu->cu->cuGraphInstantiate(&ready, g->source, 0) == CUDA_SUCCESS) {
        g->ready = ready;
        return;
    }
    drop_graph(e, g);
    p->failed_graphs++;
}

static bool is_stale(const executable *e, const plan *p, const call *c) {
    bool stale = p->is_revised && c->kept.varies;
    /* The outputs' slots follow the inputs'. */
    for (size_t i = 0; !stale && i < c->op.node->input_count + c->op.node->output_count; i++)
        stale = c->in[i] && c->in[i]->base >= BASE_PORTS &&
                e->bases[c->in[i]->base] != p->bound[c->in[i]->base - BASE_PORTS];
    return stale;
}

void patch_graph(executable *e, const plan *p, plan_graph *g) {
    bool fits = true;
    e->editing = g;
    for (size_t i = 0; fits && i <= e->step_count; i++) {
        if (i < e->step_count && !is_stale(e, p, &p->calls[i]))
            continue;
        g->next_node = g->first_nodes[i];
        fits = status_ignore(launch_step(e, p, i)) && g->next_node == g->first_nodes[i + 1];
    }
    e->editing = NULL;
    if (!fits)
        drop_graph(e, g);
}

/* ---- Our own work goes to the stream, or into the graph that is being built or patched ---- */

static linnet_status *append_node(const executable *e, plan_graph *g,
                                  const CUDA_KERNEL_NODE_PARAMS *k) {
    const driver_calls *cu = e->gpu->cu;
    if (g->node_count == g->node_room) {
        CUgraphNode *larger = realloc(g->nodes, (2 * g->node_room + 64) * sizeof(CUgraphNode));
        NEED(larger);
        g->nodes = larger;
        g->node_room = 2 * g->node_room + 64;
    }
    CUgraphNode *added = &g->nodes[g->node_count], *before = g->node_count ? added - 1 : NULL;
    bool overlaps = before && e->gpu->overlaps_kernels, waits = before && !overlaps;
    TRY(DRIVER(cu, cuGraphAddKernelNode, added, g->source, waits ? before : NULL, waits, k));
    g->node_count++;
#if HAS_PROGRAMMATIC_EDGES
    const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                   .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    if (overlaps)
        TRY(DRIVER(cu, cuGraphAddDependencies_v2, g->source, before, added, &early, 1));
#endif
    return NULL;
}

static linnet_status *edit_graph(const executable *e, const CUDA_KERNEL_NODE_PARAMS *k) {
    plan_graph *g = e->editing;
    if (!g->ready)
        return append_node(e, g, k);
    if (g->next_node++ >= g->node_count)
        return NULL;
    return DRIVER(e->gpu->cu, cuGraphExecKernelNodeSetParams, g->ready, g->nodes[g->next_node - 1],
                  k);
}

linnet_status *queue_kernel(executable *e, kernel_id kernel, launch_shape shape, const void *args) {
    void *parameters[] = {(void *)args};
    CUfunction function = e->gpu->kernels[kernel];
    unsigned blocks = (unsigned)shape.blocks, threads = (unsigned)shape.threads,
             bytes = (unsigned)shape.shared_bytes;
    if (e->editing)
        return edit_graph(e, &(CUDA_KERNEL_NODE_PARAMS){function, blocks, 1, 1, threads, 1, 1,
                                                        bytes, parameters});
    CUlaunchAttribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {
        blocks, 1, 1, threads, 1, 1, bytes, e->launching_on, &early, e->gpu->overlaps_kernels};
    return DRIVER(e->gpu->cu, cuLaunchKernelEx, &config, function, parameters, NULL);
}

/* A built graph has only kernels, so that all its nodes overlap and are patched alike. */
linnet_status *queue_bytes(executable *e, CUdeviceptr to, CUdeviceptr from, size_t size) {
    if (to == from || !size)
        return NULL;
    if (!e->editing)
        return DRIVER(e->gpu->cu, cuMemcpyDtoDAsync, to, from, size, e->launching_on);
    size_t unit = widest_unit(to | from | size), count = size / unit;
    const copy_args a = {
        (void *)to, (void *)from, 0, (uint32_t)unit, (uint32_t)count, {1, {divisor_of(count)}},
        {1},        {1}};
    return queue_kernel(e, KERNEL_copy,
                        (launch_shape){divide_up(count, BLOCK_THREADS), BLOCK_THREADS}, &a);
}

/* Turns a plan's launches into a CUDA graph. While a stream is being captured, in any mode, no
 * thread may wait for the whole device. So a graph is built node by node, and one with a library's
 * kernels, which only a capture can see, is made only if the user asked for that. */
#include "plan.h"

static linnet_status *queue_nodes(executable *e, const plan *p, CUgraph *out) {
    TRY(DRIVER(e->gpu->cu, cuGraphCreate, out, 0));
    e->building = *out;
    e->latest_node = NULL;
    linnet_status *status = launch_steps(e, p, NULL);
    e->building = NULL;
    return status;
}

/* On a stream of its own, which no other thread's work can stray into. */
static linnet_status *capture(executable *e, const plan *p, CUgraph *out) {
    const driver_calls *cu = e->gpu->cu;
    if (!e->capturing_stream)
        TRY(DRIVER(cu, cuStreamCreate, &e->capturing_stream, CU_STREAM_NON_BLOCKING));
    e->launching_on = e->capturing_stream;
    TRY(DRIVER(cu, cuStreamBeginCapture, e->launching_on, CU_STREAM_CAPTURE_MODE_RELAXED));
    linnet_status *status = launch_steps(e, p, NULL);
    CUresult result = cu->cuStreamEndCapture(e->launching_on, out);
    if (result != CUDA_SUCCESS)
        *out = NULL;
    return status ? status : driver_status(cu, result, "cuStreamEndCapture");
}

CUgraphExec make_graph(executable *e, plan *p) {
    const driver_calls *cu = e->gpu->cu;
    CUgraph made = NULL;
    CUgraphExec ready = NULL;
    if (p->calls_libraries && !gpu_try_begin_capture())
        return NULL;
    linnet_status *failure = (p->calls_libraries ? capture : queue_nodes)(e, p, &made);
    if (p->calls_libraries)
        gpu_end_capture();
    if (failure || cu->cuGraphInstantiate(&ready, made, 0) != CUDA_SUCCESS)
        ready = NULL;
    if (made)
        cu->cuGraphDestroy(made);
    linnet_status_free(failure);
    p->failed_graphs += !ready;
    return ready;
}

/* ---- Our own work goes to the stream, or after the latest node of the graph being built ---- */

static linnet_status *add_kernel_node(executable *e, const CUDA_KERNEL_NODE_PARAMS *k) {
    const driver_calls *cu = e->gpu->cu;
    CUgraphNode before = e->latest_node;
    bool overlaps = e->gpu->overlaps_kernels && before && e->latest_is_kernel;
    e->latest_is_kernel = true;
    TRY(DRIVER(cu, cuGraphAddKernelNode, &e->latest_node, e->building,
               before && !overlaps ? &before : NULL, before && !overlaps, k));
#if HAS_PROGRAMMATIC_EDGES
    const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                   .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    if (overlaps)
        TRY(DRIVER(cu, cuGraphAddDependencies, e->building, &before, &e->latest_node, &early, 1));
#endif
    return NULL;
}

linnet_status *queue_kernel(executable *e, kernel_id kernel, launch_shape shape, const void *args) {
    void *parameters[] = {(void *)args};
    CUfunction function = e->gpu->kernels[kernel];
    unsigned blocks = (unsigned)shape.blocks, threads = (unsigned)shape.threads,
             bytes = (unsigned)shape.shared_bytes;
    if (e->building)
        return add_kernel_node(e, &(CUDA_KERNEL_NODE_PARAMS){function, blocks, 1, 1, threads, 1, 1,
                                                             bytes, parameters});
    CUlaunchAttribute early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    const CUlaunchConfig config = {
        blocks, 1, 1, threads, 1, 1, bytes, e->launching_on, &early, e->gpu->overlaps_kernels};
    return DRIVER(e->gpu->cu, cuLaunchKernelEx, &config, function, parameters, NULL);
}

linnet_status *queue_bytes(executable *e, CUdeviceptr to, CUdeviceptr from, size_t size) {
    const driver_calls *cu = e->gpu->cu;
    if (to == from || !size)
        return NULL;
    if (!e->building)
        return DRIVER(cu, cuMemcpyDtoDAsync, to, from, size, e->launching_on);
    CUgraphNode before = e->latest_node;
    e->latest_is_kernel = false;
    const CUDA_MEMCPY3D row = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                               .srcDevice = from,
                               .srcPitch = size,
                               .srcHeight = 1,
                               .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                               .dstDevice = to,
                               .dstPitch = size,
                               .dstHeight = 1,
                               .WidthInBytes = size,
                               .Height = 1,
                               .Depth = 1};
    return DRIVER(cu, cuGraphAddMemcpyNode, &e->latest_node, e->building, before ? &before : NULL,
                  before != NULL, &row, e->gpu->context);
}

/* All that follows from one set of input shapes: every shape, the results of shape arithmetic, an
 * offset for each tensor, the libraries' algorithms, and in time a CUDA graph. */
#ifndef LINNET_CUDA_PLAN_H
#define LINNET_CUDA_PLAN_H

#include "exec/memory_plan.h"
#include "executable.h"

typedef struct {
    tensor t; /* `t.known` if the host has the elements */
    bool is_on_device;
    size_t base;
    placement at; /* its offset counts from the base */
} slot;

/* One step of a plan. */
typedef struct {
    op_call op;
    executable *e;
    plan *plan;
    slot **in, **out;
    uint32_t number;
    const method *method; /* null if nothing is launched */
    size_t scratch_offset;
    /* A method's `prepare` sets those of these that apply. */
    bool declined;
    void *state;
    size_t scratch;
    bool is_view; /* the output is the first input's bytes from `view_offset` on */
    size_t view_offset;
    bool calls_library;
    double flops;
    const char *variant; /* for profiles */
} call;

struct plan {
    region memory;
    slot **slots; /* by value id */
    call *calls;
    const char *lists; /* as in the executable */
    memory_plan block;
    size_t *port_offsets; /* in the block, after the tensors; one more gives the end */
    bool checks_data, calls_libraries;
    char *tables; /* what the host has computed for the device, until it is uploaded */
    size_t tables_size, tables_room;
    reservation tables_on_device;
    uint64_t last_run;
    /* One graph has the addresses in `bound`. The other has the ports copied through the block. */
    CUgraphExec direct, staged;
    uintptr_t *bound, *latest;
    int direct_graphs, failed_graphs;
};

/* For the executable's present `views` and `lists`. */
linnet_status *gpu_plan_create(executable *e, plan **out);
void plan_drop_graphs(executable *e, plan *p);
void gpu_plan_destroy(executable *e, plan *p);

/* Room for a table that the device gets at BASE_TABLES + `offset`. Fill it before adding another.
 */
linnet_status *plan_add_table(plan *p, size_t size, size_t *offset, void **table);
/* Runs a node's plain kernel, for tensors on the host. */
linnet_status *run_on_host(op_call *c);

/* `profiled` is null unless the caller wants each step reported. */
linnet_status *launch_steps(executable *e, const plan *p, const linnet_execution *profiled);

/* ---- graphs.c ---- */

/* Null if it cannot be made now. The plan then runs step by step, and tries again later. */
CUgraphExec make_graph(executable *e, plan *p);

typedef struct {
    size_t blocks, threads, shared_bytes;
} launch_shape;

linnet_status *queue_kernel(executable *e, kernel_id kernel, launch_shape shape, const void *args);
linnet_status *queue_bytes(executable *e, CUdeviceptr to, CUdeviceptr from, size_t size);

static inline const slot *port_slot(const executable *e, const plan *p, size_t port) {
    const graph *g = e->g;
    return p->slots
        [(port < g->input_count ? g->inputs[port] : g->results->inputs[port - g->input_count])->id];
}

static inline void *slot_address(const executable *e, const slot *s) {
    return s ? (void *)(e->bases[s->base] + s->at.offset) : NULL;
}

#endif

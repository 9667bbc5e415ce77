/* All that follows from one set of input shapes: every shape, the results of shape arithmetic, an
 * offset for each tensor, the libraries' algorithms, and in time a CUDA graph. */
#ifndef LINNET_CUDA_PLAN_H
#define LINNET_CUDA_PLAN_H

#include "exec/memory_plan.h"
#include "executable.h"

typedef struct {
    tensor t; /* `t.known` if the host has the elements */
    bool is_on_device;
    bool
        varies; /* a revision may change its shape, its address or the elements that the host has */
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
    struct {
        bool varies;
        size_t scratch_offset, scratch_room;
    } kept;               /* through revisions */
    const method *method; /* null if nothing is launched */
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

struct plan_graph {
    CUgraph source;
    CUgraphExec ready;
    /* Of one that was built, and not captured. A step's nodes start at its `first_nodes`. */
    CUgraphNode *nodes;
    size_t *first_nodes, node_count, node_room, next_node;
};

struct plan {
    region memory, revision;
    bool is_revised; /* since its graph was last brought up to date */
    slot **slots;    /* by value id */
    call *calls;
    const char *lists; /* as in the executable */
    memory_plan block;
    size_t *port_offsets; /* in the block, after the tensors; one more gives the end */
    bool checks_data, calls_libraries;
    char *tables; /* what the host has computed for the device, */
    size_t tables_size, tables_room, first_tables_size; /* a revision adds to the first ones */
    reservation tables_on_device;
    uint64_t last_run;
    /* One graph has the addresses in `bound`. The other is for captures, which cannot be patched:
     * it has the ports copied through the block. */
    plan_graph direct, staged;
    uintptr_t *bound, *latest;
    int direct_graphs, failed_graphs;
};

/* For the executable's present `views` and `lists`. */
linnet_status *gpu_plan_create(executable *e, plan **out);
/* The same, for a plan whose inputs differ only in growing axes. If false, destroy the plan. */
bool revise_plan(executable *e, plan *p);
void plan_drop_graphs(executable *e, plan *p);
void gpu_plan_destroy(executable *e, plan *p);

/* What making and revising share. The third gives a step its shapes, and then its results if the
 * host computes them, or else its method. */
linnet_status *take_inputs(executable *e, plan *p);
linnet_status *place_ports(executable *e, plan *p);
linnet_status *prepare_call(call *c);
linnet_status *upload_tables(executable *e, plan *p, size_t from);

/* Room for a table that the device gets at BASE_TABLES + `offset`. Fill it before adding another.
 */
linnet_status *plan_add_table(plan *p, size_t size, size_t *offset, void **table);
/* Runs a node's plain kernel, for tensors on the host. */
linnet_status *run_on_host(op_call *c);

/* One more step after the last copies the outputs that no step wrote in place. */
linnet_status *launch_step(executable *e, const plan *p, size_t index);

/* ---- graphs.c ---- */

/* These leave it empty if they fail. The plan then runs step by step, and tries again later. */
void make_graph(executable *e, plan *p, plan_graph *g);
void patch_graph(executable *e, const plan *p, plan_graph *g);
void drop_graph(const executable *e, plan_graph *g);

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

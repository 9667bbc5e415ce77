/* A part of a model, compiled for one GPU. A lock lets one run at a time use it. */
#ifndef LINNET_CUDA_EXECUTABLE_H
#define LINNET_CUDA_EXECUTABLE_H

#include "gpu.h"
#include "ops/op.h"
#include "platform/locks.h"
#include "registry.h"
#include "weights.h"

/* Of every tensor that the provider places, and of the libraries' workspaces. */
enum { PLACEMENT_UNIT = 256 };
/* Results that follow from shapes are computed while planning if they are no larger than this. */
enum { PLANNED_BYTES = 4096 };
enum { CACHED_PLANS = 64 };

/* What runs the products and convolutions that either could. */
typedef enum { KERNELS_AUTO, KERNELS_OWN, KERNELS_LIBRARIES } kernel_choice;

typedef struct {
    kernel_choice kernels;
    bool tf32, fp16, graphs, capture, plain, has_stream;
    CUstream stream;
} settings;

linnet_status *read_settings(const linnet_compile_options *options, settings *s);

/* Device memory from the session's allocator. */
typedef struct {
    linnet_block *block;
    uintptr_t start; /* a multiple of PLACEMENT_UNIT */
    size_t size;
} reservation;

typedef struct {
    size_t last_use; /* a step; the step count for an output of the graph */
    size_t port;     /* among the inputs and then the outputs; NO_INDEX for neither */
    bool host_needs; /* planning reads its elements, or computes from them */
    bool is_constant;
    unsigned growing_axes; /* bits of those that may change when a plan is revised */
    uintptr_t address;     /* of a constant on the device */
} value_facts;

typedef struct {
    const node *node;
    const gpu_operator *how;
} step;

/* What an offset counts from. The ports follow these. */
enum { BASE_ZERO, BASE_BLOCK, BASE_TABLES, BASE_PORTS };

typedef struct plan plan;
typedef struct plan_graph plan_graph;
typedef struct library_plan library_plan;

typedef struct {
    linnet_executable interface; /* first, so that the two convert */
    const linnet_host *host;
    libraries *libraries;
    gpu *gpu;
    linnet_allocator *device_memory, *pinned_memory;
    settings settings;
    graph *g;
    step *steps;
    value_facts *values; /* by id */
    size_t step_count, port_count;
    reservation weights;
    uint32_t *arrivals; /* on the device, for one kernel at a time: see gemm_args */
    CUstream stream, capturing_stream;
    cublasLtHandle_t blas;
    cudnnHandle_t dnn;
    fault *fault, *fault_on_device; /* null unless a kernel checks its data */

    os_mutex lock; /* guards the rest, and the libraries' handles */
    plan *plans[CACHED_PLANS];
    uint64_t runs;
    reservation block;
    map library_plans;
    library_plan *latest_library_plan;
    linnet_view *views; /* of this run's inputs */
    char *lists;        /* the elements of those that the host needs, end to end */
    size_t lists_size, lists_room;
    uintptr_t *ports, *bases;
    CUstream launching_on;
    plan_graph *editing; /* if not null, launches become its nodes */
    bool revises_plans;
    bool lacks_blas, lacks_dnn; /* an optional library was looked for in vain */
    bool is_new_to_libraries;   /* they may have new exit handlers: see guard_against_exit */
    bool is_abandoned;          /* NVIDIA's objects are left as they are */
} executable;

linnet_status *executable_create(const linnet_host *host, libraries *l, gpu *g,
                                 const linnet_graph *source, const linnet_compile_options *options,
                                 linnet_executable **out);

linnet_status *reserve(executable *e, size_t size, reservation *r);
void unreserve(executable *e, reservation *r);

/* Numbers the steps, finds what the host needs, and moves the constants to the device. */
linnet_status *lay_out_steps(executable *e, const recipe_book *book);
linnet_status *upload_constants(executable *e, const recipe_book *book);
linnet_status *find_growing_axes(executable *e);
linnet_status *run_execution(executable *e, const linnet_execution *execution);
/* Frees all that the next run can make again. */
void drop_plans(executable *e);

#endif

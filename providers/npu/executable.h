/* A compiled part, and the requests that run it. */
#ifndef LINNET_NPU_EXECUTABLE_H
#define LINNET_NPU_EXECUTABLE_H

#include "platform/locks.h"
#include "refusals.h"
#include "settings.h"

#include <linnet/provider.h>

/* An argument of the driver's graph. Inputs come first. */
typedef struct {
    size_t index;        /* among the part's inputs, or its outputs; or IR_CHECKED or IR_WATCHED */
    tensor t;            /* as Linnet has it */
    linnet_type stored;  /* as the device has it */
    index_limits limits; /* as in ir_port */
    const char *name;
} npu_argument;

static inline bool is_for_host(const npu_argument *a) {
    return a->index == IR_CHECKED || a->index == IR_WATCHED;
}

/* What one run at a time needs: a command list, a fence and buffers. */
typedef struct npu_request npu_request;

typedef struct {
    linnet_executable interface; /* first, so that the two convert */
    npu_context *context;
    bool blocks_idling;
    npu_graph graph;
    ze_queue *queue;
    region memory;
    const char *name;
    npu_argument *arguments;
    size_t input_count, argument_count;
    os_mutex lock; /* for `spare`, and for the graph's arguments while a list is recorded */
    npu_request *spare;
} npu_executable;

linnet_status *executable_create(const linnet_graph *g, const linnet_compile_options *options,
                                 npu_settings s, refusal_list *refusals, linnet_executable **out);

/* For a driver that wants the graph initialised by a command list. */
linnet_status *request_initialization(npu_executable *e);
linnet_status *request_run(npu_executable *e, const linnet_execution *execution);
void request_free_spares(npu_executable *e);

#endif

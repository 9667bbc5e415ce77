/* The Level Zero loader, the NPU's driver behind it, and the versions and calls that they offer. */
#ifndef LINNET_NPU_DRIVER_H
#define LINNET_NPU_DRIVER_H

#include "driver_guard.h"
#include "level_zero.h"

#include "base/status.h"

typedef struct {
    int opener;
    void *loader;
    ze_calls core;
    ze_graph_calls graph;
    ze_context_calls idle; /* null on a driver without the context extension */
    ze_driver *handle;
    ze_device *device;
    uint32_t version, graph_version, queue_group;
    ze_device_facts facts;
    ze_compiler_facts compiler;
} npu_driver;

/* The failure's message is the reason that a user is shown. Not for two threads at once. */
linnet_status *driver_open(npu_driver *d);
void driver_close(npu_driver *d);

/* Not the driver's own result: guard_objection kept the call from it. */
enum { ZE_OUT_OF_REACH = 0x7fffffff };

/* Null for ZE_OK. `call` may start with its table and a dot. */
linnet_status *driver_status(ze_result result, const char *call);

static inline ze_result after_call(ze_result result) {
    guard_end();
    return result;
}

#define GUARDED(d, call) (guard_begin((d)->opener) ? after_call(call) : (ze_result)ZE_OUT_OF_REACH)
/* Every call to the driver goes through here, as in ZE(d, core.zeFenceReset, fence). */
#define ZE(d, call, ...) GUARDED(d, (d)->call(__VA_ARGS__))

#endif

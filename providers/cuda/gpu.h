/* One GPU: its share of the primary context, its memory and its queue. */
#ifndef LINNET_CUDA_GPU_H
#define LINNET_CUDA_GPU_H

#include "driver_guard.h"
#include "kernels/args.h"
#include "libraries/libraries.h"
#include "platform/locks.h"

#include <linnet/provider.h>

#define KERNEL_ID(name, args_type) KERNEL_##name,
typedef enum { FOR_EACH_KERNEL(KERNEL_ID) KERNEL_COUNT } kernel_id;

/* Each has a stream, so that one run's copies overlap with another's kernels. Work waits only for
 * earlier work of its own kind or of a kind before it. That is enough, because Linnet never reuses
 * memory that queued work still needs. */
typedef enum { UPLOADING, COMPUTING, DOWNLOADING, WORK_KINDS } work_kind;

enum { PENDING_MARKS = 64 };

typedef struct {
    CUevent event;
    CUstream stream;
    work_kind kind;
} mark;

typedef struct {
    const driver_calls *cu;
    CUdevice device;
    int opener;
    _Atomic uint64_t queued, finished;
    atomic_size_t users; /* rises from 0 only under the lock */
    os_mutex lock;       /* guards changes to the rest, which stays open while it has users */
    CUcontext context;   /* null while closed */
    CUstream streams[WORK_KINDS];
    mark marks[PENDING_MARKS]; /* by number, in a ring */
    CUresult outcome;          /* of the latest finished mark; a broken context fails them all */
    CUmodule module;
    CUfunction kernels[KERNEL_COUNT];
    size_t multiprocessors;
    bool has_tensor_cores, has_fast_tf32, overlaps_kernels;
} gpu;

/* Opens the context if need be, and makes it current until the matching leave. Calls may nest.
 * After a failure, nothing of NVIDIA's may be called. */
linnet_status *gpu_enter(gpu *g);
void gpu_leave(gpu *g);
/* For what outlives a call. The first is only for use between enter and leave. */
void gpu_add_user(gpu *g);
void gpu_drop_user(gpu *g);
void gpu_close_if_unused(gpu *g);

linnet_status *gpu_allocate(gpu *g, linnet_memory_kind kind, size_t size, void **data);
void gpu_free(gpu *g, linnet_memory_kind kind, void *data);
linnet_status *gpu_copy(gpu *g, linnet_direction direction, void *to, const void *from,
                        size_t size);
uint64_t gpu_finished(gpu *g);
linnet_status *gpu_wait(gpu *g, uint64_t number);
/* Waits for every stream of the context, other libraries' too. */
linnet_status *gpu_synchronize(gpu *g);
/* A stream capture and gpu_synchronize must not overlap. False while either is in progress. */
bool gpu_try_begin_capture(void);
void gpu_end_capture(void);

/* These need the context to be current. Work on a stream goes between a begin and an end, which
 * takes over the work's status and gives it back. */
linnet_status *gpu_load_kernels(gpu *g);
linnet_status *gpu_begin_work(gpu *g, CUstream stream, work_kind kind);
linnet_status *gpu_end_work(gpu *g, CUstream stream, work_kind kind, linnet_status *status);

static inline CUdeviceptr device_address(const void *data) {
    return (CUdeviceptr)(uintptr_t)data;
}

#endif

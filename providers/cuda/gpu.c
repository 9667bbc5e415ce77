#include "gpu.h"

#include "platform/locks.h"

#include <string.h>

extern const unsigned char kernel_image[];

static _Thread_local size_t depth;
static _Thread_local CUstreamCaptureMode callers_mode;

/* All calls go between these. While any thread captures in the global mode, as PyTorch does, a wait
 * or a free would fail and spoil that capture, unless this thread is in the relaxed mode. */
static bool begin_calls(const gpu *g) {
    if (!guard_begin(g->opener))
        return false;
    if (!depth++) {
        callers_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        g->cu->cuThreadExchangeStreamCaptureMode(&callers_mode);
    }
    return true;
}

static void end_calls(const gpu *g) {
    if (!--depth)
        g->cu->cuThreadExchangeStreamCaptureMode(&callers_mode);
    guard_end();
}

static linnet_status *refusal(const gpu *g) {
    return status_new(LINNET_DEVICE_ERROR, "%s", guard_objection(g->opener));
}

static void pop_context(const gpu *g) {
    CUcontext popped;
    g->cu->cuCtxPopCurrent(&popped);
}

static void destroy_objects(gpu *g) {
    for (size_t i = 0; i < WORK_KINDS; i++) {
        if (!g->streams[i])
            continue;
        g->cu->cuStreamSynchronize(g->streams[i]);
        g->cu->cuStreamDestroy(g->streams[i]);
    }
    for (size_t i = 0; i < PENDING_MARKS; i++)
        if (g->marks[i].event)
            g->cu->cuEventDestroy(g->marks[i].event);
    if (g->module)
        g->cu->cuModuleUnload(g->module);
}

static void close_context(gpu *g) {
    if (g->cu->cuCtxPushCurrent(g->context) == CUDA_SUCCESS) {
        destroy_objects(g);
        pop_context(g);
    }
    g->cu->cuDevicePrimaryCtxRelease(g->device);
    memset(g->streams, 0, sizeof g->streams);
    memset(g->marks, 0, sizeof g->marks);
    g->context = NULL;
    g->module = NULL;
    g->outcome = CUDA_SUCCESS;
    g->finished = g->queued;
}

/* The streams do not block, so the default stream's users never wait for Linnet's work. */
static linnet_status *create_objects(gpu *g) {
    for (size_t i = 0; i < WORK_KINDS; i++)
        TRY(DRIVER(g->cu, cuStreamCreate, &g->streams[i], CU_STREAM_NON_BLOCKING));
    for (size_t i = 0; i < PENDING_MARKS; i++)
        TRY(DRIVER(g->cu, cuEventCreate, &g->marks[i].event, CU_EVENT_DISABLE_TIMING));
    return NULL;
}

static linnet_status *open_context(gpu *g) {
    CUcontext context;
    TRY(DRIVER(g->cu, cuDevicePrimaryCtxRetain, &context, g->device));
    g->context = context;
    linnet_status *status = DRIVER(g->cu, cuCtxPushCurrent, context);
    if (!status) {
        status = create_objects(g);
        pop_context(g);
    }
    if (!status)
        status = guard_against_exit();
    if (status)
        close_context(g);
    return status;
}

linnet_status *gpu_enter(gpu *g) {
    if (!begin_calls(g))
        return refusal(g);
    os_mutex_lock(&g->lock);
    linnet_status *status = g->context ? NULL : open_context(g);
    if (!status)
        status = DRIVER(g->cu, cuCtxPushCurrent, g->context);
    g->users += !status;
    os_mutex_unlock(&g->lock);
    if (status)
        end_calls(g);
    return status;
}

void gpu_leave(gpu *g) {
    pop_context(g);
    end_calls(g);
    gpu_drop_user(g);
}

void gpu_add_user(gpu *g) {
    g->users++;
}

/* Making a context takes a good part of a second, so it is closed only after an idle period. */
void gpu_drop_user(gpu *g) {
    g->users--;
}

void gpu_close_if_unused(gpu *g) {
    if (!begin_calls(g))
        return;
    os_mutex_lock(&g->lock);
    if (g->context && !g->users)
        close_context(g);
    os_mutex_unlock(&g->lock);
    end_calls(g);
}

/* What the kernels can do depends on what they were compiled for, and not on the GPU. */
static linnet_status *read_abilities(gpu *g) {
    int version, multiprocessors, double_cost;
    TRY(DRIVER(g->cu, cuFuncGetAttribute, &version, CU_FUNC_ATTRIBUTE_PTX_VERSION, g->kernels[0]));
    TRY(DRIVER(g->cu, cuDeviceGetAttribute, &multiprocessors,
               CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, g->device));
    TRY(DRIVER(g->cu, cuDeviceGetAttribute, &double_cost,
               CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, g->device));
    g->multiprocessors = (size_t)multiprocessors;
    g->has_tensor_cores = version >= 80;
    g->overlaps_kernels = version >= 90 && g->cu->has_programmatic_edges;
    /* The chips with fast doubles are those whose TF32 is many times as fast as their float32. */
    g->has_fast_tf32 = double_cost <= 2;
    return NULL;
}

static linnet_status *find_kernels(gpu *g, CUmodule module) {
#define KERNEL_NAME(name, args_type) "linnet_" #name,
    static const char *const names[] = {FOR_EACH_KERNEL(KERNEL_NAME)};
    for (size_t i = 0; i < KERNEL_COUNT; i++)
        TRY(DRIVER(g->cu, cuModuleGetFunction, &g->kernels[i], module, names[i]));
    TRY(read_abilities(g));
    for (size_t i = KERNEL_attend_float_32; g->has_tensor_cores && i < KERNEL_COUNT; i++)
        TRY(DRIVER(g->cu, cuFuncSetAttribute, g->kernels[i],
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, MOST_SHARED_BYTES));
    return NULL;
}

static linnet_status *load_module(gpu *g) {
    CUmodule module;
    linnet_status *status = DRIVER(g->cu, cuModuleLoadData, &module, kernel_image);
    if (status)
        return status_within(status,
                             "the kernels were built for the architectures %s (see "
                             "LINNET_CUDA_ARCHITECTURES)",
                             ARCHITECTURES);
    status = find_kernels(g, module);
    if (status)
        g->cu->cuModuleUnload(module);
    else
        g->module = module;
    return status;
}

linnet_status *gpu_load_kernels(gpu *g) {
    os_mutex_lock(&g->lock);
    linnet_status *status = g->module ? NULL : load_module(g);
    os_mutex_unlock(&g->lock);
    return status;
}

/* ---- Memory ---- */

linnet_status *gpu_allocate(gpu *g, linnet_memory_kind kind, size_t size, void **data) {
    CUdeviceptr address = 0;
    TRY(gpu_enter(g));
    linnet_status *status = kind == LINNET_DEVICE_MEMORY
                                ? DRIVER(g->cu, cuMemAlloc, &address, size)
                                : DRIVER(g->cu, cuMemHostAlloc, data, size,
                                         CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    if (kind == LINNET_DEVICE_MEMORY)
        *data = (void *)(uintptr_t)address;
    if (!status)
        gpu_add_user(g);
    gpu_leave(g);
    return status;
}

void gpu_free(gpu *g, linnet_memory_kind kind, void *data) {
    linnet_status *failure = gpu_enter(g);
    if (!failure) {
        if (kind == LINNET_DEVICE_MEMORY)
            g->cu->cuMemFree(device_address(data));
        else
            g->cu->cuMemFreeHost(data);
        gpu_leave(g);
    }
    linnet_status_free(failure);
    gpu_drop_user(g);
}

/* ---- The queue ---- */

static mark *mark_at(gpu *g, uint64_t number) {
    return &g->marks[number % PENDING_MARKS];
}

/* Under the lock, for the oldest pending mark or an earlier one. */
static void note_finished(gpu *g, uint64_t number, CUresult result) {
    if (g->finished >= number)
        return;
    g->outcome = result;
    g->finished = number;
}

/* A failure of the work comes back every time. One that does not was the call's own, and says
 * nothing of whether the work still needs its memory. */
static CUresult await(const gpu *g, CUevent event) {
    return g->cu->cuEventSynchronize(event) == CUDA_SUCCESS ? CUDA_SUCCESS
                                                            : g->cu->cuEventSynchronize(event);
}

linnet_status *gpu_begin_work(gpu *g, CUstream stream, work_kind kind) {
    linnet_status *status = NULL;
    os_mutex_lock(&g->lock);
    for (uint64_t number = g->finished + 1; !status && number <= g->queued; number++) {
        const mark *m = mark_at(g, number);
        if (m->kind <= kind && m->stream != stream)
            status = DRIVER(g->cu, cuStreamWaitEvent, stream, m->event, 0);
    }
    os_mutex_unlock(&g->lock);
    return status;
}

linnet_status *gpu_end_work(gpu *g, CUstream stream, work_kind kind, linnet_status *status) {
    os_mutex_lock(&g->lock);
    mark *m = mark_at(g, g->queued + 1);
    if (g->queued - g->finished == PENDING_MARKS)
        note_finished(g, g->finished + 1, await(g, m->event));
    CUresult result = g->cu->cuEventRecord(m->event, stream);
    if (result == CUDA_SUCCESS) {
        *m = (mark){m->event, stream, kind};
        g->queued++;
    } else {
        g->cu->cuStreamSynchronize(stream);
    }
    os_mutex_unlock(&g->lock);
    return status ? status : driver_status(g->cu, result, "cuEventRecord");
}

/* A failure is ignored here. gpu_wait reports it. */
uint64_t gpu_finished(gpu *g) {
    if (g->finished == g->queued || !begin_calls(g))
        return g->finished;
    os_mutex_lock(&g->lock);
    if (g->finished < g->queued && g->cu->cuCtxPushCurrent(g->context) == CUDA_SUCCESS) {
        while (g->finished < g->queued &&
               g->cu->cuEventQuery(mark_at(g, g->finished + 1)->event) == CUDA_SUCCESS)
            note_finished(g, g->finished + 1, CUDA_SUCCESS);
        pop_context(g);
    }
    os_mutex_unlock(&g->lock);
    end_calls(g);
    return g->finished;
}

/* Waits without the lock. If the event is recorded again meanwhile, that only takes longer. */
static void wait_in_order(gpu *g, uint64_t number) {
    for (uint64_t next; (next = g->finished + 1) <= number;) {
        CUevent event = mark_at(g, next)->event;
        os_mutex_unlock(&g->lock);
        CUresult result = await(g, event);
        os_mutex_lock(&g->lock);
        note_finished(g, next, result);
    }
}

linnet_status *gpu_wait(gpu *g, uint64_t number) {
    CUresult result = CUDA_SUCCESS;
    if (!begin_calls(g))
        return refusal(g);
    os_mutex_lock(&g->lock);
    if (g->finished < number && (result = g->cu->cuCtxPushCurrent(g->context)) == CUDA_SUCCESS) {
        g->users++;
        wait_in_order(g, number);
        g->users--;
        pop_context(g);
    }
    if (result == CUDA_SUCCESS)
        result = g->outcome;
    os_mutex_unlock(&g->lock);
    end_calls(g);
    return driver_status(g->cu, result, "queued work");
}

/* Environments have a provider each, but share the context. */
static os_mutex capture_lock;

bool gpu_try_begin_capture(void) {
    return os_mutex_try_lock(&capture_lock);
}

void gpu_end_capture(void) {
    os_mutex_unlock(&capture_lock);
}

linnet_status *gpu_synchronize(gpu *g) {
    TRY(gpu_enter(g));
    os_mutex_lock(&capture_lock);
    CUresult result = g->cu->cuCtxSynchronize();
    os_mutex_unlock(&capture_lock);
    gpu_leave(g);
    return driver_status(g->cu, result, "cuCtxSynchronize");
}

static linnet_status *queue_copy(gpu *g, work_kind kind, void *to, const void *from, size_t size) {
    CUstream stream = g->streams[kind];
    TRY(gpu_begin_work(g, stream, kind));
    linnet_status *status;
    if (kind == UPLOADING)
        status = DRIVER(g->cu, cuMemcpyHtoDAsync, device_address(to), from, size, stream);
    else if (kind == DOWNLOADING)
        status = DRIVER(g->cu, cuMemcpyDtoHAsync, to, device_address(from), size, stream);
    else
        status = DRIVER(g->cu, cuMemcpyDtoDAsync, device_address(to), device_address(from), size,
                        stream);
    return gpu_end_work(g, stream, kind, status);
}

linnet_status *gpu_copy(gpu *g, linnet_direction direction, void *to, const void *from,
                        size_t size) {
    static const work_kind kinds[] = {[LINNET_TO_DEVICE] = UPLOADING,
                                      [LINNET_TO_HOST] = DOWNLOADING,
                                      [LINNET_WITHIN_DEVICE] = COMPUTING};
    TRY(gpu_enter(g));
    linnet_status *status = queue_copy(g, kinds[direction], to, from, size);
    gpu_leave(g);
    return status;
}

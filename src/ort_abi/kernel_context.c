/* What a custom operator or a plugin calls during a run. */
#include "base/lock.h"
#include "base/thread_pool.h"
#include "ort/session.h"
#include "ort_abi/kernel.h"

OrtStatus *ort_KernelContext_GetInputCount(const OrtKernelContext *context, size_t *out) {
    GIVEN(context && out);
    *out = context->input_count;
    return NULL;
}

OrtStatus *ort_KernelContext_GetOutputCount(const OrtKernelContext *context, size_t *out) {
    GIVEN(context && out);
    *out = context->output_count;
    return NULL;
}

OrtStatus *ort_KernelContext_GetInput(const OrtKernelContext *context, size_t index,
                                      const OrtValue **out) {
    GIVEN(context && out);
    *out = index < context->input_count ? context->inputs[index] : NULL;
    return NULL;
}

OrtStatus *ort_KernelContext_GetOutput(OrtKernelContext *context, size_t index, const int64_t *dims,
                                       size_t rank, OrtValue **out) {
    GIVEN(context && out && (dims || !rank));
    *out = NULL;
    return index < context->output_count ? context->output(context, index, dims, rank, out) : NULL;
}

OrtStatus *ort_KernelContext_GetLogger(const OrtKernelContext *context, const OrtLogger **out) {
    GIVEN(context && out);
    *out = context->logger;
    return NULL;
}

OrtStatus *ort_KernelContext_GetAllocator(const OrtKernelContext *context,
                                          const OrtMemoryInfo *info, OrtAllocator **out) {
    GIVEN(context && info && out);
    if (context->session)
        return ort_CreateAllocator(context->session, info, out);
    *out = memory_kind(info) == LINNET_HOST_MEMORY ? default_allocator() : NULL;
    return *out ? NULL : BAD_ARGUMENT("there is no allocator for '%s'", info->name);
}

/* The caller frees it through the allocator above. Otherwise it lasts as long as the session. */
OrtStatus *ort_KernelContext_GetScratchBuffer(const OrtKernelContext *context,
                                              const OrtMemoryInfo *info, size_t size, void **out) {
    OrtAllocator *allocator;
    ORT_TRY(ort_KernelContext_GetAllocator(context, info, &allocator));
    OrtStatus *status = give_bytes(allocator, size, out);
    ort_ReleaseAllocator(allocator);
    return status;
}

/* Kernels run on the CPU, or on a plugin's own queue. */

OrtStatus *ort_KernelContext_GetGPUComputeStream(const OrtKernelContext *context, void **out) {
    GIVEN(context && out);
    *out = NULL;
    return NULL;
}

OrtStatus *ort_KernelContext_GetSyncStream(const OrtKernelContext *context, OrtSyncStream **out) {
    GIVEN(context && out);
    *out = NULL;
    return NULL;
}

typedef struct {
    void (*function)(void *context, size_t index);
    void *context;
    size_t total, batches;
} loop;

static void run_batch(void *context, size_t batch, size_t thread) {
    const loop *l = context;
    (void)thread;
    range share = share_of(l->total, l->batches, batch);
    for (size_t i = share.begin; i < share.end; i++)
        l->function(l->context, i);
}

static OrtStatus *gather_team(OrtSession *session, team *helpers) {
    size_t size = session && session->engine ? (size_t)linnet_session_threads(session->engine) : 1;
    *helpers = (team){NULL, 1};
    if (size == 1)
        return NULL;
    lock_take(&session->lock);
    linnet_status *status = NULL;
    if (!session->helpers && !(status = thread_pool_create(&session->helpers)))
        thread_pool_reserve(session->helpers, size);
    *helpers = (team){session->helpers, size};
    lock_drop(&session->lock);
    return from_engine(status);
}

OrtStatus *ort_KernelContext_ParallelFor(const OrtKernelContext *context,
                                         void (*function)(void *, size_t), size_t total,
                                         size_t batches, void *data) {
    GIVEN(context);
    if (!function || !total)
        return NULL;
    team helpers;
    ORT_TRY(gather_team((OrtSession *)context->session, &helpers));
    loop l = {function, data, total, min_size(batches ? batches : 16 * helpers.size, total)};
    /* The operator counts on every batch, so a stop waits for it. */
    stop_scope *stop = stop_adopt(NULL);
    team_run(&helpers, l.batches, run_batch, &l);
    stop_adopt(stop);
    team_finish(&helpers);
    return NULL;
}

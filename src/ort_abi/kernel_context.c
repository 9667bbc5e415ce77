/* What a custom operator or a plugin calls during a run. */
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
    if (context->services)
        return context->services->allocator(context->services, info, out);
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

OrtStatus *ort_KernelContext_GetGPUComputeStream(const OrtKernelContext *context, void **out) {
    GIVEN(context && out);
    *out = ort_SyncStream_GetHandle(context->stream);
    return NULL;
}

OrtStatus *ort_KernelContext_GetSyncStream(const OrtKernelContext *context, OrtSyncStream **out) {
    GIVEN(context && out);
    *out = context->stream;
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

OrtStatus *ort_KernelContext_ParallelFor(const OrtKernelContext *context,
                                         void (*function)(void *, size_t), size_t total,
                                         size_t batches, void *data) {
    GIVEN(context);
    if (!function || !total)
        return NULL;
    team helpers = {NULL, 1};
    if (context->services)
        ORT_TRY(context->services->threads(context->services, &helpers));
    loop l = {function, data, total, min_size(batches ? batches : 16 * helpers.size, total)};
    /* The operator needs every batch to have run, so a stop must not skip any. */
    stop_scope *stop = stop_adopt(NULL);
    team_run(&helpers, l.batches, run_batch, &l);
    stop_adopt(stop);
    team_finish(&helpers);
    return NULL;
}

/* An executable's life. */
#include "executable.h"

#include "kit/kit.h"
#include "lower.h"

#include <stdlib.h>

/* A caller's own memory source may give less alignment than the driver does. */
linnet_status *reserve(executable *e, size_t size, reservation *r) {
    void *data;
    linnet_block *block;
    TRY(e->host->allocate(e->device_memory, size + PLACEMENT_UNIT, &block, &data));
    *r = (reservation){block, round_up((uintptr_t)data, PLACEMENT_UNIT), size};
    return NULL;
}

void unreserve(executable *e, reservation *r) {
    if (r->block)
        e->host->release(r->block);
    *r = (reservation){0};
}

static linnet_status *run_guarded(executable *e, const linnet_execution *execution) {
    linnet_status *status = run_execution(e, execution);
    if (!e->is_new_to_libraries)
        return status;
    linnet_status *later = guard_against_exit();
    e->is_new_to_libraries = status || later;
    if (status)
        linnet_status_free(later);
    return status ? status : later;
}

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    executable *e = (executable *)self;
    TRY(gpu_enter(e->gpu));
    os_mutex_lock(&e->lock);
    linnet_status *status = run_guarded(e, execution);
    os_mutex_unlock(&e->lock);
    gpu_leave(e->gpu);
    return status;
}

static void destroy_handles(executable *e) {
    if (e->dnn)
        e->libraries->dnn.cudnnDestroy(e->dnn);
    if (e->blas)
        e->libraries->blas.cublasLtDestroy(e->blas);
    if (e->capturing_stream)
        e->gpu->cu->cuStreamDestroy(e->capturing_stream);
}

/* With `is_final`, host memory is freed even if the driver can no longer be called. */
static void free_plans(executable *e, bool is_final) {
    linnet_status *failure = gpu_enter(e->gpu);
    e->is_abandoned = failure && is_final;
    if (!failure || is_final)
        drop_plans(e);
    if (!failure && is_final)
        destroy_handles(e);
    if (!failure)
        gpu_leave(e->gpu);
    linnet_status_free(failure);
}

/* While a run is in progress, nothing is spare. */
static void trim(linnet_executable *self) {
    executable *e = (executable *)self;
    if (!os_mutex_try_lock(&e->lock))
        return;
    free_plans(e, false);
    os_mutex_unlock(&e->lock);
}

static void destroy(linnet_executable *self) {
    executable *e = (executable *)self;
    free_plans(e, true);
    unreserve(e, &e->weights);
    if (e->fault)
        gpu_free(e->gpu, LINNET_PINNED_MEMORY, e->fault);
    gpu_drop_user(e->gpu);
    graph_destroy(e->g);
    os_mutex_destroy(&e->lock);
    free(e->lists);
    free(e);
}

static linnet_status *choose_stream(executable *e) {
    const gpu *g = e->gpu;
    CUcontext owner;
    e->stream = e->settings.has_stream ? e->settings.stream : g->streams[COMPUTING];
    TRY(DRIVER(g->cu, cuStreamGetCtx, e->stream, &owner));
    if (owner != g->context)
        return INVALID("option cuda.stream names a stream outside this device's primary context");
    return NULL;
}

static linnet_status *build(executable *e, const linnet_graph *source) {
    TRY(choose_stream(e));
    TRY(gpu_load_kernels(e->gpu));
    TRY(kit_copy_graph(source, &e->g));
    recipe_book book = {0};
    linnet_status *status = lower_for_gpu(e->g, source, &book, e->settings.plain, e->settings.fp16);
    if (!status)
        status = lay_out_steps(e, &book);
    recipe_book_free(&book);
    return status ? status : guard_against_exit();
}

linnet_status *executable_create(const linnet_host *host, libraries *l, gpu *g,
                                 const linnet_graph *source, const linnet_compile_options *options,
                                 linnet_executable **out) {
    settings chosen;
    TRY(read_settings(options, &chosen));
    executable *e = calloc(1, sizeof *e);
    linnet_status *status = e ? gpu_enter(g) : status_no_memory();
    if (status) {
        free(e);
        return status;
    }
    *e = (executable){{sizeof e->interface, destroy, execute, trim},
                      host,
                      l,
                      g,
                      options->allocators[LINNET_DEVICE_MEMORY],
                      options->allocators[LINNET_PINNED_MEMORY],
                      chosen};
    os_mutex_init(&e->lock);
    gpu_add_user(g);
    status = build(e, source);
    gpu_leave(g);
    if (status)
        destroy(&e->interface);
    *out = status ? NULL : &e->interface;
    return status;
}

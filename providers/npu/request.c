/* Running. A tensor in the context's own memory is used in place, and any other is copied through a
 * buffer. The command list is recorded again only when an address has changed. */
#include "executable.h"

#include "platform/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    void *caller;
    void *buffer; /* made when first needed */
    void *bound;
    uint64_t block; /* of the caller's memory, as a freed block's address may come back */
} binding;

struct npu_request {
    npu_request *next;
    ze_list *list;
    ze_fence *fence;
    bool is_recorded;
    binding bindings[];
};

static void request_free(npu_executable *e, npu_request *r) {
    if (!r)
        return;
    if (r->fence)
        (void)ZE(&e->context->driver, core.zeFenceDestroy, r->fence);
    if (r->list)
        (void)ZE(&e->context->driver, core.zeCommandListDestroy, r->list);
    for (size_t i = 0; i < e->argument_count; i++)
        context_free(r->bindings[i].buffer);
    free(r);
}

void request_free_spares(npu_executable *e) {
    os_mutex_lock(&e->lock);
    npu_request *r = e->spare;
    e->spare = NULL;
    os_mutex_unlock(&e->lock);
    for (npu_request *next; r; r = next) {
        next = r->next;
        request_free(e, r);
    }
}

/* The caller frees `*out` even after a failure. */
static linnet_status *request_take(npu_executable *e, npu_request **out) {
    os_mutex_lock(&e->lock);
    npu_request *r = *out = e->spare;
    if (r)
        e->spare = r->next;
    os_mutex_unlock(&e->lock);
    if (r)
        return NULL;
    NEED(r = *out = calloc(1, sizeof *r + e->argument_count * sizeof(binding)));
    npu_context *c = e->context;
    TRY(CALL(c, core.zeCommandListCreate, c->handle, c->driver.device,
             &(ze_list_request){ZE_TAG_LIST, .group = c->driver.queue_group}, &r->list));
    return CALL(c, core.zeFenceCreate, e->queue, &(ze_flags){ZE_TAG_FENCE}, &r->fence);
}

static void request_return(npu_executable *e, npu_request *r) {
    os_mutex_lock(&e->lock);
    r->next = e->spare;
    e->spare = r;
    os_mutex_unlock(&e->lock);
}

/* There is no time limit, as buffers would still be in use after one. The kernel ends a hung job.
 */
static linnet_status *submit(npu_executable *e, npu_request *r) {
    npu_context *c = e->context;
    TRY(CALL_JOB(c, core.zeCommandQueueExecuteCommandLists, e->queue, 1, &r->list, r->fence));
    /* Submitted work is waited for, even if another thread has seen the device lost. */
    TRY(context_job_status(c, ZE(&c->driver, core.zeFenceHostSynchronize, r->fence, UINT64_MAX),
                           "zeFenceHostSynchronize"));
    return CALL(c, core.zeFenceReset, r->fence);
}

static linnet_status *initialize_with(npu_executable *e, npu_request *r) {
    TRY(CALL(e->context, graph.AppendGraphInitialize, r->list, e->graph.handle, NULL, 0, NULL));
    TRY(CALL(e->context, core.zeCommandListClose, r->list));
    return submit(e, r);
}

linnet_status *request_initialization(npu_executable *e) {
    npu_request *r;
    linnet_status *status = request_take(e, &r);
    if (!status)
        status = initialize_with(e, r);
    request_free(e, r);
    return status;
}

static linnet_status *record(npu_executable *e, npu_request *r) {
    npu_context *c = e->context;
    TRY(CALL(c, core.zeCommandListReset, r->list));
    for (uint32_t i = 0; i < e->argument_count; i++)
        TRY(CALL(c, graph.GraphSetArgumentValue, e->graph.handle, i, r->bindings[i].bound));
    TRY(CALL(c, graph.AppendGraphExecute, r->list, e->graph.handle, NULL, NULL, 0, NULL));
    TRY(CALL(c, core.zeCommandListClose, r->list));
    r->is_recorded = true;
    return NULL;
}

static linnet_status *bind(npu_executable *e, npu_request *r, size_t at) {
    const npu_argument *a = &e->arguments[at];
    binding *b = &r->bindings[at];
    size_t size = type_bytes(a->stored, tensor_count(&a->t));
    bool is_usable = a->stored == a->t.type && (uintptr_t)b->caller % CACHE_LINE == 0;
    uint64_t block = is_usable ? context_block_of(e->context, b->caller, size) : 0;
    if (!block && !b->buffer)
        TRY(context_allocate(e->context, size, at < e->input_count ? ZE_WRITE_COMBINED : 0,
                             &b->buffer));
    void *wanted = block ? b->caller : b->buffer;
    r->is_recorded &= wanted == b->bound && block == b->block;
    b->bound = wanted;
    b->block = block;
    return NULL;
}

/* The NPU reports no errors: it would read outside a table, or drop an integer's upper half. */
static linnet_status *check_integers(const npu_argument *a, const void *data) {
    const index_limits *limits = &a->limits;
    if (!limits->count && a->t.type != LINNET_INT64)
        return NULL;
    int64_t some[CHUNK];
    for (size_t first = 0, total = tensor_count(&a->t); first < total; first += CHUNK) {
        size_t count = min_size(CHUNK, total - first);
        load_ints(some, a->t.type, data, first, 1, count);
        for (size_t i = 0; i < count; i++) {
            int64_t limit =
                limits->count ? limits->sizes[(first + i) % limits->count] : (int64_t)INT32_MAX + 1;
            if (some[i] < -limit || some[i] >= limit)
                return limits->count
                           ? INVALID("'%s' holds the index %" PRId64 ", which is out of range for "
                                     "an axis of size %" PRId64,
                                     a->name, some[i], limit)
                           : INVALID("'%s' holds %" PRId64 ", and the NPU's integers have 32 bits",
                                     a->name, some[i]);
        }
    }
    return NULL;
}

static void move(linnet_type to_type, void *to, linnet_type from_type, const void *from,
                 size_t count) {
    if (to_type != from_type)
        convert_elements(to_type, to, from_type, from, count);
    else if (to != from)
        memcpy(to, from, type_bytes(to_type, count));
}

static linnet_status *compute(npu_executable *e, npu_request *r) {
    for (size_t at = 0; at < e->argument_count; at++)
        TRY(bind(e, r, at));
    for (size_t at = 0; at < e->input_count; at++) {
        const npu_argument *a = &e->arguments[at];
        const binding *b = &r->bindings[at];
        TRY(check_integers(a, b->caller));
        move(a->stored, b->bound, a->t.type, b->caller, tensor_count(&a->t));
    }
    if (!r->is_recorded) {
        os_mutex_lock(&e->lock);
        linnet_status *status = record(e, r);
        os_mutex_unlock(&e->lock);
        TRY(status);
    }
    TRY(submit(e, r));
    for (size_t at = e->input_count; at < e->argument_count; at++) {
        const npu_argument *a = &e->arguments[at];
        const binding *b = &r->bindings[at];
        if (a->index == IR_CHECKED)
            TRY(check_integers(a, b->bound));
        else if (a->index != IR_WATCHED)
            move(a->t.type, b->caller, a->stored, b->bound, tensor_count(&a->t));
    }
    return NULL;
}

static linnet_status *find_tensors(const npu_executable *e, npu_request *r,
                                   const linnet_execution *execution) {
    for (size_t at = 0; at < e->argument_count; at++) {
        const npu_argument *a = &e->arguments[at];
        if (is_for_host(a))
            continue;
        linnet_view view = {a->t.type, (size_t)a->t.rank, a->t.dims};
        if (at < e->input_count)
            execution->input(execution, a->index, &view);
        else
            TRY(execution->output(execution, a->index, &view));
        if (view.type != a->t.type || view.rank != (size_t)a->t.rank ||
            memcmp(view.dims, a->t.dims, view.rank * sizeof *view.dims) != 0)
            return INVALID("'%s' does not have the shape %s that was compiled", a->name,
                           shape_text(&a->t).text);
        r->bindings[at].caller = view.data;
    }
    return NULL;
}

/* An NPU may saturate, so the largest float16 counts too. An input's minus infinity or less than
 * -1e9 is a mask, which still hides its scores. */
static bool leaves_float16(const npu_argument *a, const void *data, bool is_input) {
    if (a->t.type != LINNET_FLOAT32 && (is_input || a->t.type != LINNET_FLOAT16))
        return false;
    float some[CHUNK], mask = is_input ? -1e9f : NAN;
    int outside = 0;
    for (size_t first = 0, total = tensor_count(&a->t); first < total; first += CHUNK) {
        size_t count = min_size(CHUNK, total - first);
        convert_elements(LINNET_FLOAT32, some, a->t.type,
                         (const char *)data + type_bytes(a->t.type, first), count);
        for (size_t i = 0; i < count; i++)
            outside |= !(fabsf(some[i]) < 65504) & !(some[i] <= mask);
    }
    return outside;
}

static linnet_status *check_range(const npu_executable *e, const npu_request *r,
                                  const linnet_execution *execution) {
    for (size_t at = 0; execution->report_overflow && at < e->argument_count; at++) {
        const npu_argument *a = &e->arguments[at];
        const binding *b = &r->bindings[at];
        if (leaves_float16(a, is_for_host(a) ? b->bound : b->caller, at < e->input_count))
            return execution->report_overflow(execution, a->name);
    }
    return NULL;
}

linnet_status *request_run(npu_executable *e, const linnet_execution *execution) {
    double start = execution->on_step ? os_seconds() : 0;
    npu_request *r;
    linnet_status *status = request_take(e, &r);
    if (!status && r)
        status = find_tensors(e, r, execution);
    if (!status && r)
        status = compute(e, r);
    /* After a failure, the state of the list and the fence is not known. */
    if (status || !r) {
        request_free(e, r);
        return status;
    }
    status = check_range(e, r, execution);
    request_return(e, r);
    TRY(status);
    const tensor *first = &e->arguments[e->input_count].t;
    if (execution->on_step)
        execution->on_step(execution->step_context,
                           &(linnet_step){e->name, "NPU graph", (size_t)first->rank, first->dims,
                                          os_seconds() - start});
    return NULL;
}

#include "context.h"

#include "platform/locks.h"

#include <stdlib.h>

enum { PAGE = 4096 };

typedef struct block {
    struct block *next;
    npu_context *owner;
    char *data;
    size_t size;
    uint64_t number;
} block;

/* It covers look-up, creation, the count and teardown, so first use cannot race last release. None
 * of these has a destructor, and `current` is not a user. */
static os_mutex lock;
static npu_context *current;

/* A lock of their own, so that a run never waits for a context to be made. */
static os_mutex blocks_lock;
static block *blocks;
static uint64_t blocks_made;

linnet_status *context_probe(npu_driver *facts) {
    os_mutex_lock(&lock);
    linnet_status *status = driver_open(facts);
    driver_close(facts);
    os_mutex_unlock(&lock);
    return status;
}

linnet_status *context_status(npu_context *c, ze_result result, const char *call) {
    if (result == ZE_DEVICE_LOST)
        c->is_lost = c->is_retired = true;
    return driver_status(result, call);
}

linnet_status *context_job_status(npu_context *c, ze_result result, const char *call) {
    if (result != ZE_UNKNOWN)
        return context_status(c, result, call);
    c->is_retired = true;
    return status_within(driver_status(result, call),
                         "the NPU may have had a fault, after which only a new session can use it");
}

/* The driver's default has changed between releases, so the option is always set. */
static linnet_status *set_idling(npu_context *c, bool on) {
    ze_flags options = {ZE_TAG_CONTEXT_OPTIONS, .flags = on ? ZE_IDLE_OPTIMIZATIONS : 0};
    return c->driver.idle.ContextSetProperties
               ? CALL(c, idle.ContextSetProperties, c->handle, &options)
               : NULL;
}

static void destroy(npu_context *c) {
    if (c->handle)
        (void)ZE(&c->driver, core.zeContextDestroy, c->handle);
    driver_close(&c->driver);
    free(c);
}

static linnet_status *start(npu_context *c) {
    TRY(driver_open(&c->driver));
    ze_context *handle = NULL;
    TRY(CALL(c, core.zeContextCreate, c->driver.handle, &(ze_flags){ZE_TAG_CONTEXT}, &handle));
    c->handle = handle;
    return set_idling(c, true);
}

static linnet_status *make_current(void) {
    if (current &&
        ZE(&current->driver, core.zeDeviceGetStatus, current->driver.device) == ZE_DEVICE_LOST)
        current->is_lost = current->is_retired = true;
    if (current && !current->is_retired && !guard_objection(current->driver.opener))
        return NULL;
    /* The old one stays with its users, and the last of them destroys it. */
    npu_context *c = calloc(1, sizeof *c);
    NEED(c);
    linnet_status *status = start(c);
    if (status)
        destroy(c);
    else
        current = c;
    return status;
}

linnet_status *context_acquire(npu_context **out) {
    os_mutex_lock(&lock);
    linnet_status *status = make_current();
    *out = status ? NULL : current;
    if (!status)
        current->users++;
    os_mutex_unlock(&lock);
    return status;
}

void context_release(npu_context *c) {
    if (!c)
        return;
    os_mutex_lock(&lock);
    if (!--c->users) {
        if (current == c)
            current = NULL;
        destroy(c);
    }
    os_mutex_unlock(&lock);
}

linnet_status *context_block_idling(npu_context *c) {
    os_mutex_lock(&lock);
    linnet_status *status = c->idle_blockers ? NULL : set_idling(c, false);
    c->idle_blockers += !status;
    os_mutex_unlock(&lock);
    return status;
}

void context_unblock_idling(npu_context *c) {
    os_mutex_lock(&lock);
    if (!--c->idle_blockers && c->users > 1)
        linnet_status_free(set_idling(c, true));
    os_mutex_unlock(&lock);
}

void context_trim(void) {
    os_mutex_lock(&lock);
    if (current && current->driver.idle.ContextReleaseMemory)
        linnet_status_free(CALL(current, idle.ContextReleaseMemory, current->handle));
    os_mutex_unlock(&lock);
}

linnet_status *context_allocate(npu_context *c, size_t size, uint32_t flags, void **data) {
    block *b = size < SIZE_CEILING ? malloc(sizeof *b) : NULL;
    NEED(b);
    void *made = NULL;
    size = round_up(size, PAGE);
    linnet_status *status =
        CALL(c, core.zeMemAllocHost, c->handle, &(ze_flags){ZE_TAG_HOST_MEMORY, .flags = flags},
             size, PAGE, &made);
    if (status) {
        free(b);
        return status;
    }
    os_mutex_lock(&lock);
    c->users++;
    os_mutex_unlock(&lock);
    os_mutex_lock(&blocks_lock);
    *b = (block){blocks, c, made, size, ++blocks_made};
    blocks = b;
    os_mutex_unlock(&blocks_lock);
    *data = made;
    return NULL;
}

void context_free(void *data) {
    os_mutex_lock(&blocks_lock);
    block **link = &blocks;
    while (*link && (*link)->data != data)
        link = &(*link)->next;
    block *b = *link;
    if (b)
        *link = b->next;
    os_mutex_unlock(&blocks_lock);
    if (!b)
        return;
    (void)ZE(&b->owner->driver, core.zeMemFree, b->owner->handle, data);
    context_release(b->owner);
    free(b);
}

uint64_t context_block_of(const npu_context *c, const void *data, size_t size) {
    uint64_t number = 0;
    os_mutex_lock(&blocks_lock);
    for (const block *b = blocks; b && !number; b = b->next) {
        size_t offset = (uintptr_t)data - (uintptr_t)b->data;
        if (b->owner == c && offset < b->size && size <= b->size - offset)
            number = b->number;
    }
    os_mutex_unlock(&blocks_lock);
    return number;
}

/* The process's one driver context, and the memory in it. It is made on first use and destroyed
 * with its last user. Every graph and every block of memory is a user. */
#ifndef LINNET_NPU_CONTEXT_H
#define LINNET_NPU_CONTEXT_H

#include "driver.h"

typedef struct {
    npu_driver driver;
    ze_context *handle;
    atomic_bool is_lost, is_retired; /* a retired one takes no new users */
    size_t users, idle_blockers;     /* under the lock in context.c */
} npu_context;

/* Opens the driver only to read its properties, and closes it. */
linnet_status *context_probe(npu_driver *facts);

linnet_status *context_acquire(npu_context **out);
/* Accepts null. */
void context_release(npu_context *c);

/* As driver_status. It also notes a lost device, so that the next user gets a new context. */
linnet_status *context_status(npu_context *c, ze_result result, const char *call);

/* The same for a call that submits a job or waits for one. After an MMU fault, the kernel refuses
 * every job of the context, which the driver reports as an unknown error, with the device in good
 * health. Such an error may also pass, so the context's users go on trying. */
linnet_status *context_job_status(npu_context *c, ze_result result, const char *call);

/* For work. A lost context refuses it. To destroy something, use ZE. */
#define UNLESS_LOST(c, ...) ((c)->is_lost ? ZE_DEVICE_LOST : ZE(&(c)->driver, __VA_ARGS__))
#define CALL(c, call, ...) context_status(c, UNLESS_LOST(c, call, __VA_ARGS__), #call)
#define CALL_JOB(c, call, ...) context_job_status(c, UNLESS_LOST(c, call, __VA_ARGS__), #call)

/* Idle optimisations are off while any call of the first is not matched by the second. A call that
 * fails needs no match. */
linnet_status *context_block_idling(npu_context *c);
void context_unblock_idling(npu_context *c);
/* Has the driver free its idle memory, if there is a context. */
void context_trim(void);

linnet_status *context_allocate(npu_context *c, size_t size, uint32_t flags, void **data);
/* Through whichever context it came from. Accepts null. */
void context_free(void *data);
/* A number, never used again, for the context's block that holds this range. 0 if none does. */
uint64_t context_block_of(const npu_context *c, const void *data, size_t size);

#endif

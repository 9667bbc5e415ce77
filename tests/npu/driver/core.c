/* Level Zero's core, and the tables through which the loader finds it. */
#include "driver.h"

#include "platform/memory.h"

#include <stdio.h>

/* As on real hardware, one group only copies. */
enum { COMPUTE_GROUP = 1, PAGE = 4096, POISON = 0x7f, NPU_FLAG = 2, NPU_TYPE = 5 };

#define OK ZE_RESULT_SUCCESS

static ze_result_t init(ze_init_flags_t flags) {
    ENTER;
    if (setting("forbidden", 0))
        return ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS;
    return setting("absent", 0) || flags == ZE_INIT_FLAG_GPU_ONLY ? ZE_RESULT_ERROR_UNINITIALIZED
                                                                  : OK;
}

static ze_result_t get_drivers(uint32_t *count, ze_driver_handle_t *drivers) {
    if (drivers && *count)
        *drivers = (void *)&the_driver;
    *count = 1;
    return OK;
}

static ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers, const void *wanted) {
    const ze_context_desc_t *of_same_layout = wanted;
    ze_result_t result = init(0);
    if (result != OK)
        return result;
    ENTER;
    note("init drivers");
    REQUIRE(of_same_layout->stype == 0x20021 && (of_same_layout->flags & NPU_FLAG));
    return get_drivers(count, drivers);
}

static ze_result_t get_api_version(ze_driver_handle_t driver, ze_api_version_t *version) {
    ENTER;
    REQUIRE(find(driver, DRIVER));
    *version = ZE_API_VERSION_1_4;
    return OK;
}

static ze_result_t describe_driver(ze_driver_handle_t driver, ze_driver_properties_t *p) {
    ENTER;
    REQUIRE(find(driver, DRIVER));
    memcpy(p->uuid.id, "\x01\x7d\xe9\x31\x6b\x4d\x4f\xd4\xaa\x9b\x5b\xed\x77\xfc\x8e\x89", 16);
    p->uuid.id[15] ^= (uint8_t)setting("foreign", 0);
    p->driverVersion = setting("driver", 1000);
    return OK;
}

static ze_result_t get_devices(ze_driver_handle_t driver, uint32_t *count,
                               ze_device_handle_t *all) {
    ENTER;
    REQUIRE(find(driver, DRIVER));
    if (all && *count)
        *all = (void *)&the_device;
    *count = 1;
    return OK;
}

static ze_result_t describe_device(ze_device_handle_t device, ze_device_properties_t *p) {
    ENTER;
    REQUIRE(find(device, DEVICE));
    *p = (ze_device_properties_t){p->stype,
                                  p->pNext,
                                  (ze_device_type_t)NPU_TYPE,
                                  0x8086,
                                  setting("device", 0x643e),
                                  .numSlices = setting("tiles", 6),
                                  .name = "Test NPU"};
    return OK;
}

static ze_result_t describe_groups(ze_device_handle_t device, uint32_t *count,
                                   ze_command_queue_group_properties_t *groups) {
    ENTER;
    REQUIRE(find(device, DEVICE) && (!groups || *count == 2));
    *count = 2;
    for (uint32_t i = 0; groups && i < *count; i++) {
        REQUIRE(groups[i].stype == ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
        groups[i].flags = i == COMPUTE_GROUP ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE
                                             : ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
        groups[i].numQueues = 1;
    }
    return OK;
}

static ze_result_t get_status(ze_device_handle_t device) {
    ENTER;
    REQUIRE(find(device, DEVICE));
    return the_device.is_lost ? ZE_RESULT_ERROR_DEVICE_LOST : OK;
}

/* ---- Contexts and memory ---- */

static ze_result_t create_context(ze_driver_handle_t driver, const ze_context_desc_t *desc,
                                  ze_context_handle_t *out) {
    ENTER;
    REQUIRE(find(driver, DRIVER) && desc->stype == ZE_STRUCTURE_TYPE_CONTEXT_DESC && !desc->pNext);
    for (const object *o = objects; o; o = o->next)
        if (o->kind == ZE_CONTEXT && !o->is_lost && !o->has_faulted && o->maker == os_process_id())
            return breach("a second context is made while the first is in use");
    MAY_FAIL(NULL);
    the_device.is_lost = false;
    *out = (void *)make(ZE_CONTEXT, NULL);
    note("context made");
    return OK;
}

static ze_result_t destroy_context(ze_context_handle_t context) {
    ENTER;
    note("context destroyed");
    return destroy(find(context, ZE_CONTEXT));
}

static ze_result_t allocate(ze_context_handle_t handle, const ze_host_mem_alloc_desc_t *desc,
                            size_t size, size_t alignment, void **out) {
    ENTER;
    object *context = find(handle, ZE_CONTEXT);
    REQUIRE(context && desc->stype == ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
    REQUIRE(size && alignment == PAGE && size % PAGE == 0);
    MAY_FAIL(context);
    char *bytes = os_allocate_aligned(alignment, size);
    if (!bytes)
        return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    object *o = make(MEMORY, context);
    *out = o->bytes = memset(bytes, POISON, size);
    o->size = size;
    o->is_write_combined = desc->flags & ZE_HOST_MEM_ALLOC_FLAG_BIAS_WRITE_COMBINED;
    note("allocate");
    return OK;
}

static ze_result_t free_memory(ze_context_handle_t context, void *data) {
    ENTER;
    object *o = objects;
    while (o && (o->kind != MEMORY || o->bytes != data))
        o = o->next;
    REQUIRE(o && o->parent == find(context, ZE_CONTEXT));
    note("free");
    return destroy(o);
}

/* ---- Queues, lists and fences ---- */

static ze_result_t create_queue(ze_context_handle_t handle, ze_device_handle_t device,
                                const ze_command_queue_desc_t *desc,
                                ze_command_queue_handle_t *out) {
    ENTER;
    object *context = find(handle, ZE_CONTEXT);
    REQUIRE(context && find(device, DEVICE) && desc->stype == ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
    REQUIRE(desc->ordinal == COMPUTE_GROUP && !desc->index && !desc->mode && !desc->priority);
    MAY_FAIL(context);
    *out = (void *)make(QUEUE, context);
    return OK;
}

static ze_result_t destroy_queue(ze_command_queue_handle_t queue) {
    ENTER;
    return destroy(find(queue, QUEUE));
}

static ze_result_t create_list(ze_context_handle_t handle, ze_device_handle_t device,
                               const ze_command_list_desc_t *desc, ze_command_list_handle_t *out) {
    ENTER;
    object *context = find(handle, ZE_CONTEXT);
    REQUIRE(context && find(device, DEVICE) && desc->stype == ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
    REQUIRE(desc->commandQueueGroupOrdinal == COMPUTE_GROUP);
    MAY_FAIL(context);
    *out = (void *)make(LIST, context);
    return OK;
}

static ze_result_t destroy_list(ze_command_list_handle_t list) {
    ENTER;
    return destroy(find(list, LIST));
}

static ze_result_t close_list(ze_command_list_handle_t handle) {
    ENTER;
    object *list = find(handle, LIST);
    REQUIRE(list && !list->is_closed);
    MAY_FAIL(list);
    list->is_closed = true;
    return OK;
}

static ze_result_t reset_list(ze_command_list_handle_t handle) {
    ENTER;
    object *list = find(handle, LIST);
    REQUIRE(list);
    for (const object *o = objects; o; o = o->next)
        REQUIRE(o->running != list);
    MAY_FAIL(list);
    free(list->bound);
    *list = (object){list->next, LIST, list->serial, list->parent, list->maker};
    return OK;
}

static ze_result_t create_fence(ze_command_queue_handle_t handle, const ze_fence_desc_t *desc,
                                ze_fence_handle_t *out) {
    ENTER;
    object *queue = find(handle, QUEUE);
    REQUIRE(queue && desc->stype == ZE_STRUCTURE_TYPE_FENCE_DESC && !desc->flags);
    MAY_FAIL(queue);
    *out = (void *)make(FENCE, queue);
    return OK;
}

static ze_result_t destroy_fence(ze_fence_handle_t fence) {
    ENTER;
    return destroy(find(fence, FENCE));
}

/* Nothing is computed until the wait, so reading too early gives wrong numbers. */
static ze_result_t submit(ze_command_queue_handle_t queue, uint32_t count,
                          ze_command_list_handle_t *lists, ze_fence_handle_t handle) {
    ENTER;
    object *fence = find(handle, FENCE), *list = count == 1 ? find(*lists, LIST) : NULL;
    REQUIRE(fence && fence->parent == find(queue, QUEUE) && !fence->running &&
            !fence->is_signalled);
    REQUIRE(list && list->is_closed && list->graph && context_of(list) == context_of(fence));
    if (context_of(list)->has_faulted)
        return ZE_RESULT_ERROR_UNKNOWN;
    if (!context_of(list)->is_lost)
        MAY_FAIL(list);
    fence->running = list;
    return OK;
}

static ze_result_t wait_for(ze_fence_handle_t handle, uint64_t nanoseconds) {
    ENTER;
    object *fence = find(handle, FENCE);
    REQUIRE(fence && fence->running && nanoseconds == UINT64_MAX);
    object *list = fence->running;
    fence->running = NULL;
    fence->is_signalled = true;
    MAY_FAIL(fence);
    return run_list(list);
}

static ze_result_t reset_fence(ze_fence_handle_t handle) {
    ENTER;
    object *fence = find(handle, FENCE);
    REQUIRE(fence && !fence->running);
    MAY_FAIL(fence);
    fence->is_signalled = false;
    return OK;
}

#ifdef _WIN32

#define AS(name, function) __typeof__(ze##name) ze##name __attribute__((alias(#function)));
AS(Init, init)
AS(DriverGet, get_drivers)
AS(DriverGetApiVersion, get_api_version)
AS(DriverGetProperties, describe_driver)
AS(DeviceGet, get_devices)
AS(DeviceGetProperties, describe_device)
AS(DeviceGetCommandQueueGroupProperties, describe_groups)
AS(DeviceGetStatus, get_status)
AS(ContextCreate, create_context)
AS(ContextDestroy, destroy_context)
AS(MemAllocHost, allocate)
AS(MemFree, free_memory)
AS(CommandQueueCreate, create_queue)
AS(CommandQueueDestroy, destroy_queue)
AS(CommandQueueExecuteCommandLists, submit)
AS(CommandListCreate, create_list)
AS(CommandListDestroy, destroy_list)
AS(CommandListClose, close_list)
AS(CommandListReset, reset_list)
AS(FenceCreate, create_fence)
AS(FenceDestroy, destroy_fence)
AS(FenceHostSynchronize, wait_for)
AS(FenceReset, reset_fence)

ze_result_t zeDriverGetExtensionProperties(ze_driver_handle_t driver, uint32_t *count,
                                           ze_driver_extension_properties_t *all) {
    return list_extensions(driver, count, all);
}

ze_result_t zeDriverGetExtensionFunctionAddress(ze_driver_handle_t driver, const char *name,
                                                void **table) {
    return get_extension(driver, name, table);
}

#endif

/* ---- Tables. They are set a slot at a time, as a loader's may be shorter than the header's. ----
 */

#define TABLE(Name, name, ...)                                                                     \
    ze_result_t zeGet##Name##ProcAddrTable(ze_api_version_t version, ze_##name##_dditable_t *t) {  \
        (void)version;                                                                             \
        __VA_ARGS__;                                                                               \
        return OK;                                                                                 \
    }

/* Debian's header ends before this slot, and so does its loader's table. */
static void offer_init_drivers(ze_api_version_t version, void *table) {
    ze_result_t (*slot)(uint32_t *, ze_driver_handle_t *, const void *) = init_drivers;
    if (version >= ZE_MAKE_VERSION(1, 10))
        memcpy((char *)table + sizeof slot, &slot, sizeof slot);
}

TABLE(Global, global, t->pfnInit = init, offer_init_drivers(version, t))
TABLE(Driver, driver, t->pfnGet = get_drivers, t->pfnGetApiVersion = get_api_version,
      t->pfnGetProperties = describe_driver, t->pfnGetExtensionProperties = list_extensions,
      t->pfnGetExtensionFunctionAddress = get_extension)
TABLE(Device, device, t->pfnGet = get_devices, t->pfnGetProperties = describe_device,
      t->pfnGetCommandQueueGroupProperties = describe_groups, t->pfnGetStatus = get_status)
TABLE(Context, context, t->pfnCreate = create_context, t->pfnDestroy = destroy_context)
TABLE(Mem, mem, t->pfnAllocHost = allocate, t->pfnFree = free_memory)
TABLE(CommandQueue, command_queue, t->pfnCreate = create_queue, t->pfnDestroy = destroy_queue,
      t->pfnExecuteCommandLists = submit)
TABLE(CommandList, command_list, t->pfnCreate = create_list, t->pfnDestroy = destroy_list,
      t->pfnClose = close_list, t->pfnReset = reset_list)
TABLE(Fence, fence, t->pfnCreate = create_fence, t->pfnDestroy = destroy_fence,
      t->pfnHostSynchronize = wait_for, t->pfnReset = reset_fence)

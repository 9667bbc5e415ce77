#include "driver.h"

#include "absence.h"

#include "base/libraries.h"
#include "platform/process.h"

#include <stdlib.h>
#include <string.h>

#define OLDEST_GRAPH ZE_VERSION(1, 8)
#define NEWEST_GRAPH ZE_VERSION(1, 14)
/* From here on, build flags name arguments by their positions. */
#define OLDEST_COMPILER ZE_VERSION(5, 9)

#ifdef _WIN32
static const char LOADER[] = "ze_loader.dll";
#else
static const char LOADER[] = "libze_loader.so.1";
#endif

enum { MOST_DRIVERS = 32, MOST_QUEUE_GROUPS = 16 };

#define ASK(d, call, ...) driver_status(ZE(d, call, __VA_ARGS__), #call)

/* ---- Results ---- */

static const char *meaning_of(ze_result result) {
    switch (result) {
    case ZE_OUT_OF_REACH:
        return guard_objection(0); /* no process has that id */
    case ZE_DEVICE_LOST:
        return "the NPU was lost, and only a new session can use it again";
    case ZE_NO_HOST_MEMORY:
    case ZE_NO_DEVICE_MEMORY:
        return "out of memory";
    case ZE_NO_PERMISSION:
        return "no permission";
    case ZE_UNINITIALIZED:
        return "not initialised";
    case ZE_UNSUPPORTED_VERSION:
        return "the versions of the loader, its layers and the driver do not match";
    case ZE_UNSUPPORTED_FEATURE:
        return "not supported";
    case ZE_INVALID_ARGUMENT:
        return "an argument is not valid";
    default:
        return "the driver failed";
    }
}

linnet_status *driver_status(ze_result result, const char *call) {
    if (result == ZE_OK)
        return NULL;
    bool is_full = result == ZE_NO_HOST_MEMORY || result == ZE_NO_DEVICE_MEMORY;
    const char *dot = strchr(call, '.');
    return status_new(is_full ? LINNET_OUT_OF_MEMORY : LINNET_DEVICE_ERROR, "%s: %s (0x%x)",
                      dot ? dot + 1 : call, meaning_of(result), result);
}

/* ---- The loader ---- */

#define EXPORT(name)                                                                               \
    { #name, offsetof(ze_calls, name) }

static const struct {
    const char *name;
    size_t offset;
} exports[] = {
    EXPORT(zeInit),
    EXPORT(zeDriverGet),
    EXPORT(zeDriverGetApiVersion),
    EXPORT(zeDriverGetProperties),
    EXPORT(zeDriverGetExtensionProperties),
    EXPORT(zeDriverGetExtensionFunctionAddress),
    EXPORT(zeDeviceGet),
    EXPORT(zeDeviceGetProperties),
    EXPORT(zeDeviceGetCommandQueueGroupProperties),
    EXPORT(zeDeviceGetStatus),
    EXPORT(zeContextCreate),
    EXPORT(zeContextDestroy),
    EXPORT(zeMemAllocHost),
    EXPORT(zeMemFree),
    EXPORT(zeCommandQueueCreate),
    EXPORT(zeCommandQueueDestroy),
    EXPORT(zeCommandQueueExecuteCommandLists),
    EXPORT(zeCommandListCreate),
    EXPORT(zeCommandListDestroy),
    EXPORT(zeCommandListClose),
    EXPORT(zeCommandListReset),
    EXPORT(zeFenceCreate),
    EXPORT(zeFenceDestroy),
    EXPORT(zeFenceHostSynchronize),
    EXPORT(zeFenceReset),
};

_Static_assert(COUNT_OF(exports) * sizeof(void *) == sizeof(ze_calls), "every call is looked up");

static linnet_status *open_loader(npu_driver *d) {
    const char *path = os_variable("LINNET_NPU_LOADER");
    /* It is never unloaded, because the driver keeps pointers into it. */
    d->loader = os_library_open(path ? path : LOADER, OS_LIBRARY_KEEP);
    if (!d->loader)
        return status_new(LINNET_NOT_FOUND,
                          "the Level Zero loader, which comes with Intel's NPU driver, is not "
                          "installed or does not load: %s",
                          os_library_error());
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        library_function *function = os_library_find(d->loader, exports[i].name);
        if (!function)
            return UNSUPPORTED("the Level Zero loader is too old: it lacks %s", exports[i].name);
        memcpy((char *)&d->core + exports[i].offset, &function, sizeof function);
    }
    return NULL;
}

/* Unlike zeInit, zeInitDrivers does not hide GPUs from the rest of the process. */
static bool list_drivers_anew(const npu_driver *d, uint32_t *count, ze_driver **drivers) {
    typedef ze_result versioner(ze_loader_facts *);
    typedef ze_result lister(uint32_t *, ze_driver **, ze_flags *);
    versioner *get_version = (versioner *)os_library_find(d->loader, "zelGetLoaderVersion");
    lister *list = (lister *)os_library_find(d->loader, "zeInitDrivers");
    ze_loader_facts is = {0};
    if (!get_version || !list || get_version(&is) != ZE_OK ||
        (is.major == 1 && (is.minor < 18 || (is.minor == 18 && is.patch < 5))))
        return false;
    ze_flags kinds = {ZE_TAG_DRIVER_KINDS, .flags = ZE_ONLY_NPUS};
    if (list(count, NULL, &kinds) != ZE_OK || !*count)
        return false;
    *count = (uint32_t)min_size(*count, MOST_DRIVERS);
    return list(count, drivers, &kinds) == ZE_OK;
}

static ze_result list_drivers(const npu_driver *d, uint32_t *count, ze_driver **drivers) {
    if (list_drivers_anew(d, count, drivers))
        return ZE_OK;
    *count = 0;
    ze_result result = ZE(d, core.zeInit, ZE_ONLY_NPUS);
    if (result == ZE_OK)
        result = ZE(d, core.zeDriverGet, count, NULL);
    *count = (uint32_t)min_size(*count, MOST_DRIVERS);
    return result == ZE_OK && *count ? ZE(d, core.zeDriverGet, count, drivers) : result;
}

static linnet_status *no_driver(void) {
#ifdef _WIN32
    return status_new(LINNET_NOT_FOUND, "Level Zero found no NPU driver: this machine has no Intel "
                                        "NPU, or Intel's NPU driver is not installed");
#else
    return explain_absence("/dev/accel");
#endif
}

static linnet_status *find_driver(npu_driver *d) {
    static const uint8_t intel_npu[] = {0x01, 0x7d, 0xe9, 0x31, 0x6b, 0x4d, 0x4f, 0xd4,
                                        0xaa, 0x9b, 0x5b, 0xed, 0x77, 0xfc, 0x8e, 0x89};
    ze_driver *drivers[MOST_DRIVERS] = {0};
    uint32_t count = 0, api = 0;
    ze_result result = list_drivers(d, &count, drivers);
    if (result != ZE_UNINITIALIZED)
        TRY(driver_status(result, "starting Level Zero"));
    for (uint32_t i = 0; result == ZE_OK && i < count && !d->handle; i++) {
        ze_driver_facts facts = {ZE_TAG_DRIVER};
        if (ZE(d, core.zeDriverGetProperties, drivers[i], &facts) != ZE_OK ||
            memcmp(facts.uuid, intel_npu, sizeof intel_npu) != 0)
            continue;
        d->handle = drivers[i];
        d->version = facts.version;
    }
    if (!d->handle)
        return no_driver();
    TRY(ASK(d, core.zeDriverGetApiVersion, d->handle, &api));
    return api >> 16 == 1
               ? NULL
               : UNSUPPORTED("the NPU driver speaks Level Zero %u, and not 1", api >> 16);
}

/* ---- Extensions ---- */

/* Drivers also list older versions, with the number after the name. */
static ze_extension newest_of(const char *prefix, const ze_extension *all, uint32_t count) {
    ze_extension newest = {0};
    for (const ze_extension *e = all; e < all + count; e++)
        if (strncmp(e->name, prefix, strlen(prefix)) == 0 && e->version >> 16 == 1 &&
            e->version > newest.version)
            newest = *e;
    newest.name[sizeof newest.name - 1] = 0;
    return newest;
}

/* Copies the first `size` bytes of the extension's table. */
static linnet_status *fetch_table(const npu_driver *d, const ze_driver_calls *broker,
                                  const ze_extension *e, uint32_t version, void *ours,
                                  size_t size) {
    void *theirs = NULL;
    ze_extension_request request = {ZE_TAG_EXTENSION, NULL, e->name, version, &theirs};
    TRY(driver_status(broker->GetExtension ? GUARDED(d, broker->GetExtension(d->handle, &request))
                                           : ZE(d, core.zeDriverGetExtensionFunctionAddress,
                                                d->handle, e->name, &theirs),
                      e->name));
    if (!theirs)
        return status_new(LINNET_DEVICE_ERROR, "the NPU driver lists %s, but lacks it", e->name);
    memcpy(ours, theirs, size);
    return NULL;
}

static linnet_status *agree_on(npu_driver *d, const ze_extension *all, uint32_t count) {
    ze_extension graph = newest_of("ZE_extension_graph", all, count),
                 driver = newest_of("ZE_extension_driver_npu", all, count),
                 context = newest_of("ZE_extension_context_npu", all, count);
    if (graph.version < OLDEST_GRAPH)
        return UNSUPPORTED("the NPU driver is too old: it has graph extension %u.%u, and 1.8 is "
                           "needed, which came with Linux driver 1.10.0",
                           graph.version >> 16, graph.version & 0xffff);
    d->graph_version = graph.version < NEWEST_GRAPH ? graph.version : NEWEST_GRAPH;
    ze_driver_calls broker = {0};
    if (driver.version)
        TRY(fetch_table(d, &broker, &driver, ZE_VERSION(1, 0), &broker, sizeof broker));
    if (context.version)
        TRY(fetch_table(d, &broker, &context, ZE_VERSION(1, 0), &d->idle, sizeof d->idle));
    return fetch_table(d, &broker, &graph, d->graph_version, &d->graph, sizeof d->graph);
}

static linnet_status *find_extensions(npu_driver *d) {
    uint32_t count = 0;
    TRY(ASK(d, core.zeDriverGetExtensionProperties, d->handle, &count, NULL));
    ze_extension *all = calloc((size_t)count + 1, sizeof *all);
    NEED(all);
    linnet_status *status = ASK(d, core.zeDriverGetExtensionProperties, d->handle, &count, all);
    if (!status)
        status = agree_on(d, all, count);
    free(all);
    return status;
}

/* ---- The device ---- */

static linnet_status *find_queue_group(npu_driver *d) {
    ze_queue_group groups[MOST_QUEUE_GROUPS];
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        groups[i] = (ze_queue_group){ZE_TAG_QUEUE_GROUP};
    uint32_t count = 0;
    TRY(ASK(d, core.zeDeviceGetCommandQueueGroupProperties, d->device, &count, NULL));
    count = (uint32_t)min_size(count, COUNT_OF(groups));
    TRY(ASK(d, core.zeDeviceGetCommandQueueGroupProperties, d->device, &count, groups));
    for (d->queue_group = 0; d->queue_group < count; d->queue_group++)
        if (groups[d->queue_group].flags & ZE_GROUP_COMPUTES)
            return NULL;
    return UNSUPPORTED("the NPU has no queue that computes");
}

static linnet_status *find_device(npu_driver *d) {
    uint32_t count = 1;
    TRY(ASK(d, core.zeDeviceGet, d->handle, &count, &d->device));
    if (!count || !d->device)
        return no_driver();
    d->facts.tag = ZE_TAG_DEVICE;
    TRY(ASK(d, core.zeDeviceGetProperties, d->device, &d->facts));
    d->facts.name[sizeof d->facts.name - 1] = 0;
    d->compiler.tag = ZE_TAG_COMPILER;
    TRY(ASK(d, graph.DeviceGetGraphProperties, d->device, &d->compiler));
    if (!(d->compiler.formats & ZE_FORMAT_IR))
        return UNSUPPORTED("the NPU driver has no compiler: install intel-driver-compiler-npu");
    if (ZE_VERSION(d->compiler.major, d->compiler.minor) < OLDEST_COMPILER)
        return UNSUPPORTED("the NPU driver's compiler is too old: it is %u.%u, and 5.9 is needed",
                           d->compiler.major, d->compiler.minor);
    return find_queue_group(d);
}

static linnet_status *open_all(npu_driver *d) {
    if (guard_objection(d->opener))
        return driver_status(ZE_OUT_OF_REACH, "starting Level Zero");
    TRY(open_loader(d));
    TRY(find_driver(d));
    TRY(find_extensions(d));
    TRY(find_device(d));
    return guard_against_exit();
}

linnet_status *driver_open(npu_driver *d) {
    *d = (npu_driver){.opener = os_process_id()};
    linnet_status *status = open_all(d);
    if (status)
        driver_close(d);
    return status;
}

void driver_close(npu_driver *d) {
    os_library_close(d->loader);
    d->loader = NULL;
}

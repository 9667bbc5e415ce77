#include "ort_abi/ep_device.h"

#include "ort_abi/value.h"
#include "platform/locks.h"

#include <stdlib.h>

void ep_library_retain(ep_library *library) {
    if (library)
        ref_retain(&library->references);
}

void ep_library_release(ep_library *library) {
    /* Another thread may unload it as soon as the reference is gone. */
    void (*unload_unused)(void) = library ? library->unload_unused : NULL;
    if (library && ref_release(&library->references))
        unload_unused();
}

/* One for all libraries, since two that were loaded from one file share their state. */
static os_mutex call_lock;
static _Thread_local unsigned call_depth;

bool ep_library_lock(const ep_library *library) {
    bool is_exclusive = library->is_exclusive;
    if (is_exclusive && !call_depth++)
        os_mutex_lock(&call_lock);
    return is_exclusive;
}

void ep_library_unlock(bool is_locked) {
    if (is_locked && !--call_depth)
        os_mutex_unlock(&call_lock);
}

OrtStatus *ep_device_list_add(ep_device_list *list, const OrtEpDevice *d) {
    const OrtEpDevice **longer = realloc(list->at, (list->count + 1) * sizeof(OrtEpDevice *));
    ORT_NEED(longer);
    list->at = longer;
    list->at[list->count++] = d;
    ep_library_retain(d->library);
    return NULL;
}

void ep_device_list_free(ep_device_list *list) {
    for (size_t i = 0; i < list->count; i++)
        ep_library_release(list->at[i]->library);
    free(list->at);
    *list = (ep_device_list){0};
}

static OrtStatus *describe(OrtEpDevice *d, const OrtKeyValuePairs *metadata,
                           const OrtKeyValuePairs *options) {
    OrtEpFactory *f = d->factory;
    if (key_values_get(metadata, "version"))
        return BAD_ARGUMENT("the metadata 'version' comes from the factory's GetVersion");
    const char *version =
        has_version(f->ort_version_supported, 23) && f->GetVersion ? f->GetVersion(f) : NULL;
    ORT_NEED(key_values_merge(&d->metadata, metadata) && key_values_merge(&d->options, options) &&
             (!version || key_values_set(&d->metadata, "version", version)));
    d->name = f->GetName(f);
    d->vendor = f->GetVendor(f);
    return d->name && d->vendor ? NULL : BAD_ARGUMENT("the factory has no name or no vendor");
}

OrtStatus *ort_CreateEpDevice(OrtEpFactory *factory, const OrtHardwareDevice *hardware,
                              const OrtKeyValuePairs *metadata, const OrtKeyValuePairs *options,
                              OrtEpDevice **out) {
    GIVEN(factory && hardware && out);
    OrtEpDevice *d = calloc(1, sizeof *d);
    ORT_NEED(d);
    d->factory = factory;
    d->hardware = hardware;
    OrtStatus *status = describe(d, metadata, options);
    if (status)
        ort_ReleaseEpDevice(d);
    else
        *out = d;
    return status;
}

void ort_ReleaseEpDevice(OrtEpDevice *d) {
    if (!d)
        return;
    if (d->transfer)
        d->transfer->Release(d->transfer);
    if (d->allocator)
        d->factory->ReleaseAllocator(d->factory, d->allocator);
    key_values_free(&d->metadata);
    key_values_free(&d->options);
    free(d);
}

OrtStatus *ort_EpDevice_AddAllocatorInfo(OrtEpDevice *d, const OrtMemoryInfo *info) {
    GIVEN(d && info);
    if (info->allocator_type == OrtReadOnlyAllocator)
        d->weight_memory = *info;
    else
        d->memories[info->memory_type == OrtDeviceMemoryType_HOST_ACCESSIBLE] = *info;
    return NULL;
}

const OrtMemoryInfo *device_memory(const OrtEpDevice *d, OrtDeviceMemoryType type) {
    const OrtMemoryInfo *info = &d->memories[type == OrtDeviceMemoryType_HOST_ACCESSIBLE];
    return *info->name ? info : NULL;
}

bool is_virtual(const OrtEpDevice *d) {
    return key_values_is_on(&d->hardware->metadata, "is_virtual") ||
           key_values_is_on(&d->metadata, "is_virtual");
}

bool is_discrete(const OrtEpDevice *d) {
    return key_values_is_on(&d->hardware->metadata, "Discrete");
}

OrtStatus *device_domains(const OrtEpDevice *d, region *memory, OrtCustomOpDomain ***domains,
                          size_t *count) {
    OrtEpFactory *f = d->factory;
    *count = 0;
    if (f && has_version(f->ort_version_supported, 24) && f->GetNumCustomOpDomains &&
        f->GetCustomOpDomains)
        ORT_TRY(f->GetNumCustomOpDomains(f, count));
    ORT_NEED(*domains = REGION_NEW(memory, OrtCustomOpDomain *, *count));
    return *count ? f->GetCustomOpDomains(f, *domains, *count) : NULL;
}

const char *ort_EpDevice_EpName(const OrtEpDevice *d) {
    return d->name;
}
const char *ort_EpDevice_EpVendor(const OrtEpDevice *d) {
    return d->vendor;
}
const OrtKeyValuePairs *ort_EpDevice_EpMetadata(const OrtEpDevice *d) {
    return &d->metadata;
}
const OrtKeyValuePairs *ort_EpDevice_EpOptions(const OrtEpDevice *d) {
    return &d->options;
}
const OrtHardwareDevice *ort_EpDevice_Device(const OrtEpDevice *d) {
    return d->hardware;
}
const OrtMemoryInfo *ort_EpDevice_MemoryInfo(const OrtEpDevice *d, OrtDeviceMemoryType type) {
    return device_memory(d, type);
}

OrtStatus *ort_GetModelCompatibilityForEpDevices(const OrtEpDevice *const *devices, size_t count,
                                                 const char *info,
                                                 OrtCompiledModelCompatibility *out) {
    GIVEN(devices && info && out);
    const OrtHardwareDevice *hardware[MOST_DEVICES];
    for (size_t i = 0; i < max_size(count, 1); i++) {
        if (!count || count > MOST_DEVICES || !devices[i] ||
            devices[i]->factory != devices[0]->factory)
            return BAD_ARGUMENT("expected 1 to %d devices of one execution provider", MOST_DEVICES);
        hardware[i] = devices[i]->hardware;
    }
    OrtEpFactory *f = devices[0]->factory;
    *out = OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
    return f && has_version(f->ort_version_supported, 23) &&
                   f->ValidateCompiledModelCompatibilityInfo
               ? f->ValidateCompiledModelCompatibilityInfo(f, hardware, count, info, out)
               : NULL;
}

/* ---- An OrtMemoryDevice is an OrtMemoryInfo under another name ---- */

static const OrtMemoryInfo *as_info(const OrtMemoryDevice *d) {
    return (const OrtMemoryInfo *)d;
}

const OrtMemoryDevice *ort_MemoryInfo_GetMemoryDevice(const OrtMemoryInfo *info) {
    return (const OrtMemoryDevice *)info;
}
const OrtMemoryDevice *ort_Value_GetMemoryDevice(const OrtValue *value) {
    return value ? ort_MemoryInfo_GetMemoryDevice(&value->memory) : NULL;
}
bool ort_MemoryDevice_AreEqual(const OrtMemoryDevice *a, const OrtMemoryDevice *b) {
    return a && b && same_memory(as_info(a), as_info(b));
}
OrtMemoryInfoDeviceType ort_MemoryDevice_GetDeviceType(const OrtMemoryDevice *d) {
    return as_info(d)->device_type;
}
OrtDeviceMemoryType ort_MemoryDevice_GetMemoryType(const OrtMemoryDevice *d) {
    return as_info(d)->memory_type;
}
uint32_t ort_MemoryDevice_GetVendorId(const OrtMemoryDevice *d) {
    return as_info(d)->vendor;
}
uint32_t ort_MemoryDevice_GetDeviceId(const OrtMemoryDevice *d) {
    return (uint32_t)as_info(d)->device_id;
}

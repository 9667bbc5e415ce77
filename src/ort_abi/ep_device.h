/* The machine's hardware, and the devices that execution providers offer on it. None of these
 * changes once its plugin is loaded, so any thread may read them. */
#ifndef LINNET_ORT_ABI_EP_DEVICE_H
#define LINNET_ORT_ABI_EP_DEVICE_H

#include "base/region.h"
#include "ort_abi/ep_api.h"
#include "ort_abi/key_values.h"
#include "ort_abi/memory.h"

#include <linnet/provider.h>

enum { MOST_FACTORIES = 4 /* of one library */, MOST_DEVICES = 8 /* of one factory */ };

struct OrtHardwareDevice {
    OrtHardwareDeviceType type;
    uint32_t vendor_id, device_id;
    char vendor[64];
    OrtKeyValuePairs metadata;
};

/* This machine's: NPUs, GPUs, then the CPU. They last as long as the process. */
const OrtHardwareDevice *const *hardware_list(size_t *count);
/* Whether it only drives a screen, so that whatever computes behind it is software. */
bool is_display_only(const OrtHardwareDevice *d);

/* A loaded plugin, which owns its devices. The plugin host embeds this in a struct of its own. */
typedef struct ep_library {
    linnet_provider provider; /* first, so that the two convert; destroying it drops a reference */
    ref_count references;
    atomic_bool is_exclusive;    /* it has kernels, and has said that they cannot run at once */
    void (*unload_unused)(void); /* called after the last reference has gone */
    OrtEpDevice *devices[MOST_FACTORIES * MOST_DEVICES];
    size_t device_count;
} ep_library;

/* These accept null. */
void ep_library_retain(ep_library *library);
void ep_library_release(ep_library *library);
/* Surround any use of an exclusive library's memory, since that shares the queue of its kernels.
 * They nest. The second takes what the first gave. */
bool ep_library_lock(const ep_library *library);
void ep_library_unlock(bool is_locked);

struct OrtEpDevice {
    const OrtHardwareDevice *hardware;
    const char *name, *vendor;
    OrtKeyValuePairs metadata, options;
    OrtEpFactory *factory; /* this and the next are null for a device of the engine's own */
    ep_library *library;
    char engine_name[96];
    OrtMemoryInfo memories[2];   /* device memory, and host-accessible; an empty name means none */
    OrtMemoryInfo weight_memory; /* device memory that is written once; it too may be none */
    OrtAllocator *allocator;     /* with `transfer`, if it computes in its own memory */
    OrtDataTransferImpl *transfer;
};

/* Null if it has none. */
const OrtMemoryInfo *device_memory(const OrtEpDevice *d, OrtDeviceMemoryType type);
bool is_virtual(const OrtEpDevice *d);
bool is_discrete(const OrtEpDevice *d);

/* Gives the factory's custom operator domains, which last as long as it does. */
OrtStatus *device_domains(const OrtEpDevice *d, region *memory, OrtCustomOpDomain ***domains,
                          size_t *count);

/* Each entry retains its device's library. Start from {0}. */
typedef struct {
    const OrtEpDevice **at;
    size_t count;
} ep_device_list;

OrtStatus *ep_device_list_add(ep_device_list *list, const OrtEpDevice *d);
void ep_device_list_free(ep_device_list *list);

/* For a plugin's `ort_version_supported`. QNN up to 2.3 says 0, and has the fields of 23. */
static inline bool has_version(uint32_t said, uint32_t needed) {
    return (said ? said : 23) >= needed;
}

#endif

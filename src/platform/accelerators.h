/* The GPUs and NPUs that the system knows, whether or not a driver for them can be loaded. */
#ifndef LINNET_PLATFORM_ACCELERATORS_H
#define LINNET_PLATFORM_ACCELERATORS_H

#include <stddef.h>
#include <stdint.h>

typedef enum { OS_GPU, OS_NPU } os_accelerator_kind;

/* What the system does not tell is 0 or empty. */
typedef struct {
    uint32_t vendor_id, device_id; /* as on the PCI bus */
    uint64_t luid, memory_bytes;
    uint32_t number; /* one more than that of its DRM card or DXGI adapter */
    char bus_id[20]; /* such as 0000:01:00.0 */
    char description[128];
} os_accelerator;

/* Fills in at most `room`, and gives their number. Any thread may call it. */
size_t os_list_accelerators(os_accelerator_kind kind, os_accelerator *found, size_t room);

#endif

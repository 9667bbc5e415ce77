/* The GPUs and NPUs that the system knows, whether or not a driver for them can be loaded. */
#ifndef LINNET_PLATFORM_ACCELERATORS_H
#define LINNET_PLATFORM_ACCELERATORS_H

#include <stddef.h>
#include <stdint.h>

typedef enum { OS_GPU, OS_NPU } os_accelerator_kind;

/* As on the PCI bus. */
typedef struct {
    uint32_t vendor_id, device_id;
} os_accelerator;

/* Fills in at most `room`, and gives their number. Any thread may call it. */
size_t os_list_accelerators(os_accelerator_kind kind, os_accelerator *found, size_t room);

#endif

/* The machine's hardware, as plugins are shown it. */
#include "ort_abi/ep_device.h"
#include "platform/accelerators.h"
#include "platform/locks.h"
#include "platform/processor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HARDWARE = 32 };

static const struct {
    uint32_t id;
    const char *name;
} VENDORS[] = {{0x8086, "Intel"},
               {0x1022, "AMD"},
               {0x1002, "AMD"},
               {VENDOR_NVIDIA, "NVIDIA"},
               {0x5143, "Qualcomm"}};

static OrtHardwareDevice found[MOST_HARDWARE];
static const OrtHardwareDevice *listed[MOST_HARDWARE];
static size_t found_count;

static OrtHardwareDevice *add(OrtHardwareDeviceType type, uint32_t vendor_id, uint32_t device_id) {
    OrtHardwareDevice *d = &found[found_count];
    *d = (OrtHardwareDevice){type, vendor_id, device_id};
    for (size_t i = 0; i < COUNT_OF(VENDORS); i++)
        if (VENDORS[i].id == vendor_id)
            snprintf(d->vendor, sizeof d->vendor, "%s", VENDORS[i].name);
    listed[found_count++] = d;
    return d;
}

static void note_number(OrtHardwareDevice *d, const char *key, uint64_t number, const char *unit) {
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64 "%s", number, unit);
    key_values_set(&d->metadata, key, text);
}

/* Plugins match their driver's devices to these by ONNX Runtime's keys. */
static void describe(OrtHardwareDevice *d, const os_accelerator *a) {
    /* Integrated GPUs reserve less than this for themselves. */
    const uint64_t least_discrete = (uint64_t)3 << 30;
    if (a->vendor_id == VENDOR_NVIDIA || a->memory_bytes >= least_discrete)
        key_values_set(&d->metadata, "Discrete", "1");
    if (*a->bus_id)
        key_values_set(&d->metadata, "pci_bus_id", a->bus_id);
    if (a->number)
        note_number(d, a->luid ? "DxgiAdapterNumber" : "card_idx", a->number - 1, "");
    if (!a->luid)
        return;
    key_values_set(&d->metadata, "Description", a->description);
    note_number(d, "LUID", a->luid, "");
    note_number(d, "DxgiVideoMemory", a->memory_bytes >> 20, " MB");
}

/* Leaves room for the CPU. */
static void add_all(OrtHardwareDeviceType type, os_accelerator_kind kind) {
    os_accelerator all[MOST_HARDWARE];
    size_t count = os_list_accelerators(kind, all, MOST_HARDWARE - 1 - found_count);
    for (size_t i = 0; i < count; i++)
        describe(add(type, all[i].vendor_id, all[i].device_id), &all[i]);
}

static void discover(void) {
    add_all(OrtHardwareDeviceType_NPU, OS_NPU);
    add_all(OrtHardwareDeviceType_GPU, OS_GPU);
    processor_name cpu = processor_identify();
    size_t at = 0;
    while (at < COUNT_OF(VENDORS) && strcmp(VENDORS[at].name, cpu.vendor) != 0)
        at++;
    add(OrtHardwareDeviceType_CPU, at < COUNT_OF(VENDORS) ? VENDORS[at].id : 0, 0);
}

const OrtHardwareDevice *const *hardware_list(size_t *count) {
    static os_once once;
    os_call_once(&once, discover);
    *count = found_count;
    return listed;
}

bool is_display_only(const OrtHardwareDevice *d) {
    /* Servers' ASPEED and Matrox, and the screens of virtual machines. */
    static const uint32_t DISPLAYS[] = {0x1a03, 0x102b, 0x1013, 0x1234, 0x1b36,
                                        0x15ad, 0x80ee, 0x1414, 0x1d0f, 0x1af4};
    for (size_t i = 0; d->type == OrtHardwareDeviceType_GPU && i < COUNT_OF(DISPLAYS); i++)
        if (d->vendor_id == DISPLAYS[i])
            return true;
    return false;
}

OrtStatus *ort_GetNumHardwareDevices(const OrtEnv *env, size_t *out) {
    GIVEN(env && out);
    hardware_list(out);
    return NULL;
}

OrtStatus *ort_GetHardwareDevices(const OrtEnv *env, const OrtHardwareDevice **out, size_t room) {
    GIVEN(env && out);
    size_t count;
    const OrtHardwareDevice *const *list = hardware_list(&count);
    if (room < count)
        return BAD_ARGUMENT("there are %zu devices, and room for %zu", count, room);
    memcpy(out, list, count * sizeof(OrtHardwareDevice *));
    return NULL;
}

OrtStatus *ort_CreateHardwareDevice(OrtHardwareDeviceType type, uint32_t vendor_id,
                                    uint32_t device_id, const char *vendor,
                                    const OrtKeyValuePairs *metadata, OrtHardwareDevice **out) {
    GIVEN(vendor && out);
    OrtHardwareDevice *d = malloc(sizeof *d);
    ORT_NEED(d);
    *d = (OrtHardwareDevice){type, vendor_id, device_id};
    snprintf(d->vendor, sizeof d->vendor, "%s", vendor);
    if (!key_values_merge(&d->metadata, metadata)) {
        ort_ReleaseHardwareDevice(d);
        return no_memory();
    }
    *out = d;
    return NULL;
}

void ort_ReleaseHardwareDevice(OrtHardwareDevice *d) {
    if (d)
        key_values_free(&d->metadata);
    free(d);
}

OrtHardwareDeviceType ort_HardwareDevice_Type(const OrtHardwareDevice *d) {
    return d->type;
}
uint32_t ort_HardwareDevice_VendorId(const OrtHardwareDevice *d) {
    return d->vendor_id;
}
const char *ort_HardwareDevice_Vendor(const OrtHardwareDevice *d) {
    return d->vendor;
}
uint32_t ort_HardwareDevice_DeviceId(const OrtHardwareDevice *d) {
    return d->device_id;
}
const OrtKeyValuePairs *ort_HardwareDevice_Metadata(const OrtHardwareDevice *d) {
    return &d->metadata;
}

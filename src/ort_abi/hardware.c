/* The machine's hardware, as plugins are shown it. */
#include "platform/locks.h"
#include "platform/processor.h"
#include "plugin/library.h"

#include <glob.h>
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

static uint32_t read_number(const char *folder, const char *name) {
    char path[256], text[16] = "";
    snprintf(path, sizeof path, "%s/device/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    bool read = fgets(text, sizeof text, file);
    fclose(file);
    return read ? (uint32_t)strtoul(text, NULL, 16) : 0;
}

static void add_all(OrtHardwareDeviceType type, const char *pattern) {
    glob_t folders;
    if (glob(pattern, 0, NULL, &folders) != 0)
        return;
    for (size_t i = 0; i < folders.gl_pathc && found_count + 1 < MOST_HARDWARE; i++) {
        uint32_t vendor = read_number(folders.gl_pathv[i], "vendor");
        OrtHardwareDevice *d =
            vendor ? add(type, vendor, read_number(folders.gl_pathv[i], "device")) : NULL;
        if (d && vendor == VENDOR_NVIDIA)
            key_values_set(&d->metadata, "Discrete", "1");
    }
    globfree(&folders);
}

static void discover(void) {
    add_all(OrtHardwareDeviceType_NPU, "/sys/class/accel/accel[0-9]");
    add_all(OrtHardwareDeviceType_GPU, "/sys/class/drm/card[0-9]");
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

#include "platform/accelerators.h"

#include "platform/folders.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The rest of the first line that starts with `prefix`, or "". */
static void read_field(const char *folder, const char *name, const char *prefix, char *out,
                       size_t room) {
    char path[256], line[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    *out = '\0';
    while (file && !*out && fgets(line, sizeof line, file)) {
        if (strncmp(line, prefix, strlen(prefix)) != 0)
            continue;
        const char *rest = line + strlen(prefix);
        snprintf(out, room, "%.*s", (int)strcspn(rest, "\n"), rest);
    }
    if (file)
        fclose(file);
}

static uint32_t read_id(const char *folder, const char *name) {
    char text[16];
    read_field(folder, name, "", text, sizeof text);
    return (uint32_t)strtoul(text, NULL, 16);
}

static os_accelerator identify(const char *folder) {
    os_accelerator a = {read_id(folder, "vendor"), read_id(folder, "device")};
    read_field(folder, "uevent", "PCI_SLOT_NAME=", a.bus_id, sizeof a.bus_id);
    return a;
}

/* A container, or NVIDIA's driver without its DRM module, shows GPUs only on the bus. */
static size_t add_from_bus(os_accelerator *found, size_t count, size_t room) {
    enum { VGA_CONTROLLER = 0x0300, CONTROLLER_3D = 0x0302 };
    os_names folders = os_glob("/sys/bus/pci/devices", "*");
    for (size_t i = 0; i < folders.count && count < room; i++) {
        uint32_t class = read_id(folders.at[i], "class") >> 8;
        if (class != VGA_CONTROLLER && class != CONTROLLER_3D)
            continue;
        found[count] = identify(folders.at[i]);
        size_t same = 0;
        while (strcmp(found[same].bus_id, found[count].bus_id) != 0)
            same++;
        count += same == count;
    }
    os_free_names(&folders);
    return count;
}

size_t os_list_accelerators(os_accelerator_kind kind, os_accelerator *found, size_t room) {
    static const char CARD[] = "/sys/class/drm/card";
    os_names folders =
        os_glob("/sys/class", kind == OS_NPU ? "accel/accel*/device" : "drm/card*/device");
    size_t count = 0;
    for (size_t i = 0; i < folders.count && count < room; i++) {
        found[count] = identify(folders.at[i]);
        if (kind == OS_GPU)
            found[count].number = 1 + (uint32_t)strtoul(folders.at[i] + strlen(CARD), NULL, 10);
        count += found[count].vendor_id != 0;
    }
    os_free_names(&folders);
    return kind == OS_GPU ? add_from_bus(found, count, room) : count;
}

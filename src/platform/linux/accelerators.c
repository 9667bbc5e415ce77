#include "platform/accelerators.h"

#include "platform/folders.h"

#include <stdio.h>
#include <stdlib.h>

static uint32_t read_id(const char *folder, const char *name) {
    char path[256], text[16] = "";
    snprintf(path, sizeof path, "%s/device/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    bool has_text = fgets(text, sizeof text, file);
    fclose(file);
    return has_text ? (uint32_t)strtoul(text, NULL, 16) : 0;
}

size_t os_list_accelerators(os_accelerator_kind kind, os_accelerator *found, size_t room) {
    os_names folders = os_glob("/sys/class", kind == OS_NPU ? "accel/accel*" : "drm/card*");
    size_t count = 0;
    for (size_t i = 0; i < folders.count && count < room; i++) {
        uint32_t vendor = read_id(folders.at[i], "vendor");
        if (vendor)
            found[count++] = (os_accelerator){vendor, read_id(folders.at[i], "device")};
    }
    os_free_names(&folders);
    return count;
}

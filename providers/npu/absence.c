#include "absence.h"

#include "base/text.h"
#include "platform/files.h"
#include "platform/folders.h"

linnet_status *explain_absence(const char *folder) {
    strbuf forbidden = {0};
    bool usable = false;
    os_names nodes;
    os_list_folder(folder, "accel*", &nodes);
    for (size_t i = 0; i < nodes.count; i++) {
        strbuf path = {0};
        strbuf_printf(&path, "%s/%s", folder, nodes.at[i]);
        if (os_path_is_usable(path.text))
            usable = true;
        else if (!forbidden.length)
            forbidden = path;
    }
    os_free_names(&nodes);
    if (usable)
        return status_new(LINNET_NOT_FOUND,
                          "Level Zero found no NPU driver: install Intel's (libze_intel_npu.so.1), "
                          "and a loader of version 1.17.17 or later, as older ones miss it");
    if (forbidden.length)
        return status_new(LINNET_NOT_FOUND,
                          "no permission to use %s: join the group that owns it, usually 'render', "
                          "and log in again",
                          forbidden.text);
    return status_new(LINNET_NOT_FOUND,
                      "Level Zero found no NPU driver, and %s has no device: this machine has no "
                      "Intel NPU, or the kernel's intel_vpu module is not loaded",
                      folder);
}

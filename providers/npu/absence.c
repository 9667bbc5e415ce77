#include "absence.h"

#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

linnet_status *explain_absence(const char *folder) {
    strbuf forbidden = {0};
    bool usable = false;
    DIR *nodes = opendir(folder);
    for (const struct dirent *node; nodes && (node = readdir(nodes));) {
        if (strncmp(node->d_name, "accel", strlen("accel")) != 0)
            continue;
        if (faccessat(dirfd(nodes), node->d_name, R_OK | W_OK, AT_EACCESS) == 0)
            usable = true;
        else if (!forbidden.length)
            strbuf_printf(&forbidden, "%s/%s", folder, node->d_name);
    }
    if (nodes)
        closedir(nodes);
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

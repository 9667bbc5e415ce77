/* The driver tells only the version of its compiler's interface, which many releases share. But the
 * compiler is a library in this process, so its loaded image can be asked, whatever is on disk. */
#include "identity.h"

#include "platform/files.h"
#include "platform/libraries.h"
#include "platform/process.h"

#include <string.h>

typedef struct {
    digest key;
    uintptr_t in_driver;
} search;

/* Such as libnpu_driver_compiler.so, or libvpux_driver_compiler.so before it. */
static bool is_compiler(const char *path) {
    const char *name = os_file_name(path);
    return strstr(name, "compiler") && (strstr(name, "npu") || strstr(name, "vpu"));
}

static void add_bytes(void *key, const void *bytes, size_t size) {
    *(digest *)key = digest_add(*(digest *)key, bytes, size);
}

static void add_if_relevant(void *context, const os_image *image) {
    search *s = context;
    if (is_compiler(os_image_path(image)) || os_image_holds(image, s->in_driver))
        os_image_identify(image, add_bytes, &s->key);
}

digest add_compiler_identity(digest key, const npu_driver *d) {
    /* The driver adds these to every compile. */
    const char *flags = os_variable("ZE_INTEL_NPU_COMPILER_EXTRA_BUILD_FLAGS");
    search s = {digest_add(key, flags ? flags : "", flags ? strlen(flags) : 0),
                (uintptr_t)d->graph.GraphCreate2};
    os_each_image(add_if_relevant, &s);
    return s.key;
}

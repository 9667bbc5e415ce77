/* OrtApi. Every version gets the same table, since ONNX Runtime has only ever appended to it. */
#include "ort_abi/api.h"

#include "platform/libraries.h"

#include <stdio.h>

/* Bindings read the second number as the API version, so this cannot be Linnet's own. */
static const char VERSION[] = "1.32.0";

OrtStatus *unknown_slot(void) {
    return fail(ORT_NOT_IMPLEMENTED, "Linnet offers no function that was added after API 29");
}

static const struct {
    OrtApi api;
    spare_slot *spare[SPARE_SLOT_COUNT];
} table = {{
#define SLOT(name, type, parameters) ort_##name,
#include "ort_abi/slots.def"
#undef SLOT
           },
           SPARE_SLOTS};

const OrtApi *api_table(void) {
    return &table.api;
}

static const OrtApi *get_api(uint32_t version) {
    if (version >= 1 && version <= ORT_API_VERSION)
        return &table.api;
    /* GetApi cannot return a status, and most callers crash on null without saying why. */
    fprintf(stderr, "API version %u was asked for, but Linnet's libonnxruntime has 1 to %d.\n",
            version, ORT_API_VERSION);
    return NULL;
}

static const char *get_version(void) {
    return VERSION;
}

const OrtApiBase *api_base(void) {
    static const OrtApiBase base = {get_api, get_version};
    os_keep_own_library();
    return &base;
}

const char *ort_GetBuildInfoString(void) {
    return "ORT Build Info: Linnet " LINNET_VERSION ", in place of ONNX Runtime";
}

#include "ort_abi/ep_api.h"

#define SLOT(name, type, parameters) ort_##name,

const OrtEpApi *ort_GetEpApi(void) {
    static const struct {
        OrtEpApi api;
        spare_slot *spare[SPARE_SLOT_COUNT];
    } table = {{
#include "ort_abi/ep_slots.def"
               },
               SPARE_SLOTS};
    return &table.api;
}

const OrtModelEditorApi *ort_GetModelEditorApi(void) {
    static const struct {
        OrtModelEditorApi api;
        spare_slot *spare[SPARE_SLOT_COUNT];
    } table = {{
#include "ort_abi/editor_slots.def"
               },
               SPARE_SLOTS};
    return &table.api;
}

const OrtCompileApi *ort_GetCompileApi(void) {
    static const struct {
        OrtCompileApi api;
        spare_slot *spare[SPARE_SLOT_COUNT];
    } table = {{
#include "ort_abi/compile_slots.def"
               },
               SPARE_SLOTS};
    return &table.api;
}

const OrtInteropApi *ort_GetInteropApi(void) {
    static const struct {
        OrtInteropApi api;
        spare_slot *spare[SPARE_SLOT_COUNT];
    } table = {{
#include "ort_abi/interop_slots.def"
               },
               SPARE_SLOTS};
    return &table.api;
}

#include "ort_abi/memory.h"

#include <stdlib.h>
#include <string.h>

const OrtMemoryInfo CPU_MEMORY = {.name = "Cpu"};

OrtMemoryInfo cuda_memory(linnet_memory_kind kind, int device_id) {
    if (kind == LINNET_PINNED_MEMORY)
        return (OrtMemoryInfo){OrtMemoryInfoDeviceType_GPU,
                               OrtDeviceMemoryType_HOST_ACCESSIBLE,
                               VENDOR_NVIDIA,
                               device_id,
                               .use = OrtMemTypeCPUOutput,
                               .name = "CudaPinned"};
    return (OrtMemoryInfo){OrtMemoryInfoDeviceType_GPU, .vendor = VENDOR_NVIDIA, device_id,
                           .name = "Cuda"};
}

linnet_memory_kind memory_kind(const OrtMemoryInfo *info) {
    if (info->device_type == OrtMemoryInfoDeviceType_CPU)
        return LINNET_HOST_MEMORY;
    return info->memory_type == OrtDeviceMemoryType_HOST_ACCESSIBLE ? LINNET_PINNED_MEMORY
                                                                    : LINNET_DEVICE_MEMORY;
}

bool same_memory(const OrtMemoryInfo *a, const OrtMemoryInfo *b) {
    return a->device_type == b->device_type && a->memory_type == b->memory_type &&
           a->vendor == b->vendor && a->device_id == b->device_id;
}

enum { AMD = 0x1002, INTEL = 0x8086, MICROSOFT = 0x1414, QUALCOMM = 0x5143 };

#define GPU OrtMemoryInfoDeviceType_GPU
#define SHARED OrtDeviceMemoryType_HOST_ACCESSIBLE

/* The names that CreateMemoryInfo knows. */
static const OrtMemoryInfo NAMED[] = {
    {.name = "Cpu"},
    {.alignment = 4096, .name = "CpuAligned4K"},
    {GPU, .vendor = VENDOR_NVIDIA, .name = "Cuda"},
    {GPU, SHARED, VENDOR_NVIDIA, .name = "CudaPinned"},
    {GPU, .vendor = AMD, .name = "Hip"},
    {GPU, SHARED, AMD, .name = "HipPinned"},
    {GPU, .vendor = MICROSOFT, .name = "DML"},
    {GPU, .vendor = INTEL, .name = "OpenVINO_GPU"},
    {OrtMemoryInfoDeviceType_NPU, .vendor = INTEL, .name = "OpenVINO_RT_NPU"},
    {OrtMemoryInfoDeviceType_CPU, SHARED, QUALCOMM, .name = "QnnHtpShared"},
    {GPU, .name = "WebGPU_Buf"},
    {GPU, .name = "WebNN_Ten"},
};

/* Two names were shortened, and their first forms are still taken. */
static const char *current_name(const char *name) {
    if (strcmp(name, "WebGPU_Buffer") == 0)
        return "WebGPU_Buf";
    return strcmp(name, "WebNN_Tensor") == 0 ? "WebNN_Ten" : name;
}

static OrtStatus *give_info(OrtMemoryInfo info, OrtMemoryInfo **out) {
    ORT_NEED(*out = malloc(sizeof info));
    **out = info;
    return NULL;
}

OrtStatus *ort_CreateMemoryInfo(const char *name, OrtAllocatorType type, int id, OrtMemType use,
                                OrtMemoryInfo **out) {
    GIVEN(name && out);
    for (size_t i = 0; i < COUNT_OF(NAMED); i++) {
        if (strcmp(NAMED[i].name, current_name(name)) != 0)
            continue;
        OrtMemoryInfo info = NAMED[i];
        info.allocator_type = type;
        info.device_id = i ? id : 0;
        info.use = use;
        return give_info(info, out);
    }
    return BAD_ARGUMENT("there is no memory named '%s'; CreateMemoryInfo_V2 takes any name", name);
}

OrtStatus *ort_CreateCpuMemoryInfo(OrtAllocatorType type, OrtMemType use, OrtMemoryInfo **out) {
    return ort_CreateMemoryInfo(CPU_MEMORY.name, type, 0, use, out);
}

OrtStatus *ort_CreateMemoryInfo_V2(const char *name, OrtMemoryInfoDeviceType device_type,
                                   uint32_t vendor, int32_t id, OrtDeviceMemoryType memory_type,
                                   size_t alignment, OrtAllocatorType type, OrtMemoryInfo **out) {
    GIVEN(name && out);
    OrtMemoryInfo info = {device_type, memory_type, vendor, id, (uint32_t)alignment, type};
    if ((unsigned)device_type > OrtMemoryInfoDeviceType_NPU || alignment > UINT32_MAX)
        return BAD_ARGUMENT("the device type or the alignment of memory '%s' is not valid", name);
    if (strlen(name) >= sizeof info.name)
        return BAD_ARGUMENT("a memory's name must be shorter than %zu bytes", sizeof info.name);
    memcpy(info.name, name, strlen(name) + 1);
    return give_info(info, out);
}

void ort_ReleaseMemoryInfo(OrtMemoryInfo *info) {
    free(info);
}

OrtStatus *ort_CompareMemoryInfo(const OrtMemoryInfo *a, const OrtMemoryInfo *b, int *out) {
    GIVEN(a && b && out);
    bool equal = same_memory(a, b) && a->alignment == b->alignment && a->use == b->use &&
                 a->allocator_type == b->allocator_type && strcmp(a->name, b->name) == 0;
    *out = equal ? 0 : -1;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetName(const OrtMemoryInfo *info, const char **out) {
    GIVEN(info && out);
    *out = info->name;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetId(const OrtMemoryInfo *info, int *out) {
    GIVEN(info && out);
    *out = info->device_id;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetMemType(const OrtMemoryInfo *info, OrtMemType *out) {
    GIVEN(info && out);
    *out = info->use;
    return NULL;
}

OrtStatus *ort_MemoryInfoGetType(const OrtMemoryInfo *info, OrtAllocatorType *out) {
    GIVEN(info && out);
    *out = info->allocator_type;
    return NULL;
}

void ort_MemoryInfoGetDeviceType(const OrtMemoryInfo *info, OrtMemoryInfoDeviceType *out) {
    *out = info->device_type;
}

OrtDeviceMemoryType ort_MemoryInfoGetDeviceMemType(const OrtMemoryInfo *info) {
    return info->memory_type;
}

uint32_t ort_MemoryInfoGetVendorId(const OrtMemoryInfo *info) {
    return info->vendor;
}

OrtStatus *ort_CreateArenaCfg(size_t limit, int strategy, int first_chunk, int dead_bytes,
                              OrtArenaCfg **out) {
    GIVEN(out);
    (void)dead_bytes;
    ORT_NEED(*out = malloc(sizeof **out));
    **out = (OrtArenaCfg){limit == SIZE_MAX ? 0 : limit, (size_t)max_int(first_chunk, 0),
                          strategy == -1 ? LINNET_GROW_DOUBLING : (linnet_growth)strategy};
    return NULL;
}

OrtStatus *ort_CreateArenaCfgV2(const char *const *keys, const size_t *values, size_t count,
                                OrtArenaCfg **out) {
    enum { LIMIT, STRATEGY, FIRST_CHUNK };
    /* The later ones tune ONNX Runtime's own arena, and have no counterpart. */
    static const char *const KEYS[] = {"max_mem",
                                       "arena_extend_strategy",
                                       "initial_chunk_size_bytes",
                                       "max_dead_bytes_per_chunk",
                                       "initial_growth_chunk_size_bytes",
                                       "max_power_of_two_extend_bytes",
                                       "use_cuda_mempool",
                                       "cuda_mempool_release_threshold",
                                       "cuda_mempool_bytes_to_keep_on_shrink"};
    GIVEN(!count || (keys && values));
    size_t given[COUNT_OF(KEYS)] = {0};
    for (size_t i = 0; i < count; i++) {
        GIVEN(keys[i]);
        size_t at = 0;
        while (at < COUNT_OF(KEYS) && strcmp(KEYS[at], keys[i]) != 0)
            at++;
        if (at == COUNT_OF(KEYS))
            return BAD_ARGUMENT("an arena has no setting named '%s'", keys[i]);
        given[at] = values[i];
    }
    return ort_CreateArenaCfg(given[LIMIT], (int)given[STRATEGY], (int)given[FIRST_CHUNK], -1, out);
}

void ort_ReleaseArenaCfg(OrtArenaCfg *arena) {
    free(arena);
}

/* Appending the execution providers that Linnet has in itself: the CPU's and CUDA's. */
#include "base/ort_options.h"
#include "ort/plugins.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct OrtCUDAProviderOptionsV2 {
    OrtKeyValuePairs given;
};

/* Every option, with ONNX Runtime's default. Only the first six change anything here. */
static const linnet_property CUDA_OPTIONS[] = {
    {"device_id", "0"},
    {"gpu_mem_limit", "18446744073709551615"},
    {"arena_extend_strategy", "kNextPowerOfTwo"},
    {"use_tf32", "1"},
    {"user_compute_stream", "0"},
    {"enable_cuda_graph", "0"},
    {"has_user_compute_stream", "0"},
    {"cudnn_conv_algo_search", "EXHAUSTIVE"},
    {"cudnn_conv_use_max_workspace", "1"},
    {"cudnn_conv1d_pad_to_nc1d", "0"},
    {"do_copy_in_default_stream", "1"},
    {"enable_skip_layer_norm_strict_mode", "0"},
    {"fuse_conv_bias", "0"},
    {"prefer_nhwc", "0"},
    {"sdpa_kernel", "0"},
    {"tunable_op_enable", "0"},
    {"tunable_op_tuning_enable", "0"},
    {"tunable_op_max_tuning_duration_ms", "0"},
    {"use_ep_level_unified_stream", "0"},
};

static const char *usual_setting(const char *key) {
    for (size_t i = 0; i < COUNT_OF(CUDA_OPTIONS); i++)
        if (strcmp(CUDA_OPTIONS[i].key, key) == 0)
            return CUDA_OPTIONS[i].value;
    return NULL;
}

static const char *setting(const OrtKeyValuePairs *given, const char *key) {
    return key_values_get(given, key) ? key_values_get(given, key) : usual_setting(key);
}

/* Unlike Linnet, ONNX Runtime uses TF32 unless it is told not to. */
static OrtStatus *read_settings(const OrtKeyValuePairs *given, ort_cuda_options *s) {
    *s = (ort_cuda_options){.tf32 = ORT_SWITCH_ON};
    for (size_t i = 0; i < given->count; i++) {
        if (!usual_setting(given->keys[i]))
            return BAD_ARGUMENT("there is no CUDA option '%s'", given->keys[i]);
        if (!ort_cuda_read(s, given->keys[i], given->values[i]))
            return BAD_ARGUMENT("%s", s->error);
    }
    return NULL;
}

static OrtArenaCfg arena_of(const ort_cuda_options *s) {
    return (OrtArenaCfg){(size_t)s->memory_limit, 0,
                         s->grows_exactly ? LINNET_GROW_EXACTLY : LINNET_GROW_DOUBLING};
}

static OrtStatus *add_settings(OrtKeyValuePairs *to, const char *const *keys,
                               const char *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!keys || !values || !keys[i] || !values[i] || !*keys[i] || !*values[i])
            return BAD_ARGUMENT("the key or the value of option %zu is empty", i);
        ORT_NEED(key_values_set(to, keys[i], values[i]));
    }
    return NULL;
}

OrtStatus *cuda_read_arena(const char *const *keys, const char *const *values, size_t count,
                           OrtArenaCfg *out) {
    OrtKeyValuePairs given = {0};
    ort_cuda_options s = {0};
    OrtStatus *status = add_settings(&given, keys, values, count);
    if (!status)
        status = read_settings(&given, &s);
    key_values_free(&given);
    *out = arena_of(&s);
    return status;
}

/* It fails at once without the device, because that is how programs learn to use the CPU. */
static OrtStatus *append_cuda(OrtSessionOptions *options, const ort_cuda_options *s,
                              const OrtArenaCfg *arena) {
    char name[32];
    snprintf(name, sizeof name, "cuda:%d", (int)s->device_id);
    ORT_TRY(check_device(name));
    ort_cuda_translation own;
    ort_cuda_translate(s, &own);
    for (size_t i = 0; i < own.count; i++)
        ORT_NEED(key_values_set(&options->engine_options, own.items[i].key, own.items[i].value));
    options->cuda_arena = arena ? *arena : arena_of(s);
    return options_add_device(options, name);
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                          const OrtCUDAProviderOptions *given) {
    GIVEN(options && given);
    ort_cuda_options s = {
        .device_id = (uint64_t)given->device_id,
        .stream = given->has_user_compute_stream ? (uintptr_t)given->user_compute_stream : 0,
        .memory_limit = given->gpu_mem_limit == SIZE_MAX ? 0 : given->gpu_mem_limit,
        .has_stream = given->has_user_compute_stream,
        .grows_exactly = given->arena_extend_strategy == 1,
        .tf32 = ORT_SWITCH_ON};
    return append_cuda(options, &s, given->default_memory_arena_cfg);
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider_CUDA_V2(OrtSessionOptions *options,
                                                             const OrtCUDAProviderOptionsV2 *cuda) {
    GIVEN(options && cuda);
    ort_cuda_options s;
    ORT_TRY(read_settings(&cuda->given, &s));
    return append_cuda(options, &s, NULL);
}

OrtStatus *ort_CreateCUDAProviderOptions(OrtCUDAProviderOptionsV2 **out) {
    GIVEN(out);
    ORT_NEED(*out = calloc(1, sizeof **out));
    return NULL;
}

void ort_ReleaseCUDAProviderOptions(OrtCUDAProviderOptionsV2 *cuda) {
    if (cuda)
        key_values_free(&cuda->given);
    free(cuda);
}

OrtStatus *ort_UpdateCUDAProviderOptions(OrtCUDAProviderOptionsV2 *cuda, const char *const *keys,
                                         const char *const *values, size_t count) {
    GIVEN(cuda);
    OrtArenaCfg unused;
    ORT_TRY(cuda_read_arena(keys, values, count, &unused));
    return add_settings(&cuda->given, keys, values, count);
}

static OrtStatus *check_pointer_key(const char *key) {
    return strcmp(key, "user_compute_stream") == 0
               ? NULL
               : BAD_ARGUMENT(
                     "user_compute_stream is the only CUDA option that is a pointer, not '%s'",
                     key);
}

OrtStatus *ort_UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2 *cuda, const char *key,
                                                  void *value) {
    GIVEN(cuda && key);
    ORT_TRY(check_pointer_key(key));
    ORT_NEED(key_values_format(&cuda->given, key, "%" PRIuPTR, (uintptr_t)value) &&
             key_values_set(&cuda->given, "has_user_compute_stream", "1"));
    return NULL;
}

OrtStatus *ort_GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2 *cuda, const char *key,
                                            void **out) {
    GIVEN(cuda && key && out);
    ort_cuda_options s;
    ORT_TRY(check_pointer_key(key));
    ORT_TRY(read_settings(&cuda->given, &s));
    *out = (void *)(uintptr_t)s.stream;
    return NULL;
}

OrtStatus *ort_GetCUDAProviderOptionsAsString(const OrtCUDAProviderOptionsV2 *cuda,
                                              OrtAllocator *allocator, char **out) {
    GIVEN(cuda);
    region memory = {0};
    const char *text = "";
    for (size_t i = 0; text && i < COUNT_OF(CUDA_OPTIONS); i++) {
        const char *key = CUDA_OPTIONS[i].key;
        text = region_format(&memory, "%s%s%s=%s", text, i ? ";" : "", key,
                             setting(&cuda->given, key));
    }
    OrtStatus *status = text ? give_text(allocator, text, out) : no_memory();
    region_free(&memory);
    return status;
}

static OrtStatus *append_named(OrtSessionOptions *options, const char *name,
                               const OrtKeyValuePairs *given) {
    if (names_provider(name, "CPU"))
        return options_add_device(options, "cpu");
    if (names_provider(name, "CUDA"))
        return ort_SessionOptionsAppendExecutionProvider_CUDA_V2(
            options, &(OrtCUDAProviderOptionsV2){*given});
    return plugins_append(options, name, given);
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider(OrtSessionOptions *options, const char *name,
                                                     const char *const *keys,
                                                     const char *const *values, size_t count) {
    GIVEN(options && name);
    OrtKeyValuePairs given = {0};
    OrtStatus *status = add_settings(&given, keys, values, count);
    if (!status)
        status = append_named(options, name, &given);
    key_values_free(&given);
    return status;
}

/* ---- What ONNX Runtime's builds export beside the table. A program that names one must load. ----
 */

#define EXPORTED(provider)                                                                         \
    LINNET_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_##provider(OrtSessionOptions *, \
                                                                              int);                \
    OrtStatus *OrtSessionOptionsAppendExecutionProvider_##provider(OrtSessionOptions *options,     \
                                                                   int number)

EXPORTED(CPU) {
    GIVEN(options);
    options->no_cpu_arena = !number;
    return options_add_device(options, "cpu");
}

EXPORTED(CUDA) {
    return ort_SessionOptionsAppendExecutionProvider_CUDA(options,
                                                          &(OrtCUDAProviderOptions){number});
}

#define ABSENT(provider)                                                                           \
    EXPORTED(provider) {                                                                           \
        (void)options, (void)number;                                                               \
        return not_offered(__func__);                                                              \
    }

ABSENT(Tensorrt)
ABSENT(Dnnl)
ABSENT(ROCM)
ABSENT(MIGraphX)

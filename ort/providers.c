/* Appending the execution providers that Linnet has in itself: the CPU's and CUDA's. */
#include "base/ort_keys.h"
#include "ort/plugins.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct OrtCUDAProviderOptionsV2 {
    OrtKeyValuePairs given;
    OrtArenaCfg *arena; /* the caller's; may be null */
};

static const char STREAM[] = "user_compute_stream", ARENA[] = "default_memory_arena_cfg";

/* Unlike Linnet, ONNX Runtime uses TF32 unless it is told not to. */
static OrtStatus *read_settings(const OrtKeyValuePairs *given, ort_cuda_options *s) {
    *s = (ort_cuda_options){.tf32 = ORT_SWITCH_ON};
    for (size_t i = 0; i < given->count; i++) {
        if (!ort_key_is_known(ORT_KEYS_OF_CUDA, given->keys[i]))
            return BAD_ARGUMENT("there is no CUDA option '%s'", given->keys[i]);
        if (!ort_cuda_read(s, given->keys[i], given->values[i]))
            return BAD_ARGUMENT("%s", s->error);
    }
    return NULL;
}

static OrtArenaCfg arena_of(const ort_cuda_options *s) {
    return (OrtArenaCfg){(size_t)s->memory_limit, 0,
                         s->grows_exactly ? LINNET_GROW_EXACTLY : LINNET_GROW_DOUBLING,
                         (void *(*)(size_t))(uintptr_t)s->external_alloc,
                         (void (*)(void *))(uintptr_t)s->external_free};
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
    options->cuda_arena = arena && !s->external_alloc ? *arena : arena_of(s);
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
    return append_cuda(options, &s, cuda->arena);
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
    return strcmp(key, STREAM) == 0 || strcmp(key, ARENA) == 0
               ? NULL
               : BAD_ARGUMENT("the CUDA options that are pointers are %s and %s, not '%s'", STREAM,
                              ARENA, key);
}

OrtStatus *ort_UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2 *cuda, const char *key,
                                                  void *value) {
    GIVEN(cuda && key);
    ORT_TRY(check_pointer_key(key));
    if (strcmp(key, ARENA) == 0) {
        cuda->arena = value;
        return NULL;
    }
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
    *out = strcmp(key, ARENA) == 0 ? cuda->arena : (void *)(uintptr_t)s.stream;
    return NULL;
}

typedef struct {
    const OrtKeyValuePairs *given;
    region memory;
    const char *text; /* null when out of memory */
} option_lister;

/* `usual` is a key, "=" and its default. */
static void list_option(void *context, const char *usual, int length) {
    option_lister *l = context;
    const char *key = region_string(&l->memory, usual, strcspn(usual, "=")),
               *value = key ? key_values_get(l->given, key) : NULL;
    if (!key || !l->text)
        l->text = NULL;
    else if (value)
        l->text = region_format(&l->memory, "%s;%s=%s", l->text, key, value);
    else
        l->text = region_format(&l->memory, "%s;%.*s", l->text, length, usual);
}

OrtStatus *ort_GetCUDAProviderOptionsAsString(const OrtCUDAProviderOptionsV2 *cuda,
                                              OrtAllocator *allocator, char **out) {
    GIVEN(cuda);
    option_lister l = {&cuda->given, .text = ""};
    ort_each_key(ORT_KEYS_OF_CUDA, list_option, &l);
    OrtStatus *status = l.text ? give_text(allocator, l.text + 1, out) : no_memory();
    region_free(&l.memory);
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

#include "base/ort_options.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool read_number(ort_cuda_options *o, linnet_property given, uint64_t most, uint64_t *out) {
    char *end;
    errno = 0;
    *out = strtoull(given.value, &end, strncmp(given.value, "0x", 2) == 0 ? 16 : 10);
    if (isdigit((unsigned char)*given.value) && !*end && !errno && *out <= most)
        return true;
    snprintf(o->error, sizeof o->error,
             "the CUDA option %s expects a number up to %" PRIu64 ", not '%s'", given.key, most,
             given.value);
    return false;
}

static bool read_switch(ort_cuda_options *o, linnet_property given, ort_switch *out) {
    bool on = strcmp(given.value, "1") == 0 || text_same_ignoring_case(given.value, "true");
    *out = on ? ORT_SWITCH_ON : ORT_SWITCH_OFF;
    if (on || strcmp(given.value, "0") == 0 || text_same_ignoring_case(given.value, "false"))
        return true;
    snprintf(o->error, sizeof o->error, "%s is 0 or 1, not '%s'", given.key, given.value);
    return false;
}

static bool read_strategy(ort_cuda_options *o, const char *text) {
    o->grows_exactly = strcmp(text, "kSameAsRequested") == 0 || strcmp(text, "1") == 0;
    if (o->grows_exactly || strcmp(text, "kNextPowerOfTwo") == 0 || strcmp(text, "0") == 0)
        return true;
    snprintf(o->error, sizeof o->error,
             "arena_extend_strategy is kNextPowerOfTwo or kSameAsRequested, not '%s'", text);
    return false;
}

/* ONNX Runtime says that there is no limit with the largest size_t. Of two, the lower holds. */
static bool read_limit(ort_cuda_options *o, linnet_property given) {
    uint64_t limit;
    bool is_valid = read_number(o, given, SIZE_MAX, &limit);
    if (limit && limit < SIZE_MAX && limit <= INT64_MAX &&
        (!o->memory_limit || limit < o->memory_limit))
        o->memory_limit = limit;
    return is_valid;
}

bool ort_cuda_read(ort_cuda_options *o, const char *key, const char *value) {
    linnet_property given = {key, value};
    if (strcmp(key, "device_id") == 0)
        return read_number(o, given, INT_MAX, &o->device_id);
    if (strcmp(key, "gpu_mem_limit") == 0 || strcmp(key, "gpu_device_mem_limit") == 0)
        return read_limit(o, given);
    if (strcmp(key, "gpu_external_alloc") == 0)
        return read_number(o, given, UINTPTR_MAX, &o->external_alloc);
    if (strcmp(key, "gpu_external_free") == 0)
        return read_number(o, given, UINTPTR_MAX, &o->external_free);
    if (strcmp(key, "arena_extend_strategy") == 0)
        return read_strategy(o, value);
    if (strcmp(key, "use_tf32") == 0)
        return read_switch(o, given, &o->tf32);
    if (strcmp(key, "enable_cuda_graph") == 0)
        return read_switch(o, given, &o->graphs);
    if (strcmp(key, "user_compute_stream") == 0)
        return read_number(o, given, UINTPTR_MAX, &o->stream);
    if (strcmp(key, "has_user_compute_stream") == 0)
        o->has_stream = strcmp(value, "1") == 0;
    return true;
}

static void add_switch(ort_cuda_translation *out, const char *key, ort_switch value) {
    if (value != ORT_SWITCH_UNSET)
        out->items[out->count++] = (linnet_property){key, value == ORT_SWITCH_ON ? "1" : "0"};
}

void ort_cuda_translate(const ort_cuda_options *options, ort_cuda_translation *out) {
    out->count = 0;
    add_switch(out, "cuda.tf32", options->tf32);
    add_switch(out, "cuda.graphs", options->graphs);
    add_switch(out, "cuda.capture", options->graphs);
    snprintf(out->stream, sizeof out->stream, "%" PRIu64, options->stream);
    if (options->stream || options->has_stream)
        out->items[out->count++] = (linnet_property){"cuda.stream", out->stream};
}

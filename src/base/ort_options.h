/* The options of ONNX Runtime's CUDA provider, and what they mean in Linnet. It lies here because
 * two front ends take them: ONNX Runtime's C API, and Python. Nothing is allocated. */
#ifndef LINNET_BASE_ORT_OPTIONS_H
#define LINNET_BASE_ORT_OPTIONS_H

#include <linnet/linnet.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { ORT_SWITCH_UNSET, ORT_SWITCH_OFF, ORT_SWITCH_ON } ort_switch;

/* The options that change anything. Start from {0}. */
typedef struct {
    uint64_t device_id, stream;
    uint64_t memory_limit;                  /* 0 for none */
    uint64_t external_alloc, external_free; /* the addresses of functions */
    bool has_stream, grows_exactly;
    ort_switch tf32, graphs;
    char error[256];
} ort_cuda_options;

/* Passes over a key that changes nothing. False, with the reason in `error`, for a bad value. */
bool ort_cuda_read(ort_cuda_options *options, const char *key, const char *value);

/* The same as provider options of Linnet's. The items point into the struct, so do not copy it. */
typedef struct {
    linnet_property items[4];
    size_t count;
    char stream[24];
} ort_cuda_translation;

void ort_cuda_translate(const ort_cuda_options *options, ort_cuda_translation *out);

#ifdef __cplusplus
}
#endif

#endif

/* LoRA adapters, in ONNX Runtime's `.onnx_adapter` format: named tensors that are fed to a model's
 * inputs. Those inputs usually have empty defaults, so that the model also runs without them. */
#ifndef LINNET_ADAPTER_H
#define LINNET_ADAPTER_H

#include <linnet/linnet.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It never changes, so any number of threads and sessions may use it at once. */
typedef struct linnet_adapter linnet_adapter;

#define LINNET_ADAPTER_FORMAT 1

typedef struct linnet_adapter_info {
    size_t size;
    int32_t adapter_version, model_version; /* the author's own; Linnet does not check them */
    const linnet_named_tensor *parameters;  /* in host memory */
    size_t parameter_count;
} linnet_adapter_info;

#define LINNET_ADAPTER_INFO_INIT                                                                   \
    { sizeof(linnet_adapter_info), 0, 0, NULL, 0 }

/* Both copy the elements, so the file or the bytes may change afterwards. */
LINNET_API linnet_status *linnet_adapter_load(const char *path, linnet_adapter **adapter);
LINNET_API linnet_status *linnet_adapter_load_memory(const void *bytes, size_t size,
                                                     linnet_adapter **adapter);
LINNET_API const linnet_adapter_info *linnet_adapter_get_info(const linnet_adapter *adapter);
LINNET_API void linnet_adapter_release(linnet_adapter *adapter);

/* Puts each parameter in its place for linnet_session_run, over whatever was there. `inputs` has an
 * entry for each input and each overridable of the model, and borrows the tensors. A parameter that
 * names no input is an error, after which some entries may have changed. */
LINNET_API linnet_status *linnet_adapter_feed(const linnet_adapter *adapter,
                                              const linnet_info *model, linnet_tensor **inputs);

/* Writes a file of up to 2 GiB. Parameters hold integers or floats of whole bytes, and have at
 * least one axis. */
LINNET_API linnet_status *linnet_adapter_save(const linnet_adapter_info *info, const char *path);

#ifdef __cplusplus
}
#endif

#endif

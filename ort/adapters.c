/* LoRA adapters, and those that run options have made active. */
#include "ort/session.h"
#include "ort_abi/paths.h"

#include <linnet/adapter.h>
#include <stdlib.h>

struct OrtLoraAdapter {
    ref_count references; /* the caller's, and one for each time that it is active */
    linnet_adapter *engine;
};

/* Takes over `engine`. Its tensors stay on the host, so the caller's allocator is not needed. */
static OrtStatus *adopt(linnet_adapter *engine, OrtLoraAdapter **out) {
    OrtLoraAdapter *adapter = malloc(sizeof *adapter);
    if (!adapter) {
        linnet_adapter_release(engine);
        return no_memory();
    }
    *adapter = (OrtLoraAdapter){1, engine};
    *out = adapter;
    return NULL;
}

OrtStatus *ort_CreateLoraAdapter(const ORTCHAR_T *native_path, OrtAllocator *allocator,
                                 OrtLoraAdapter **out) {
    GIVEN(native_path && out);
    UTF8_PATH(path, native_path);
    linnet_adapter *engine;
    (void)allocator;
    OrtStatus *status = from_engine(linnet_adapter_load(path, &engine));
    bool is_missing = ort_GetErrorCode(status) == ORT_NO_SUCHFILE;
    return status ? with_code(is_missing ? ORT_INVALID_ARGUMENT : ORT_FAIL, status)
                  : adopt(engine, out);
}

OrtStatus *ort_CreateLoraAdapterFromArray(const void *bytes, size_t size, OrtAllocator *allocator,
                                          OrtLoraAdapter **out) {
    GIVEN((bytes || !size) && out);
    linnet_adapter *engine;
    (void)allocator;
    ORT_TRY(with_code(ORT_FAIL, from_engine(linnet_adapter_load_memory(bytes, size, &engine))));
    return adopt(engine, out);
}

void ort_ReleaseLoraAdapter(OrtLoraAdapter *adapter) {
    if (!adapter || !ref_release(&adapter->references))
        return;
    linnet_adapter_release(adapter->engine);
    free(adapter);
}

OrtStatus *ort_RunOptionsAddActiveLoraAdapter(OrtRunOptions *options,
                                              const OrtLoraAdapter *adapter) {
    GIVEN(options && adapter);
    OrtLoraAdapter **all =
        realloc(options->adapters, (options->adapter_count + 1) * sizeof(OrtLoraAdapter *));
    ORT_NEED(all);
    options->adapters = all;
    all[options->adapter_count] = (OrtLoraAdapter *)adapter;
    ref_retain(&all[options->adapter_count++]->references);
    return NULL;
}

OrtStatus *run_options_feed_adapters(const OrtRunOptions *options, const linnet_info *model,
                                     linnet_tensor **inputs) {
    for (size_t i = 0; i < options->adapter_count; i++)
        ORT_TRY(from_engine(linnet_adapter_feed(options->adapters[i]->engine, model, inputs)));
    return NULL;
}

/* The reader of .onnx_adapter files. */
#include "fuzz.h"

#include "base/status.h"

#include <linnet/adapter.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    linnet_adapter *adapter;
    if (!status_ignore(linnet_adapter_load_memory(data, size, &adapter)))
        return 0;
    const linnet_adapter_info *info = linnet_adapter_get_info(adapter);
    for (size_t i = 0; i < info->parameter_count; i++) {
        const linnet_tensor *t = info->parameters[i].tensor;
        linnet_tensor *copy;
        if (strcmp(info->parameters[i].name, linnet_tensor_name(t)) != 0)
            abort();
        if (status_ignore(linnet_tensor_convert(t, LINNET_FLOAT64, &copy)))
            linnet_tensor_release(copy);
    }
    linnet_adapter_release(adapter);
    return 0;
}

/* Any bytes, as a model and as a tensor. */
#include "fuzz.h"

#include <linnet/linnet.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    linnet_model *model;
    linnet_tensor *tensor;
    linnet_load_options options = {sizeof options,
                                   NULL,
                                   data,
                                   size,
                                   size % 2 ? LINNET_BORROW_BYTES : LINNET_COPY_BYTES,
                                   .memory_limit = FUZZ_MEMORY_LIMIT};
    linnet_status_free(linnet_model_load_with(&options, &model));
    linnet_model_release(model);
    linnet_status_free(linnet_tensor_parse(data, size, &tensor));
    linnet_tensor_release(tensor);
    return 0;
}

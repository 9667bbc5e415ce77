/* The command's readers of .npy and .npz files. */
#include "fuzz.h"

#include "cli.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bytes given = {(void *)data, size};
    named_tensor item = {0};
    tensor_file file = {0};
    if (is_npy(given))
        parse_npy(given, "input", &item);
    else
        parse_npz(given, "input", &file);
    free(item.name);
    linnet_tensor_release(item.tensor);
    free_tensor_file(&file);
    return 0;
}

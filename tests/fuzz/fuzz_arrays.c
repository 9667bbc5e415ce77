/* The command's readers of .npy and .npz files. */
#include "fuzz.h"

#include "cli.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bytes given = {(void *)data, size};
    named_tensor item = {0};
    tensor_file file = {.archive = given};
    if (is_npy(given))
        parse_npy(given, "input", &item);
    else if (list_npz("input", &file))
        for (size_t i = 0; i < file.count; i++)
            open_item(&file, i, "input");
    file.archive = (bytes){0};
    free(item.name);
    linnet_tensor_release(item.tensor);
    free_tensor_file(&file);
    return 0;
}

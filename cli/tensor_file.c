#include "cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Reads to the end without asking for the size, so that a pipe works too. */
static bool read_file(const char *path, bytes *data) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return FAIL("%s: %s", path, errno == ENOENT ? "no such file" : strerror(errno));
    for (size_t room = 1 << 16; !feof(file) && !ferror(file); room *= 2) {
        unsigned char *larger = realloc(data->at, room);
        if (!larger)
            break;
        data->at = larger;
        data->size += fread(data->at + data->size, 1, room - data->size, file);
    }
    bool whole = feof(file) || FAIL("%s: cannot read the file: %s", path, strerror(errno));
    fclose(file);
    return whole;
}

static bool parse_any(bytes data, const char *path, tensor_file *file) {
    if (!data.size)
        return FAIL("%s: the file is empty; expected a .npy, .npz or ONNX .pb tensor", path);
    if (data.size >= 2 && memcmp(data.at, "PK", 2) == 0)
        return parse_npz(data, path, file);
    linnet_tensor *tensor = NULL;
    linnet_status *status = is_npy(data) ? NULL : linnet_tensor_parse(data.at, data.size, &tensor);
    if (status) {
        complain("%s: expected a .npy, .npz or ONNX .pb tensor; this is no NumPy file, and %s",
                 path, linnet_status_message(status));
        linnet_status_free(status);
        return false;
    }
    if (!tensor && !parse_npy(data, path, &tensor))
        return false;
    file->items = allocate(1, sizeof *file->items);
    file->items[file->count++] =
        (named_tensor){format_text("%s", linnet_tensor_name(tensor)), tensor};
    return true;
}

bool read_tensor_file(const char *path, tensor_file *file) {
    bytes data = {0};
    *file = (tensor_file){0};
    bool read = read_file(path, &data) && parse_any(data, path, file);
    free(data.at);
    return read;
}

void free_tensor_file(tensor_file *file) {
    for (size_t i = 0; i < file->count; i++) {
        free(file->items[i].name);
        linnet_tensor_release(file->items[i].tensor);
    }
    free(file->items);
}

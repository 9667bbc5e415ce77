#include "cli.h"

#include "platform/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Reads to the end without asking for the size, so that a pipe works too. */
static bool read_file(const char *path, bytes *data) {
    FILE *file = os_open_stream(path, "r");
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

size_t find_port(port_list ports, const char *name) {
    for (size_t i = 0; i < ports.count; i++)
        if (strcmp(ports.at[i]->name, name) == 0)
            return i;
    return NOT_FOUND;
}

static linnet_type type_expected(span message, port_list ports, size_t likely) {
    char *name = container_proto_name(message);
    size_t named = find_port(ports, name);
    free(name);
    if (named != NOT_FOUND && is_container(ports.at[named]->type))
        likely = named;
    return likely < ports.count ? ports.at[likely]->type : LINNET_UNDEFINED;
}

static bool parse_proto(span data, const char *path, linnet_type expected, named_tensor *item) {
    /* An optional may be given as what it holds. */
    linnet_type type = expected;
    if ((type & LINNET_OPTIONAL) && !is_container_proto(data, type))
        type = item_type(type);
    if (is_container(type) && is_container_proto(data, type)) {
        item->name = container_proto_name(data);
        return parse_container_proto(data, type, path, &item->tensor);
    }
    linnet_status *status = linnet_tensor_parse(data.at, data.size, &item->tensor);
    if (!status)
        item->name = format_text("%s", linnet_tensor_name(item->tensor));
    else if (is_container(expected))
        complain("%s: expected an ONNX .pb file that holds the type '%s'", path,
                 type_text(expected).text);
    else
        complain("%s: expected a .npy, .npz or ONNX .pb tensor; this is no NumPy file, and %s",
                 path, linnet_status_message(status));
    linnet_status_free(status);
    return item->tensor;
}

static bool parse_any(bytes data, const char *path, port_list ports, size_t likely,
                      tensor_file *file) {
    if (!data.size)
        return FAIL("%s: the file is empty; expected a .npy, .npz or ONNX .pb tensor", path);
    if (data.size >= 2 && memcmp(data.at, "PK", 2) == 0) {
        file->archive = data;
        return list_npz(path, file);
    }
    *file = (tensor_file){allocate(1, sizeof *file->items), 1};
    span message = {data.at, data.size};
    if (!is_npy(data))
        return parse_proto(message, path, type_expected(message, ports, likely), file->items);
    file->items->name = allocate(1, 1);
    return parse_npy(data, path, file->items);
}

bool read_tensor_file(const char *path, port_list ports, size_t likely, tensor_file *file) {
    bytes data = {0};
    *file = (tensor_file){0};
    bool read = read_file(path, &data) && parse_any(data, path, ports, likely, file);
    if (!file->archive.at)
        free(data.at);
    return read;
}

bool open_item(const tensor_file *file, size_t index, const char *path) {
    return !file->archive.at || parse_npz_array(file->archive, path, &file->items[index]);
}

void free_tensor_file(tensor_file *file) {
    for (size_t i = 0; i < file->count; i++) {
        free(file->items[i].name);
        linnet_tensor_release(file->items[i].tensor);
    }
    free(file->items);
    free(file->archive.at);
}

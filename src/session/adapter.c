#include "session/adapter.h"

#include "base/flatbuffer.h"
#include "device/slices.h"
#include "onnx/read_tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct linnet_adapter {
    linnet_adapter_info info;
    region memory;
    map by_name; /* of the tensors */
};

static linnet_status *read_elements(flat_table parameter, const char *name, linnet_tensor **out) {
    int64_t type = flat_integer(parameter, PARAMETER_TYPE, sizeof(int32_t), 0),
            dims[MAX_RANK] = {0};
    span sizes = flat_scalars(parameter, PARAMETER_DIMS, sizeof *dims),
         data = flat_scalars(parameter, PARAMETER_DATA, 1);
    TRY(flat_check(parameter.file));
    if (!is_parameter_type(type))
        return BAD_MODEL("an adapter cannot hold element type %" PRId64, type);
    if (sizes.size)
        memcpy(dims, sizes.at, min_size(sizes.size, sizeof dims));
    tensor t;
    TRY(status_blame_model(
        tensor_describe(&t, (linnet_type)type, dims, sizes.size / sizeof *dims)));
    TRY(expect_bytes(data.size, &t));
    TRY(tensor_allocate(NULL, &t, name, out));
    if (data.size)
        memcpy((*out)->view.data, data.at, data.size);
    return NULL;
}

static linnet_status *read_parameter(linnet_adapter *a, flat_table parameter,
                                     linnet_named_tensor *out) {
    span name = flat_string(parameter, PARAMETER_NAME);
    TRY(flat_check(parameter.file));
    TRY(span_text(&a->memory, name, &out->name));
    if (!name.size)
        return BAD_MODEL("a parameter has no name");
    if (map_get(&a->by_name, name.at, name.size))
        return BAD_MODEL("two parameters are named '%s'", out->name);
    linnet_tensor *t = NULL;
    linnet_status *status = read_elements(parameter, out->name, &t);
    if (status)
        return status_within(status, "parameter '%s'", out->name);
    out->tensor = t;
    a->info.parameter_count++;
    NEED(map_put(&a->by_name, out->name, name.size, t));
    return NULL;
}

static linnet_status *read_adapter(linnet_adapter *a, span bytes) {
    if (bytes.size < 8 || memcmp(bytes.at + 4, ADAPTER_IDENTIFIER, 4) != 0)
        return status_new(LINNET_INVALID_FILE, "this is not a LoRA adapter (.onnx_adapter)");
    flat_file file;
    flat_table root = flat_open(&file, bytes);
    int64_t format = flat_integer(root, ADAPTER_FORMAT, sizeof(int32_t), 0);
    TRY(flat_check(&file));
    if (format != LINNET_ADAPTER_FORMAT)
        return UNSUPPORTED("the adapter's format is version %" PRId64 ", but Linnet reads only %d",
                           format, LINNET_ADAPTER_FORMAT);
    flat_list list = flat_list_of(root, ADAPTER_PARAMETERS);
    linnet_named_tensor *parameters = REGION_NEW(&a->memory, linnet_named_tensor, list.count);
    NEED(parameters);
    a->info = (linnet_adapter_info){
        sizeof a->info, (int32_t)flat_integer(root, ADAPTER_VERSION, sizeof(int32_t), 0),
        (int32_t)flat_integer(root, ADAPTER_MODEL_VERSION, sizeof(int32_t), 0), parameters};
    for (size_t i = 0; flat_has(list, i); i++)
        TRY(read_parameter(a, flat_table_at(list, i), &parameters[i]));
    return flat_check(&file);
}

linnet_status *linnet_adapter_load_memory(const void *bytes, size_t size, linnet_adapter **out) {
    if (out)
        *out = NULL;
    NEED_ADAPTERS();
    if (!out || (!bytes && size))
        return INVALID("the bytes or the place for the adapter is null");
    linnet_adapter *a = calloc(1, sizeof *a);
    NEED(a);
    linnet_status *status = read_adapter(a, (span){bytes, size});
    if (status)
        linnet_adapter_release(a);
    else
        *out = a;
    return status;
}

linnet_status *linnet_adapter_load(const char *path, linnet_adapter **out) {
    if (out)
        *out = NULL;
    NEED_ADAPTERS();
    if (!path || !out)
        return INVALID("the path or the place for the adapter is null");
    buffer *file;
    linnet_status *status = slice_read_file(path, 1, &file, &(os_version){0});
    if (!status)
        status = linnet_adapter_load_memory(file->data, file->size, out);
    buffer_release(file);
    return status ? status_within(status, "%s", path) : NULL;
}

const linnet_adapter_info *linnet_adapter_get_info(const linnet_adapter *a) {
    return &a->info;
}

void linnet_adapter_release(linnet_adapter *a) {
    if (!IS_BUILT(feature_adapters) || !a)
        return;
    for (size_t i = 0; i < a->info.parameter_count; i++)
        linnet_tensor_release((linnet_tensor *)a->info.parameters[i].tensor);
    map_free(&a->by_name);
    region_free(&a->memory);
    free(a);
}

static size_t feed_ports(const linnet_adapter *a, const linnet_port *const *ports, size_t count,
                         linnet_tensor **inputs) {
    size_t fed = 0;
    for (size_t i = 0; i < count; i++) {
        linnet_tensor *t = map_get(&a->by_name, ports[i]->name, strlen(ports[i]->name));
        if (t)
            inputs[i] = t;
        fed += t != NULL;
    }
    return fed;
}

linnet_status *linnet_adapter_feed(const linnet_adapter *a, const linnet_info *model,
                                   linnet_tensor **inputs) {
    NEED_ADAPTERS();
    if (!a || !model || !inputs)
        return INVALID("the adapter, the model's info or the list of inputs is null");
    size_t fed =
        feed_ports(a, model->inputs, model->input_count, inputs) +
        feed_ports(a, model->overridables, model->overridable_count, inputs + model->input_count);
    for (size_t i = 0, place; fed != a->info.parameter_count && i < a->info.parameter_count; i++)
        if (!status_ignore(linnet_info_find_input(model, a->info.parameters[i].name, &place)))
            return INVALID("the adapter has the parameter '%s', but the model has no such input",
                           a->info.parameters[i].name);
    return NULL;
}

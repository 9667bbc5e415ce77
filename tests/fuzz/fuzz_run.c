/* Loads and runs a model. Field 100 of it holds a TensorProto for each input, whose shape fills the
 * input's free axes, and whose elements are repeated as needed. */
#include "fuzz.h"

#include "device/tensor.h"
#include "onnx/wire.h"

#include <string.h>

enum { FEED = 100, DIMS = 1, STRINGS = 6, RAW = 9, MOST_PORTS = 32, MOST_ELEMENTS = 1 << 16 };

static size_t choose_shape(const linnet_port *port, span feed, int64_t *dims) {
    size_t rank = 0;
    for (field f; rank < LINNET_MAX_RANK && wire_find(&feed, NUMBER_TAG(DIMS), &f);)
        dims[rank++] = f.number;
    for (int axis = 0; axis < port->rank; axis++)
        dims[axis] = port->dims[axis] >= 0 ? port->dims[axis]
                     : (size_t)axis < rank ? dims[axis]
                                           : 1;
    return port->rank < 0 ? rank : (size_t)port->rank;
}

static void fill(linnet_tensor *t, span feed) {
    span raw = wire_get(feed, BYTES_TAG(RAW)).bytes;
    uint8_t *data = t->view.data;
    field f;
    for (size_t i = 0; t->view.type == LINNET_STRING && wire_find(&feed, BYTES_TAG(STRINGS), &f);
         i++)
        linnet_status_free(linnet_tensor_set_string(t, i, (const char *)f.bytes.at, f.bytes.size));
    for (size_t i = 0; t->view.type != LINNET_STRING && raw.size && i < tensor_bytes(&t->view); i++)
        data[i] = raw.at[i % raw.size] & (t->view.type == LINNET_BOOL ? 1 : 0xff);
}

static linnet_tensor *make_tensor(const linnet_port *port, linnet_type type, span *rest) {
    field f = {0};
    span feed = wire_find(rest, BYTES_TAG(FEED), &f) ? f.bytes : (span){0};
    int64_t dims[LINNET_MAX_RANK];
    size_t rank = choose_shape(port, feed, dims), count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        count = size_product(count, (size_t)dims[axis]);
    linnet_tensor *t = NULL;
    if (count <= MOST_ELEMENTS)
        linnet_status_free(linnet_tensor_create(type, dims, rank, &t));
    if (t)
        fill(t, feed);
    return t;
}

static linnet_tensor *make_input(const linnet_port *port, linnet_type type, span *rest) {
    if (type <= 0xff)
        return make_tensor(port, type, rest);
    linnet_tensor *items[2] = {0}, *container;
    if (type & (LINNET_OPTIONAL | LINNET_SEQUENCE)) {
        items[0] = make_input(
            port,
            (linnet_type)(type ^ (type & LINNET_OPTIONAL ? LINNET_OPTIONAL : LINNET_SEQUENCE)),
            rest);
    } else {
        items[0] = make_tensor(&(linnet_port){.rank = -1}, (linnet_type)(type >> 8), rest);
        items[1] = make_tensor(&(linnet_port){.rank = -1}, (linnet_type)(type & 0xff), rest);
    }
    linnet_status_free(linnet_container_create(type, (const linnet_tensor **)items,
                                               items[0] ? 1 + (items[1] != NULL) : 0, &container));
    linnet_tensor_release(items[0]);
    linnet_tensor_release(items[1]);
    return container;
}

static void run(linnet_session *session, span rest) {
    const linnet_info *info = linnet_session_info(session);
    linnet_tensor *inputs[MOST_PORTS] = {0}, *outputs[MOST_PORTS] = {0};
    if (info->input_count > MOST_PORTS || info->output_count > MOST_PORTS)
        return;
    for (size_t i = 0; i < info->input_count; i++)
        inputs[i] = make_input(info->inputs[i], info->inputs[i]->type, &rest);
    /* The second run finds its plan, and writes to the first one's outputs. */
    for (int round = 0; round < 2; round++)
        linnet_status_free(linnet_session_run_with(
            session, &(linnet_run_options){sizeof(linnet_run_options), .time_limit = 0.02}, inputs,
            info->input_count, outputs, info->output_count));
    for (size_t i = 0; i < MOST_PORTS; i++) {
        linnet_tensor_release(inputs[i]);
        linnet_tensor_release(outputs[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static linnet_env *env;
    if (!env)
        linnet_status_free(
            linnet_env_create(&(linnet_env_options){sizeof(linnet_env_options), -1, ""}, &env));
    linnet_model *model;
    linnet_status_free(linnet_model_load_with(
        &(linnet_load_options){sizeof(linnet_load_options), NULL, data, size, LINNET_BORROW_BYTES,
                               .memory_limit = FUZZ_MEMORY_LIMIT},
        &model));
    for (int plain = 0; model && plain < 2; plain++) {
        linnet_session *session;
        linnet_status_free(
            linnet_session_create(model,
                                  &(linnet_options){sizeof(linnet_options), env, 1, plain,
                                                    .memory_limit = FUZZ_MEMORY_LIMIT},
                                  &session));
        if (session)
            run(session, (span){data, size});
        linnet_session_release(session);
    }
    linnet_model_release(model);
    return 0;
}

/* What a session says of its inputs and outputs. */
#include "ort/plugins.h"
#include "ort_abi/types.h"

#include <stdlib.h>
#include <string.h>

/* Gives each free axis the size that an override of its name or, failing that, `known` has. */
static OrtStatus *fix_axes(OrtSession *session, linnet_port *port,
                           const linnet_port_placement *known) {
    size_t rank = (size_t)max_int(port->rank, 0);
    int64_t *dims = REGION_NEW(&session->memory, int64_t, rank);
    const char **names = REGION_NEW(&session->memory, const char *, rank);
    ORT_NEED(dims && names);
    for (size_t axis = 0; axis < rank; axis++) {
        const char *name = port->dims ? port->dim_names[axis] : "",
                   *fixed = key_values_get(&session->options->fixed_dims, name);
        dims[axis] = port->dims ? port->dims[axis] : -1;
        if (dims[axis] < 0 && known && known->rank == port->rank)
            dims[axis] = max_int(known->dims[axis], -1);
        if (dims[axis] < 0 && fixed)
            dims[axis] = max_int(strtoll(fixed, NULL, 10), -1);
        names[axis] = dims[axis] < 0 ? name : "";
    }
    port->dims = dims;
    port->dim_names = names;
    return NULL;
}

/* Inference fills in what the file leaves out, as ONNX Runtime's does. */
static OrtStatus *describe_output(OrtSession *session, size_t index, linnet_port *port) {
    *port = *session->info->outputs[index];
    if (!session->engine)
        return fix_axes(session, port, NULL);
    const linnet_port_placement *inferred =
        linnet_session_placement(session->engine)->outputs[index];
    if (!port->type)
        port->type = inferred->type;
    if (is_container_type(port->type))
        return NULL;
    bool has_no_shape = port->rank == NO_RANK;
    if (has_no_shape)
        port->rank = inferred->rank;
    bool has_overrides = session->options->fixed_dims.count || session->options->denoted_dims.count;
    return fix_axes(session, port, has_no_shape || has_overrides ? inferred : NULL);
}

OrtStatus *session_describe(OrtSession *session) {
    const linnet_info *info = session->info;
    size_t inputs = info->input_count + info->overridable_count;
    linnet_port *ports = REGION_NEW(&session->memory, linnet_port, inputs + info->output_count);
    map_free(&session->input_places);
    map_free(&session->output_places);
    ORT_NEED(session->ports = ports);
    for (size_t i = 0; i < inputs + info->output_count; i++) {
        if (i < inputs) {
            ports[i] = i < info->input_count ? *info->inputs[i]
                                             : *info->overridables[i - info->input_count];
            ORT_TRY(fix_axes(session, &ports[i], NULL));
        } else {
            ORT_TRY(describe_output(session, i - inputs, &ports[i]));
        }
        ORT_NEED(map_put(i < inputs ? &session->input_places : &session->output_places,
                         ports[i].name, strlen(ports[i].name), &ports[i]));
    }
    return NULL;
}

typedef struct {
    const char *kind;
    const linnet_port *ports;
    size_t count;
} port_list;

static port_list inputs_of(const OrtSession *s) {
    return (port_list){"input", s->ports, s->info->input_count};
}

static port_list overridables_of(const OrtSession *s) {
    return (port_list){"overridable initializer", s->ports + s->info->input_count,
                       s->info->overridable_count};
}

static port_list outputs_of(const OrtSession *s) {
    return (port_list){"output", overridables_of(s).ports + s->info->overridable_count,
                       s->info->output_count};
}

static OrtStatus *check_index(port_list list, size_t index) {
    return index < list.count
               ? NULL
               : fail(ORT_FAIL, "there is no %s %zu among %zu", list.kind, index, list.count);
}

#define PORT_FUNCTIONS(Kind, list_of)                                                              \
    OrtStatus *ort_SessionGet##Kind##Count(const OrtSession *session, size_t *out) {               \
        GIVEN(session &&out);                                                                      \
        *out = list_of(session).count;                                                             \
        return NULL;                                                                               \
    }                                                                                              \
    OrtStatus *ort_SessionGet##Kind##Name(const OrtSession *session, size_t index,                 \
                                          OrtAllocator *allocator, char **out) {                   \
        GIVEN(session);                                                                            \
        ORT_TRY(check_index(list_of(session), index));                                             \
        return give_text(allocator, list_of(session).ports[index].name, out);                      \
    }                                                                                              \
    OrtStatus *ort_SessionGet##Kind##TypeInfo(const OrtSession *session, size_t index,             \
                                              OrtTypeInfo **out) {                                 \
        GIVEN(session &&out);                                                                      \
        ORT_TRY(check_index(list_of(session), index));                                             \
        return type_info_create(&list_of(session).ports[index], out);                              \
    }

PORT_FUNCTIONS(Input, inputs_of)
PORT_FUNCTIONS(Output, outputs_of)
PORT_FUNCTIONS(OverridableInitializer, overridables_of)

static OrtStatus *check_room(port_list list, size_t room) {
    return room == list.count ? NULL
                              : BAD_ARGUMENT("there is room for %zu, and the %s count is %zu", room,
                                             list.kind, list.count);
}

static OrtStatus *list_memories(const OrtSession *session, port_list list,
                                const linnet_port_placement *const *placed,
                                const OrtMemoryInfo **out, size_t room) {
    ORT_TRY(check_room(list, room));
    for (size_t i = 0; i < room; i++)
        out[i] = session_memory_of_device(session, placed[i]->device);
    return NULL;
}

OrtStatus *ort_SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **out,
                                             size_t room) {
    GIVEN(session && (out || !room));
    ORT_TRY(session_expect_ready(session));
    return list_memories(session, inputs_of(session),
                         linnet_session_placement(session->engine)->inputs, out, room);
}

OrtStatus *ort_SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **out,
                                              size_t room) {
    GIVEN(session && (out || !room));
    ORT_TRY(session_expect_ready(session));
    return list_memories(session, outputs_of(session),
                         linnet_session_placement(session->engine)->outputs, out, room);
}

static OrtStatus *list_devices(const OrtSession *session, port_list list,
                               const linnet_port_placement *const *placed, const OrtEpDevice **out,
                               size_t room) {
    ORT_TRY(room < list.count ? check_room(list, room) : NULL);
    for (size_t i = 0; i < list.count; i++) {
        out[i] = NULL;
        if (!list.ports[i].is_unread)
            ORT_TRY(plugins_find_device(session, placed[i]->device, &out[i]));
    }
    return NULL;
}

OrtStatus *ort_SessionGetEpDeviceForInputs(const OrtSession *session, const OrtEpDevice **out,
                                           size_t room) {
    GIVEN(session && (out || !room));
    ORT_TRY(session_expect_ready(session));
    return list_devices(session, inputs_of(session),
                        linnet_session_placement(session->engine)->inputs, out, room);
}

OrtStatus *ort_SessionGetEpDeviceForOutputs(const OrtSession *session, const OrtEpDevice **out,
                                            size_t room) {
    GIVEN(session && (out || !room));
    ORT_TRY(session_expect_ready(session));
    return list_devices(session, outputs_of(session),
                        linnet_session_placement(session->engine)->outputs, out, room);
}

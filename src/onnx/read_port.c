#include "onnx/reader.h"

#include "base/text.h"

#include <inttypes.h>

enum {
    PORT_NAME = 1,
    PORT_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_SEQUENCE = 4,
    TYPE_MAP = 5,
    TYPE_OPTIONAL = 9,
    CONTAINER_ITEM = 1,
    MAP_KEY = 1,
    MAP_VALUE = 2,
    TENSOR_ELEMENT = 1,
    TENSOR_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_SIZE = 1,
    DIM_NAME = 2,
    DIM_DENOTATION = 3
};

span port_name(span message) {
    return wire_get(message, BYTES_TAG(PORT_NAME)).bytes;
}

static linnet_status *read_shape(region *memory, span shape, linnet_port *port) {
    TRY(wire_check(shape));
    size_t rank = wire_count(shape, BYTES_TAG(SHAPE_DIM));
    if (rank > MAX_RANK)
        return UNSUPPORTED("'%s' has rank %zu, above the limit of %d", port->name, rank, MAX_RANK);
    int64_t *dims = REGION_NEW(memory, int64_t, rank);
    const char **names = REGION_NEW(memory, const char *, rank);
    NEED(dims && names);
    port->rank = (int)rank;
    port->dims = dims;
    port->dim_names = names;
    for (field axis; wire_find(&shape, BYTES_TAG(SHAPE_DIM), &axis); dims++, names++) {
        field size = wire_get(axis.bytes, NUMBER_TAG(DIM_SIZE));
        *dims = size.tag ? max_int(size.number, -1) : -1;
        TRY(span_text(memory, wire_get(axis.bytes, BYTES_TAG(DIM_NAME)).bytes, names));
    }
    return NULL;
}

static linnet_type element_type(span message, uint32_t number) {
    return (linnet_type)clamp_int(wire_get(message, NUMBER_TAG(number)).number, 0, 0xff);
}

/* Steps into a container of this kind, if `type` is one. */
static bool enter(span *type, uint32_t kind, uint32_t item) {
    field f = wire_get(*type, BYTES_TAG(kind));
    if (f.tag)
        *type = wire_get(f.bytes, BYTES_TAG(item)).bytes;
    return f.tag;
}

linnet_status *read_type(reader *r, span type, linnet_port *port) {
    unsigned around = enter(&type, TYPE_OPTIONAL, CONTAINER_ITEM) ? LINNET_OPTIONAL : 0;
    around |= enter(&type, TYPE_SEQUENCE, CONTAINER_ITEM) ? LINNET_SEQUENCE : 0;
    around |= (unsigned)element_type(wire_get(type, BYTES_TAG(TYPE_MAP)).bytes, MAP_KEY) << 8;
    enter(&type, TYPE_MAP, MAP_VALUE);
    field tensor_type = wire_get(type, BYTES_TAG(TYPE_TENSOR));
    if (!tensor_type.tag)
        return type.size ? reader_leave_out(
                               r, "sparse, opaque or deeply nested types of inputs or outputs")
                         : NULL;
    TRY(wire_check(tensor_type.bytes));
    port->type = element_type(tensor_type.bytes, TENSOR_ELEMENT);
    port->type = (linnet_type)(port->type ? port->type | around : 0);
    field shape = wire_get(tensor_type.bytes, BYTES_TAG(TENSOR_SHAPE));
    return shape.tag && port->name ? read_shape(r->file->info_memory, shape.bytes, port) : NULL;
}

linnet_status *read_port(reader *r, span message, linnet_port **out) {
    region *memory = r->file->info_memory;
    linnet_port *port = *out = REGION_NEW(memory, linnet_port, 1);
    NEED(port);
    TRY(wire_check(message));
    TRY(span_text(memory, port_name(message), &port->name));
    if (!*port->name)
        return BAD_MODEL("an input or output of the graph has no name");
    port->rank = UNKNOWN_RANK;
    return read_type(r, wire_get(message, BYTES_TAG(PORT_TYPE)).bytes, port);
}

static linnet_status *fix_axis(linnet_port *port, int axis, const linnet_fixed_dim *given) {
    if (port->dims[axis] >= 0 && port->dims[axis] != given->size)
        return INVALID("axis %d of input '%s' is %s and has size %" PRId64 ", not %" PRId64, axis,
                       port->name, given->name, port->dims[axis], given->size);
    ((int64_t *)port->dims)[axis] = given->size;
    ((const char **)port->dim_names)[axis] = "";
    return NULL;
}

linnet_status *fix_denoted_axes(reader *r, span message, linnet_port *port) {
    const linnet_load_options *given = r->source->given;
    if (!given || !given->denoted_dim_count || type_in(port->type, TYPES_CONTAINER))
        return NULL;
    span shape = wire_get(message, BYTES_TAG(PORT_TYPE)).bytes;
    enter(&shape, TYPE_TENSOR, TENSOR_SHAPE);
    field f;
    for (int axis = 0; axis < port->rank && wire_find(&shape, BYTES_TAG(SHAPE_DIM), &f); axis++) {
        const char *denotation;
        TRY(span_text(&r->scratch, wire_get(f.bytes, BYTES_TAG(DIM_DENOTATION)).bytes,
                      &denotation));
        for (size_t i = 0; *denotation && i < given->denoted_dim_count; i++)
            if (text_same_ignoring_case(denotation, given->denoted_dims[i].name))
                TRY(fix_axis(port, axis, &given->denoted_dims[i]));
    }
    return NULL;
}

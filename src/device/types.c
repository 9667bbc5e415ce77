/* The names and sizes of types. */
#include "device/objects.h"

/* Indexed by ONNX's numbers. Types without a size are unsupported, and are named for error
 * messages. */
static const struct {
    const char *name;
    size_t bits;
} types[] = {
    {"undefined", 0},      {"float32", 32},   {"uint8", 8},
    {"int8", 8},           {"uint16", 16},    {"int16", 16},
    {"int32", 32},         {"int64", 64},     {"string", 8 * sizeof(void *)},
    {"bool", 8},           {"float16", 16},   {"float64", 64},
    {"uint32", 32},        {"uint64", 64},    {"complex64", 0},
    {"complex128", 0},     {"bfloat16", 16},  {"float8e4m3fn", 8},
    {"float8e4m3fnuz", 8}, {"float8e5m2", 8}, {"float8e5m2fnuz", 8},
    {"uint4", 4},          {"int4", 4},       {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},      {"int2", 2},
    {"float6e2m3", 6},     {"float6e3m2", 6},
};

static bool is_known_container(linnet_type type) {
    return (unsigned)type < 2 * LINNET_OPTIONAL && type_in(type, TYPES_CONTAINER) &&
           type_in((linnet_type)(type & 0xff), TYPES_TENSOR) &&
           (!key_type(type) || type_in(key_type(type), TYPES_INTEGER | TYPES_STRING));
}

const char *linnet_type_name(linnet_type type) {
    if ((size_t)type < COUNT_OF(types))
        return types[type].name;
    if (!is_known_container(type))
        return "unknown";
    if (type & LINNET_OPTIONAL)
        return "optional";
    return type & LINNET_SEQUENCE ? "sequence" : "map";
}

size_t linnet_type_bits(linnet_type type) {
    if ((size_t)type < COUNT_OF(types))
        return types[type].bits;
    return is_known_container(type) ? 8 * sizeof(void *) : 0;
}

size_t linnet_type_size(linnet_type type) {
    return linnet_type_bits(type) / 8;
}

strbuf type_text(linnet_type type) {
    strbuf p = {0};
    for (; type_in(type, TYPES_CONTAINER) && (unsigned)type < 2 * LINNET_OPTIONAL;
         type = item_type(type)) {
        if (type & (LINNET_OPTIONAL | LINNET_SEQUENCE))
            strbuf_printf(&p, "%s", type & LINNET_OPTIONAL ? "optional " : "sequence of ");
        else
            strbuf_printf(&p, "map from %s to ", linnet_type_name(key_type(type)));
    }
    strbuf_printf(&p, "%s", linnet_type_name(type));
    return p;
}

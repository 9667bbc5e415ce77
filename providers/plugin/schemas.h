/* What ONNX Runtime's schemas say of an operator, which plugins rely on. */
#ifndef LINNET_PLUGIN_SCHEMAS_H
#define LINNET_PLUGIN_SCHEMAS_H

#include "ort_abi/kernel.h"

#define NHWC_DOMAIN "com.ms.internal.nhwc"
#define CONTRIB_DOMAIN "com.microsoft"

/* The texts are those of its row in schemas.def, or null if it has none. */
typedef struct {
    int since; /* the opset in which it last changed */
    const char *types, *attributes;
} op_schema;

op_schema schema_find(const char *domain, const char *op_type, int opset);
bool schema_has(const char *attributes, const char *name);
/* Appends the defaults that a list from region_grow lacks. */
OrtStatus *schema_add_defaults(region *memory, op_schema schema, OrtOpAttr **list, size_t *count);
/* The type of the first input or output that is there and has this type parameter. It is
 * LINNET_UNDEFINED if none is there, and the result is false if the schema lacks the parameter. */
bool schema_bound_type(op_schema schema, const linnet_node *n, const char *parameter,
                       linnet_type *type);

#endif

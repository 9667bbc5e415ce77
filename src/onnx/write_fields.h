/* The messages that a graph is made of. Each goes in the field `number` of the open message. */
#ifndef LINNET_ONNX_WRITE_FIELDS_H
#define LINNET_ONNX_WRITE_FIELDS_H

#include "base/protobuf_write.h"
#include "graph/graph.h"

#include <linnet/save.h>

void put_property(wire_writer *w, uint32_t number, const char *key, const char *text);
/* A ValueInfoProto. Negative sizes are free, and `dim_names` may be null. */
void put_port(wire_writer *w, uint32_t number, const linnet_port *port);
void put_tensor(wire_writer *w, uint32_t number, const char *name, const tensor *t,
                linnet_external_place place);
/* The fields of a TensorProto that say where its external data is. */
void put_place(wire_writer *w, linnet_external_place place, size_t size);
/* The fields of an AttributeProto, all but a subgraph. */
linnet_status *put_attribute_fields(wire_writer *w, const attribute *a);

#endif

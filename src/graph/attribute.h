/* A node's attributes, as the file gives them. */
#ifndef LINNET_GRAPH_ATTRIBUTE_H
#define LINNET_GRAPH_ATTRIBUTE_H

#include "base/region.h"

#include <linnet/linnet.h>

/* The numbers are ONNX's. Other kinds are kept by number, without their contents. */
typedef enum {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT = 2,
    ATTRIBUTE_STRING = 3,
    ATTRIBUTE_TENSOR = 4,
    ATTRIBUTE_GRAPH = 5,
    ATTRIBUTE_FLOATS = 6,
    ATTRIBUTE_INTS = 7,
    ATTRIBUTE_STRINGS = 8,
    ATTRIBUTE_SPARSE_TENSOR = 11,
    ATTRIBUTE_TYPE = 13 /* kept as an INT64 that holds a linnet_type */
} attribute_kind;

typedef struct {
    const char *name;
    attribute_kind kind;
    linnet_type type; /* of the items; a string is UINT8 with its terminator counted */
    size_t count;
    void *items;
    struct linnet_block *memory; /* holds the items of a long list, which clones then share */
    /* The number of strings, in a list or a tensor. They are stored one after another in UINT8
     * items: see string_room. */
    size_t string_count;
    /* A subgraph, which clones share and never change. Its inputs end with the outer values that it
     * reads, and the node has those as its own inputs from `first_captured` on. */
    struct graph *body;
    size_t first_captured;
} attribute;

/* The caller takes its own references to the `memory` and the `body`. */
bool attribute_copy(region *memory, attribute *to, const attribute *from);

#endif

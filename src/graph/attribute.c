#include "graph/attribute.h"

#include <string.h>

bool attribute_copy(region *memory, attribute *to, const attribute *from) {
    *to = *from;
    to->name = region_string(memory, from->name, strlen(from->name));
    to->items = region_copy(memory, from->items, from->count, linnet_type_size(from->type));
    return to->name && to->items;
}

#include "graph/attribute.h"

#include "device/elements.h"

#include <string.h>

bool attribute_copy(region *memory, attribute *to, const attribute *from) {
    *to = *from;
    to->name = region_string(memory, from->name, strlen(from->name));
    if (!from->memory)
        to->items = region_copy(memory, from->items, type_bytes(from->type, from->count), 1);
    return to->name && to->items;
}

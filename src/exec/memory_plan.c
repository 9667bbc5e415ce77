#include "exec/memory_plan.h"

static void note_uses(live_range *ranges, value *const *values, size_t count, size_t step) {
    for (size_t i = 0; i < count; i++)
        if (values[i])
            ranges[values[i]->id].last_use = step;
}

linnet_status *find_live_ranges(const graph *g, region *memory, live_range **out) {
    live_range *ranges = *out = REGION_NEW(memory, live_range, g->value_count);
    NEED(ranges);
    for (size_t i = 0; i < g->value_count; i++)
        ranges[i].output = NO_INDEX;
    size_t step = 0;
    FOR_EACH_NODE (n, g) {
        note_uses(ranges, n->inputs, n->input_count, step);
        note_uses(ranges, n->outputs, n->output_count, step++);
    }
    for (size_t i = g->results->input_count; i--;)
        ranges[g->results->inputs[i]->id] = (live_range){step, i};
    return NULL;
}

linnet_status *memory_plan_init(memory_plan *m, region *memory, size_t tensors, size_t alignment) {
    /* One more range is live for scratch, and there is a hole on each side of every range. */
    *m = (memory_plan){{REGION_NEW(memory, range, tensors + 2)}, alignment};
    NEED(m->layout.holes);
    return NULL;
}

void place_tensor(memory_plan *m, placement *y, size_t bytes, size_t last_use) {
    size_t room = memory_plan_room(m, bytes);
    *y = (placement){offsets_take(&m->layout, room), y, room, last_use};
}

void place_alias(placement *y, const placement *x, size_t offset, size_t last_use) {
    *y = (placement){x->offset + offset, x->owner};
    if (x->owner)
        x->owner->last_use = max_size(x->owner->last_use, last_use);
}

size_t place_scratch(memory_plan *m, size_t bytes) {
    size_t room = memory_plan_room(m, bytes), offset = offsets_take(&m->layout, room);
    offsets_give_back(&m->layout, offset, room);
    return offset;
}

void release_placement(memory_plan *m, const placement *x, size_t step) {
    placement *owner = x->owner;
    if (!owner || owner->last_use != step)
        return;
    offsets_give_back(&m->layout, owner->offset, owner->room);
    owner->last_use = NO_INDEX;
}

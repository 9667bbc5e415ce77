#include "exec/offsets.h"

#include <string.h>

void offsets_reset(offsets *o) {
    *o = (offsets){.holes = o->holes};
}

static void remove_hole(offsets *o, size_t index) {
    memmove(&o->holes[index], &o->holes[index + 1], (--o->hole_count - index) * sizeof(range));
}

size_t offsets_take(offsets *o, size_t size) {
    size_t best = 0, best_size = SIZE_MAX;
    o->in_use += size;
    for (size_t i = 0; i < o->hole_count && best_size != size; i++) {
        size_t room = o->holes[i].end - o->holes[i].begin;
        if (room < size || room >= best_size)
            continue;
        best = i;
        best_size = room;
    }
    if (best_size == SIZE_MAX) {
        o->end += size;
        o->peak = max_size(o->peak, o->end);
        return o->end - size;
    }
    size_t offset = o->holes[best].begin;
    o->holes[best].begin += size;
    if (best_size == size)
        remove_hole(o, best);
    return offset;
}

void offsets_give_back(offsets *o, size_t offset, size_t size) {
    range freed = {offset, offset + size};
    size_t at = o->hole_count;
    o->in_use -= size;
    while (at && o->holes[at - 1].begin > offset)
        at--;
    if (at < o->hole_count && o->holes[at].begin == freed.end) {
        freed.end = o->holes[at].end;
        remove_hole(o, at);
    }
    if (at && o->holes[at - 1].end == freed.begin) {
        freed.begin = o->holes[--at].begin;
        remove_hole(o, at);
    }
    if (freed.end == o->end) {
        o->end = freed.begin;
        return;
    }
    memmove(&o->holes[at + 1], &o->holes[at], (o->hole_count++ - at) * sizeof(range));
    o->holes[at] = freed;
}

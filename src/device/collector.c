#include "device/collector.h"

#include "base/call_scope.h"
#include "base/stop.h"

#include <stdalign.h>
#include <stdlib.h>

enum {
    /* A run's first objects are bump-allocated and never collected, which is far faster. */
    UNCOLLECTED_BYTES = 4 << 20,
    /* The bytes allocated before the next collection grow with the pointers that this one scanned,
       so the total cost stays linear. */
    MIN_ALLOWANCE = 1 << 20,
    ALLOWANCE_PER_POINTER = 32
};

struct object_cell {
    object_cell *next;
    uint64_t size : 63, is_marked : 1;
    alignas(max_align_t) char bytes[];
};

/* Objects may also belong to a constant or the caller, so a hash set tells which are the
 * collector's. */
struct object_marker {
    object_cell **table;
    int bits;
    size_t scanned;
};

static object_cell **entry_for(const object_marker *m, const void *object) {
    size_t at = (size_t)((uint64_t)(uintptr_t)object * 0x9e3779b97f4a7c15 >> (64 - m->bits));
    while (m->table[at] && m->table[at]->bytes != object)
        at = (at + 1) & (((size_t)1 << m->bits) - 1);
    return &m->table[at];
}

/* False if the call has been stopped. */
static bool mark(object_marker *m, const void *object) {
    object_cell *found = *entry_for(m, object);
    if (found)
        found->is_marked = true;
    return !stop_due_at(m->scanned++, 16);
}

/* The recursion is as deep as the type. */
void mark_tensor(object_marker *m, const tensor *t) {
    if (!t->data)
        return;
    mark(m, t->data);
    if (t->type == LINNET_STRING)
        for (size_t i = 0, count = tensor_count(t); i < count && mark(m, string_at(t, i)); i++)
            continue;
    if (!type_in(t->type, TYPES_CONTAINER))
        return;
    const container *x = container_of(t);
    mark(m, x);
    mark(m, x->items);
    for (size_t i = 0; i < x->count && !stop_due_at(i, 64); i++) {
        mark(m, x->items[i]);
        if (x->items[i])
            mark_tensor(m, x->items[i]);
    }
}

static void free_cell(object_cell *dead) {
    call_scope_refund(sizeof *dead + (size_t)dead->size);
    free(dead);
}

static void sweep(collector *c) {
    size_t seen = 0;
    for (object_cell **link = &c->cells; *link != c->kept && !stop_due_at(seen, 64); seen++) {
        object_cell *at = *link;
        if (at->is_marked || seen < c->young) {
            at->is_marked = false;
            link = &at->next;
        } else {
            *link = at->next;
            free_cell(at);
            c->count--;
        }
    }
}

void collector_collect(collector *c) {
    object_marker m = {.bits = 1, .scanned = c->count};
    while ((size_t)1 << m.bits <= 2 * c->count)
        m.bits++;
    if (c->count > c->young && (m.table = calloc((size_t)1 << m.bits, sizeof(object_cell *)))) {
        size_t seen = 0;
        for (object_cell *at = c->cells; at != c->kept && !stop_due_at(seen++, 64); at = at->next)
            *entry_for(&m, at->bytes) = at;
        for (const object_root *r = c->roots; r; r = r->outer) {
            size_t looked_at = r->mark(r, &m);
            m.scanned += looked_at;
        }
        free(m.table);
        if (!stop_due())
            sweep(c);
    }
    c->recent_bytes = 0;
    c->allowance = max_size(MIN_ALLOWANCE, m.scanned * ALLOWANCE_PER_POINTER);
}

static void reclaim(void *context) {
    collector_collect(context);
}

static void *allocate(region *objects, size_t size) {
    collector *c = (collector *)objects;
    if (c->uncollected_bytes + size <= UNCOLLECTED_BYTES && !call_scope_has_limit()) {
        c->uncollected_bytes += size;
        return region_alloc(&c->lasting, size, 1);
    }
    size_t room = sizeof(object_cell) + size;
    if (c->recent_bytes + room > c->allowance)
        collector_collect(c);
    call_scope_set_reclaimer(reclaim, c);
    object_cell *made = call_scope_charge(room) ? calloc(1, room) : NULL;
    if (!made)
        return NULL;
    made->next = c->cells;
    made->size = size & (UINT64_MAX >> 1);
    c->cells = made;
    c->count++;
    c->young++;
    c->recent_bytes += room;
    return made->bytes;
}

void collector_init(collector *c) {
    *c = (collector){.objects.allocate = allocate};
}

void collector_keep_all(collector *c) {
    c->kept = c->cells;
    c->count = c->young = 0;
}

void collector_reset(collector *c) {
    if (!c->allowance && !c->lasting.current)
        return;
    if (c->allowance)
        call_scope_set_reclaimer(NULL, NULL);
    for (object_cell *next; c->cells; c->cells = next) {
        next = c->cells->next;
        free_cell(c->cells);
    }
    collector_keep_all(c);
    c->uncollected_bytes = c->recent_bytes = c->allowance = 0;
    region_reset(&c->lasting);
}

void collector_free(collector *c) {
    collector_reset(c);
    region_free(&c->lasting);
}

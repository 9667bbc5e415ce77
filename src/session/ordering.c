/* Puts a partition's nodes into parts that can run one after another. Devices take turns to run all
 * that they can. A part then reads only earlier parts, so no cycle can form, and it is as large as
 * its turn allows. A compiler's group waits as one, and is a part of its own. */
#include "session/partition.h"

/* A node's leader is the first node of its compiler's group, or itself if it has no group. */
typedef struct {
    partition *p;
    size_t *leader, *next_member, *waiting_for;
    size_t *top, *below; /* leaders whose inputs are all there, as one stack for each device */
    size_t done;
} ordering;

static size_t group_of(const partition *p, size_t index) {
    size_t number = p->device_of[index];
    return number < p->cpu && p->compilers[number] ? p->groups[number][index] : NO_NODE;
}

static linnet_status *find_leaders(ordering *o) {
    partition *p = o->p;
    size_t count = p->all.node_count, *latest = REGION_NEW(&p->memory, size_t, count);
    NEED(latest);
    for (size_t index = 0; index < count; index++)
        o->leader[index] = index, o->next_member[index] = NO_NODE;
    for (size_t number = 0; number < p->cpu; number++) {
        for (size_t group = 0; group < count; group++)
            latest[group] = NO_NODE;
        for (size_t index = 0; p->compilers[number] && index < count; index++) {
            if (p->device_of[index] != number)
                continue;
            size_t *last = &latest[group_of(p, index)];
            if (*last != NO_NODE) {
                o->leader[index] = o->leader[*last];
                o->next_member[*last] = index;
            }
            *last = index;
        }
    }
    return NULL;
}

static void push_ready(ordering *o, size_t index) {
    o->below[index] = o->top[o->p->device_of[index]];
    o->top[o->p->device_of[index]] = index;
}

static void find_first_ready(ordering *o) {
    const graph_part *all = &o->p->all;
    for (size_t index = 0; index < all->node_count; index++) {
        const node *n = all->nodes[index];
        for (size_t i = 0; i < n->input_count; i++)
            o->waiting_for[o->leader[index]] +=
                n->inputs[i] && n->inputs[i]->producer &&
                o->leader[n->inputs[i]->producer->mark] != o->leader[index];
    }
    for (size_t number = 0; number <= o->p->cpu; number++)
        o->top[number] = NO_NODE;
    for (size_t index = 0; index < all->node_count; index++)
        if (o->leader[index] == index && !o->waiting_for[index])
            push_ready(o, index);
}

static void release_readers(ordering *o, const node *n) {
    for (size_t i = 0; i < n->output_count; i++) {
        for (const use *u = n->outputs[i] ? n->outputs[i]->uses : NULL; u; u = u->next) {
            size_t leader = u->reader->mark == NO_NODE ? NO_NODE : o->leader[u->reader->mark];
            if (leader != NO_NODE && leader != o->leader[n->mark] && !--o->waiting_for[leader])
                push_ready(o, leader);
        }
    }
}

static void take_turn(ordering *o, size_t number) {
    partition *p = o->p;
    bool first = true;
    for (size_t leader; (leader = o->top[number]) != NO_NODE; first = false) {
        o->top[number] = o->below[leader];
        p->part_count += first || group_of(p, leader) != NO_NODE;
        for (size_t index = leader; index != NO_NODE; index = o->next_member[index], o->done++) {
            p->part_of[index] = p->part_count - 1;
            release_readers(o, p->all.nodes[index]);
        }
    }
}

linnet_status *number_parts(partition *p, size_t *stuck) {
    size_t count = p->all.node_count,
           *room = REGION_NEW(&p->memory, size_t, 4 * count + p->cpu + 1);
    NEED(room);
    ordering o = {p, room, room + count, room + 2 * count, room + 4 * count, room + 3 * count};
    TRY(find_leaders(&o));
    find_first_ready(&o);
    p->part_count = 0;
    for (size_t before = NO_NODE; o.done != before;) {
        before = o.done;
        take_turn(&o, p->cpu);
        for (size_t number = 0; number < p->cpu; number++)
            take_turn(&o, number);
    }
    /* The first blocked node can only be waiting for later nodes, which means that it leads a
     * group. */
    *stuck = NO_NODE;
    for (size_t index = count; index--;)
        if (o.waiting_for[index])
            *stuck = p->device_of[index];
    return NULL;
}

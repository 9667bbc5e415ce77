#include "session/partition.h"

#include "ops/op.h"
#include "session/graph_view.h"

#include <string.h>

#define NONE SIZE_MAX

typedef struct {
    partition *p;
    const char **reasons;
    bool out_of_memory;
} claim_context;

static void record_claim(void *context, size_t index, const char *reason) {
    claim_context *c = context;
    if (index >= c->p->all.node_count)
        return;
    c->reasons[index] = reason ? region_text(&c->p->memory, reason) : NULL;
    c->out_of_memory |= reason && !c->reasons[index];
}

linnet_status *partition_exclude(partition *p, size_t number, linnet_status *failure,
                                 const char *doing) {
    if (number == p->cpu)
        return failure;
    if (p->chosen->by_name)
        return device_failure(p->chosen->preferred.at[number],
                              status_within(failure, "%s failed", doing));
    const char *reason =
        region_format(&p->memory, "%s failed: %s", doing, linnet_status_message(failure));
    linnet_status_free(failure);
    NEED(reason);
    for (size_t i = 0; i < p->all.node_count; i++)
        if (!p->declined[number][i])
            p->declined[number][i] = reason;
    return NULL;
}

static bool holds_objects(value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && type_in(values[i]->t.type, TYPES_OBJECT))
            return true;
    return false;
}

static bool needs_cpu(const node *n) {
    return (n->op->flags & (OP_BODIES | OP_USERS)) || holds_objects(n->inputs, n->input_count) ||
           holds_objects(n->outputs, n->output_count);
}

static linnet_status *ask_device(partition *p, const linnet_graph *view, size_t number) {
    const device *d = p->chosen->preferred.at[number];
    claim_context c = {p, REGION_NEW(&p->memory, const char *, view->node_count)};
    NEED(p->declined[number] = c.reasons);
    for (size_t i = 0; i < view->node_count; i++)
        c.reasons[i] = "it did not claim the node";
    linnet_status *failure =
        d->provider->api.claim(d->provider->self, d->index, view, record_claim, &c);
    for (size_t i = 0; !failure && i < view->node_count; i++)
        if (needs_cpu(p->all.nodes[i]))
            c.reasons[i] = "subgraphs, strings, containers and users' operators run on the CPU";
    if (!failure)
        return c.out_of_memory ? status_no_memory() : NULL;
    memset(c.reasons, 0, view->node_count * sizeof *c.reasons);
    return partition_exclude(p, number, failure, "claiming");
}

linnet_status *partition_claim(graph *g, const selection *chosen, partition *p) {
    *p = (partition){.chosen = chosen, .cpu = chosen->preferred.count};
    TRY(graph_as_part(g, &p->memory, &p->all));
    for (size_t i = 0; i < p->all.node_count; i++)
        p->all.nodes[i]->mark = i;
    g->results->mark = NONE;
    NEED(p->declined = REGION_NEW(&p->memory, const char **, p->cpu));
    NEED(p->device_of = REGION_NEW(&p->memory, size_t, p->all.node_count));
    NEED(p->part_of = REGION_NEW(&p->memory, size_t, p->all.node_count));
    linnet_graph view;
    if (p->cpu)
        TRY(graph_view(&p->all, &p->memory, &view));
    for (size_t number = 0; number < p->cpu; number++)
        TRY(ask_device(p, &view, number));
    return NULL;
}

/* Nodes whose inputs are all there, as one stack for each device. */
typedef struct {
    size_t *top, *below, *waiting_for;
} ready_nodes;

static void push_ready(const partition *p, ready_nodes *r, size_t index) {
    r->below[index] = r->top[p->device_of[index]];
    r->top[p->device_of[index]] = index;
}

static void release_readers(const partition *p, ready_nodes *r, const node *n) {
    for (size_t i = 0; i < n->output_count; i++)
        for (const use *u = n->outputs[i] ? n->outputs[i]->uses : NULL; u; u = u->next)
            if (u->reader->mark != NONE && !--r->waiting_for[u->reader->mark])
                push_ready(p, r, u->reader->mark);
}

/* Devices take turns to run all that they can. A part then reads only earlier parts, so no cycle
 * can form, and it is as large as its turn allows. */
static linnet_status *number_parts(partition *p) {
    size_t count = p->all.node_count;
    ready_nodes r = {REGION_NEW(&p->memory, size_t, p->cpu + 1),
                     REGION_NEW(&p->memory, size_t, count), REGION_NEW(&p->memory, size_t, count)};
    NEED(r.top && r.below && r.waiting_for);
    for (size_t number = 0; number <= p->cpu; number++)
        r.top[number] = NONE;
    for (size_t index = 0; index < count; index++) {
        const node *n = p->all.nodes[index];
        for (size_t i = 0; i < n->input_count; i++)
            r.waiting_for[index] += n->inputs[i] && n->inputs[i]->producer;
        if (!r.waiting_for[index])
            push_ready(p, &r, index);
    }
    p->part_count = 0;
    for (size_t turn = p->cpu, done = 0; done < count; turn = turn == p->cpu ? 0 : turn + 1) {
        p->part_count += r.top[turn] != NONE;
        for (size_t index; (index = r.top[turn]) != NONE; done++) {
            r.top[turn] = r.below[index];
            p->part_of[index] = p->part_count - 1;
            release_readers(p, &r, p->all.nodes[index]);
        }
    }
    return NULL;
}

static bool leaves_part(const partition *p, const value *v, size_t part) {
    for (const use *u = v->uses; u; u = u->next)
        if (u->reader->mark == NONE || p->part_of[u->reader->mark] != part)
            return true;
    return false;
}

static bool append(partition *p, void *array, size_t *count, void *item) {
    if (!region_grow(&p->memory, array, *count, sizeof item))
        return false;
    char *items;
    memcpy(&items, array, sizeof items);
    memcpy(items + (*count)++ * sizeof item, &item, sizeof item);
    return true;
}

/* `entered` holds, for each value, one more than the last part that took it in. */
static linnet_status *find_boundary(partition *p, size_t index, size_t *entered) {
    graph_part *part = &p->parts[index];
    part->whole = p->all.whole;
    for (node *const *n = part->nodes; n < part->nodes + part->node_count; n++) {
        for (size_t i = 0; i < (*n)->input_count; i++) {
            value *v = (*n)->inputs[i];
            if (!v || v->t.known || entered[v->id] == index + 1 ||
                (v->producer && p->part_of[v->producer->mark] == index))
                continue;
            entered[v->id] = index + 1;
            NEED(append(p, &part->inputs, &part->input_count, v));
        }
        for (size_t i = 0; i < (*n)->output_count; i++)
            if ((*n)->outputs[i] && leaves_part(p, (*n)->outputs[i], index))
                NEED(append(p, &part->outputs, &part->output_count, (*n)->outputs[i]));
    }
    return NULL;
}

static linnet_status *assign_and_group(partition *p) {
    for (size_t i = 0; i < p->all.node_count; i++)
        for (p->device_of[i] = 0; p->device_of[i] < p->cpu && p->declined[p->device_of[i]][i];)
            p->device_of[i]++;
    return number_parts(p);
}

linnet_status *partition_group(partition *p, bool cpu_allowed) {
    bool changed = false;
    TRY(assign_and_group(p));
    if (cpu_allowed && p->part_count > 1)
        TRY(decline_small_islands(p, &changed));
    if (changed)
        TRY(assign_and_group(p));
    size_t *entered = REGION_NEW(&p->memory, size_t, p->all.whole->value_count);
    NEED(entered && (p->parts = REGION_NEW(&p->memory, graph_part, p->part_count)));
    for (size_t i = 0; i < p->all.node_count; i++) {
        graph_part *part = &p->parts[p->part_of[i]];
        NEED(append(p, &part->nodes, &part->node_count, p->all.nodes[i]));
    }
    for (size_t index = 0; index < p->part_count; index++)
        TRY(find_boundary(p, index, entered));
    return NULL;
}

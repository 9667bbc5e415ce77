#include "session/partition.h"

#include "kit/graph_view.h"
#include "ops/op.h"

#include <string.h>

typedef struct {
    partition *p;
    const char **reasons;
    size_t *groups;
    bool out_of_memory;
} claim_context;

static void record_claim(void *context, size_t index, const char *reason) {
    claim_context *c = context;
    if (index >= c->p->all.node_count)
        return;
    c->reasons[index] = reason ? region_text(&c->p->memory, reason) : NULL;
    c->out_of_memory |= reason && !c->reasons[index];
}

static void record_group(void *context, size_t index, size_t group, const char *reason) {
    claim_context *c = context;
    if (index >= c->p->all.node_count || (!reason && group >= c->p->all.node_count))
        return;
    c->groups[index] = group;
    record_claim(context, index, reason);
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

/* `compiler` may be null. */
static bool needs_cpu(const node *n, const linnet_compiler *compiler) {
    uint64_t flags = OP_BODIES | OP_USERS;
    if (compiler && compiler->size > offsetof(linnet_compiler, takes_users_operators))
        flags = (compiler->takes_branches && node_is(n, "If") ? 0 : OP_BODIES) |
                (compiler->takes_users_operators ? 0 : OP_USERS);
    return (n->op->flags & flags) || holds_objects(n->inputs, n->input_count) ||
           holds_objects(n->outputs, n->output_count);
}

static bool is_wanted_earlier(const partition *p, size_t number, size_t index) {
    for (size_t earlier = 0; earlier < number; earlier++)
        if (!p->declined[earlier][index])
            return true;
    return false;
}

/* A group must stay whole, so a compiler is offered only what no other device will get. */
static linnet_status *ask_compiler(claim_context *c, const linnet_graph *view, size_t number,
                                   const linnet_compile_options *options) {
    partition *p = c->p;
    const device *d = p->chosen->preferred.at[number];
    unsigned char *offered = REGION_NEW(&p->memory, unsigned char, view->node_count);
    NEED(offered &&
         (c->groups = p->groups[number] = REGION_NEW(&p->memory, size_t, view->node_count)));
    linnet_compiler *compiler = NULL;
    TRY(d->provider->api.open_compiler(d->provider->self, d->index, options, &compiler));
    if (!(p->compilers[number] = compiler))
        return status_new(LINNET_DEVICE_ERROR, "the provider gave no compiler");
    for (size_t i = 0; i < view->node_count; i++)
        offered[i] = !needs_cpu(p->all.nodes[i], compiler) && !is_wanted_earlier(p, number, i);
    TRY(compiler->claim(compiler, view, offered, record_group, c));
    for (size_t i = 0; i < view->node_count; i++)
        if (!offered[i])
            c->reasons[i] = "it was not offered the node, which an earlier device wanted";
    return NULL;
}

static linnet_status *ask_device(partition *p, const linnet_graph *view, size_t number,
                                 const linnet_compile_options *options) {
    const device *d = p->chosen->preferred.at[number];
    claim_context c = {p, REGION_NEW(&p->memory, const char *, view->node_count)};
    NEED(p->declined[number] = c.reasons);
    for (size_t i = 0; i < view->node_count; i++)
        c.reasons[i] = "it did not claim the node";
    linnet_status *failure =
        d->provider->api.open_compiler
            ? ask_compiler(&c, view, number, options)
            : d->provider->api.claim(d->provider->self, d->index, view, record_claim, &c);
    for (size_t i = 0; !failure && i < view->node_count; i++)
        if (needs_cpu(p->all.nodes[i], p->compilers[number]))
            c.reasons[i] = "subgraphs, strings, containers and users' operators run on the CPU";
    if (!failure)
        return c.out_of_memory ? status_no_memory() : NULL;
    memset(c.reasons, 0, view->node_count * sizeof *c.reasons);
    return partition_exclude(p, number, failure, "claiming");
}

static bool declines_more(partition *p, size_t number) {
    enum { MOST_REPEATED_CLAIMS = 16 };
    const device *d = p->chosen->preferred.at[number];
    if (p->compilers[number] || p->repeated_claims++ >= MOST_REPEATED_CLAIMS)
        return false;
    claim_context c = {p, REGION_NEW(&p->memory, const char *, p->all.node_count)};
    if (!c.reasons || !status_ignore(d->provider->api.claim(d->provider->self, d->index, p->view,
                                                            record_claim, &c)))
        return false;
    bool has_changed = false;
    for (size_t i = 0; i < p->all.node_count; i++) {
        if (!c.reasons[i] || p->declined[number][i])
            continue;
        p->declined[number][i] = c.reasons[i];
        has_changed = true;
    }
    return has_changed;
}

linnet_status *partition_ask_again(partition *p, size_t number, linnet_status *failure) {
    if (number == p->cpu || !declines_more(p, number))
        return partition_exclude(p, number, failure, "compiling");
    linnet_status_free(failure);
    return NULL;
}

static linnet_status *expose_if_needed(const partition *p, graph *g, const linnet_info *info) {
    bool has_compiler = false;
    for (size_t number = 0; number < p->cpu; number++)
        has_compiler |= p->chosen->preferred.at[number]->provider->api.open_compiler != NULL;
    if (has_compiler)
        TRY(unshare_dequantizers(g));
    return has_compiler || p->save.size ? give_unique_names(g, info) : NULL;
}

linnet_status *partition_claim(graph *g, const linnet_info *info, options_source *options_for,
                               const void *context, partition *p) {
    p->cpu = p->chosen->preferred.count;
    TRY(expose_if_needed(p, g, info));
    TRY(graph_as_part(g, &p->memory, &p->all));
    for (size_t i = 0; i < p->all.node_count; i++)
        p->all.nodes[i]->mark = i;
    g->results->mark = NO_NODE;
    NEED(p->declined = REGION_NEW(&p->memory, const char **, p->cpu));
    NEED(p->compilers = REGION_NEW(&p->memory, linnet_compiler *, p->cpu));
    NEED(p->groups = REGION_NEW(&p->memory, size_t *, p->cpu));
    NEED(p->device_of = REGION_NEW(&p->memory, size_t, p->all.node_count));
    NEED(p->part_of = REGION_NEW(&p->memory, size_t, p->all.node_count));
    linnet_graph *view = REGION_NEW(&p->memory, linnet_graph, 1);
    NEED(p->view = view);
    if (p->cpu)
        TRY(graph_view(&p->all, &p->memory, view));
    for (size_t number = 0; number < p->cpu; number++) {
        linnet_compile_options options;
        TRY(options_for(context, p, p->chosen->preferred.at[number], &options));
        TRY(ask_device(p, view, number, &options));
    }
    return NULL;
}

void partition_free(partition *p) {
    for (size_t number = 0; p->compilers && number < p->cpu; number++)
        if (p->compilers[number])
            p->compilers[number]->destroy(p->compilers[number]);
    region_free(&p->memory);
}

static bool leaves_part(const partition *p, const value *v, size_t part) {
    for (const use *u = v->uses; u; u = u->next)
        if (u->reader->mark == NO_NODE || p->part_of[u->reader->mark] != part)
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
    size_t stuck;
    TRY(number_parts(p, &stuck));
    if (stuck == NO_NODE)
        return NULL;
    TRY(partition_exclude(
        p, stuck, status_new(LINNET_DEVICE_ERROR, "a path leaves one of its groups and comes back"),
        "claiming"));
    return assign_and_group(p);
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

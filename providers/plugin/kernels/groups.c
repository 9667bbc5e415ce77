/* Makes parts of the nodes that a plugin has kernels for. A node's `mark` is its place. */
#include "kit/graph_view.h"
#include "kit/kit.h"
#include "plugin/kernels/kernels.h"
#include "plugin/kernels/sizes.h"

#include <string.h>

/* ---- An If is taken only with all that its branches hold ---- */

static bool holds_objects(value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && type_in(values[i]->t.type, TYPES_OBJECT))
            return true;
    return false;
}

static linnet_status *find_obstacle(const kernel_placement *k, const node *n,
                                    const node **obstacle);

static linnet_status *check_branch(const kernel_placement *k, const graph *body,
                                   const node **obstacle) {
    graph_part all;
    linnet_graph view;
    const bool *has_kernel;
    TRY(graph_as_part(body, k->memory, &all));
    TRY(graph_view(&all, k->memory, &view));
    TRY(to_engine(claim_kernels(k->instance, k->memory, &view, k->model, &has_kernel)));
    for (size_t i = 0; !*obstacle && i < all.node_count; i++) {
        const node *n = all.nodes[i];
        bool is_usable = has_kernel[i] && (node_is(n, "If") || !(n->op->flags & OP_BODIES));
        if (holds_objects(n->inputs, n->input_count) ||
            holds_objects(n->outputs, n->output_count) || !(is_usable || is_cheap_on_host(n)))
            *obstacle = n;
        else if (node_is(n, "If"))
            TRY(find_obstacle(k, n, obstacle));
    }
    return NULL;
}

static linnet_status *find_obstacle(const kernel_placement *k, const node *n,
                                    const node **obstacle) {
    for (size_t i = 0; i < n->output_count; i++)
        *obstacle = n->outputs[i] ? *obstacle : n;
    for (size_t i = 0; !*obstacle && i < n->attribute_count; i++)
        if (n->attributes[i].body)
            TRY(check_branch(k, n->attributes[i].body, obstacle));
    return NULL;
}

static linnet_status *review_if(const kernel_placement *k, const node *n) {
    const node *obstacle = NULL;
    TRY(find_obstacle(k, n, &obstacle));
    if (!obstacle)
        return NULL;
    k->is_taken[n->mark] = false;
    NEED(k->reasons[n->mark] = region_format(k->memory, "it did not claim '%s' (%s) in a branch",
                                             node_label(obstacle), obstacle->op_type));
    return NULL;
}

/* ---- Shape arithmetic ---- */

static bool measures_our_tensor(const kernel_placement *k, const node *n) {
    if (!reads_only_shapes(n))
        return false;
    const node *producer = n->inputs[0]->producer;
    return k->is_taken[n->mark] || (producer && k->is_taken[producer->mark]);
}

static linnet_status *take_sizes(const kernel_placement *k, const node *n, bool *is_size) {
    k->is_taken[n->mark] = true;
    mark_sizes(n, is_size);
    for (size_t i = 0; i < n->output_count; i++) {
        char *name = n->outputs[i] ? region_text(k->memory, n->outputs[i]->name) : NULL;
        NEED(!n->outputs[i] || (name && map_put(k->sizes, name, strlen(name), name)));
    }
    return NULL;
}

static linnet_status *settle_nodes(const kernel_placement *k, graph *g) {
    bool *is_size = REGION_NEW(k->memory, bool, g->value_count);
    NEED(is_size);
    size_t place = 0;
    FOR_EACH_NODE (n, g) {
        n->mark = place++;
        if (k->reasons[n->mark] || k->group_of[n->mark] != NO_GROUP)
            continue;
        if (measures_our_tensor(k, n) || follows_from_sizes(n, is_size))
            TRY(take_sizes(k, n, is_size));
        else if (k->is_taken[n->mark] && node_is(n, "If"))
            TRY(review_if(k, n));
    }
    return NULL;
}

/* ---- Groups. Kernels take the odd turns, and all other nodes the even ones. ---- */

/* A fused group has one turn, so a later node of it may delay earlier ones. False if none did. */
static bool assign_turns(const kernel_placement *k, const graph *g, size_t *turn_of,
                         size_t *turn_of_fused) {
    bool has_changed = false;
    FOR_EACH_NODE (n, g) {
        size_t fused = k->group_of[n->mark], turn = fused == NO_GROUP ? 0 : turn_of_fused[fused];
        for (size_t i = 0; i < n->input_count; i++)
            if (n->inputs[i] && n->inputs[i]->producer)
                turn = max_size(turn, turn_of[n->inputs[i]->producer->mark]);
        turn_of[n->mark] = turn += turn % 2 != k->is_taken[n->mark];
        if (fused != NO_GROUP && turn > turn_of_fused[fused]) {
            turn_of_fused[fused] = turn;
            has_changed = true;
        }
    }
    return has_changed;
}

static linnet_status *number_groups(kernel_placement *k, const graph *g, size_t count) {
    size_t *turn_of = REGION_NEW(k->memory, size_t, count),
           *turn_of_fused = REGION_NEW(k->memory, size_t, k->group_count),
           *group_of_turn = REGION_NEW(k->memory, size_t, count + 1);
    NEED(turn_of && turn_of_fused && group_of_turn);
    for (size_t round = 0; assign_turns(k, g, turn_of, turn_of_fused); round++)
        if (round > k->group_count)
            return status_new(LINNET_DEVICE_ERROR,
                              "a path leaves one of its groups and comes back");
    for (size_t i = 0; i < count; i++) {
        if (!k->is_taken[i])
            continue;
        size_t *group = &group_of_turn[min_size(turn_of[i] / 2, count)];
        if (!*group)
            *group = ++k->group_count;
        k->group_of[i] = *group - 1;
    }
    return NULL;
}

linnet_status *group_kernels(kernel_placement *k, const linnet_graph *view) {
    graph *g;
    TRY(kit_copy_graph(view, &g));
    linnet_status *status = infer_graph(g);
    if (!status)
        status = settle_nodes(k, g);
    if (!status)
        status = number_groups(k, g, view->node_count);
    graph_destroy(g);
    return status;
}

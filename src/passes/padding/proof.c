/* The claim, for each value in turn: cropping the padded run's value to the real run's shape gives
 * the real run's value. An axis grows if its sizes differ. */
#include "passes/padding/facts.h"

#include "ops/op.h"

#include <stdlib.h>

typedef struct {
    const graph *g;
    const padding_roles *roles;
    fact *facts; /* by value */
    const node *n;
} prover;

static bool set_shapes(const prover *p, const value *v, padding_case real, padding_case padded) {
    fact *f = &p->facts[v->id];
    *f = (fact){shape_for_inputs(p->g, real.inputs, v), shape_for_inputs(p->g, padded.inputs, v),
                .may_mask = p->roles->may_mask[v->id]};
    return find_growing(f);
}

static bool keeps_claim(prover *p, padding_case real, padding_case padded) {
    const node *n = p->n;
    /* The model's inputs fit, and a constant does not grow even if it is empty. */
    for (value *const *v = n->inputs; v < n->inputs + n->input_count; v++)
        if (*v && !(*v)->producer && !p->facts[(*v)->id].real.type)
            set_shapes(p, *v, real, padded);
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i] && !set_shapes(p, n->outputs[i], real, padded))
            return false;
    return node_keeps_claim(n, p->facts);
}

bool proves_padding(const graph *g, const padding_roles *roles, padding_case real,
                    padding_case padded) {
    prover p = {g, roles, calloc(g->value_count, sizeof(fact))};
    bool holds = p.facts;
    for (size_t i = 0; holds && i < roles->control.output_count; i++) {
        const value *v = roles->control.outputs[i];
        fact *f = &p.facts[v->id];
        *f = (fact){real.controls[i]->view, padded.controls[i]->view};
        tensor inferred = shape_for_inputs(g, real.inputs, v);
        holds =
            tensor_same_shape(&f->real, &inferred) && find_growing(f) && examine_control(f, false);
    }
    for (p.n = g->first; holds && p.n; p.n = p.n->next)
        holds = !roles->is_data[p.n->outputs[0]->id] || keeps_claim(&p, real, padded);
    free(p.facts);
    return holds;
}

/* ---- Roles ---- */

static bool only_gives_shape(const node *n, size_t slot) {
    return node_is(n, "Slice") ? slot == 2
                               : slot == 1 && (node_is(n, "Reshape") || node_is(n, "Expand"));
}

static bool is_weight(const value *v) {
    return v->t.known && (value_is_large_weight(v) || (v->t.rank > 1 && tensor_count(&v->t) > 1));
}

static bool could_mask(const node *reader, const value *constant) {
    return type_in(constant->t.type, TYPES_FLOAT) && passes_masks_on(reader) &&
           span_of(&constant->t, 0, tensor_count(&constant->t)).least <= LOW_SCORE;
}

/* False if data meets a node that has no rule. */
static bool find_data(const graph *g, padding_roles *roles) {
    for (size_t i = 0; i < g->input_count; i++)
        roles->may_mask[g->inputs[i]->id] = roles->is_data[g->inputs[i]->id] =
            type_in(g->inputs[i]->t.type, TYPES_FLOAT);
    FOR_EACH_NODE (n, g) {
        bool is_data = false;
        for (size_t i = 0; i < n->input_count; i++)
            is_data |=
                n->inputs[i] && (is_weight(n->inputs[i]) || roles->is_data[n->inputs[i]->id]);
        if (!n->outputs[0] || (n->op->flags & (OP_RANDOM | OP_USERS | OP_BODIES)))
            return false;
        if (!is_data || ((n->op->flags & OP_SHAPE_ONLY) && n->outputs[0]->contents))
            continue;
        if (!has_padding_rule(n))
            return false;
        for (size_t i = 0; i < n->output_count; i++)
            if (n->outputs[i])
                roles->is_data[n->outputs[i]->id] = true;
        for (size_t i = 0; i < n->input_count; i++)
            if (n->inputs[i] && n->inputs[i]->t.known)
                roles->may_mask[n->inputs[i]->id] |= could_mask(n, n->inputs[i]);
    }
    return true;
}

static bool leaves_control(const graph *g, const padding_roles *roles, const value *v) {
    for (const use *u = v->uses; u; u = u->next)
        if (u->reader == g->results ||
            (roles->is_data[u->reader->outputs[0]->id] &&
             !only_gives_shape(u->reader, (size_t)(u - u->reader->input_uses))))
            return true;
    return false;
}

static bool measures_data(const padding_roles *roles, const node *n) {
    return (n->op->flags & OP_SHAPE_ONLY) && n->inputs[0] &&
           (roles->is_data[n->inputs[0]->id] || is_weight(n->inputs[0]));
}

static linnet_status *find_control(const graph *g, region *memory, padding_roles *roles) {
    value **inputs = REGION_NEW(memory, value *, g->value_count),
          **outputs = REGION_NEW(memory, value *, g->value_count);
    node **nodes = REGION_NEW(memory, node *, g->value_count), **first = nodes + g->value_count;
    bool *is_needed = REGION_NEW(memory, bool, g->value_count);
    NEED(inputs && outputs && nodes && is_needed);
    graph_part *part = &roles->control;
    *part = (graph_part){g, .inputs = inputs, .outputs = outputs};
    for (value **v = g->values; v < g->values + g->value_count; v++)
        if ((is_needed[(*v)->id] =
                 !(*v)->t.known && !roles->is_data[(*v)->id] && leaves_control(g, roles, *v)))
            outputs[part->output_count++] = *v;
    for (node *n = g->last; n; n = n->previous) {
        bool is_read = false;
        for (size_t i = 0; i < n->output_count; i++)
            is_read |= n->outputs[i] && is_needed[n->outputs[i]->id];
        if (is_read && measures_data(roles, n)) {
            inputs[part->input_count++] = n->outputs[0];
        } else if (is_read) {
            *--first = n;
            part->node_count++;
            for (size_t i = 0; i < n->input_count; i++)
                if (n->inputs[i])
                    is_needed[n->inputs[i]->id] = true;
        }
    }
    for (size_t i = 0; i < g->input_count; i++)
        if (is_needed[g->inputs[i]->id])
            inputs[part->input_count++] = g->inputs[i];
    part->nodes = first;
    return NULL;
}

linnet_status *find_padding_roles(const graph *g, region *memory, padding_roles *roles,
                                  bool *may_hold) {
    NEED(roles->is_data = REGION_NEW(memory, bool, g->value_count));
    NEED(roles->may_mask = REGION_NEW(memory, bool, g->value_count));
    *may_hold = find_data(g, roles);
    for (size_t i = 0; i < g->value_count; i++)
        *may_hold &= !g->values[i]->uses || !type_in(g->values[i]->t.type, TYPES_OBJECT);
    return *may_hold ? find_control(g, memory, roles) : NULL;
}

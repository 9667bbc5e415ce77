#include "ir/rule.h"

#include "level_zero.h"
#include "registry.h"

#include <stdlib.h>

static bool is_fixed(const linnet_value *v) {
    for (int axis = 0; axis < v->rank; axis++)
        if (v->dims[axis] < 0)
            return false;
    return v->rank >= 0;
}

static bool all_fixed(const linnet_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && !is_fixed(values[i]))
            return false;
    return true;
}

static void check_values(translator *t, const linnet_value *const *values, size_t count) {
    for (const linnet_value *const *v = values; v < values + count; v++) {
        if (!*v)
            continue;
        size_t elements = 1;
        for (int axis = 0; axis < (*v)->rank; axis++)
            elements = size_product(elements, (size_t)(*v)->dims[axis]);
        if (!type_in((*v)->type, PLAIN_TYPES | t->rule->more_types))
            DECLINE(t, "element type %s is not supported", linnet_type_name((*v)->type));
        else if (type_in((*v)->type, TYPES_PACKED) && !(*v)->data)
            DECLINE(t, "only constants can be of type %s", linnet_type_name((*v)->type));
        else if ((*v)->rank > HIGHEST_RANK)
            DECLINE(t, "a tensor has more than %d axes", HIGHEST_RANK);
        else if (elements > INT32_MAX)
            DECLINE(t, "a tensor has more elements than 32 bits can count");
        else if (!elements && (values == t->node->outputs || v == values))
            DECLINE(t, "a tensor is empty");
    }
}

/* What rules rely on. */
static bool is_translatable(translator *t, const linnet_graph *g) {
    const linnet_node *n = t->node;
    if (!t->rule || !has_input(t, 0) || !has_output(t, 0)) {
        DECLINE(t, "the operator is not supported");
    } else if (!all_fixed(n->inputs, n->input_count) || !all_fixed(n->outputs, n->output_count)) {
        DECLINE(t, "the NPU needs fixed shapes, and %s",
                all_fixed(g->inputs, g->input_count)
                    ? "this one depends on data"
                    : "the model has free axes: a run gives them sizes, as do --dim NAME=SIZE and "
                      "fixed_dims in linnet_options");
    } else {
        check_values(t, n->inputs, n->input_count);
        check_values(t, n->outputs, n->output_count);
        if (!type_in(n->inputs[0]->type, t->rule->types))
            DECLINE(t, "it is not supported for %s", linnet_type_name(n->inputs[0]->type));
    }
    return !t->m->objection.length;
}

static void translate_node(translator *t, const linnet_graph *g, size_t index) {
    const linnet_node *n = t->node = g->nodes[index];
    t->rule = rule_for(n);
    t->read_attributes = 0;
    t->m->node = index;
    if (!is_translatable(t, g) || !t->rule)
        return;
    t->rule->translate(t);
    for (size_t i = 0; i < n->attribute_count; i++)
        if (i >= 64 || !(t->read_attributes >> i & 1))
            DECLINE(t, "its attribute %s is not supported", n->attributes[i]->name);
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i] && !t->values[n->outputs[i]->index].is_set)
            DECLINE(t, "its output %zu is not supported", i);
}

static void forget(translator *t, const linnet_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i])
            t->values[values[i]->index].is_set = false;
}

linnet_status *find_objections(const linnet_graph *g, uint32_t newest_opset, region *memory,
                               const char **reasons, digest *forms) {
    enum { LARGEST_SETTING = 128 }; /* bytes, of a constant such as a list of axes */
    translator t = {.values = calloc(g->value_count + 1, sizeof *t.values)};
    bool ok = t.values;
    for (size_t i = 0; ok && i < g->node_count; i++) {
        ir_model alone = {newest_opset};
        t.m = &alone;
        t.checks = NULL;
        t.largest_divisor = (wire){0};
        translate_node(&t, g, i);
        if (forms)
            forms[i] = ir_digest((digest){0}, &alone, LARGEST_SETTING);
        reasons[i] = alone.objection.length ? region_text(memory, alone.objection.text) : NULL;
        ok = !alone.out_of_memory && (reasons[i] || !alone.objection.length);
        forget(&t, t.node->inputs, t.node->input_count);
        forget(&t, t.node->outputs, t.node->output_count);
        ir_free(&alone);
    }
    free(t.values);
    NEED(ok);
    return NULL;
}

/* Each result needs a tensor of its own, with one to five axes. `taken` is by layer and output. */
static void add_result(translator *t, size_t index, wire w, bool *taken) {
    bool fits = w.t.rank && w.t.rank <= ZE_ARGUMENT_RANK, *mark = &taken[2 * w.layer + w.port % 2];
    if (fits && !w.t.known && !w.source && !*mark) {
        *mark = true;
    } else {
        tensor flat = FORM(w.t.type, (int64_t)tensor_count(&w.t));
        w = LAYER(t, "Reshape", 1, "special_zero=\"false\"", flat, w, integers(t, flat.dims, 1));
    }
    ir_output(t->m, index, w);
}

static linnet_status *add_results(translator *t, const linnet_graph *g,
                                  const char *const *reasons) {
    bool *taken = ir_allocate(t->m, 2 * t->m->layer_count + 2, sizeof *taken);
    bool *leaves = ir_allocate(t->m, g->value_count, sizeof *leaves);
    NEED(taken && leaves);
    t->m->node = IR_NO_NODE;
    for (size_t i = 0; i < g->output_count; i++) {
        const translated_value *v = &t->values[g->outputs[i]->index];
        if (!reasons)
            add_result(t, i, v->w, taken);
        leaves[g->outputs[i]->index] = true;
    }
    for (const index_check *check = t->checks; check && !reasons; check = check->next) {
        add_result(t, IR_CHECKED, check->w, taken);
        NEED(!t->m->out_of_memory);
        ir_port *port = &t->m->outputs.at[t->m->outputs.count - 1];
        port->limits = check->limits;
        port->checked = check->value;
    }
    if (t->largest_divisor.t.type && !reasons)
        add_result(t, IR_WATCHED, t->largest_divisor, taken);
    /* With some nodes left out, what those read are results too. Nothing runs such a model. */
    for (size_t index = g->node_count; reasons && index--;) {
        const linnet_node *n = g->nodes[index];
        for (size_t i = 0; reasons[index] && i < n->input_count; i++)
            if (n->inputs[i])
                leaves[n->inputs[i]->index] = true;
        for (size_t i = 0; !reasons[index] && i < n->output_count; i++)
            if (n->outputs[i] && leaves[n->outputs[i]->index])
                add_result(t, 0, t->values[n->outputs[i]->index].w, taken);
    }
    return NULL;
}

linnet_status *translate_graph(const linnet_graph *g, const char *const *reasons, ir_model *m) {
    translator t = {m, ir_allocate(m, g->value_count, sizeof *t.values)};
    NEED(t.values);
    for (size_t i = 0; i < g->input_count; i++)
        t.values[g->inputs[i]->index].input = i;
    for (size_t i = 0; i < g->node_count && !m->objection.length && !m->out_of_memory; i++)
        if (!reasons || !reasons[i])
            translate_node(&t, g, i);
    if (!m->objection.length && !m->out_of_memory)
        TRY(add_results(&t, g, reasons));
    return ir_finish(m);
}

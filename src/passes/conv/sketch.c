#include "passes/conv/sketch.h"

#include "passes/conv/layout.h"

#include <string.h>

static bool has_room(sketch *s, bool allocated) {
    s->out_of_memory |= !allocated;
    return !s->out_of_memory;
}

const attribute *sketch_attribute(const node *n, const char *name, attribute_kind kind) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (n->attributes[i].kind == kind && strcmp(n->attributes[i].name, name) == 0)
            return &n->attributes[i];
    return NULL;
}

int64_t sketch_int(const node *n, const char *name, int64_t fallback) {
    const attribute *a = sketch_attribute(n, name, ATTRIBUTE_INT);
    return a ? *(const int64_t *)a->items : fallback;
}

static void name_operator(const sketch *s, node *n, const char *op_type, int since) {
    n->op_type = op_type;
    n->domain = "";
    n->opset = (int)max_int(s->opset, since);
}

void sketch_rename(sketch *s, const char *op_type, int since) {
    name_operator(s, s->subject, op_type, since);
}

void sketch_drop(sketch *s, const char *name, attribute_kind kind) {
    node *n = s->subject;
    const attribute *a = sketch_attribute(n, name, kind);
    if (a)
        n->attributes[a - n->attributes] = n->attributes[--n->attribute_count];
}

static void add_attribute(sketch *s, node *n, const attribute *a) {
    attribute *all = REGION_NEW(&s->g->memory, attribute, n->attribute_count + 1);
    if (!has_room(s, all && attribute_copy(&s->g->memory, &all[n->attribute_count], a)))
        return;
    memcpy(all, n->attributes, n->attribute_count++ * sizeof *all);
    n->attributes = all;
}

void sketch_set_text(sketch *s, const char *name, const char *text) {
    if (!sketch_attribute(s->subject, name, ATTRIBUTE_STRING))
        add_attribute(
            s, s->subject,
            &(attribute){name, ATTRIBUTE_STRING, LINNET_UINT8, strlen(text) + 1, (void *)text});
}

void sketch_set_input(sketch *s, size_t slot, value *v) {
    if (has_room(s, node_widen(s->g, s->subject, slot + 1, 0)))
        node_set_input(s->subject, slot, v);
}

static value *add_result(sketch *s, const char *op_type) {
    const char *name = region_format(&s->g->memory, "%s/%s", node_label(s->subject), op_type);
    value *v = graph_add_value(s->g, name);
    return has_room(s, v) ? v : NULL;
}

value *sketch_detach(sketch *s, value **old) {
    value *fresh = add_result(s, s->subject->op_type);
    *old = s->subject->outputs[0];
    s->before = s->subject->next;
    if (fresh)
        node_set_output(s->subject, 0, fresh);
    return fresh;
}

void sketch_reattach(sketch *s, value *old, value *converted) {
    if (!s->out_of_memory)
        node_set_output(converted->producer, 0, old);
}

value *sketch_constant(sketch *s, const tensor *like, const void *elements) {
    value *v = NULL;
    return has_room(s, status_ignore(graph_add_constant(s->g, like, elements, &v))) ? v : NULL;
}

value *sketch_list(sketch *s, const int64_t *items, int count) {
    return sketch_constant(s, &(tensor){LINNET_INT64, 1, .dims = {count}}, items);
}

value *sketch_node(sketch *s, const char *op_type, int since, value *const *inputs, size_t count,
                   const attribute *a) {
    value *result = add_result(s, op_type);
    node *n = graph_new_node(s->g, count, 1);
    if (!has_room(s, n) || !n)
        return NULL;
    name_operator(s, n, op_type, since);
    if (a)
        add_attribute(s, n, a);
    for (size_t i = 0; i < count; i++)
        node_set_input(n, i, inputs[i]);
    node_set_output(n, 0, result);
    graph_insert(s->g, n, s->before);
    return result;
}

value *sketch_transpose(sketch *s, value *x, const int64_t *order, int rank) {
    attribute perm = {"perm", ATTRIBUTE_INTS, LINNET_INT64, (size_t)rank, (void *)order};
    return sketch_node(s, "Transpose", 1, &x, 1, &perm);
}

value *sketch_move_channels(sketch *s, value *x, int rank, bool to_last) {
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        order[axis] = layout_source_axis(axis, rank, to_last);
    return sketch_transpose(s, x, order, rank);
}

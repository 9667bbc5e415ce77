/* Reading a node's values and attributes. */
#include "ir/rule.h"

#include "level_zero.h"
#include "registry.h"

tensor tensor_of(const linnet_value *v) {
    tensor t = {v->type, v->rank};
    for (int axis = 0; axis < v->rank; axis++)
        t.dims[axis] = v->dims[axis];
    return t;
}

bool has_input(const translator *t, size_t slot) {
    if (t->operands)
        return slot < t->operands->input_count;
    return slot < t->node->input_count && t->node->inputs[slot];
}

bool has_output(const translator *t, size_t slot) {
    return slot < t->node->output_count && t->node->outputs[slot];
}

tensor input_form(const translator *t, size_t slot) {
    if (t->operands)
        return t->operands->inputs[slot].t;
    const linnet_value *v = t->node->inputs[slot];
    tensor form = tensor_of(v);
    form.data = (void *)v->data;
    form.known = v->data;
    return form;
}

tensor output_form(const translator *t, size_t slot) {
    tensor form = tensor_of(t->node->outputs[slot]);
    form.type = t->operands ? t->operands->inputs->t.type : form.type;
    return form;
}

static bool fits_32_bits(const tensor *t) {
    for (size_t i = 0; t->type == LINNET_INT64 && i < tensor_count(t); i++)
        if (int_at(t, i) < INT32_MIN || int_at(t, i) > INT32_MAX)
            return false;
    return true;
}

wire input(translator *t, size_t slot) {
    if (t->operands)
        return t->operands->inputs[slot];
    tensor form = input_form(t, slot);
    if (!tensor_count(&form))
        DECLINE(t, "an input is empty");
    if (form.known && !fits_32_bits(&form))
        DECLINE(t, "a constant does not fit the NPU's 32-bit integers");
    if (form.known)
        return within_float16(t, (wire){form});
    translated_value *v = &t->values[t->node->inputs[slot]->index];
    if (!v->is_set) {
        /* The driver's arguments have one to five axes. */
        bool fits = form.rank && form.rank <= ZE_ARGUMENT_RANK;
        tensor port = fits ? form : FORM(form.type, (int64_t)tensor_count(&form));
        v->w = reshape(t, ir_input(t->m, v->input, port), form);
        v->is_set = true;
    }
    return v->w;
}

void set_output(translator *t, size_t slot, wire w) {
    if (!has_output(t, slot))
        return;
    tensor expected = output_form(t, slot);
    if (w.t.type != expected.type || !tensor_same_shape(&w.t, &expected))
        DECLINE(t, "this form of it is not supported");
    if (t->operands)
        t->operands->output = w;
    else
        t->values[t->node->outputs[slot]->index] = (translated_value){w, true};
}

wire as_real_operator(translator *t, const char *op_type, const wire *inputs, size_t count) {
    const rule *own = t->rule;
    real_operands operands = {inputs, count, *inputs};
    t->operands = &operands;
    t->rule = rule_for(&(linnet_node){.op_type = op_type, .domain = ""});
    t->rule->translate(t);
    t->rule = own;
    t->operands = NULL;
    return operands.output;
}

bool expect_constant(translator *t, size_t slot) {
    if (!has_input(t, slot))
        return true;
    tensor form = input_form(t, slot);
    if (form.known || !tensor_count(&form))
        return true;
    DECLINE(t, "its input %zu is not a constant", slot);
    return false;
}

const linnet_attribute *find_attribute(translator *t, const char *name) {
    for (size_t i = 0; i < min_size(t->node->attribute_count, 64); i++) {
        if (same_text(t->node->attributes[i]->name, name)) {
            t->read_attributes |= (uint64_t)1 << i;
            return t->node->attributes[i];
        }
    }
    return NULL;
}

int64_t int_attribute(translator *t, const char *name, int64_t fallback) {
    const linnet_attribute *a = find_attribute(t, name);
    if (a && a->count)
        load_ints(&fallback, a->type, a->items, 0, 1, 1);
    return fallback;
}

double real_attribute(translator *t, const char *name, double fallback) {
    const linnet_attribute *a = find_attribute(t, name);
    if (a && a->count)
        load_reals(&fallback, a->type, a->items, 0, 1, 1);
    return fallback;
}

const char *text_attribute(translator *t, const char *name, const char *fallback) {
    const linnet_attribute *a = find_attribute(t, name);
    return a && a->count > 1 ? a->items : fallback;
}

int axis_attribute(translator *t, int64_t fallback, int rank) {
    return from_front(int_attribute(t, "axis", fallback), rank);
}

static numbers list_of(translator *t, linnet_type type, const void *items, size_t count) {
    numbers list = {0};
    if (count > COUNT_OF(list.at)) {
        DECLINE(t, "a list is too long");
    } else if (count) {
        list.count = (int)count;
        load_ints(list.at, type, items, 0, 1, count);
    }
    return list;
}

numbers list_attribute(translator *t, const char *name) {
    const linnet_attribute *a = name ? find_attribute(t, name) : NULL;
    return a ? list_of(t, a->type, a->items, a->count) : (numbers){0};
}

numbers list_input(translator *t, size_t slot, const char *older) {
    if (!has_input(t, slot))
        return list_attribute(t, older);
    tensor form = input_form(t, slot);
    return list_of(t, form.type, form.data, expect_constant(t, slot) ? tensor_count(&form) : 0);
}

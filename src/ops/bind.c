/* Checks a node against its operator's signature and attributes. */
#include "ops/op.h"

#include <string.h>

/* One side of a signature. */
typedef struct {
    char letters[12];
    size_t count, required;
    bool repeats;
} slots;

static slots parse_slots(const op *definition, bool outputs) {
    slots s = {.required = SIZE_MAX};
    const char *at = outputs ? strchr(definition->signature, '>') + 1 : definition->signature;
    for (; *at && *at != '>'; at++) {
        if (*at == '?')
            s.required = s.count;
        else if (*at == '+')
            s.repeats = true;
        else
            s.letters[s.count++] = *at;
    }
    s.required = min_size(s.required, s.count);
    return s;
}

static char letter_at(const slots *s, size_t index) {
    return s->letters[min_size(index, s->count - 1)];
}

static linnet_status *check_slots(const slots *s, value *const *values, size_t count,
                                  const char *what) {
    for (size_t i = 0; i < count; i++) {
        if (values[i] && i >= s->count && !s->repeats)
            return BAD_MODEL("it has %zu %ss, and at most %zu were expected", count, what,
                             s->count);
        if (!values[i] && (i < s->required || s->repeats))
            return BAD_MODEL("%s %zu is missing", what, i);
    }
    return NULL;
}

static linnet_status *store_choice(const attribute_spec *spec, const char *text, int *index) {
    size_t length = strlen(text);
    *index = 0;
    for (const char *at = spec->choices; *at; ++*index) {
        size_t size = strcspn(at, "|");
        if (size == length && strncmp(at, text, size) == 0)
            return NULL;
        at += size + (at[size] == '|');
    }
    return UNSUPPORTED("%s '%s' is not one of %s", spec->name, text, spec->choices);
}

static linnet_status *store_attribute(const attribute_spec *spec, const attribute *a, void *field) {
    if (!a && spec->required)
        return BAD_MODEL("attribute '%s' is missing", spec->name);
    if (a && a->kind != spec->kind)
        return BAD_MODEL("attribute '%s' has the wrong type", spec->name);
    if (spec->kind == ATTRIBUTE_INT)
        *(int64_t *)field =
            a ? dim_from_number(*(const int64_t *)a->items) : (int64_t)spec->fallback;
    else if (spec->kind == ATTRIBUTE_FLOAT)
        *(float *)field = a ? *(const float *)a->items : (float)spec->fallback;
    else if (!a)
        return NULL;
    else if (spec->kind == ATTRIBUTE_INTS)
        *(int_list *)field = (int_list){a->items, a->count};
    else if (spec->kind == ATTRIBUTE_FLOATS)
        *(float_list *)field = (float_list){a->items, a->count};
    else if (spec->kind == ATTRIBUTE_TENSOR)
        *(const attribute **)field = a;
    else
        return store_choice(spec, a->items, field);
    return NULL;
}

static const attribute *find_attribute(const node *n, const char *name) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i].name, name) == 0)
            return &n->attributes[i];
    return NULL;
}

static linnet_status *bind_attributes(const node *n, const attribute_spec *specs) {
    for (const attribute_spec *spec = specs; spec && spec->name; spec++)
        if (spec->kind)
            TRY(store_attribute(spec, find_attribute(n, spec->name),
                                (char *)n->params + spec->offset));
    for (size_t i = 0; i < n->attribute_count; i++) {
        const char *name = n->attributes[i].name;
        const attribute_spec *spec = specs;
        while (spec && spec->name && strcmp(spec->name, name) != 0)
            spec++;
        /* Any other attribute may change the meaning. Tools keep private notes under "__". */
        if ((!spec || !spec->name) && strncmp(name, "__", 2) != 0)
            return UNSUPPORTED("attribute '%s' is not supported", name);
    }
    return NULL;
}

linnet_status *op_bind(graph *g, node *n, const op *definition) {
    slots in = parse_slots(definition, false), out = parse_slots(definition, true);
    NEED(node_widen(g, n, in.count, out.count));
    if (in.count)
        TRY(check_slots(&in, n->inputs, n->input_count, "input"));
    TRY(check_slots(&out, n->outputs, n->output_count, "output"));
    NEED(n->params = region_alloc(&g->memory, 1, definition->params_size));
    TRY(bind_attributes(n, definition->attributes));
    n->op = definition;
    return definition->check ? definition->check(n) : NULL;
}

static type_set allowed_types(const op *definition, char letter) {
    switch (letter) {
    case 'T':
        return (type_set)definition->types;
    case 'i':
        return TYPES_INDEX;
    case 'b':
        return TYPES_BOOL;
    case 'f':
        return TYPES_FLOAT;
    case 'n':
        return TYPES_NUMBER;
    default:
        return TYPES_ALL;
    }
}

linnet_status *op_infer_types(const node *n) {
    slots in = parse_slots(n->op, false), out = parse_slots(n->op, true);
    linnet_type shared[2] = {LINNET_UNDEFINED, LINNET_UNDEFINED};
    for (size_t i = 0; i < n->input_count; i++) {
        if (!n->inputs[i])
            continue;
        linnet_type type = n->inputs[i]->t.type;
        char letter = letter_at(&in, i);
        if (!type_in(type, allowed_types(n->op, letter)))
            return UNSUPPORTED("input %zu of type %s is not supported", i, linnet_type_name(type));
        if (letter != 'T' && letter != 'U')
            continue;
        linnet_type *same = &shared[letter == 'U'];
        if (*same && *same != type)
            return BAD_MODEL("input %zu is %s, but must be %s like an earlier input", i,
                             linnet_type_name(type), linnet_type_name(*same));
        *same = type;
    }
    for (size_t i = 0; i < n->output_count; i++) {
        if (!n->outputs[i])
            continue;
        char letter = letter_at(&out, i);
        linnet_type type = letter == 'R' ? n->op->result_type(n) : shared[letter == 'U'];
        if (letter == 'i' || letter == 'b')
            type = letter == 'i' ? LINNET_INT64 : LINNET_BOOL;
        if (!linnet_type_size(type))
            return UNSUPPORTED("a result of type %s is not supported", linnet_type_name(type));
        n->outputs[i]->t.type = type;
    }
    return NULL;
}

/* Checks a node against its operator's signature and attributes. */
#include "ops/op.h"

#include <string.h>

/* One side of a signature. */
typedef struct {
    char letters[24];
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
        if (!values[i] &&
            (i < s->required || (s->repeats && i + 1 >= s->count && s->required == s->count)))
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

static const string **index_strings(region *memory, const attribute *a) {
    const string **list = REGION_NEW(memory, const string *, a->string_count);
    const char *at = a->items;
    for (size_t i = 0; list && i < a->string_count; at += string_room(list[i++]->size))
        list[i] = (const string *)at;
    return list;
}

static linnet_status *store_objects(region *memory, const attribute *a, void *field) {
    if (a->kind == ATTRIBUTE_STRING) {
        NEED(*(const string **)field = string_create(memory, a->items, a->count - 1));
        return NULL;
    }
    const string **strings = index_strings(memory, a);
    tensor *t = REGION_NEW(memory, tensor, 1);
    NEED(strings && t);
    *t = a->string_count ? (tensor){LINNET_STRING, 1, true, strings, {(int64_t)a->string_count}}
                         : (tensor){a->type, 1, true, a->items, {(int64_t)a->count}};
    if (a->kind == ATTRIBUTE_STRINGS)
        *(string_list *)field = (string_list){strings, a->string_count};
    else
        *(const tensor **)field = t;
    return linnet_type_bits(t->type)
               ? NULL
               : UNSUPPORTED("element type %s is not supported", linnet_type_name(t->type));
}

static linnet_status *store_attribute(region *memory, const attribute_spec *spec,
                                      const attribute *a, void *field) {
    if (!a && spec->required)
        return BAD_MODEL("attribute '%s' is missing", spec->name);
    if (a && (a->kind != spec->kind || (a->kind == ATTRIBUTE_GRAPH && !a->body)))
        return BAD_MODEL("attribute '%s' has the wrong type", spec->name);
    if (spec->kind == ATTRIBUTE_INT || spec->kind == ATTRIBUTE_TYPE)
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
    else if (spec->kind == ATTRIBUTE_GRAPH)
        *(const attribute **)field = a;
    else
        return spec->choices ? store_choice(spec, a->items, field)
                             : store_objects(memory, a, field);
    return NULL;
}

static const attribute *find_attribute(const node *n, const char *name) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i].name, name) == 0)
            return &n->attributes[i];
    return NULL;
}

static linnet_status *bind_attributes(region *memory, const node *n, const attribute_spec *specs) {
    for (const attribute_spec *spec = specs; spec && spec->name; spec++)
        if (spec->kind)
            TRY(store_attribute(memory, spec, find_attribute(n, spec->name),
                                (char *)n->params + spec->offset));
    for (size_t i = 0; i < n->attribute_count; i++) {
        const char *name = n->attributes[i].name;
        const attribute_spec *spec = specs;
        /* A spec named "*" stands for any other attribute. */
        while (spec && spec->name && strcmp(spec->name, name) != 0 && *spec->name != '*')
            spec++;
        /* Any other attribute may change the meaning. Tools keep private notes under "__". */
        if (find_attribute(n, name) != &n->attributes[i])
            return BAD_MODEL("attribute '%s' is given twice", name);
        if ((!spec || !spec->name) && strncmp(name, "__", 2) != 0)
            return UNSUPPORTED("attribute '%s' is not supported", name);
    }
    return NULL;
}

static bool takes_body(const op *definition, const char *name) {
    for (const attribute_spec *spec = definition->attributes; spec && spec->name; spec++)
        if (spec->kind == ATTRIBUTE_GRAPH && strcmp(spec->name, name) == 0)
            return true;
    return false;
}

linnet_status *op_bind(graph *g, node *n, const op *definition) {
    slots in = parse_slots(definition, false), out = parse_slots(definition, true);
    NEED(node_widen(g, n, definition->flags & (OP_BODIES | OP_USERS) ? 0 : in.count, out.count));
    for (size_t i = 0; i < n->attribute_count; i++)
        if (n->attributes[i].body && !takes_body(definition, n->attributes[i].name))
            return UNSUPPORTED("a subgraph as attribute '%s' is not supported",
                               n->attributes[i].name);
    if (node_own_inputs(n) < in.required)
        return BAD_MODEL("input %zu is missing", node_own_inputs(n));
    TRY(check_slots(&in, n->inputs, node_own_inputs(n), "input"));
    TRY(check_slots(&out, n->outputs, n->output_count, "output"));
    if (!n->outputs[0]) {
        value *unread = graph_add_value(g, n->name);
        NEED(unread);
        node_set_output(n, 0, unread);
    }
    NEED(n->params = region_alloc(&g->memory, 1, definition->params_size));
    if (!(definition->flags & OP_USERS))
        TRY(bind_attributes(&g->memory, n, definition->attributes));
    n->op = definition;
    TRY(definition->check ? definition->check(n) : NULL);
    return definition->prepare ? definition->prepare(&g->memory, n) : NULL;
}

static linnet_type fixed_type(char letter) {
    static const char letters[] = "iIFbs";
    static const linnet_type types[] = {LINNET_INT64, LINNET_INT32, LINNET_FLOAT32, LINNET_BOOL,
                                        LINNET_STRING};
    const char *at = strchr(letters, letter);
    return at ? types[at - letters] : LINNET_UNDEFINED;
}

static bool is_shared(char letter) {
    return letter >= 'T' && letter <= 'V';
}

static type_set allowed_types(const op *definition, char letter) {
    switch (letter) {
    case 'T':
        return (type_set)definition->types;
    case 'i':
        return TYPES_INDEX;
    case 'f':
        return TYPES_FLOAT;
    case 'n':
        return TYPES_NUMBER;
    case 'q':
        return TYPES_BYTE;
    case 'W':
        return TYPES_UNPACKED;
    case '@':
        return TYPES_ANY;
    default:
        return fixed_type(letter) ? TYPE_BIT(fixed_type(letter)) : TYPES_TENSOR;
    }
}

linnet_status *op_infer_types(const node *n) {
    slots in = parse_slots(n->op, false), out = parse_slots(n->op, true);
    linnet_type shared[3] = {LINNET_UNDEFINED};
    for (size_t i = 0; i < node_own_inputs(n); i++) {
        if (!n->inputs[i])
            continue;
        linnet_type type = n->inputs[i]->t.type;
        char letter = letter_at(&in, i);
        if (!type_in(type, allowed_types(n->op, letter)))
            return UNSUPPORTED("input %zu of type %s is not supported", i, type_text(type).text);
        if (!is_shared(letter))
            continue;
        linnet_type *same = &shared[letter - 'T'];
        if (*same && *same != type)
            return BAD_MODEL("input %zu is %s, but must be %s like an earlier input", i,
                             type_text(type).text, type_text(*same).text);
        *same = type;
    }
    for (size_t i = 0; i < n->output_count; i++) {
        char letter = letter_at(&out, i);
        if (!n->outputs[i] || letter == 'X')
            continue;
        linnet_type type = is_shared(letter) ? shared[letter - 'T'] : fixed_type(letter);
        if (letter == 'R')
            type = n->op->result_type(n);
        if (!type_in(type, TYPES_TENSOR) && !(is_shared(letter) && linnet_type_bits(type)))
            return UNSUPPORTED("a result of type %s is not supported", type_text(type).text);
        n->outputs[i]->t.type = type;
    }
    return n->op->set_types ? n->op->set_types(n) : NULL;
}

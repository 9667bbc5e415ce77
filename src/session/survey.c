#include "session/survey.h"

#include "ops/table.h"
#include "passes/infer.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    model_file *file;
    region scratch;
    map counts; /* operator name -> linnet_operator_use */
    map noted;  /* the lines of `lacking` */
    linnet_operator_use **uses;
    const char **lacking;
} survey;

static linnet_status *note_unknown_operator(linnet_info *info, region *memory, const node *n) {
    linnet_operator_name name = {region_text(memory, n->domain), region_text(memory, n->op_type)};
    NEED(name.domain && name.name &&
         region_grow(memory, &info->unknown_operators, info->unknown_operator_count, sizeof name));
    ((linnet_operator_name *)info->unknown_operators)[info->unknown_operator_count++] = name;
    return NULL;
}

static linnet_status *note_lack(survey *s, const char *line, const node *unknown) {
    linnet_info *info = s->file->info;
    region *memory = s->file->info_memory;
    NEED(line);
    size_t length = strlen(line);
    if (map_get(&s->noted, line, length))
        return NULL;
    char *kept = region_string(memory, line, length);
    NEED(kept && map_put(&s->noted, kept, length, kept) &&
         region_grow(memory, &s->lacking, info->unsupported_count, sizeof line));
    NEED(region_grow(&s->file->g->memory, &s->file->unknown, info->unsupported_count,
                     sizeof(node *)));
    s->file->unknown[info->unsupported_count] = unknown;
    s->lacking[info->unsupported_count++] = kept;
    info->unsupported = s->lacking;
    return unknown ? note_unknown_operator(info, memory, unknown) : NULL;
}

static linnet_status *note_type(survey *s, linnet_type type) {
    if (type == LINNET_UNDEFINED || linnet_type_bits(type))
        return NULL;
    return note_lack(s, region_format(&s->scratch, "element type %s", type_text(type).text), NULL);
}

static linnet_status *count_operator(survey *s, const node *n, const char **name) {
    linnet_info *info = s->file->info;
    NEED(*name =
             *n->domain ? region_format(&s->scratch, "%s.%s", n->domain, n->op_type) : n->op_type);
    size_t length = strlen(*name);
    linnet_operator_use *counted = map_get(&s->counts, *name, length);
    if (!counted) {
        NEED(counted = REGION_NEW(&s->scratch, linnet_operator_use, 1));
        NEED(counted->name = region_string(s->file->info_memory, *name, length));
        NEED(map_put(&s->counts, counted->name, length, counted));
        NEED(region_grow(&s->scratch, &s->uses, info->operator_count,
                         sizeof(linnet_operator_use *)));
        s->uses[info->operator_count++] = counted;
    }
    counted->count++;
    return NULL;
}

/* Types are unknown downstream of an unsupported node. */
static bool knows_input_types(const node *n) {
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !linnet_type_bits(n->inputs[i]->t.type))
            return false;
    return true;
}

static linnet_status *survey_graph(survey *s, graph *g);

/* A supported node gives its subgraphs their input types. Otherwise the declared types are used. */
static linnet_status *type_bodies(survey *s, graph *g, const node *n) {
    op_call c;
    TRY(call_in_graph(g, n, &c));
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
        if (!a->body)
            continue;
        tensor *inputs = REGION_NEW(&s->scratch, tensor, a->body->input_count);
        NEED(inputs);
        TRY(status_blame_model(describe_body(&c, a, inputs)));
        for (size_t i = 0; i < a->body->input_count; i++)
            a->body->inputs[i]->t.type = inputs[i].type;
    }
    return NULL;
}

static linnet_status *survey_bodies(survey *s, const node *n) {
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
        linnet_status *status = a->body ? survey_graph(s, a->body) : NULL;
        if (status)
            return status_within(status, "%s", a->name);
    }
    return NULL;
}

/* Turns a refusal into a line of the list. */
static linnet_status *note_refusal(survey *s, const char *name, linnet_status *status) {
    if (linnet_status_code(status) != LINNET_UNSUPPORTED)
        return status;
    const char *line = region_format(&s->scratch, "%s: %s", name, linnet_status_message(status));
    linnet_status_free(status);
    return note_lack(s, line, NULL);
}

static linnet_status *survey_node(survey *s, graph *g, node *n) {
    const char *name;
    TRY(count_operator(s, n, &name));
    for (size_t i = 0; i < n->attribute_count; i++)
        s->file->copied_bytes += type_bytes(n->attributes[i].type, n->attributes[i].count);
    bool is_left_out = op_is_left_out(n->domain, n->op_type);
    const op *definition = is_left_out ? NULL : op_find(n->domain, n->op_type, n->opset);
    if (is_left_out)
        TRY(note_lack(
            s,
            region_format(&s->scratch, "operator %s (not in this build's LINNET_OPERATORS)", name),
            NULL));
    else if (!definition)
        TRY(note_lack(s, region_format(&s->scratch, "operator %s (opset %d)", name, n->opset), n));
    linnet_status *status = definition ? op_bind(g, n, definition) : NULL;
    bool is_typed = definition && !status && knows_input_types(n);
    TRY(note_refusal(s, name, status));
    if (is_typed && (definition->flags & OP_BODIES))
        TRY(type_bodies(s, g, n));
    TRY(survey_bodies(s, n));
    return is_typed ? note_refusal(s, name, op_infer_types(n)) : NULL;
}

static int most_used_first(const void *left, const void *right) {
    const linnet_operator_use *a = left, *b = right;
    if (a->count == b->count)
        return strcmp(a->name, b->name);
    return a->count > b->count ? -1 : 1;
}

static linnet_status *list_operators(survey *s) {
    linnet_info *info = s->file->info;
    linnet_operator_use *list =
        REGION_NEW(s->file->info_memory, linnet_operator_use, info->operator_count);
    NEED(info->operators = list);
    for (size_t i = 0; s->uses && i < info->operator_count; i++)
        list[i] = *s->uses[i];
    qsort(list, info->operator_count, sizeof *list, most_used_first);
    return NULL;
}

static linnet_status *survey_values(survey *s, const graph *g) {
    linnet_info *info = s->file->info;
    for (size_t i = 0; i < g->value_count; i++) {
        const value *v = g->values[i];
        if (v->uses || v->is_input)
            TRY(note_type(s, v->t.type));
        if (!v->t.data && !v->memory)
            continue;
        s->file->copied_bytes += v->memory && !buffer_is_of_file(v->memory) ? v->memory->size : 0;
        info->weight_count += tensor_count(&v->t);
        info->weight_bytes += tensor_bytes(&v->t);
    }
    return NULL;
}

static linnet_status *survey_graph(survey *s, graph *g) {
    g->keeps_weights = true;
    TRY(survey_values(s, g));
    FOR_EACH_NODE (n, g)
        TRY(node_failure(n, survey_node(s, g, n)));
    return NULL;
}

static linnet_status *check_ports(const model_file *file) {
    const linnet_info *info = file->info;
    for (size_t i = 0; !info->unsupported_count && i < info->input_count; i++)
        if (!info->inputs[i]->type)
            return BAD_MODEL("input '%s' has no element type", info->inputs[i]->name);
    for (size_t i = 0; !info->unsupported_count && i < info->output_count; i++) {
        linnet_port *port = (linnet_port *)info->outputs[i];
        linnet_type computed = file->g->results->inputs[i]->t.type;
        if (port->type && port->type != computed)
            return BAD_MODEL("output '%s' is declared as %s, but computed as %s", port->name,
                             type_text(port->type).text, type_text(computed).text);
        port->type = computed;
    }
    return NULL;
}

static linnet_status *survey_all(survey *s) {
    const model_file *file = s->file;
    for (size_t i = 0; i < file->unreadable_count; i++)
        TRY(note_lack(s, file->unreadable[i], NULL));
    TRY(survey_graph(s, file->g));
    TRY(list_operators(s));
    for (size_t i = 0; i < file->info->overridable_count; i++)
        ((linnet_port *)file->info->overridables[i])->type = file->overridable[i]->t.type;
    return check_ports(file);
}

linnet_status *survey_model(model_file *file) {
    survey s = {file};
    linnet_status *status = survey_all(&s);
    map_free(&s.counts);
    map_free(&s.noted);
    region_free(&s.scratch);
    return status;
}

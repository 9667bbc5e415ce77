#include "session/outline.h"

#include "exec/plan.h"
#include "kit/kit.h"

#include <inttypes.h>
#include <string.h>

enum { ITEMS_SHOWN = 12, LETTERS_SHOWN = 80 };

typedef struct {
    region *memory; /* of the result */
    region scratch;
    linnet_outline *outline;
    const linnet_outline_node **nodes;
    linnet_port **values;
} builder;

/* One of the graphs that the outline is drawn from. */
typedef struct {
    size_t *places;          /* by value id, plus one */
    const char **axis_names; /* by dim index; null for a graph that has not been inferred */
} source;

static linnet_status *open_source(builder *b, const graph *g, bool is_inferred, source *from) {
    *from = (source){REGION_NEW(&b->scratch, size_t, g->value_count)};
    NEED(from->places);
    if (is_inferred)
        NEED(from->axis_names = REGION_NEW(&b->scratch, const char *, g->dims.count));
    return NULL;
}

static void learn_axis_names(source *from, const tensor *t, const linnet_port *port) {
    for (int axis = 0; from->axis_names && t->rank == port->rank && axis < t->rank; axis++)
        if (dim_is_symbolic(t->dims[axis]))
            from->axis_names[dim_index(t->dims[axis])] = port->dim_names[axis];
}

static linnet_status *describe_value(builder *b, const source *from, const value *v,
                                     linnet_port *port) {
    int rank = from->axis_names || v->t.known ? v->t.rank : UNKNOWN_RANK;
    int64_t *dims = REGION_NEW(b->memory, int64_t, (size_t)max_int(rank, 0));
    const char **names = REGION_NEW(b->memory, const char *, (size_t)max_int(rank, 0));
    *port = (linnet_port){region_text(b->memory, v->name), v->t.type, rank, dims, names};
    NEED(dims && names && port->name);
    for (int axis = 0; axis < rank; axis++) {
        dim d = v->t.dims[axis];
        const char *name =
            from->axis_names && dim_is_symbolic(d) ? from->axis_names[dim_index(d)] : NULL;
        dims[axis] = max_int(d, -1);
        names[axis] = name ? name : "";
    }
    return NULL;
}

static linnet_status *place_value(builder *b, const source *from, const value *v, size_t *place) {
    if (v && !from->places[v->id]) {
        linnet_port *port = REGION_NEW(b->memory, linnet_port, 1);
        NEED(port &&
             region_grow(b->memory, &b->values, b->outline->value_count, sizeof(linnet_port *)));
        TRY(describe_value(b, from, v, port));
        b->values[b->outline->value_count++] = port;
        from->places[v->id] = b->outline->value_count;
    }
    *place = v ? from->places[v->id] - 1 : LINNET_NONE;
    return NULL;
}

static linnet_status *place_values(builder *b, const source *from, value *const *values,
                                   size_t count, const size_t **out) {
    size_t *places = REGION_NEW(b->memory, size_t, count);
    NEED(*out = places);
    for (size_t i = 0; i < count; i++)
        TRY(place_value(b, from, values[i], &places[i]));
    return NULL;
}

static strbuf attribute_text(const attribute *a) {
    strbuf p = {0};
    tensor items = {.type = a->type, .rank = 1, .dims = {(int64_t)a->count}, .data = a->items};
    if (a->body || a->string_count || !a->items || a->kind == ATTRIBUTE_TYPE) {
        strbuf_printf(&p, "%s", a->body ? "a subgraph" : "...");
    } else if (a->kind == ATTRIBUTE_STRING) {
        strbuf_printf(&p, "%.*s", (int)min_size(a->count, LETTERS_SHOWN), (const char *)a->items);
    } else {
        for (size_t i = 0;
             type_in(a->type, TYPES_INTEGER | TYPES_FLOAT) && i < min_size(a->count, ITEMS_SHOWN);
             i++) {
            if (type_in(a->type, TYPES_INTEGER))
                strbuf_printf(&p, "%s%" PRId64, i ? ", " : "", int_at(&items, i));
            else
                strbuf_printf(&p, "%s%g", i ? ", " : "", real_at(&items, i));
        }
        strbuf_printf(&p, "%s", a->count > ITEMS_SHOWN ? ", ..." : "");
    }
    return p;
}

/* `about` has the kernel, the device and the part. */
static linnet_status *add_outline_node(builder *b, const source *from, const node *n,
                                       linnet_outline_node about) {
    linnet_outline_node *shown = region_copy(b->memory, &about, 1, sizeof about);
    linnet_property *attributes = REGION_NEW(b->memory, linnet_property, n->attribute_count);
    NEED(shown && attributes);
    NEED(shown->name = region_text(b->memory, node_label(n)));
    NEED(shown->kernel = region_text(b->memory, about.kernel));
    shown->input_count = n->input_count;
    shown->output_count = n->output_count;
    shown->attribute_count = n->attribute_count;
    shown->attributes = attributes;
    for (size_t i = 0; i < n->attribute_count; i++) {
        NEED(attributes[i].key = region_text(b->memory, n->attributes[i].name));
        NEED(attributes[i].value = region_text(b->memory, attribute_text(&n->attributes[i]).text));
    }
    TRY(place_values(b, from, n->inputs, n->input_count, &shown->inputs));
    TRY(place_values(b, from, n->outputs, n->output_count, &shown->outputs));
    NEED(region_grow(b->memory, &b->nodes, b->outline->node_count, sizeof(linnet_outline_node *)));
    b->nodes[b->outline->node_count++] = shown;
    return NULL;
}

static linnet_status *begin(builder *b, const graph *g, const linnet_info *info, bool is_inferred,
                            source *from) {
    NEED(b->outline = REGION_NEW(b->memory, linnet_outline, 1));
    TRY(open_source(b, g, is_inferred, from));
    for (size_t i = 0; i < g->input_count; i++)
        learn_axis_names(from, &g->inputs[i]->t, info->inputs[i]);
    TRY(place_values(b, from, g->inputs, g->input_count, &b->outline->inputs));
    for (size_t i = 0; !is_inferred && b->values && i < g->input_count; i++)
        *b->values[b->outline->inputs[i]] = *info->inputs[i];
    return NULL;
}

static linnet_status *finish(builder *b, const graph *g, const source *from,
                             const linnet_outline **out) {
    TRY(place_values(b, from, g->results->inputs, g->results->input_count, &b->outline->outputs));
    b->outline->nodes = b->nodes;
    b->outline->values = (const linnet_port *const *)b->values;
    *out = b->outline;
    return NULL;
}

/* ---- Of a session ---- */

/* The provider rewrote a copy of the part, whose inputs and outputs stand for the part's own. */
static linnet_status *add_program(builder *b, const source *whole, const graph_part *part,
                                  const program *p, linnet_outline_node about) {
    source from;
    size_t place;
    TRY(open_source(b, p->g, true, &from));
    for (size_t i = 0; i < part->input_count; i++) {
        TRY(place_value(b, whole, part->inputs[i], &place));
        from.places[p->g->inputs[i]->id] = place + 1;
        learn_axis_names(&from, &p->g->inputs[i]->t, b->values[place]);
    }
    for (size_t i = 0; i < p->step_count; i++) {
        about.kernel = p->steps[i].summary;
        TRY(add_outline_node(b, &from, p->steps[i].node, about));
    }
    for (size_t i = 0; i < part->output_count; i++) {
        const value *result = p->g->results->inputs[i];
        TRY(place_value(b, &from, result, &place));
        whole->places[part->outputs[i]->id] = place + 1;
        if (result->producer)
            TRY(describe_value(b, whole, part->outputs[i], b->values[place]));
    }
    return NULL;
}

static linnet_status *draw_schedule(builder *b, const partition *p, schedule *s) {
    source whole;
    TRY(begin(b, p->all.whole, s->info, true, &whole));
    for (size_t i = 0; i < s->part_count; i++) {
        scheduled_part *part = &s->parts[i];
        const graph_part *nodes = &p->parts[i];
        linnet_outline_node about = {.device = s->devices[part->device_index].device->info.name,
                                     .part = i};
        part->first_outlined = b->outline->node_count;
        const program *steps = kit_shown_program(part->executable);
        if (steps)
            TRY(add_program(b, &whole, nodes, steps, about));
        for (size_t j = 0; !steps && j < nodes->node_count; j++) {
            about.kernel = nodes->nodes[j]->op_type;
            TRY(add_outline_node(b, &whole, nodes->nodes[j], about));
        }
    }
    return finish(b, p->all.whole, &whole, &s->outline);
}

linnet_status *outline_schedule(const partition *p, schedule *s) {
    builder b = {&s->memory};
    linnet_status *status = draw_schedule(&b, p, s);
    region_free(&b.scratch);
    return status;
}

const linnet_outline *linnet_session_outline(const linnet_session *session) {
    return session->schedule->outline;
}

/* ---- Of a model ---- */

static linnet_status *draw_model(builder *b, linnet_model *model) {
    const graph *g = model->file.g;
    source from;
    TRY(begin(b, g, model->file.info, false, &from));
    b->outline->is_ort_format = model->file.is_ort_format;
    b->outline->had_ort_layouts = model->file.had_ort_layouts;
    FOR_EACH_NODE (n, g) {
        const char *name =
            region_format(&b->scratch, "%s%s%s", n->domain, *n->domain ? "." : "", n->op_type);
        NEED(name);
        TRY(add_outline_node(b, &from, n, (linnet_outline_node){.kernel = name, .device = ""}));
    }
    return finish(b, g, &from, &model->outline);
}

static linnet_status *add_outputs(const model_file *file, const linnet_load_options *options,
                                  map *computed) {
    graph *g = file->g;
    linnet_info *info = file->info;
    FOR_EACH_NODE (n, g)
        for (value **y = n->outputs; y < n->outputs + n->output_count; y++)
            NEED(!*y || map_put(computed, (*y)->name, strlen((*y)->name), *y));
    size_t count = info->output_count + options->extra_output_count;
    const linnet_port **ports = REGION_NEW(file->info_memory, const linnet_port *, count);
    NEED(ports && node_widen(g, g->results, count, 0));
    for (size_t i = 0; i < info->output_count; i++)
        ports[i] = info->outputs[i];
    info->outputs = ports;
    for (size_t i = 0; i < options->extra_output_count; i++) {
        const char *name = options->extra_outputs ? options->extra_outputs[i] : NULL;
        if (!name)
            return INVALID("extra output %zu is null", i);
        value *v = map_get(computed, name, strlen(name));
        if (!v)
            return status_new(LINNET_NOT_FOUND, "no node computes a value named '%s'", name);
        linnet_port port = {region_text(file->info_memory, name), v->t.type, UNKNOWN_RANK};
        NEED(port.name &&
             (ports[info->output_count] = region_copy(file->info_memory, &port, 1, sizeof port)));
        node_set_input(g->results, info->output_count++, v);
    }
    return NULL;
}

linnet_status *expose_model(linnet_model *model, const linnet_load_options *options) {
    if (!options->outline && !options->extra_output_count)
        return NULL;
    TRY(give_unique_names(model->file.g, model->file.info));
    builder b = {&model->file.g->memory};
    map computed = {0};
    linnet_status *status =
        options->extra_output_count ? add_outputs(&model->file, options, &computed) : NULL;
    if (!status && options->outline)
        status = draw_model(&b, model);
    map_free(&computed);
    region_free(&b.scratch);
    return status;
}

const linnet_outline *linnet_model_outline(const linnet_model *model) {
    return model->outline;
}

/* Writes a partitioned model, with what compilers offer in place of their parts. */
#include "session/schedule.h"

#include "onnx/write_model.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    region *memory;
    model_to_write model;
    size_t compiled_count;
} saver;

static linnet_status *add_node(saver *s, node *n) {
    graph_part *g = &s->model.graph;
    NEED(region_grow(s->memory, &g->nodes, g->node_count, sizeof(node *)));
    ((node **)g->nodes)[g->node_count++] = n;
    return NULL;
}

static linnet_status *import_values(saver *s, const linnet_value *const *given, size_t count,
                                    value ***out) {
    NEED(*out = REGION_NEW(s->memory, value *, count));
    for (size_t i = 0; i < count; i++) {
        const linnet_value *from = given[i];
        if (!from)
            continue;
        value v = {from->name, .t = {from->type, (int)min_int(from->rank, MAX_RANK),
                                     from->data != NULL, (void *)from->data}};
        for (int axis = 0; axis < v.t.rank; axis++)
            v.t.dims[axis] = from->dims[axis];
        NEED((*out)[i] = region_copy(s->memory, &v, 1, sizeof v));
    }
    return NULL;
}

static linnet_status *import_node(saver *s, const linnet_node *from) {
    node *n = REGION_NEW(s->memory, node, 1);
    attribute *attributes = REGION_NEW(s->memory, attribute, from->attribute_count);
    NEED(n && attributes);
    *n = (node){from->name,
                from->op_type,
                from->domain,
                NULL,
                from->opset,
                attributes,
                from->attribute_count,
                .input_count = from->input_count,
                .output_count = from->output_count};
    for (size_t i = 0; i < from->attribute_count; i++) {
        const linnet_attribute *a = from->attributes[i];
        attributes[i] =
            (attribute){a->name, (attribute_kind)a->kind, a->type, a->count, (void *)a->items};
    }
    TRY(import_values(s, from->inputs, from->input_count, &n->inputs));
    TRY(import_values(s, from->outputs, from->output_count, &n->outputs));
    return add_node(s, n);
}

static linnet_status *add_part(saver *s, const partition *p, size_t index) {
    const graph_part *part = &p->parts[index];
    linnet_compiler *compiler = partition_compiler(p, index);
    linnet_saved_part saved = {sizeof saved};
    if (compiler && compiler->save)
        TRY(compiler->save(compiler, partition_group_of(p, index), &saved));
    s->compiled_count += saved.node_count != 0;
    for (size_t i = 0; i < saved.node_count; i++)
        TRY(import_node(s, saved.nodes[i]));
    for (size_t i = 0; !saved.node_count && i < part->node_count; i++)
        TRY(add_node(s, part->nodes[i]));
    model_to_write *m = &s->model;
    for (size_t i = 0; i < saved.property_count; i++) {
        NEED(region_grow(s->memory, &m->more_properties, m->more_property_count,
                         sizeof(linnet_property)));
        ((linnet_property *)m->more_properties)[m->more_property_count++] = saved.properties[i];
    }
    return NULL;
}

/* ONNX Runtime goes by the name, in any case, and would take the file for a damaged .ort one. */
static bool has_ort_suffix(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && strlen(dot) == 4 && (dot[1] | 32) == 'o' && (dot[2] | 32) == 'r' &&
           (dot[3] | 32) == 't';
}

linnet_status *save_partition(const schedule_request *r, partition *p) {
    const linnet_save_options *options = &p->save;
    if (!options->write && has_ort_suffix(options->path))
        return UNSUPPORTED("cannot write %s: .ort files are only read. Save it as .onnx",
                           options->path);
    saver s = {&p->memory, {r->info, p->all, .options = options}};
    s.model.graph.nodes = NULL;
    s.model.graph.node_count = 0;
    for (size_t i = 0; i < p->part_count; i++)
        TRY(add_part(&s, p, i));
    if (options->must_compile && !s.compiled_count)
        return status_new(LINNET_DEVICE_ERROR, "no plugin compiled any part of the model");
    wire_writer w = {0};
    linnet_status *status = write_model(&s.model, &w);
    if (!status)
        status = options->write ? options->write(options->context, w.bytes, w.size)
                                : file_save(options->path, w.bytes, w.size);
    free(w.bytes);
    return status;
}

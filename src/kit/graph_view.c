#include "kit/graph_view.h"

#include "base/build_id.h"
#include "kit/kit.h"

typedef struct {
    region *memory;
    map values; /* by the id of the value that each shows */
} viewer;

static linnet_status *view_value(viewer *w, const value *v, const linnet_value **out) {
    *out = v ? map_get(&w->values, &v->id, sizeof v->id) : NULL;
    if (!v || *out)
        return NULL;
    linnet_value *shown = REGION_NEW(w->memory, linnet_value, 1);
    NEED(shown);
    /* Symbolic dims are already negative, and equal when their expressions are. */
    *shown = (linnet_value){v->name,   w->values.count, v->t.type,
                            v->t.rank, v->t.dims,       v->t.known ? v->t.data : NULL};
    NEED(map_put(&w->values, &v->id, sizeof v->id, shown));
    *out = shown;
    return NULL;
}

static linnet_status *view_values(viewer *w, value *const *values, size_t count,
                                  const linnet_value *const **out) {
    const linnet_value **shown = REGION_NEW(w->memory, const linnet_value *, count);
    NEED(*out = shown);
    for (size_t i = 0; i < count; i++)
        TRY(view_value(w, values[i], &shown[i]));
    return NULL;
}

static linnet_status *view_node(viewer *w, const node *n, const linnet_node **out) {
    linnet_node *shown = REGION_NEW(w->memory, linnet_node, 1);
    const linnet_attribute **attributes =
        REGION_NEW(w->memory, const linnet_attribute *, n->attribute_count);
    NEED(shown && attributes);
    *shown = (linnet_node){node_label(n),
                           n->op_type,
                           n->domain,
                           n->opset,
                           n->input_count,
                           n->output_count,
                           .attribute_count = n->attribute_count,
                           .attributes = attributes};
    *out = shown;
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++)
        NEED(*attributes++ = region_copy(
                 w->memory, &(linnet_attribute){a->name, (int)a->kind, a->type, a->count, a->items},
                 1, sizeof(linnet_attribute)));
    TRY(view_values(w, n->inputs, n->input_count, &shown->inputs));
    return view_values(w, n->outputs, n->output_count, &shown->outputs);
}

static linnet_status *view_part(viewer *w, const graph_part *part, linnet_graph *view) {
    const linnet_node **nodes = REGION_NEW(w->memory, const linnet_node *, part->node_count);
    kit_source *shared = REGION_NEW(w->memory, kit_source, 1);
    NEED(nodes && shared);
    *shared = (kit_source){*part, {stop_current(), call_scope_current()}};
    *view = (linnet_graph){sizeof *view,       part->node_count,          0,
                           part->input_count,  part->output_count,        nodes,
                           .internal = shared, .kit_build = SOURCE_DIGEST};
    TRY(view_values(w, part->inputs, part->input_count, &view->inputs));
    for (size_t i = 0; i < part->node_count; i++)
        TRY(view_node(w, part->nodes[i], &nodes[i]));
    TRY(view_values(w, part->outputs, part->output_count, &view->outputs));
    view->value_count = w->values.count;
    return NULL;
}

linnet_status *node_view(const node *n, region *memory, const linnet_node **view) {
    viewer w = {memory};
    linnet_status *status = view_node(&w, n, view);
    map_free(&w.values);
    return status;
}

linnet_status *graph_view(const graph_part *part, region *memory, linnet_graph *view) {
    viewer w = {memory};
    linnet_status *status = view_part(&w, part, view);
    map_free(&w.values);
    return status;
}

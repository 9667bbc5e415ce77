/* The page is the files of cli/page, and one JSON object that its script draws. */
#include "page.h"

#include <linnet/outline.h>

/* The build makes these from the files of the same names. */
extern const char page_html[], page_css[], layout_js[], page_js[];

static void json_indices(json *j, const char *key, const size_t *indices, size_t count) {
    json_open(j, key, '[');
    for (size_t i = 0; i < count; i++)
        if (indices[i] != LINNET_NONE)
            json_size(j, NULL, indices[i]);
    json_close(j, ']');
}

static void json_graph(json *j, const linnet_outline *g, const linnet_info *info) {
    json_open(j, "graph", '{');
    json_ports(j, "values", g->values, g->value_count);
    json_indices(j, "inputs", g->inputs, info->input_count);
    json_indices(j, "outputs", g->outputs, info->output_count);
    json_open(j, "nodes", '[');
    for (size_t i = 0; i < g->node_count; i++) {
        const linnet_outline_node *n = g->nodes[i];
        json_open(j, NULL, '{');
        json_text(j, "name", n->name);
        json_text(j, "kernel", n->kernel);
        json_text(j, "device", n->device);
        json_size(j, "part", n->part);
        json_indices(j, "inputs", n->inputs, n->input_count);
        json_indices(j, "outputs", n->outputs, n->output_count);
        json_properties(j, "attributes", n->attributes, n->attribute_count);
        json_close(j, '}');
    }
    json_close(j, ']');
    json_close(j, '}');
}

static void put_page(FILE *file, const arguments *args, const workload *w, const profile *p) {
    fprintf(file, "%s<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">",
            page_html, page_css);
    json j = {file, JSON_COMPACT};
    json_open(&j, NULL, '{');
    json_model(&j, args->target, w->info);
    json_graph(&j, w->session ? linnet_session_outline(w->session) : linnet_model_outline(w->model),
               w->info);
    if (w->session)
        json_placement(&j, w->session);
    if (args->profile)
        json_profile(&j, w, p);
    json_close(&j, '}');
    fprintf(file, "</script>\n<script>\n%s\n%s</script>\n", layout_js, page_js);
}

bool write_page(const arguments *args, const workload *w, const profile *p) {
    new_file f;
    bool written = begin_file(args->page_path, &f);
    if (written)
        put_page(f.stream, args, w, p);
    written = written && finish_file(&f) && publish_file(&f);
    close_file(&f);
    return written;
}

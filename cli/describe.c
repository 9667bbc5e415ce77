/* A model and its session, as JSON. */
#include "cli.h"

void json_ports(json *j, const char *key, const linnet_port *const *ports, size_t count) {
    json_open(j, key, '[');
    for (size_t i = 0; i < count; i++) {
        const linnet_port *port = ports[i];
        json_open(j, NULL, '{');
        json_text(j, "name", port->name);
        json_text(j, "type", port->type ? type_text(port->type).text : NULL);
        if (port->rank < 0)
            json_text(j, "shape", NULL);
        else
            json_dims(j, "shape", port->dims, port->dim_names, (size_t)port->rank);
        json_close(j, '}');
    }
    json_close(j, ']');
}

void json_model(json *j, const char *path, const linnet_info *info) {
    json_text(j, "model", path);
    json_size(j, "file_bytes", file_size(path));
    json_whole(j, "ir_version", info->ir_version);
    json_whole(j, "opset", info->opset);
    json_text(j, "producer", info->producer);
    json_text(j, "producer_version", info->producer_version);
    json_size(j, "weights", info->weight_count);
    json_size(j, "weight_bytes", info->weight_bytes);
    json_ports(j, "inputs", info->inputs, info->input_count);
    json_ports(j, "inputs_with_defaults", info->overridables, info->overridable_count);
    json_ports(j, "outputs", info->outputs, info->output_count);
    json_open(j, "operators", '{');
    for (size_t i = 0; i < info->operator_count; i++)
        json_size(j, info->operators[i].name, info->operators[i].count);
    json_close(j, '}');
    json_properties(j, "metadata", info->properties, info->property_count);
    json_texts(j, "unsupported", info->unsupported, info->unsupported_count);
}

void json_placement(json *j, const linnet_session *session) {
    const linnet_placement *report = linnet_session_placement(session);
    json_text(j, "device", linnet_session_device(session));
    json_size(j, "parts", report->part_count);
    json_size(j, "fallbacks", report->fallback_count);
    json_texts(j, "notes", report->notes, report->note_count);
    if (report->padding)
        json_text(j, "padding", report->padding);
    json_open(j, "placement", '[');
    for (size_t i = 0; i < report->node_count; i++) {
        const linnet_node_placement *n = report->nodes[i];
        json_open(j, NULL, '{');
        json_text(j, "name", n->name);
        json_text(j, "operator", n->op_type);
        json_text(j, "device", n->device);
        json_size(j, "part", n->part);
        json_properties(j, "declined", n->declined, n->declined_count);
        json_close(j, '}');
    }
    json_close(j, ']');
}

void json_feeds(json *j, const char *key, const workload *w) {
    json_open(j, key, '[');
    for (size_t i = 0; i < w->feeds.count; i++) {
        if (!w->inputs[i])
            continue;
        json_open(j, NULL, '{');
        json_text(j, "name", w->feeds.at[i]->name);
        json_describe(j, w->inputs[i]);
        json_close(j, '}');
    }
    json_close(j, ']');
}

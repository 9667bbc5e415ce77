/* Says where each node runs, and why not elsewhere. */
#include "session/schedule.h"

enum { NODES_IN_A_REFUSAL = 3 };

static size_t count_fallbacks(const partition *p) {
    size_t count = 0;
    for (size_t i = 0; (p->cpu || p->chosen->unmet.length) && i < p->all.node_count; i++)
        count += p->device_of[i] == p->cpu;
    return count;
}

linnet_status *refuse_fallback(const partition *p, bool no_cpu_fallback) {
    size_t count = count_fallbacks(p), shown = 0;
    if (!count || !(no_cpu_fallback || p->chosen->without_cpu))
        return NULL;
    if (!p->cpu)
        return status_new(LINNET_NOT_FOUND, "fallback to the CPU is turned off, and %s",
                          p->chosen->unmet.text);
    strbuf nodes = {0};
    for (size_t i = 0; shown < NODES_IN_A_REFUSAL && i < p->all.node_count; i++) {
        if (p->device_of[i] != p->cpu)
            continue;
        strbuf_printf(&nodes, "%s'%s' (%s)", shown++ ? "; " : "", node_label(p->all.nodes[i]),
                      p->all.nodes[i]->op_type);
        for (size_t number = 0; number < p->cpu; number++)
            strbuf_printf(&nodes, ", %s: %s", p->chosen->preferred.at[number]->info.name,
                          p->declined[number][i]);
    }
    return UNSUPPORTED("%zu of %zu nodes need the CPU, but %s: %s%s", count, p->all.node_count,
                       no_cpu_fallback ? "fallback to it is turned off"
                                       : "'cpu' is not in the list of devices",
                       nodes.text, shown < count ? "; and more" : "");
}

linnet_status *report_note(schedule *s, const char *text) {
    linnet_placement *report = &s->placement;
    const char *kept = region_text(&s->memory, text);
    NEED(kept && region_grow(&s->memory, &report->notes, report->note_count, sizeof kept));
    ((const char **)report->notes)[report->note_count++] = kept;
    return NULL;
}

static linnet_status *report_node(const partition *p, schedule *s, size_t index,
                                  linnet_node_placement *out) {
    const node *n = p->all.nodes[index];
    size_t part = p->part_of[index], count = p->device_of[index];
    linnet_property *declined = REGION_NEW(&s->memory, linnet_property, count);
    *out = (linnet_node_placement){region_text(&s->memory, node_label(n)),
                                   region_text(&s->memory, n->op_type),
                                   s->devices[s->parts[part].device_index].device->info.name,
                                   part,
                                   count,
                                   declined,
                                   region_text(&s->memory, n->domain)};
    NEED(declined && out->domain && out->name && out->op_type);
    for (size_t number = 0; number < count; number++) {
        NEED(declined[number].key =
                 region_text(&s->memory, p->chosen->preferred.at[number]->info.name));
        NEED(declined[number].value = region_text(&s->memory, p->declined[number][index]));
    }
    return NULL;
}

static const char *describe_devices(schedule *s) {
    const linnet_device *cpu = &s->devices[0].device->info;
    bool uses_cpu = !s->part_count;
    strbuf text = {0};
    for (size_t i = 0; i < s->part_count; i++)
        uses_cpu |= !s->parts[i].device_index;
    for (size_t i = 1; i < s->device_count; i++)
        strbuf_printf(&text, "%s%s", text.length ? " + " : "", s->devices[i].device->info.name);
    if (uses_cpu)
        strbuf_printf(&text, "%s%s (%s)", text.length ? " + " : "", cpu->name,
                      cpu->properties[0].value);
    return region_text(&s->memory, text.text);
}

/* Sets each slot's entry to the device of the first part that reads or writes it. */
static void find_first_devices(const schedule *s, size_t *device_of) {
    for (size_t index = s->part_count; index--;) {
        const scheduled_part *part = &s->parts[index];
        for (size_t i = 0; i < part->input_count; i++)
            device_of[part->inputs[i]] = part->device_index;
        for (size_t i = 0; i < part->output_count; i++)
            device_of[part->outputs[i]] = part->device_index;
    }
}

static linnet_status *report_ports(const partition *p, schedule *s) {
    size_t inputs = p->all.input_count, count = inputs + p->all.output_count;
    size_t *device_of = REGION_NEW(&s->memory, size_t, s->slot_count);
    const linnet_device **devices = REGION_NEW(&s->memory, const linnet_device *, s->device_count);
    linnet_port_placement *ports = REGION_NEW(&s->memory, linnet_port_placement, count);
    const linnet_port_placement **list =
        REGION_NEW(&s->memory, const linnet_port_placement *, count);
    NEED(device_of && devices && ports && list);
    for (size_t i = 0; i < s->device_count; i++)
        devices[i] = &s->devices[i].device->info;
    find_first_devices(s, device_of);
    for (size_t i = 0; i < count; i++) {
        size_t slot = i < inputs ? i : s->output_slots[i - inputs],
               updated = i < inputs ? 0 : s->updated_inputs[i - inputs];
        const tensor *t = &s->slots[slot].t;
        ports[i] = (linnet_port_placement){devices[device_of[slot]], t->type, t->rank, t->dims,
                                           updated ? updated - 1 : LINNET_NONE};
        list[i] = &ports[i];
    }
    s->placement.device_count = s->device_count;
    s->placement.devices = devices;
    s->placement.inputs = list;
    s->placement.outputs = list + inputs;
    return NULL;
}

linnet_status *report_placement(const partition *p, schedule *s) {
    size_t count = p->all.node_count;
    linnet_node_placement *nodes = REGION_NEW(&s->memory, linnet_node_placement, count);
    const linnet_node_placement **list =
        REGION_NEW(&s->memory, const linnet_node_placement *, count);
    NEED(nodes && list && (s->description = describe_devices(s)));
    s->placement = (linnet_placement){count, list, p->part_count, count_fallbacks(p)};
    for (size_t i = 0; i < count; i++) {
        list[i] = &nodes[i];
        TRY(report_node(p, s, i, &nodes[i]));
    }
    for (size_t i = 0; i < s->part_count && !s->placement.padding; i++)
        if (s->parts[i].executable->size > offsetof(linnet_executable, padding))
            s->placement.padding = s->parts[i].executable->padding;
    TRY(report_ports(p, s));
    return p->chosen->unmet.length ? report_note(s, p->chosen->unmet.text) : NULL;
}

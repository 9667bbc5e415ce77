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
    return p->chosen->unmet.length ? report_note(s, p->chosen->unmet.text) : NULL;
}

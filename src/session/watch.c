#include "session/watch.h"

#include "kit/kit.h"
#include "platform/clock.h"

enum { OPERATORS_NAMED = 4 };

static size_t bytes_in_use(const session_device *at) {
    linnet_allocator_stats stats = LINNET_ALLOCATOR_STATS_INIT;
    linnet_allocator *a = at->allocators[at->memory ? LINNET_DEVICE_MEMORY : LINNET_HOST_MEMORY];
    if (a)
        linnet_allocator_get_stats(a, &stats);
    return stats.in_use;
}

void watch_step(void *context, const linnet_step *step) {
    step_watch *watch = context;
    const scheduled_part *part = &watch->s->parts[watch->part];
    const session_device *at = &watch->s->devices[part->device_index];
    /* Only the steps of a kit's program are sure to have more than these first six fields. */
    bool is_program = kit_shown_program(part->executable);
    linnet_step whole = {step->name,  step->kernel,          step->rank,  step->dims, step->seconds,
                         step->flops, at->device->info.name, watch->part, LINNET_NONE};
    whole.bytes_in_use = is_program ? step->bytes_in_use + watch->waiting_bytes : bytes_in_use(at);
    whole.tasks = is_program ? step->tasks : 0;
    if (is_program && watch->s->outline)
        whole.node = part->first_outlined + step->node;
    watch->has_reported = true;
    watch->options->on_step(watch->options->context, &whole);
}

linnet_status *watch_part_end(step_watch *watch, const linnet_view *result) {
    const schedule *s = watch->s;
    size_t device_index = s->parts[watch->part].device_index, count = 0;
    if (watch->has_reported || kit_shown_program(s->parts[watch->part].executable))
        return NULL;
    TRY(device_finish(s->devices[device_index].device));
    linnet_step step = {"", "", result->rank, result->dims, os_seconds() - watch->start};
    strbuf operators = {0};
    for (size_t i = 0; i < s->placement.node_count; i++) {
        const linnet_node_placement *n = s->placement.nodes[i];
        if (n->part != watch->part || count++ >= OPERATORS_NAMED)
            continue;
        step.name = count == 1 ? n->name : step.name;
        strbuf_printf(&operators, "%s%s", count == 1 ? "" : "+", n->op_type);
    }
    if (count > OPERATORS_NAMED)
        strbuf_printf(&operators, " and %zu more", count - OPERATORS_NAMED);
    step.kernel = operators.text;
    watch_step(watch, &step);
    return NULL;
}

/* Numbers a graph's values and chooses its kernels. */
#include "exec/plan.h"

#include "base/lock.h"
#include "exec/concat_parts.h"
#include "exec/lifetimes.h"

#include <stdlib.h>

typedef struct {
    program *p;
    size_t *slot_of; /* by value id, plus one */
    live_range *ranges;
} numbering;

static size_t use_slot(numbering *n, const value *v) {
    if (!v)
        return NO_INDEX;
    program *p = n->p;
    if (!n->slot_of[v->id]) {
        p->slots[p->slot_count++] = (slot_info){v, n->ranges[v->id]};
        n->slot_of[v->id] = p->slot_count;
    }
    return n->slot_of[v->id] - 1;
}

static linnet_status *number_values(numbering *numbers, const graph *g, region *temporary) {
    program *p = numbers->p;
    NEED(numbers->slot_of = REGION_NEW(temporary, size_t, g->value_count));
    TRY(find_live_ranges(g, temporary, &numbers->ranges));
    NEED(p->slots = REGION_NEW(&p->memory, slot_info, g->value_count));
    NEED(p->output_slots = REGION_NEW(&p->memory, size_t, p->output_count));
    for (size_t i = 0; i < g->input_count; i++)
        use_slot(numbers, g->inputs[i]);
    for (size_t at = 0; at < p->step_count; at++) {
        step *s = &p->steps[at];
        const node *n = s->node;
        NEED(s->slots = REGION_NEW(&p->memory, size_t, n->input_count + n->output_count));
        for (size_t i = 0; i < n->input_count; i++)
            s->slots[i] = use_slot(numbers, n->inputs[i]);
        for (size_t i = 0; i < n->output_count; i++)
            s->slots[n->input_count + i] = use_slot(numbers, n->outputs[i]);
        p->most_outputs = max_size(p->most_outputs, n->output_count);
    }
    for (size_t i = p->output_count; i--;)
        p->output_slots[i] = use_slot(numbers, g->results->inputs[i]);
    TRY(find_lifetimes(p));
    if (IS_BUILT(Concat))
        find_concat_parts(p);
    return NULL;
}

static linnet_status *choose_kernels(program *p, graph *g, kernel_chooser *choose, void *context) {
    FOR_EACH_NODE (n, g)
        p->step_count++;
    step *s = p->steps = REGION_NEW(&p->memory, step, p->step_count);
    NEED(s);
    FOR_EACH_NODE (n, g) {
        s->node = n;
        s->number = (size_t)(s - p->steps);
        TRY(node_failure(n, choose(context, n, &s->kernel, &s->state)));
        TRY(check_stop());
        s->summary = n->summary ? n->summary : n->op_type;
        if (s->kernel && s->kernel->method)
            NEED(s->summary = region_format(&p->memory, "%s (%s)", s->summary, s->kernel->method));
        s++;
    }
    return NULL;
}

linnet_status *program_create(graph *g, kernel_chooser *choose, void *context, team threads,
                              const linnet_compile_options *options, program **out) {
    program *p = *out = calloc(1, sizeof *p);
    NEED(p);
    os_mutex_init(&p->lock);
    p->g = g;
    p->threads = threads;
    p->host = options->host;
    p->allocator = options->allocators[LINNET_HOST_MEMORY];
    p->output_count = g->results->input_count;
    linnet_status *status = choose_kernels(p, g, choose, context);
    if (!status) {
        region temporary = {0};
        status = number_values(&(numbering){p}, g, &temporary);
        region_free(&temporary);
    }
    if (status) {
        program_destroy(p);
        *out = NULL;
    }
    return status;
}

void program_trim(program *p) {
    run_context *latest = atomic_exchange(&p->latest, NULL);
    if (latest)
        context_destroy(latest);
    lock_take(&p->lock);
    run_context *unused = p->idle;
    p->idle = NULL;
    lock_drop(&p->lock);
    for (run_context *next; unused; unused = next) {
        next = unused->next;
        context_destroy(unused);
    }
}

void program_destroy(program *p) {
    if (!p)
        return;
    program_trim(p);
    os_mutex_destroy(&p->lock);
    region_free(&p->memory);
    free(p);
}

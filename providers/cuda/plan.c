#include "steps.h"

#include <stdlib.h>
#include <string.h>

linnet_status *plan_add_table(plan *p, size_t size, size_t *offset, void **table) {
    size_t end = p->tables_size + memory_plan_room(&p->block, size);
    if (end > p->tables_room) {
        char *larger = realloc(p->tables, 2 * end);
        NEED(larger);
        p->tables = larger;
        p->tables_room = 2 * end;
    }
    *offset = p->tables_size;
    *table = memset(p->tables + *offset, 0, end - *offset);
    p->tables_size = end;
    return NULL;
}

static linnet_status *check_count(const slot *s) {
    return tensor_count(&s->t) > INT32_MAX
               ? UNSUPPORTED("shape %s has more than 2^31 elements", shape_text(&s->t).text)
               : NULL;
}

static linnet_status *bring_to_device(plan *p, slot *s) {
    void *table = NULL;
    TRY(check_count(s));
    if (s->is_on_device)
        return NULL;
    TRY(plan_add_table(p, tensor_bytes(&s->t), &s->at.offset, &table));
    // NOLINTNEXTLINE(clang-analyzer-core.NonNull*): set on success
    memcpy(table, s->t.data, tensor_bytes(&s->t));
    s->base = BASE_TABLES;
    s->is_on_device = true;
    return NULL;
}

static linnet_status *slot_for(const executable *e, plan *p, const value *v, slot **out) {
    *out = p->slots[v->id];
    if (*out)
        return NULL;
    NEED(*out = p->slots[v->id] = REGION_NEW(&p->memory, slot, 1));
    uintptr_t address = e->values[v->id].address;
    **out = (slot){v->t, address != 0, e->values[v->id].growing_axes != 0, BASE_ZERO, {address}};
    return NULL;
}

static linnet_status *wire_call(executable *e, plan *p, size_t index) {
    const node *n = e->steps[index].node;
    size_t count = n->input_count + n->output_count;
    slot **slots = REGION_NEW(&p->memory, slot *, count);
    tensor **tensors = REGION_NEW(&p->memory, tensor *, count);
    NEED(slots && tensors);
    for (size_t i = 0; i < count; i++) {
        const value *v = i < n->input_count ? n->inputs[i] : n->outputs[i - n->input_count];
        TRY(v ? slot_for(e, p, v, &slots[i]) : NULL);
        tensors[i] = slots[i] ? &slots[i]->t : NULL;
    }
    p->calls[index] = (call){{n, n->params, tensors, tensors + n->input_count},
                             e,
                             p,
                             slots,
                             slots + n->input_count,
                             (uint32_t)index};
    return NULL;
}

static bool belongs_on_host(const call *c) {
    const node *n = c->op.node;
    bool is_needed = false, is_small = true;
    if (n->op->flags & OP_SHAPE_ONLY)
        return true;
    for (size_t i = 0; i < n->input_count; i++)
        if (c->in[i] && !c->in[i]->t.known)
            return false;
    for (size_t i = 0; i < n->output_count; i++) {
        is_needed |= c->out[i] && c->e->values[n->outputs[i]->id].host_needs;
        is_small &= !c->out[i] || tensor_bytes(&c->out[i]->t) <= PLANNED_BYTES;
    }
    return n->op->run && (is_needed || is_small);
}

linnet_status *run_on_host(op_call *c) {
    const op *definition = c->node->op;
    if (!op_has_work(c))
        return NULL;
    if (definition->scratch_size)
        NEED(c->scratch = malloc(definition->scratch_size(c) + 1));
    linnet_status *status = op_run(c);
    free(c->scratch);
    c->scratch = NULL;
    return status;
}

static linnet_status *compute_on_host(call *c) {
    for (size_t i = 0; i < c->op.node->output_count; i++) {
        tensor *y = c->op.out[i];
        if (!y)
            continue;
        NEED(y->data = region_alloc(&c->plan->memory, tensor_bytes(y) + 1, 1));
        y->known = true;
    }
    return run_on_host(&c->op);
}

/* Twice as much, so that a cache outgrows few plans. */
static size_t room_to_grow(size_t bytes) {
    return 2 * bytes + PLANNED_BYTES;
}

static void place_result(call *c, size_t output) {
    const value_facts *facts = &c->e->values[c->op.node->outputs[output]->id];
    slot *y = c->out[output];
    y->is_on_device = true;
    if (c->is_view) {
        y->base = c->in[0]->base;
        place_alias(&y->at, &c->in[0]->at, c->view_offset, facts->last_use);
    } else if (facts->port != NO_INDEX) {
        y->base = BASE_PORTS + facts->port;
    } else {
        y->base = BASE_BLOCK;
        size_t bytes = tensor_bytes(&y->t);
        place_tensor(&c->plan->block, &y->at, y->varies ? room_to_grow(bytes) : bytes,
                     facts->last_use);
    }
}

/* Prepares the first candidate that takes the node with these shapes. */
static linnet_status *choose_method(call *c, const gpu_operator *how) {
    const call unprepared = *c;
    for (const gpu_candidate *next = how->candidates; next && next->method; next++) {
        const method *m = next->method;
        if (!method_accepts(m, c->op.node))
            continue;
        TRY(m->prepare ? m->prepare(c) : NULL);
        if (!c->declined) {
            c->method = c->is_view ? NULL : m;
            return NULL;
        }
        *c = unprepared;
    }
    return UNSUPPORTED("this form of the operator is not supported");
}

static linnet_status *plan_on_device(call *c, const gpu_operator *how) {
    const node *n = c->op.node;
    for (size_t i = 0; i < n->input_count; i++)
        if (c->in[i] && !is_host_input(how, i))
            TRY(bring_to_device(c->plan, c->in[i]));
    for (size_t i = 0; i < n->output_count; i++)
        if (c->out[i])
            TRY(check_count(c->out[i]));
    TRY(op_has_work(&c->op) ? choose_method(c, how) : NULL);
    c->plan->calls_libraries |= c->calls_library;
    c->plan->checks_data |= c->method && c->method->checks_data && c->method->checks_data(n);
    return NULL;
}

linnet_status *prepare_call(call *c) {
    const node *n = c->op.node;
    const gpu_operator *how = c->e->steps[c->number].how;
    for (size_t i = 0; i < n->input_count; i++)
        if (c->in[i] && is_host_input(how, i) && !c->in[i]->t.known)
            return UNSUPPORTED("its shape depends on computed data");
    TRY(n->op->infer(&c->op));
    for (size_t i = 0; i < n->output_count; i++)
        if (c->out[i])
            TRY(tensor_check_size(&c->out[i]->t));
    return belongs_on_host(c) ? compute_on_host(c) : plan_on_device(c, how);
}

static linnet_status *plan_call(call *c) {
    const node *n = c->op.node;
    /* The outputs' slots follow the inputs'. */
    size_t slots = n->input_count + n->output_count;
    for (size_t i = 0; i < slots; i++)
        c->kept.varies |= c->in[i] && c->in[i]->varies;
    TRY(prepare_call(c));
    for (size_t i = 0; i < n->output_count; i++) {
        slot *y = c->out[i];
        if (y && c->kept.varies)
            y->varies |= y->t.known || (c->is_view && c->in[0]->varies);
        if (y && !y->t.known)
            place_result(c, i);
    }
    c->kept.scratch_room = c->kept.varies ? room_to_grow(c->scratch) : c->scratch;
    if (c->kept.scratch_room)
        c->kept.scratch_offset = place_scratch(&c->plan->block, c->kept.scratch_room);
    for (size_t i = 0; i < slots; i++)
        if (c->in[i])
            release_placement(&c->plan->block, &c->in[i]->at, c->number);
    return NULL;
}

linnet_status *take_inputs(executable *e, plan *p) {
    char *list = region_copy(&p->memory, e->lists, e->lists_size, 1);
    NEED(p->lists = list);
    for (size_t i = 0; i < e->g->input_count; i++) {
        const linnet_view *view = &e->views[i];
        slot *s;
        TRY(slot_for(e, p, e->g->inputs[i], &s));
        const value_facts *facts = &e->values[e->g->inputs[i]->id];
        bool varies = facts->growing_axes || (facts->host_needs && e->revises_plans);
        *s = (slot){.is_on_device = true, .varies = varies, .base = BASE_PORTS + i};
        TRY(tensor_describe(&s->t, view->type, view->dims, view->rank));
        if (!facts->host_needs)
            continue;
        s->t.known = true;
        s->t.data = list;
        list += tensor_bytes(&s->t);
    }
    return NULL;
}

linnet_status *place_ports(executable *e, plan *p) {
    const node *results = e->g->results;
    for (size_t i = 0; i < results->input_count; i++) {
        slot *y;
        TRY(slot_for(e, p, results->inputs[i], &y));
        TRY(bring_to_device(p, y));
    }
    p->port_offsets[0] = p->block.layout.peak;
    for (size_t i = 0; i < e->port_count; i++)
        p->port_offsets[i + 1] =
            p->port_offsets[i] + memory_plan_room(&p->block, tensor_bytes(&port_slot(e, p, i)->t));
    return NULL;
}

/* Through pinned memory, since the driver may wait for the stream before it copies from other. */
linnet_status *upload_tables(executable *e, plan *p, size_t from) {
    size_t size = p->tables_size - from;
    linnet_block *stage;
    void *pinned;
    TRY(e->host->allocate(e->pinned_memory, size, &stage, &pinned));
    linnet_status *status =
        gpu_copy(e->gpu, LINNET_TO_DEVICE, (void *)(p->tables_on_device.start + from),
                 memcpy(pinned, p->tables + from, size), size);
    e->host->release(stage);
    return status;
}

static linnet_status *fill_plan(executable *e, plan *p) {
    region *memory = &p->memory;
    NEED(p->slots = REGION_NEW(memory, slot *, e->g->value_count));
    NEED(p->calls = REGION_NEW(memory, call, e->step_count));
    TRY(memory_plan_init(&p->block, memory, e->g->value_count, PLACEMENT_UNIT));
    NEED(p->port_offsets = REGION_NEW(memory, size_t, e->port_count + 1));
    NEED(p->bound = REGION_NEW(memory, uintptr_t, e->port_count));
    NEED(p->latest = REGION_NEW(memory, uintptr_t, e->port_count));
    TRY(take_inputs(e, p));
    for (size_t i = 0; i < e->step_count; i++) {
        TRY(wire_call(e, p, i));
        TRY(node_failure(e->steps[i].node, plan_call(&p->calls[i])));
    }
    TRY(place_ports(e, p));
    size_t size = p->first_tables_size = p->tables_size;
    if (!size)
        return NULL;
    TRY(reserve(e, e->revises_plans ? size + room_to_grow(size) : size, &p->tables_on_device));
    return upload_tables(e, p, 0);
}

linnet_status *gpu_plan_create(executable *e, plan **out) {
    plan *p = calloc(1, sizeof *p);
    linnet_status *status = p ? fill_plan(e, p) : status_no_memory();
    if (status)
        gpu_plan_destroy(e, p);
    else
        *out = p;
    return status;
}

void plan_drop_graphs(executable *e, plan *p) {
    drop_graph(e, &p->direct);
    drop_graph(e, &p->staged);
}

void gpu_plan_destroy(executable *e, plan *p) {
    if (!p)
        return;
    plan_drop_graphs(e, p);
    unreserve(e, &p->tables_on_device);
    region_free(&p->memory);
    region_free(&p->revision);
    free(p->tables);
    free(p);
}

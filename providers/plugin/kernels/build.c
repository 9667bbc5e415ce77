/* Makes a program's kernels, and puts their weights where they want them. */
#include "passes/passes.h"
#include "plugin/kernels/program.h"
#include "plugin/kernels/sizes.h"

#include <stdlib.h>
#include <string.h>

void kernel_program_destroy(kernel_program *p) {
    if (!p)
        return;
    for (size_t i = 0; i < p->step_count; i++) {
        ort_ReleaseKernelImpl(p->steps[i].kernel);
        ort_ReleaseKernelInfo(p->steps[i].info);
        kernel_program_destroy(p->steps[i].branches[0].program);
        kernel_program_destroy(p->steps[i].branches[1].program);
    }
    for (size_t i = 0; p->slots && i < p->g->value_count; i++) {
        ort_ReleaseValue(p->slots[i].constant[ON_DEVICE]);
        ort_ReleaseValue(p->slots[i].constant[ON_HOST]);
    }
    graph_destroy(p->g);
    region_free(&p->memory);
    free(p);
}

/* ---- Constants ---- */

static linnet_status *place_constant(kernel_program *p, const value *v, memory_side side) {
    OrtValue **kept = &p->slots[v->id].constant[side];
    linnet_value shown = {v->name, 0, v->t.type, v->t.rank, v->t.dims, v->t.data};
    return *kept ? NULL : to_engine(upload_constant(p->instance, &shown, side == ON_HOST, kept));
}

static linnet_status *keep_inputs_on_host(kernel_program *p, const node *n) {
    for (size_t i = 0; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (!v || !v->t.known)
            continue;
        p->slots[v->id].stays_on_host = true;
        TRY(place_constant(p, v, ON_HOST));
    }
    return NULL;
}

/* Kernels have their own references, so a weight that all of them packed is freed here. */
static void release_constants(kernel_program *p, const node *n, size_t step) {
    for (size_t i = 0; i < n->input_count; i++) {
        value *v = n->inputs[i];
        value_slot *slot = v ? &p->slots[v->id] : NULL;
        if (!v || !slot->is_constant || slot->last_step != step)
            continue;
        value_drop_elements(v);
        for (size_t side = 0; side < (slot->stays_on_host ? ON_HOST : 2u); side++) {
            ort_ReleaseValue(slot->constant[side]);
            slot->constant[side] = NULL;
        }
    }
}

/* ---- Steps ---- */

static linnet_status *describe_kernel(kernel_program *p, kernel_step *step,
                                      const linnet_node *shown) {
    plugin_instance *instance = p->instance;
    kernel_owner owner = {&instance->logger,
                          instance->options,
                          &instance->services,
                          working_memory(instance->device),
                          NULL,
                          instance->ep};
    TRY(to_engine(kernel_info_create(&owner, shown, &step->info)));
    OrtKernelInfo *info = step->info;
    op_schema schema = schema_find(shown->domain, shown->op_type, shown->opset);
    info->node = NULL;
    info->opset = schema.since;
    TRY(to_engine(
        schema_add_defaults(&info->memory, schema, &info->attributes, &info->attribute_count)));
    for (size_t i = 0; i < info->input_count; i++) {
        const value *v = step->node->inputs[i];
        if (!v || !v->t.known)
            continue;
        memory_side side = side_for(instance, kernel_wants_host(step->def, false, i));
        TRY(place_constant(p, v, side));
        TRY(to_engine(value_share(p->slots[v->id].constant[side], &info->constants[i])));
    }
    return NULL;
}

static OrtStatus *prepack(const plugin_instance *instance, const kernel_step *step) {
    OrtKernelImpl *kernel = step->kernel;
    for (size_t i = 0; kernel->PrePackWeight && i < step->info->input_count; i++) {
        OrtValue **weight = &step->info->constants[i];
        bool is_packed = false;
        if (*weight)
            ORT_TRY(kernel->PrePackWeight(kernel, *weight, (int)i, instance->weight_allocator, NULL,
                                          &is_packed));
        if (!is_packed)
            continue;
        ort_ReleaseValue(*weight);
        *weight = NULL;
    }
    return NULL;
}

static linnet_status *build_kernel(kernel_program *p, kernel_step *step,
                                   const registered_kernel *found, const linnet_node *shown) {
    OrtKernelImpl *kernel = NULL;
    step->def = found->def;
    TRY(describe_kernel(p, step, shown));
    TRY(to_engine(found->create(found->context, step->info, &kernel)));
    if (!kernel || !kernel->Compute || !kernel->Release)
        return status_new(LINNET_DEVICE_ERROR, "the plugin gave no whole kernel");
    step->kernel = kernel;
    return to_engine(prepack(p->instance, step));
}

static linnet_status *build_branches(kernel_program *p, kernel_step *step, region *scratch,
                                     const bool *is_size) {
    const node *n = step->node;
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
        if (!a->body)
            continue;
        struct branch *b = &step->branches[strcmp(a->name, "then_branch") == 0];
        bool *captured = REGION_NEW(scratch, bool, a->body->input_count);
        NEED(captured);
        for (size_t i = 0; i < a->body->input_count; i++)
            captured[i] = is_size[n->inputs[a->first_captured + i]->id];
        graph *body;
        b->first_captured = a->first_captured;
        TRY(graph_clone(a->body, &body));
        TRY(kernel_program_create(p->instance, body, captured, &b->program));
    }
    return keep_inputs_on_host(p, n);
}

static linnet_status *build_step(kernel_program *p, kernel_step *step, region *scratch,
                                 bool *is_size) {
    const node *n = step->node;
    if (node_is(n, "If"))
        return build_branches(p, step, scratch, is_size);
    if (reads_only_shapes(n) || follows_from_sizes(n, is_size)) {
        mark_sizes(n, is_size);
        return keep_inputs_on_host(p, n);
    }
    linnet_node shown;
    const registered_kernel *found;
    TRY(find_kernel(p->instance, scratch, n, &shown, &found));
    if (found)
        return build_kernel(p, step, found, &shown);
    return runs_on_host(n) ? keep_inputs_on_host(p, n) : UNSUPPORTED("the plugin has no kernel");
}

/* ---- The whole ---- */

static void note_uses(kernel_program *p, value *const *values, size_t count, size_t step) {
    for (size_t i = 0; i < count; i++)
        if (values[i])
            p->slots[values[i]->id].last_step = step;
}

static linnet_status *lay_out(kernel_program *p, const graph_part *all) {
    const graph *g = p->g;
    NEED((p->slots = REGION_NEW(&p->memory, value_slot, g->value_count)) &&
         (p->steps = REGION_NEW(&p->memory, kernel_step, all->node_count)));
    for (size_t i = 0; i < g->value_count; i++)
        p->slots[i] = (value_slot){LINNET_NONE, LINNET_NONE, .is_constant = g->values[i]->t.known,
                                   .t = g->values[i]->t};
    size_t widest = 0;
    for (; p->step_count < all->node_count; p->step_count++) {
        const node *n = p->steps[p->step_count].node = all->nodes[p->step_count];
        note_uses(p, n->inputs, n->input_count, p->step_count);
        note_uses(p, n->outputs, n->output_count, p->step_count);
        widest = max_size(widest, n->input_count + n->output_count);
    }
    note_uses(p, all->outputs, all->output_count, p->step_count);
    for (size_t i = 0; i < all->input_count; i++)
        p->slots[all->inputs[i]->id].input = i;
    for (size_t i = all->output_count; i--;)
        p->slots[all->outputs[i]->id].output = i;
    NEED((p->values = REGION_NEW(&p->memory, OrtValue, widest)) &&
         (p->arguments = REGION_NEW(&p->memory, const OrtValue *, widest)) &&
         (p->shapes = REGION_NEW(&p->memory, tensor, widest)) &&
         (p->tensors = REGION_NEW(&p->memory, tensor *, widest)));
    return NULL;
}

static linnet_status *build(kernel_program *p, region *scratch, const bool *input_is_size) {
    graph_part all;
    TRY(infer_graph(p->g));
    TRY(rewrite_for_kernels(p->instance, &p->g));
    TRY(graph_as_part(p->g, scratch, &all));
    TRY(lay_out(p, &all));
    bool *is_size = REGION_NEW(scratch, bool, p->g->value_count);
    NEED(is_size);
    for (size_t i = 0; i < all.input_count; i++)
        is_size[all.inputs[i]->id] = input_is_size[i];
    for (size_t i = 0; i < p->step_count; i++) {
        TRY(check_stop());
        TRY(node_failure(all.nodes[i], build_step(p, &p->steps[i], scratch, is_size)));
        release_constants(p, all.nodes[i], i);
    }
    return keep_inputs_on_host(p, p->g->results);
}

linnet_status *kernel_program_create(plugin_instance *instance, graph *g, const bool *is_size,
                                     kernel_program **out) {
    kernel_program *p = *out = malloc(sizeof *p);
    if (!p) {
        graph_destroy(g);
        return status_no_memory();
    }
    *p = (kernel_program){{0}, instance, g};
    region scratch = {0};
    linnet_status *status = build(p, &scratch, is_size);
    region_free(&scratch);
    return status;
}

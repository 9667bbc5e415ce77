/* A plugin as the engine's compiler. All its groups are compiled in one call, as plugins expect. */
#include "plugin/instance.h"

#include "base/digest.h"
#include "plugin/kernels/kernels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    linnet_compiler base; /* first, so that the two convert */
    region memory;
    plugin_instance *instance;
    const linnet_info *model;
    const char *path;
    plugin_claim claim;
    OrtGraph **parts; /* by group, like the next */
    OrtNode **contexts;
} compiler;

static void destroy(linnet_compiler *self) {
    compiler *c = (compiler *)self;
    for (size_t i = 0; c->parts && c->contexts && i < c->instance->group_count; i++) {
        ort_ReleaseGraph(c->parts[i]);
        ort_ReleaseNode(c->contexts[i]);
        const OrtGraph *fused = c->instance->groups[i].fused;
        /* The fused node outlives the compiler, and the constants that it points to do not. */
        for (size_t k = 0; fused && k < fused->constants.count; k++)
            fused->constants.at[k]->source = NULL;
    }
    claim_free(&c->claim);
    instance_release(c->instance);
    region_free(&c->memory);
    free(c);
}

static linnet_status *claim(linnet_compiler *self, const linnet_graph *graph,
                            const unsigned char *offered, linnet_group_sink *answer,
                            void *context) {
    compiler *c = (compiler *)self;
    instance_lock(c->instance);
    OrtStatus *status =
        claim_nodes(c->instance, &c->memory, graph, offered, c->model, c->path, &c->claim);
    instance_unlock(c->instance);
    TRY(to_engine(status));
    for (size_t i = 0; i < c->claim.shown->node_count; i++) {
        size_t origin = c->claim.rewritten.origins[i].node;
        answer(context, origin, claim_group(&c->claim, i), c->claim.reasons[origin]);
    }
    return NULL;
}

static const linnet_value **sources_of(region *memory, const value_list *values) {
    const linnet_value **sources = REGION_NEW(memory, const linnet_value *, values->count);
    for (size_t i = 0; sources && i < values->count; i++)
        sources[i] = values->at[i]->source;
    return sources;
}

/* Plugins that share state between sessions tell compiled graphs apart by this name. */
static const char *fused_name(compiler *c, const OrtGraph *part, size_t group) {
    digest sum = digest_text((digest){0}, c->path);
    for (size_t i = 0; i < part->node_count; i++)
        sum = digest_text(sum, part->nodes[i].name);
    uint64_t hash;
    memcpy(&hash, &sum, sizeof hash);
    const char *name = c->instance->device->name;
    return region_format(&c->memory, "%s_%" PRIu64 "_%zu", name, hash, group);
}

static OrtStatus *show_group(compiler *c, size_t group, const OrtNode **room) {
    const OrtGraph *whole = c->claim.shown;
    fused_group *made = &c->instance->groups[group];
    size_t count = 0;
    for (size_t i = 0; i < whole->node_count; i++)
        if (c->claim.group_of[i] == group)
            room[count++] = &whole->nodes[i];
    ORT_TRY(graph_show_part(whole, room, count, !made->drops_constants, &c->parts[group]));
    const OrtGraph *part = c->parts[group];
    const char *name = fused_name(c, part, group);
    linnet_node n = {name,
                     name,
                     c->instance->device->name,
                     1,
                     part->inputs.count,
                     part->outputs.count,
                     sources_of(&c->memory, &part->inputs),
                     sources_of(&c->memory, &part->outputs)};
    ORT_NEED(name && n.inputs && n.outputs && (made->fused = graph_begin(c->model, c->path, 1)));
    return graph_show_node(made->fused, &n, whole->node_count + group);
}

static OrtStatus *check_may_compile(const compiler *c) {
    const OrtGraph *whole = c->claim.shown;
    if (!key_values_is_on(&c->instance->options->config, "session.disable_model_compile"))
        return NULL;
    for (size_t i = 0; i < whole->node_count; i++)
        if (c->claim.group_of[i] != NO_GROUP &&
            strcmp(whole->nodes[i].source->op_type, "EPContext") != 0)
            return fail(ORT_MODEL_REQUIRES_COMPILATION,
                        "%s would compile '%s', and session.disable_model_compile is set",
                        c->instance->device->name, whole->nodes[i].name);
    return NULL;
}

static const char *compatibility_key(compiler *c) {
    return region_format(&c->memory, "ep_compatibility_info.%s", c->instance->device->name);
}

/* Asks the plugin about what it noted in a model that it compiled earlier. */
static OrtStatus *check_compatibility(compiler *c) {
    const OrtEpDevice *d = c->instance->device;
    const char *key = compatibility_key(c);
    ORT_NEED(key);
    OrtCompiledModelCompatibility answer = OrtCompiledModelCompatibility_EP_NOT_APPLICABLE;
    for (size_t i = 0; i < c->model->property_count; i++)
        if (strcmp(c->model->properties[i].key, key) == 0)
            ORT_TRY(ort_GetModelCompatibilityForEpDevices(&d, 1, c->model->properties[i].value,
                                                          &answer));
    if (answer == OrtCompiledModelCompatibility_EP_UNSUPPORTED)
        return fail(ORT_FAIL, "%s cannot run this compiled model here; compile it again", d->name);
    if (answer != OrtCompiledModelCompatibility_EP_SUPPORTED_PREFER_RECOMPILATION)
        return NULL;
    if (key_values_is_on(&c->instance->options->config,
                         "session.fail_on_suboptimal_compiled_model"))
        return fail(ORT_FAIL,
                    "%s would rather compile the model again, and "
                    "session.fail_on_suboptimal_compiled_model is set",
                    d->name);
    logger_say(&c->instance->logger, ORT_LOGGING_LEVEL_WARNING,
               "%s would run the model faster if it were compiled again", d->name);
    return NULL;
}

static OrtStatus *compile_all(compiler *c) {
    ORT_TRY(check_may_compile(c));
    ORT_TRY(check_compatibility(c));
    plugin_instance *instance = c->instance;
    size_t count = instance->group_count;
    const OrtNode **room = REGION_NEW(&c->memory, const OrtNode *, c->claim.shown->node_count),
                  **fused = REGION_NEW(&c->memory, const OrtNode *, count);
    OrtNodeComputeInfo **infos = REGION_NEW(&instance->memory, OrtNodeComputeInfo *, count);
    c->parts = REGION_NEW(&c->memory, OrtGraph *, count);
    c->contexts = REGION_NEW(&c->memory, OrtNode *, count);
    ORT_NEED(room && fused && infos && c->parts && c->contexts);
    for (size_t i = 0; i < count; i++) {
        ORT_TRY(show_group(c, i, room));
        fused[i] = instance->groups[i].fused->nodes;
    }
    OrtStatus *status = instance->ep->Compile(instance->ep, (const OrtGraph **)c->parts, fused,
                                              count, infos, c->contexts);
    for (size_t i = 0; i < count; i++) {
        instance->groups[i].info = infos[i];
        instance->infos = infos[i] ? infos : instance->infos;
    }
    return status;
}

static linnet_status *compile(linnet_compiler *self, size_t group, const linnet_graph *part,
                              const linnet_compile_options *options, linnet_executable **out) {
    compiler *c = (compiler *)self;
    (void)options;
    if (group >= c->instance->group_count)
        return kernel_executable_create(c->instance, part, &c->claim.sizes, out);
    TRY(c->parts ? NULL : to_engine(compile_all(c)));
    const fused_group *made = &c->instance->groups[group];
    return to_engine(made->info
                         ? executable_create(c->instance, made, part, out)
                         : fail(ORT_EP_FAIL, "%s compiled nothing for a group that it claimed",
                                c->instance->device->name));
}

/* The plugin's node has only names, and the file needs their types. */
static OrtStatus *add_types(compiler *c, const linnet_value *const **values, size_t count) {
    const linnet_value **typed = REGION_NEW(&c->memory, const linnet_value *, count);
    ORT_NEED(typed);
    for (size_t i = 0; i < count; i++) {
        const linnet_value *named = (*values)[i];
        const OrtValueInfo *found = named ? graph_find(c->claim.shown, named->name) : NULL;
        if (named && !found)
            return fail(ORT_EP_FAIL, "a node to be saved names '%s', which is not in the graph",
                        named->name);
        typed[i] = found ? found->source : NULL;
    }
    *values = typed;
    return NULL;
}

static OrtStatus *note_compatibility(compiler *c, linnet_saved_part *saved) {
    OrtEp *ep = c->instance->ep;
    const char *info = ep->GetCompiledModelCompatibilityInfo
                           ? ep->GetCompiledModelCompatibilityInfo(ep, c->claim.shown)
                           : NULL;
    if (!info || !*info)
        return NULL;
    linnet_property note = {compatibility_key(c), region_text(&c->memory, info)};
    ORT_NEED(note.key && note.value &&
             (saved->properties = region_copy(&c->memory, &note, 1, sizeof note)));
    saved->property_count = 1;
    return NULL;
}

static OrtStatus *save_group(compiler *c, size_t group, linnet_saved_part *saved) {
    if (group >= c->instance->group_count || !c->contexts[group])
        return NULL;
    linnet_node *n = region_copy(&c->memory, c->contexts[group]->source, 1, sizeof *n);
    ORT_NEED(n && (saved->nodes = region_copy(&c->memory, &n, 1, sizeof(linnet_node *))));
    saved->node_count = 1;
    ORT_TRY(add_types(c, &n->inputs, n->input_count));
    ORT_TRY(add_types(c, &n->outputs, n->output_count));
    if (c->instance->session)
        c->instance->session->has_contexts = true;
    return group ? NULL : note_compatibility(c, saved);
}

static linnet_status *save(linnet_compiler *self, size_t group, linnet_saved_part *saved) {
    return to_engine(save_group((compiler *)self, group, saved));
}

linnet_status *plugin_open_compiler(linnet_provider *self, size_t device,
                                    const linnet_compile_options *options, linnet_compiler **out) {
    const ep_library *library = (ep_library *)self;
    plugin_instance *instance = NULL;
    OrtStatus *status = instance_create(library->devices[device], options, &instance);
    compiler *c = status ? NULL : malloc(sizeof *c);
    if (!c) {
        instance_release(instance);
        return to_engine(status ? status : no_memory());
    }
    *c = (compiler){{sizeof c->base, destroy, claim, compile, save},
                    {0},
                    instance,
                    options->model,
                    options->model_path};
    OrtCustomOpDomain **domains;
    size_t domain_count;
    if ((status = device_domains(instance->device, &c->memory, &domains, &domain_count))) {
        destroy(&c->base);
        return to_engine(status);
    }
    c->base.takes_branches = !instance->ep->Compile;
    c->base.takes_users_operators = domain_count > 0;
    *out = &c->base;
    return NULL;
}

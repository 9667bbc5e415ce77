#include "plugin/instance.h"

#include <stdlib.h>
#include <string.h>

void instance_release(plugin_instance *instance) {
    if (!instance || !ref_release(&instance->references))
        return;
    OrtEp *ep = instance->ep;
    if (instance->infos && ep->ReleaseNodeComputeInfos)
        ep->ReleaseNodeComputeInfos(ep, instance->infos, instance->group_count);
    if (ep)
        instance->device->factory->ReleaseEp(instance->device->factory, ep);
    for (size_t i = 0; i < instance->group_count; i++)
        ort_ReleaseGraph(instance->groups[i].fused);
    ort_ReleaseRunOptions(instance->no_run_options);
    ort_ReleaseSessionOptions(instance->options);
    ep_library_release(instance->device->library);
    os_mutex_destroy(&instance->run_lock);
    region_free(&instance->memory);
    free(instance);
}

static OrtStatus *ask_for_contexts(OrtKeyValuePairs *config, const linnet_save_options *save) {
    ORT_TRY(config_add(config, "ep.context_enable", "1"));
    ORT_TRY(config_add(config, "ep.context_embed_mode", save->embed || !save->path ? "1" : "0"));
    return save->path ? config_add(config, "ep.context_file_path", save->path) : NULL;
}

/* Gives liblinnet's options the form that the plugin knows. */
static OrtStatus *translate_options(plugin_instance *instance,
                                    const linnet_compile_options *given) {
    ORT_TRY(ort_CreateSessionOptions(&instance->options));
    for (const linnet_property *o = given->options; o < given->options + given->option_count; o++) {
        bool is_entry = strncmp(o->key, "ep.", 3) == 0 || strncmp(o->key, "session.", 8) == 0;
        ORT_TRY(is_entry ? config_add(&instance->options->config, o->key, o->value)
                         : options_set_for_device(instance->options, instance->device, o->key,
                                                  o->value, true));
    }
    return given->save ? ask_for_contexts(&instance->options->config, given->save) : NULL;
}

static OrtStatus *create_ep(plugin_instance *instance) {
    const OrtEpDevice *devices[MOST_DEVICES] = {instance->device};
    const OrtHardwareDevice *hardware[MOST_DEVICES];
    const OrtKeyValuePairs *metadata[MOST_DEVICES];
    OrtEpFactory *f = instance->device->factory;
    size_t count = 1;
    const ep_device_list *appended = &instance->options->plugin_devices;
    for (size_t i = 0; count < MOST_DEVICES && i < appended->count; i++)
        if (appended->at[i]->factory == f && appended->at[i] != devices[0])
            devices[count++] = appended->at[i];
    for (size_t i = 0; i < count; i++) {
        const OrtKeyValuePairs *defaults = &devices[i]->options;
        hardware[i] = devices[i]->hardware;
        metadata[i] = &devices[i]->metadata;
        for (size_t k = 0; k < defaults->count; k++)
            ORT_TRY(options_set_for_device(instance->options, devices[i], defaults->keys[k],
                                           defaults->values[k], false));
    }
    OrtEp *ep = NULL;
    ORT_TRY(f->CreateEp(f, hardware, metadata, count, instance->options, &instance->logger, &ep));
    instance->ep = ep;
    if (!ep || !has_version(ep->ort_version_supported, 23) || !ep->GetCapability || !ep->Compile)
        return fail(ORT_NOT_IMPLEMENTED,
                    "%s does not compile graphs, and Linnet hosts no registry of kernels",
                    instance->device->name);
    bool is_concurrent = true;
    if (has_version(ep->ort_version_supported, 24) && ep->IsConcurrentRunSupported)
        ORT_TRY(ep->IsConcurrentRunSupported(ep, &is_concurrent));
    instance->is_serial = !is_concurrent;
    return NULL;
}

static OrtStatus *fill(plugin_instance *instance, const linnet_compile_options *options) {
    plugin_session *session = instance->session;
    instance->logger = session ? *session->logger : library_of(instance->device)->logger;
    ORT_TRY(session ? ort_CloneSessionOptions(session->options, &instance->options)
                    : translate_options(instance, options));
    ORT_TRY(ort_CreateRunOptions(&instance->no_run_options));
    ORT_TRY(create_ep(instance));
    if (session)
        session_add_instance(session, instance);
    return NULL;
}

OrtStatus *instance_create(const OrtEpDevice *d, const linnet_compile_options *options,
                           plugin_instance **out) {
    plugin_instance *instance = calloc(1, sizeof *instance);
    ORT_NEED(instance);
    atomic_init(&instance->references, 1);
    os_mutex_init(&instance->run_lock);
    instance->device = d;
    ep_library_retain(d->library);
    instance->session = library_of(d)->ignores_context ? NULL : options->context;
    OrtStatus *status = fill(instance, options);
    if (status)
        instance_release(instance);
    else
        *out = instance;
    return status;
}

OrtStatus *instance_begin_run(plugin_instance *instance, const OrtRunOptions *options) {
    OrtEp *ep = instance->ep;
    if (instance->is_serial)
        os_mutex_lock(&instance->run_lock);
    OrtStatus *status =
        ep->OnRunStart ? ep->OnRunStart(ep, options ? options : instance->no_run_options) : NULL;
    if (status && instance->is_serial)
        os_mutex_unlock(&instance->run_lock);
    return status;
}

OrtStatus *instance_end_run(plugin_instance *instance, const OrtRunOptions *options,
                            OrtStatus *status) {
    OrtEp *ep = instance->ep;
    OrtStatus *later =
        ep->OnRunEnd ? ep->OnRunEnd(ep, options ? options : instance->no_run_options, true) : NULL;
    if (instance->is_serial)
        os_mutex_unlock(&instance->run_lock);
    if (!status)
        return later;
    ort_ReleaseStatus(later);
    return status;
}

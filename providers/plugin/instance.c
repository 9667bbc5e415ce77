#include "plugin/instance.h"
#include "ort_abi/stream.h"

#include <stdlib.h>
#include <string.h>

/* In place of the `run_lock` of every exclusive instance. It comes before ep_library_lock, which a
 * run lets go of while it is in the engine. */
static os_mutex exclusive_run_lock;

static os_mutex *run_lock_of(plugin_instance *instance) {
    return instance->is_exclusive ? &exclusive_run_lock : &instance->run_lock;
}

void instance_lock(plugin_instance *instance) {
    if (instance->is_serial)
        os_mutex_lock(run_lock_of(instance));
    if (instance->is_exclusive)
        ep_library_lock(instance->device->library);
}

bool instance_try_lock(plugin_instance *instance) {
    if (instance->is_serial && !os_mutex_try_lock(run_lock_of(instance)))
        return false;
    if (instance->is_exclusive)
        ep_library_lock(instance->device->library);
    return true;
}

void instance_unlock(plugin_instance *instance) {
    ep_library_unlock(instance->is_exclusive);
    if (instance->is_serial)
        os_mutex_unlock(run_lock_of(instance));
}

static void release_allocator(const OrtEpDevice *d, OrtAllocator *allocator) {
    if (allocator && allocator != d->allocator && allocator != default_allocator())
        d->factory->ReleaseAllocator(d->factory, allocator);
}

static void release_ep(plugin_instance *instance) {
    OrtEp *ep = instance->ep;
    if (instance->infos && ep->ReleaseNodeComputeInfos)
        ep->ReleaseNodeComputeInfos(ep, instance->infos, instance->group_count);
    for (size_t side = 0; side < COUNT_OF(instance->pools); side++)
        pool_trim(&instance->pools[side], 0);
    ort_ReleaseSyncStream(instance->stream);
    if (instance->weight_allocator != instance->allocator)
        release_allocator(instance->device, instance->weight_allocator);
    release_allocator(instance->device, instance->allocator);
    if (ep)
        instance->device->factory->ReleaseEp(instance->device->factory, ep);
}

void instance_release(plugin_instance *instance) {
    if (!instance || !ref_release(&instance->references))
        return;
    instance_lock(instance);
    release_ep(instance);
    instance_unlock(instance);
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

static OrtStatus *give_allocator(kernel_services *self, const OrtMemoryInfo *info,
                                 OrtAllocator **out) {
    const plugin_instance *instance = (plugin_instance *)self;
    *out = same_memory(info, working_memory(instance->device)) ? instance->allocator
           : same_memory(info, &CPU_MEMORY)                    ? default_allocator()
                                                               : NULL;
    if (!*out && instance->session)
        return instance->session->services->allocator(instance->session->services, info, out);
    return *out ? NULL : BAD_ARGUMENT("there is no allocator for '%s'", info->name);
}

static OrtStatus *give_threads(kernel_services *self, team *out) {
    const plugin_session *session = ((plugin_instance *)self)->session;
    *out = (team){NULL, 1};
    return session ? session->services->threads(session->services, out) : NULL;
}

static OrtStatus *open_kernel_memory(plugin_instance *instance) {
    const OrtEpDevice *d = instance->device;
    OrtEp *ep = instance->ep;
    if (d->transfer && ep->CreateAllocator) {
        ORT_TRY(ep->CreateAllocator(ep, d->memories, &instance->allocator));
        if (*d->weight_memory.name)
            ORT_TRY(ep->CreateAllocator(ep, &d->weight_memory, &instance->weight_allocator));
    }
    if (!instance->allocator)
        instance->allocator = d->transfer ? d->allocator : default_allocator();
    if (!instance->weight_allocator)
        instance->weight_allocator = instance->allocator;
    instance->services = (kernel_services){give_allocator, give_threads};
    instance->pools[ON_DEVICE].allocator = instance->allocator;
    instance->pools[ON_HOST].allocator = default_allocator();
    return NULL;
}

static OrtStatus *open_ep(plugin_instance *instance, bool *is_concurrent) {
    OrtEp *ep = instance->ep;
    if (!ep || !has_version(ep->ort_version_supported, 23) || !ep->GetCapability)
        return fail(ORT_NOT_IMPLEMENTED, "%s cannot claim nodes", instance->device->name);
    if (has_version(ep->ort_version_supported, 24) && ep->IsConcurrentRunSupported)
        ORT_TRY(ep->IsConcurrentRunSupported(ep, is_concurrent));
    if (has_version(ep->ort_version_supported, 24) && ep->GetKernelRegistry)
        ORT_TRY(ep->GetKernelRegistry(ep, &instance->registry));
    if (!ep->Compile && !instance->registry)
        return fail(ORT_NOT_IMPLEMENTED, "%s neither compiles graphs nor has kernels",
                    instance->device->name);
    if (device_has_streams(instance->device))
        ORT_TRY(stream_create(instance->device, ep, NULL, &instance->stream));
    return instance->registry ? open_kernel_memory(instance) : NULL;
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
    return NULL;
}

/* Whether the plugin is exclusive is known only from its first instance. */
static OrtStatus *start_ep(plugin_instance *instance) {
    ep_library *library = instance->device->library;
    bool is_concurrent = true;
    instance->is_serial = instance->is_exclusive = library->is_exclusive;
    instance_lock(instance);
    OrtStatus *status = create_ep(instance);
    if (!status)
        status = open_ep(instance, &is_concurrent);
    instance_unlock(instance);
    if (instance->registry && !is_concurrent)
        library->is_exclusive = instance->is_exclusive = true;
    /* Its runs share the one stream, and its kernels the pools. */
    instance->is_serial |= !is_concurrent || instance->stream || instance->registry;
    return status;
}

static OrtStatus *fill(plugin_instance *instance, const linnet_compile_options *options) {
    plugin_session *session = instance->session;
    instance->logger = session ? *session->logger : library_of(instance->device)->logger;
    ORT_TRY(session ? ort_CloneSessionOptions(session->options, &instance->options)
                    : translate_options(instance, options));
    ORT_TRY(ort_CreateRunOptions(&instance->no_run_options));
    ORT_TRY(start_ep(instance));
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

OrtStatus *instance_preferred_layout(const plugin_instance *instance, OrtEpDataLayout *out) {
    OrtEp *ep = instance->ep;
    *out = OrtEpDataLayout_NCHW;
    return ep->GetPreferredDataLayout ? ep->GetPreferredDataLayout(ep, out) : NULL;
}

OrtStatus *instance_wants_channels_last(const plugin_instance *instance, const linnet_node *n,
                                        bool *out) {
    OrtEp *ep = instance->ep;
    int answer = -1;
    if (ep->ShouldConvertDataLayoutForOp)
        ORT_TRY(ep->ShouldConvertDataLayoutForOp(ep, n->domain, n->op_type, OrtEpDataLayout_NHWC,
                                                 &answer));
    *out = answer < 0 ? is_layout_sensitive(n) : answer > 0;
    return NULL;
}

OrtStatus *instance_begin_run(plugin_instance *instance, const OrtRunOptions *options) {
    OrtEp *ep = instance->ep;
    instance_lock(instance);
    OrtStatus *status =
        ep->OnRunStart ? ep->OnRunStart(ep, options ? options : instance->no_run_options) : NULL;
    if (status)
        instance_unlock(instance);
    return status;
}

OrtStatus *instance_end_run(plugin_instance *instance, const OrtRunOptions *options,
                            OrtStatus *status) {
    OrtEp *ep = instance->ep;
    OrtSyncStreamImpl *stream = instance->stream ? instance->stream->impl : NULL;
    if (ep->OnRunEnd)
        status = first_failure(
            status, ep->OnRunEnd(ep, options ? options : instance->no_run_options, true));
    if (stream && stream->OnSessionRunEnd)
        status = first_failure(status, stream->OnSessionRunEnd(stream));
    instance_unlock(instance);
    return status;
}

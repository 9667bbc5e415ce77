/* The OrtEps of one session, and how they hear of its runs. */
#include "plugin/instance.h"

#include "base/lock.h"

#include <stdlib.h>

OrtStatus *plugin_session_create(const OrtSessionOptions *options, const OrtLogger *logger,
                                 kernel_services *services, plugin_session **out) {
    plugin_session *session = *out = malloc(sizeof *session);
    ORT_NEED(session);
    *session = (plugin_session){options, logger, services};
    os_mutex_init(&session->lock);
    return NULL;
}

void plugin_session_destroy(plugin_session *session) {
    if (!session)
        return;
    for (plugin_instance *i = session->instances, *next; i; i = next) {
        next = i->next;
        instance_release(i);
    }
    os_mutex_destroy(&session->lock);
    free(session);
}

void session_add_instance(plugin_session *session, plugin_instance *instance) {
    ref_retain(&instance->references);
    lock_take(&session->lock);
    instance->next = session->instances;
    session->instances = instance;
    lock_drop(&session->lock);
}

/* Instances are only ever added at the front, so the rest of the list needs no lock. */
static const plugin_instance *instances_of(plugin_session *session) {
    if (!session)
        return NULL;
    lock_take(&session->lock);
    const plugin_instance *first = session->instances;
    lock_drop(&session->lock);
    return first;
}

const OrtEpDevice *plugin_session_device(plugin_session *session, size_t index) {
    const plugin_instance *i = instances_of(session);
    for (; i && index; index--)
        i = i->next;
    return i ? i->device : NULL;
}

bool plugin_session_has_contexts(const plugin_session *session) {
    return session && session->has_contexts;
}

OrtStatus *plugin_session_set_options(plugin_session *session, const char *const *keys,
                                      const char *const *values, size_t count) {
    for (const plugin_instance *i = instances_of(session); i; i = i->next)
        if (i->ep->SetDynamicOptions)
            ORT_TRY(i->ep->SetDynamicOptions(i->ep, keys, values, count));
    return NULL;
}

/* ---- Runs ---- */

static _Thread_local plugin_run *current;

void plugin_run_begin(plugin_run *run, const OrtRunOptions *options) {
    run->outer = current;
    run->options = options;
    run->count = 0;
    current = run;
}

const OrtRunOptions *session_run_options(void) {
    return current ? current->options : NULL;
}

OrtStatus *session_join_run(plugin_instance *instance) {
    for (size_t i = 0; i < current->count; i++)
        if (current->begun[i] == instance)
            return NULL;
    if (current->count == COUNT_OF(current->begun))
        return fail(ORT_FAIL, "a run may use at most %zu plugins", current->count);
    ORT_TRY(instance_begin_run(instance, current->options));
    current->begun[current->count++] = instance;
    return NULL;
}

OrtStatus *plugin_run_end(plugin_run *run, OrtStatus *status) {
    current = run->outer;
    for (size_t i = run->count; i--;)
        status = instance_end_run(run->begun[i], run->options, status);
    return status;
}

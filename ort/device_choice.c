/* Which devices a session gets: those that were appended, or what a policy picks. */
#include "ort/plugins.h"

#include <stdlib.h>
#include <string.h>

/* ---- Appending ---- */

static OrtStatus *append_own(OrtSessionOptions *options, const OrtEpDevice *d,
                             const OrtKeyValuePairs *settings) {
    const char *name = d->engine_name;
    size_t length = strcspn(name, ":");
    bool is_cuda = strncmp(name, "cuda:", length + 1) == 0;
    OrtKeyValuePairs all = {0};
    region memory = {0};
    bool whole = !is_cuda || (key_values_merge(&all, settings) &&
                              key_values_set(&all, "device_id", name + length + 1));
    for (size_t i = 0; whole && !is_cuda && name[length] && i < settings->count; i++) {
        const char *key = region_format(&memory, "%.*s.%s", (int)length, name, settings->keys[i]);
        whole = key && key_values_set(&options->engine_options, key, settings->values[i]);
    }
    OrtStatus *status =
        !whole ? no_memory()
        : is_cuda
            ? ort_SessionOptionsAppendExecutionProvider(options, "CUDA", (const char **)all.keys,
                                                        (const char **)all.values, all.count)
            : options_add_device(options, name);
    key_values_free(&all);
    region_free(&memory);
    return status;
}

/* Devices of one factory make one execution provider, which the engine knows by the first. */
static OrtStatus *append(OrtSessionOptions *options, const OrtEpDevice *d,
                         const OrtKeyValuePairs *settings) {
    if (!d->library)
        return append_own(options, d, settings);
    ep_device_list *appended = &options->plugin_devices;
    bool is_first = true, is_new = true;
    for (size_t i = 0; i < appended->count; i++) {
        is_first &= appended->at[i]->factory != d->factory;
        is_new &= appended->at[i] != d;
    }
    for (size_t i = 0; i < settings->count; i++)
        ORT_TRY(options_set_for_device(options, d, settings->keys[i], settings->values[i], true));
    ORT_TRY(is_new ? ep_device_list_add(appended, d) : NULL);
    return is_first ? options_add_device(options, d->engine_name) : NULL;
}

OrtStatus *ort_SessionOptionsAppendExecutionProvider_V2(OrtSessionOptions *options, OrtEnv *env,
                                                        const OrtEpDevice *const *devices,
                                                        size_t count, const char *const *keys,
                                                        const char *const *values,
                                                        size_t setting_count) {
    GIVEN(options && env && devices && (!setting_count || (keys && values)));
    for (size_t i = 0; i < max_size(count, 1); i++)
        if (!count || !devices[i] || strcmp(devices[i]->name, devices[0]->name) != 0)
            return BAD_ARGUMENT("expected one or more devices of one execution provider");
    OrtKeyValuePairs settings = {0};
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < setting_count; i++)
        status = config_add(&settings, keys[i], values[i]);
    for (size_t i = 0; !status && i < count; i++)
        status = append(options, devices[i], &settings);
    key_values_free(&settings);
    return status;
}

bool names_provider(const char *name, const char *stem) {
    size_t length = strlen(stem);
    return strncmp(name, stem, length) == 0 &&
           (!name[length] || strcmp(name + length, "ExecutionProvider") == 0);
}

OrtStatus *plugins_append(OrtSessionOptions *options, const char *name,
                          const OrtKeyValuePairs *settings) {
    OrtEnv *env = env_current();
    ep_device_list all = {0};
    OrtStatus *status = env ? plugins_list_devices(env, 0, &all) : NULL;
    const OrtEpDevice *best = NULL;
    for (size_t i = 0; i < all.count; i++)
        if (names_provider(all.at[i]->name, name) &&
            (!best || all.at[i]->hardware->type > best->hardware->type))
            best = all.at[i];
    if (!status)
        status = best ? append(options, best, settings)
                      : BAD_ARGUMENT(
                            "there is no execution provider '%s'; register its plugin first", name);
    ep_device_list_free(&all);
    ort_ReleaseEnv(env);
    return status;
}

/* ---- Policies ---- */

OrtStatus *ort_SessionOptionsSetEpSelectionPolicy(OrtSessionOptions *options,
                                                  OrtExecutionProviderDevicePolicy policy) {
    GIVEN(options);
    if ((unsigned)policy > OrtExecutionProviderDevicePolicy_MIN_OVERALL_POWER)
        return BAD_ARGUMENT("there is no policy %d", (int)policy);
    options->selection = (device_selection){true, policy};
    return NULL;
}

OrtStatus *ort_SessionOptionsSetEpSelectionPolicyDelegate(OrtSessionOptions *options,
                                                          EpSelectionDelegate delegate,
                                                          void *context) {
    GIVEN(options);
    options->selection =
        (device_selection){true, OrtExecutionProviderDevicePolicy_PREFER_CPU, delegate, context};
    return NULL;
}

static bool is_the_cpu(const OrtEpDevice *d) {
    return strcmp(d->engine_name, "cpu") == 0;
}

static int preference_of(const OrtEpDevice *d) {
    return is_the_cpu(d) ? -1
                         : (int)d->hardware->type * 4 + is_discrete(d) * 2 +
                               (strcmp(d->vendor, d->hardware->vendor) == 0);
}

static int by_preference(const void *a, const void *b) {
    const OrtEpDevice *x = *(const OrtEpDevice *const *)a, *y = *(const OrtEpDevice *const *)b;
    int order = preference_of(y) - preference_of(x);
    if (!order)
        order = strcmp(x->name, y->name);
    /* Names of one provider differ only in their number, so the shorter has the lower one. */
    if (!order)
        order = (int)strlen(x->engine_name) - (int)strlen(y->engine_name);
    return order ? order : strcmp(x->engine_name, y->engine_name);
}

static OrtStatus *ask_delegate(OrtSessionOptions *options, const linnet_info *model,
                               const ep_device_list *all) {
    const OrtEpDevice *picked[MOST_DEVICES] = {0};
    size_t count = 0;
    OrtKeyValuePairs about = {0}, nothing = {0};
    bool whole = key_values_set(&about, "producer_name", model->producer) &&
                 key_values_set(&about, "producer_version", model->producer_version) &&
                 key_values_set(&about, "domain", model->domain) &&
                 key_values_set(&about, "graph_name", model->graph_name) &&
                 key_values_set(&about, "graph_description", model->graph_description) &&
                 key_values_set(&about, "description", model->description) &&
                 key_values_format(&about, "version", "%lld", (long long)model->model_version);
    for (size_t i = 0; whole && i < model->property_count; i++)
        whole = key_values_set(&about, model->properties[i].key, model->properties[i].value);
    OrtStatus *status = whole ? options->selection.delegate(all->at, all->count, &about, &nothing,
                                                            picked, MOST_DEVICES, &count,
                                                            options->selection.delegate_context)
                              : no_memory();
    key_values_free(&about);
    ORT_TRY(with_code(ORT_FAIL, status));
    for (size_t i = 0; i < max_size(count, 1); i++) {
        if (!count || count > MOST_DEVICES || !picked[i])
            return fail(ORT_FAIL, "the delegate must pick 1 to %d devices", MOST_DEVICES);
        /* Picking the CPU is no error where fallback to it is turned off. */
        if (is_the_cpu(picked[i]))
            break;
        ORT_TRY(append(options, picked[i], &nothing));
    }
    return NULL;
}

static OrtHardwareDeviceType type_wanted(OrtExecutionProviderDevicePolicy policy) {
    if (policy <= OrtExecutionProviderDevicePolicy_PREFER_CPU)
        return OrtHardwareDeviceType_CPU;
    return policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ||
                   policy == OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE
               ? OrtHardwareDeviceType_GPU
               : OrtHardwareDeviceType_NPU;
}

static const OrtEpDevice *first_real(const ep_device_list *all, OrtHardwareDeviceType type) {
    for (size_t i = 0; i < all->count; i++)
        if (all->at[i]->hardware->type == type && !is_virtual(all->at[i]))
            return all->at[i];
    return NULL;
}

static OrtStatus *pick(OrtSessionOptions *given, const ep_device_list *all,
                       linnet_options *options) {
    OrtHardwareDeviceType type = type_wanted(given->selection.policy);
    const OrtEpDevice *first = first_real(all, type),
                      *second = first_real(all, OrtHardwareDeviceType_CPU);
    /* Under the engine's policy, a device that cannot compile the model leaves it to the CPU. */
    if (first && !first->library && type != OrtHardwareDeviceType_CPU) {
        options->policy =
            type == OrtHardwareDeviceType_NPU ? LINNET_POLICY_PREFER_NPU : LINNET_POLICY_PREFER_GPU;
        return NULL;
    }
    ORT_TRY(first && first->library ? append(given, first, &(OrtKeyValuePairs){0}) : NULL);
    return second && second->library ? append(given, second, &(OrtKeyValuePairs){0}) : NULL;
}

OrtStatus *plugins_follow_policy(OrtSession *session, const linnet_info *model,
                                 linnet_options *options) {
    static const unsigned KINDS[] = {
        [OrtHardwareDeviceType_GPU] = LINNET_GPU, [OrtHardwareDeviceType_NPU] = LINNET_NPU};
    OrtSessionOptions *given = session->options;
    if (!given->selection.is_set || options_find(given, ADDED_DEVICE, NULL))
        return NULL;
    ep_device_list all;
    ORT_TRY(plugins_list_devices(
        session->env,
        given->selection.delegate ? ANY_DEVICE_KIND : KINDS[type_wanted(given->selection.policy)],
        &all));
    qsort(all.at, all.count, sizeof(OrtEpDevice *), by_preference);
    OrtStatus *status =
        given->selection.delegate ? ask_delegate(given, model, &all) : pick(given, &all, options);
    ep_device_list_free(&all);
    return status;
}

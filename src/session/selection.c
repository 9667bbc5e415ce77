#include "session/selection.h"

#include <stdlib.h>
#include <string.h>

typedef enum { END, NPUS, DISCRETE_GPUS, INTEGRATED_GPUS } device_class;

static const struct {
    const char *wants;
    unsigned kinds;
    device_class order[4];
} policies[] = {
    [LINNET_POLICY_PREFER_NPU] = {"NPU", LINNET_NPU, {NPUS}},
    [LINNET_POLICY_PREFER_GPU] = {"GPU", LINNET_GPU, {DISCRETE_GPUS, INTEGRATED_GPUS}},
    [LINNET_POLICY_MAX_PERFORMANCE] = {"GPU or NPU",
                                       LINNET_GPU | LINNET_NPU,
                                       {DISCRETE_GPUS, INTEGRATED_GPUS, NPUS}},
    [LINNET_POLICY_MAX_EFFICIENCY] = {"NPU or integrated GPU",
                                      LINNET_GPU | LINNET_NPU,
                                      {NPUS, INTEGRATED_GPUS}},
    [LINNET_POLICY_MIN_POWER] = {"NPU", LINNET_NPU, {NPUS}},
    [LINNET_POLICY_FASTEST] = {"GPU or NPU",
                               LINNET_GPU | LINNET_NPU,
                               {DISCRETE_GPUS, INTEGRATED_GPUS, NPUS}},
};

static device_class class_of(const linnet_device *d) {
    if (d->is_virtual || d->kind == LINNET_CPU)
        return END;
    if (d->kind == LINNET_NPU)
        return NPUS;
    return d->is_discrete ? DISCRETE_GPUS : INTEGRATED_GPUS;
}

static linnet_status *follow_policy(linnet_policy policy, const inventory *found, selection *s) {
    for (const device_class *wanted = policies[policy].order; *wanted != END; wanted++)
        for (size_t i = 0; i < found->devices.count; i++)
            if (class_of(found->list.devices[i]) == *wanted)
                NEED(device_array_add(&s->preferred, found->devices.at[i]));
    if (s->preferred.count)
        return NULL;
    strbuf_printf(&s->unmet, "no %s was found", policies[policy].wants);
    inventory_explain(found, &s->unmet);
    return NULL;
}

/* The CPU takes every node, so whatever is listed after it would get none. */
static linnet_status *prefer(const linnet_env *env, device *d, bool *reached_cpu, selection *s) {
    for (size_t i = 0; i < s->preferred.count; i++)
        if (s->preferred.at[i] == d)
            return NULL;
    *reached_cpu |= d == env->cpu;
    NEED(*reached_cpu || device_array_add(&s->preferred, d));
    return NULL;
}

static linnet_status *ask_chooser(const linnet_env *env, const linnet_options *options,
                                  const linnet_info *model, inventory *found, selection *s) {
    size_t available = found->list.count, *order = REGION_NEW(&found->memory, size_t, available);
    NEED(order);
    size_t count = options->chooser(options->chooser_context, &found->list, model, order);
    if (!count || count > available)
        return INVALID("the device chooser picked %zu of %zu devices", count, available);
    bool reached_cpu = false;
    for (size_t i = 0; i < count; i++) {
        if (order[i] >= available)
            return INVALID("the device chooser picked position %zu of %zu devices", order[i],
                           available);
        TRY(prefer(env, found->devices.at[order[i]], &reached_cpu, s));
    }
    return NULL;
}

static linnet_status *follow_names(linnet_env *env, const char *names, selection *s) {
    bool reached_cpu = false;
    for (const char *rest = names;; rest++) {
        rest += strspn(rest, " ");
        size_t length = strcspn(rest, ", ");
        strbuf name = {0};
        strbuf_printf(&name, "%.*s", (int)length, rest);
        rest += length + strspn(rest + length, " ");
        if (!length || (*rest && *rest != ','))
            return INVALID("'%s' is not a list of devices such as 'cuda:0,cpu'", names);
        device *d;
        TRY(env_find_device(env, name.text, &d));
        linnet_status *status = prefer(env, d, &reached_cpu, s);
        device_release(d);
        s->by_name = true;
        s->without_cpu = !reached_cpu;
        if (status || !*rest)
            return status;
    }
}

linnet_status *select_devices(linnet_env *env, const linnet_options *options,
                              const linnet_info *model, selection *s) {
    if ((size_t)options->policy >= COUNT_OF(policies))
        return INVALID("there is no policy %d", (int)options->policy);
    if ((options->policy != LINNET_POLICY_DEFAULT) + !!options->devices + !!options->chooser > 1)
        return INVALID("give only one of a policy, a list of devices and a chooser");
    if (options->devices)
        return follow_names(env, options->devices, s);
    unsigned kinds = options->chooser ? ALL_KINDS : policies[options->policy].kinds;
    if (!kinds)
        return NULL;
    inventory *found;
    TRY(env_inventory(env, kinds, NULL, &found));
    linnet_status *status = options->chooser ? ask_chooser(env, options, model, found, s)
                                             : follow_policy(options->policy, found, s);
    inventory_release(found);
    return status;
}

bool any_needs_fixed_shapes(const selection *s) {
    for (size_t i = 0; i < s->preferred.count; i++)
        if (s->preferred.at[i]->provider->api.needs_fixed_shapes &&
            !s->preferred.at[i]->info.is_virtual)
            return true;
    return false;
}

bool any_computes_in_float16(const selection *s) {
    for (size_t i = 0; i < s->preferred.count; i++)
        if (s->preferred.at[i]->provider->api.computes_in_float16)
            return true;
    return false;
}

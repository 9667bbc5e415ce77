/* Compiles a partition's parts, and wires them together. */
#include "session/schedule.h"

#include "kit/graph_view.h"
#include "ops/op.h"
#include "session/host.h"
#include "session/outline.h"

#include <stdlib.h>
#include <string.h>

/* The session's, or else the environment's, or else a new arena if one is `needed`. */
static linnet_status *find_allocator(const schedule_request *r, device *d, linnet_memory_kind kind,
                                     bool needed, linnet_allocator **out) {
    for (size_t i = 0; !*out && i < r->options->allocator_count; i++) {
        linnet_allocator *own = r->options->allocators[i];
        if (own->device == d && own->kind == kind)
            *out = allocator_retain(own);
    }
    if (!*out)
        *out = env_shared_allocator(r->env, d, kind);
    return *out || !needed
               ? NULL
               : allocator_create(&(linnet_allocator_options){.kind = kind}, d, r->env->watch, out);
}

/* A model that runs wholly on the CPU needs no host arena: it has only its own block and the
 * caller's tensors. */
static linnet_status *add_host_device(const schedule_request *r, const partition *p, schedule *s) {
    bool has_boundaries = p->part_count > 1 || (p->part_count && partition_device(p, 0) != p->cpu);
    s->devices[s->device_count++] = (session_device){device_retain(r->env->cpu)};
    return find_allocator(r, NULL, LINNET_HOST_MEMORY, has_boundaries,
                          &s->devices->allocators[LINNET_HOST_MEMORY]);
}

static linnet_status *add_device(const schedule_request *r, schedule *s, device *d, size_t *index) {
    for (*index = 0; *index < s->device_count; ++*index)
        if (s->devices[*index].device == d)
            return NULL;
    session_device *added = &s->devices[s->device_count++];
    *added = (session_device){device_retain(d),
                              {allocator_retain(s->devices->allocators[LINNET_HOST_MEMORY])},
                              d->info.has_device_memory ? *index : 0};
    TRY(find_allocator(r, d, LINNET_PINNED_MEMORY, d->info.has_pinned_memory,
                       &added->allocators[LINNET_PINNED_MEMORY]));
    return find_allocator(r, d, LINNET_DEVICE_MEMORY, d->info.has_device_memory,
                          &added->allocators[LINNET_DEVICE_MEMORY]);
}

static linnet_status *options_for(const void *context, partition *p, const device *d,
                                  linnet_compile_options *options) {
    const schedule_request *r = context;
    const linnet_options *given = r->options;
    linnet_property *own = REGION_NEW(&p->memory, linnet_property, given->provider_option_count);
    NEED(own);
    *options = (linnet_compile_options){sizeof *options,
                                        given->threads,
                                        given->plain,
                                        .options = own,
                                        .cache_folder = r->env->caches.path,
                                        .model = r->info,
                                        .model_path = r->path ? r->path : "",
                                        .save = p->save.size ? &p->save : NULL,
                                        .context = given->provider_context,
                                        .cache_limit = r->env->caches.limit,
                                        .maps_files = r->maps_files,
                                        .host = &provider_host,
                                        .workers = given->workers,
                                        .threads_were_chosen = r->threads_were_chosen};
    size_t length = strlen(d->info.provider);
    for (size_t i = 0; i < given->provider_option_count; i++) {
        linnet_property option = given->provider_options[i];
        if (strncmp(option.key, d->info.provider, length) == 0 && option.key[length] == '.')
            own[options->option_count++] = (linnet_property){option.key + length + 1, option.value};
    }
    return NULL;
}

static linnet_status *compile_part(const schedule_request *r, partition *p, size_t index,
                                   const session_device *at, linnet_executable **out) {
    const provider_handle *provider = at->device->provider;
    linnet_compiler *compiler = partition_compiler(p, index);
    linnet_compile_options options;
    TRY(options_for(r, p, at->device, &options));
    memcpy(options.allocators, at->allocators, sizeof options.allocators);
    region memory = {0};
    linnet_graph view;
    linnet_executable *executable = NULL;
    linnet_status *status = graph_view(&p->parts[index], &memory, &view);
    if (!status)
        status = compiler ? compiler->compile(compiler, partition_group_of(p, index), &view,
                                              &options, &executable)
                          : provider->api.compile(provider->self, at->device->index, &view,
                                                  &options, &executable);
    region_free(&memory);
    if (!status)
        *out = executable;
    return status || executable
               ? status
               : status_new(LINNET_DEVICE_ERROR, "the provider gave no executable");
}

/* `slot_of` holds one more than each value's slot. */
static linnet_status *slots_for(schedule *s, size_t *slot_of, value *const *values, size_t count,
                                size_t part, size_t **out) {
    NEED(*out = REGION_NEW(&s->memory, size_t, count));
    for (size_t i = 0; i < count; i++) {
        const value *v = values[i];
        if (!slot_of[v->id]) {
            NEED(region_grow(&s->memory, &s->slots, s->slot_count, sizeof *s->slots));
            s->slots[s->slot_count++] =
                (scheduled_slot){0, NO_OUTPUT, v->t, buffer_retain(v->memory)};
            slot_of[v->id] = s->slot_count;
        }
        (*out)[i] = slot_of[v->id] - 1;
        s->slots[(*out)[i]].last_part = part;
    }
    return NULL;
}

static linnet_status *wire_parts(partition *p, schedule *s) {
    size_t *slot_of = REGION_NEW(&p->memory, size_t, p->all.whole->value_count), *first_slots;
    NEED(slot_of);
    TRY(slots_for(s, slot_of, p->all.inputs, p->all.input_count, 0, &first_slots));
    for (size_t i = 0; i < s->part_count; i++) {
        const graph_part *from = &p->parts[i];
        scheduled_part *part = &s->parts[i];
        part->input_count = from->input_count;
        part->output_count = from->output_count;
        TRY(slots_for(s, slot_of, from->inputs, from->input_count, i, &part->inputs));
        TRY(slots_for(s, slot_of, from->outputs, from->output_count, i, &part->outputs));
    }
    TRY(slots_for(s, slot_of, p->all.outputs, p->all.output_count, s->part_count,
                  &s->output_slots));
    for (size_t i = p->all.output_count; i--;)
        s->slots[s->output_slots[i]].output = i;
    return NULL;
}

/* The cache that a node extends to make this output, or null. */
static const value *cache_behind(const value *v) {
    enum { PAST_KEY = 3, PRESENT_KEY = 1 };
    const node *n = v->producer;
    bool has_caches = n && (node_is_in(n, "com.microsoft", "GroupQueryAttention") ||
                            node_is_in(n, "com.microsoft", "SparseAttention"));
    for (size_t i = 0; has_caches && i < 2; i++)
        if (n->outputs[PRESENT_KEY + i] == v)
            return n->inputs[PAST_KEY + i];
    return n && node_is(n, "TensorScatter") && !type_in(v->t.type, TYPES_OBJECT | TYPES_PACKED)
               ? n->inputs[0]
               : NULL;
}

static bool updates_caches(const partition *p, const node *n) {
    size_t number = p->device_of[n->mark];
    return number == p->cpu || p->chosen->preferred.at[number]->provider->api.updates_caches;
}

/* No other node may read the old cache. */
static linnet_status *find_updates(const partition *p, schedule *s) {
    NEED(s->updated_inputs = REGION_NEW(&s->memory, size_t, p->all.output_count));
    for (size_t i = 0; i < p->all.output_count; i++) {
        const value *v = p->all.outputs[i], *past = cache_behind(v);
        if (!past || !value_has_one_use(past) || !updates_caches(p, v->producer) ||
            s->slots[s->output_slots[i]].output != i)
            continue;
        for (size_t input = 0; input < p->all.input_count; input++)
            if (p->all.inputs[input] == past)
                s->updated_inputs[i] = input + 1;
    }
    return NULL;
}

/* Sets `*retry` if a device failed and now declines its nodes. */
static linnet_status *compile_parts(const schedule_request *r, partition *p, schedule *s,
                                    bool *retry) {
    NEED(s->devices = REGION_NEW(&s->memory, session_device, p->cpu + 1));
    NEED(s->parts = REGION_NEW(&s->memory, scheduled_part, p->part_count));
    s->part_count = p->part_count;
    TRY(add_host_device(r, p, s));
    size_t last = p->part_count;
    for (size_t i = 0; i < p->part_count; i++)
        last = partition_device(p, i) == p->cpu ? i : last;
    /* The CPU's parts come last. A device that fails changes the partition, and they would then
     * have to be compiled again. */
    for (size_t step = 0; step < 2 * p->part_count; step++) {
        size_t index = step % p->part_count, number = partition_device(p, index);
        if ((number == p->cpu) != (step >= p->part_count))
            continue;
        TRY(check_stop());
        p->parts[index].is_last = index == last && r->is_last && !p->save.size;
        scheduled_part *part = &s->parts[index];
        if (number != p->cpu)
            TRY(add_device(r, s, p->chosen->preferred.at[number], &part->device_index));
        linnet_status *failure =
            compile_part(r, p, index, &s->devices[part->device_index], &part->executable);
        *retry = failure != NULL;
        if (failure)
            return partition_ask_again(p, number, failure);
    }
    TRY(check_stop());
    TRY(wire_parts(p, s));
    TRY(find_updates(p, s));
    TRY(report_placement(p, s));
    TRY(r->options->outline ? outline_schedule(p, s) : NULL);
    return HAS_FILES && p->save.size ? save_partition(r, p) : NULL;
}

static linnet_status *attempt(const schedule_request *r, partition *p, schedule **out) {
    bool no_fallback = r->options->no_cpu_fallback, retry = false;
    TRY(partition_group(p, !no_fallback && !p->chosen->without_cpu));
    TRY(refuse_fallback(p, no_fallback));
    schedule *s = calloc(1, sizeof *s);
    NEED(s);
    s->info = r->info;
    os_mutex_init(&s->lock);
    linnet_status *status = compile_parts(r, p, s, &retry);
    if (status || retry)
        schedule_destroy(s);
    else
        *out = s;
    return status;
}

static linnet_status *read_save_options(const linnet_options *options, linnet_save_options *save) {
    if (!options->save)
        return NULL;
    TRY(read_sized(save, sizeof *save, options->save));
    if (!save->path && !save->write)
        return INVALID("saving needs a path or a function to write with");
    return options->policy == LINNET_POLICY_FASTEST
               ? INVALID("a model cannot be saved while devices are timed; choose the device")
               : NULL;
}

/* A device that claimed nodes but got none may still be holding its driver open for a compile. */
static void trim_unused(const selection *chosen, const schedule *s) {
    for (size_t i = 0; i < chosen->preferred.count; i++) {
        bool is_used = false;
        for (size_t at = 0; s && at < s->device_count; at++)
            is_used |= s->devices[at].device == chosen->preferred.at[i];
        if (!is_used)
            device_trim(chosen->preferred.at[i]);
    }
}

linnet_status *schedule_create(const schedule_request *r, const selection *chosen, schedule **out) {
    partition p = {.chosen = chosen};
    *out = NULL;
    TRY(read_save_options(r->options, &p.save));
    linnet_status *status = partition_claim(r->g, r->info, options_for, r, &p);
    while (!status && !*out)
        status = attempt(r, &p, out);
    partition_free(&p);
    trim_unused(chosen, *out);
    return status;
}

void schedule_trim(schedule *s) {
    for (size_t i = 0; i < s->part_count; i++) {
        linnet_executable *e = s->parts[i].executable;
        if (e->size >= offsetof(linnet_executable, trim) + sizeof e->trim && e->trim)
            e->trim(e);
    }
    schedule_free_spare_states(s);
}

void schedule_destroy(schedule *s) {
    if (!s)
        return;
    /* Executables go first: their code lives only as long as the devices do. */
    for (size_t i = 0; i < s->part_count; i++)
        if (s->parts[i].executable)
            s->parts[i].executable->destroy(s->parts[i].executable);
    for (size_t i = 0; i < s->device_count; i++) {
        for (size_t kind = 0; kind < COUNT_OF(s->devices->allocators); kind++)
            linnet_allocator_release(s->devices[i].allocators[kind]);
        device_release(s->devices[i].device);
    }
    for (size_t i = 0; i < s->slot_count; i++)
        buffer_release(s->slots[i].memory);
    schedule_free_spare_states(s);
    os_mutex_destroy(&s->lock);
    region_free(&s->memory);
    free(s);
}

/* A session is compiled on three guesses: that no input with a default is ever fed, that input axes
 * of one name have one size, and that an input declared without axes gets none. They nearly always
 * hold, and allow more to be folded and fused. A run that breaks one goes to a variant of the
 * session, compiled then, that does without it. They share their packed weights. So do the
 * variants that repeat an overflowed run on the CPU, and those of sized_variants.c. */
#include "session/session.h"

#include "base/lock.h"
#include "device/objects.h"
#include "device/weight_pool.h"
#include "ops/built.h"
#include "platform/locks.h"

#include <stdlib.h>

typedef struct variant {
    struct variant *next;
    linnet_session *session;
    linnet_info info;
    bool *takes;      /* for each overridable */
    tensor *defaults; /* of those that it takes */
    bool loose_scalars;
} variant;

typedef struct variants {
    linnet_options options;
    selection devices;
    os_mutex lock; /* for compiling */
    /* For the session's devices, and for the CPU alone. Earlier ones may still be running. */
    variant *_Atomic latest[2];
} variants;

static bool copy_options(region *memory, const linnet_options *given, linnet_options *kept) {
    linnet_fixed_dim *dims = REGION_NEW(memory, linnet_fixed_dim, given->fixed_dim_count);
    linnet_property *properties = REGION_NEW(memory, linnet_property, given->provider_option_count);
    linnet_allocator **allocators = REGION_NEW(memory, linnet_allocator *, given->allocator_count);
    bool whole = dims && properties && allocators;
    for (size_t i = 0; whole && i < given->fixed_dim_count; i++) {
        dims[i] = (linnet_fixed_dim){region_text(memory, given->fixed_dims[i].name),
                                     given->fixed_dims[i].size};
        whole = dims[i].name;
    }
    for (size_t i = 0; whole && i < given->provider_option_count; i++) {
        properties[i] = (linnet_property){region_text(memory, given->provider_options[i].key),
                                          region_text(memory, given->provider_options[i].value)};
        whole = properties[i].key && properties[i].value;
    }
    if (!whole)
        return false;
    for (size_t i = 0; i < given->allocator_count; i++)
        allocators[i] = allocator_retain(given->allocators[i]);
    *kept = (linnet_options){.threads = given->threads,
                             .plain = given->plain,
                             .fixed_dims = dims,
                             .fixed_dim_count = given->fixed_dim_count,
                             .no_cpu_fallback = given->no_cpu_fallback,
                             .allocators = allocators,
                             .allocator_count = given->allocator_count,
                             .provider_options = properties,
                             .provider_option_count = given->provider_option_count,
                             .provider_context = given->provider_context,
                             .workers = given->workers,
                             .flush_denormals = given->flush_denormals};
    return true;
}

/* Other sizes may reach devices that the session's own schedule does not use. */
static linnet_status *keep_devices(const linnet_session *session, const selection *chosen,
                                   selection *kept) {
    const schedule *s = session->schedule;
    size_t count = session->sized ? chosen->preferred.count : s->device_count - 1;
    for (size_t i = 0; i < count; i++)
        NEED(device_array_add(&kept->preferred,
                              session->sized ? chosen->preferred.at[i] : s->devices[i + 1].device));
    kept->by_name = session->sized && chosen->by_name;
    kept->without_cpu = session->sized && chosen->without_cpu;
    return NULL;
}

linnet_status *variants_prepare(linnet_session *session, const linnet_options *options,
                                const selection *chosen) {
    variants *o = session->variants = REGION_NEW(&session->memory, variants, 1);
    NEED(o);
    os_mutex_init(&o->lock);
    TRY(keep_devices(session, chosen, &o->devices));
    NEED(copy_options(&session->memory, options, &o->options));
    return NULL;
}

void variants_destroy(variants *o) {
    if (!o)
        return;
    for (size_t i = 0; i < COUNT_OF(o->latest); i++) {
        for (variant *v = o->latest[i], *next; v; v = next) {
            next = v->next;
            linnet_session_release(v->session);
        }
    }
    for (size_t i = 0; i < o->options.allocator_count; i++)
        linnet_allocator_release(o->options.allocators[i]);
    device_array_free(&o->devices.preferred);
    os_mutex_destroy(&o->lock);
}

void variants_trim(variants *o) {
    for (size_t i = 0; o && i < COUNT_OF(o->latest); i++)
        for (variant *v = o->latest[i]; v; v = v->next)
            linnet_session_trim(v->session);
}

/* An empty default on a free axis only holds a place, as for a LoRA adapter's matrices. */
static bool is_placeholder(const linnet_session *owner, size_t overridable) {
    const linnet_port *port = owner->info->overridables[overridable];
    const tensor *t = &owner->kept->inputs[owner->info->input_count + overridable]->t;
    bool fits = t->type == port->type && t->rank == port->rank;
    for (int axis = 0; fits && axis < t->rank; axis++)
        fits = port->dims[axis] < 0 || port->dims[axis] == t->dims[axis];
    return fits && !tensor_count(t);
}

/* A run may fill some placeholders and not others, so their axes are not taken to be equal. */
static linnet_status *drop_axis_names(region *memory, const linnet_port **port) {
    linnet_port *copy = region_copy(memory, *port, 1, sizeof *copy);
    const char **names = REGION_NEW(memory, const char *, MAX_RANK);
    NEED(copy && names);
    for (int axis = 0; axis < MAX_RANK; axis++)
        names[axis] = "";
    copy->dim_names = names;
    *port = copy;
    return NULL;
}

/* Clones the model with more inputs, and lists their ports. */
static linnet_status *open_inputs(const linnet_session *owner, variant *v, graph **g) {
    const linnet_info *info = owner->info;
    region *memory = &v->session->memory;
    size_t fixed = info->input_count, most = fixed + info->overridable_count, count = 0;
    const linnet_port **ports = REGION_NEW(memory, const linnet_port *, most);
    value **inputs = REGION_NEW(memory, value *, most);
    NEED(ports && inputs);
    for (size_t i = 0; i < most; i++) {
        ports[count] = i < fixed ? info->inputs[i] : info->overridables[i - fixed];
        inputs[count] = owner->kept->inputs[i];
        if (i >= fixed && is_placeholder(owner, i - fixed))
            TRY(drop_axis_names(memory, &ports[count]));
        count += i < fixed || v->takes[i - fixed];
    }
    for (size_t i = 0; v->loose_scalars && i < count; i++) {
        if (!is_scalar_port(ports[i]))
            continue;
        linnet_port *any_shape = region_copy(memory, ports[i], 1, sizeof *any_shape);
        NEED(ports[i] = any_shape);
        any_shape->rank = UNKNOWN_RANK;
    }
    v->info = *info;
    v->info.inputs = ports;
    v->info.input_count = count;
    graph_part part;
    TRY(graph_as_part(owner->kept, memory, &part));
    part.inputs = inputs;
    part.input_count = count;
    return graph_clone_part(&part, g);
}

/* Moves the constants that have become inputs into a graph that only holds them. */
static linnet_status *set_defaults_aside(variant *v, graph *g, size_t fixed) {
    graph *holder = v->session->kept = graph_create();
    NEED(g && holder &&
         (v->defaults = REGION_NEW(&v->session->memory, tensor, g->input_count - fixed)));
    for (size_t i = fixed; i < g->input_count; i++) {
        v->defaults[i - fixed] = g->inputs[i]->t;
        NEED(graph_own_buffer(holder, buffer_retain(g->inputs[i]->memory)));
    }
    for (size_t i = fixed; i < g->input_count; i++)
        value_drop_elements(g->inputs[i]);
    return NULL;
}

/* What a run needs. */
typedef struct {
    linnet_tensor *const *fed; /* for each overridable; null if there are none */
    const tensor *shapes;      /* for each input; null to leave their sizes free */
    bool loose_axes, loose_scalars, on_cpu;
} need;

static linnet_status *fix_shapes(region *memory, const tensor *shapes, const linnet_info *info) {
    for (size_t i = 0; i < info->input_count; i++) {
        const linnet_port **port = (const linnet_port **)&info->inputs[i];
        TRY(drop_axis_names(memory, port));
        linnet_port *own = (linnet_port *)*port;
        own->rank = shapes[i].rank;
        NEED(own->dims = region_copy(memory, shapes[i].dims, MAX_RANK, sizeof *own->dims));
    }
    return NULL;
}

/* `v` is to meet the needs of its `next` too. */
static linnet_status *fill_variant(const linnet_session *owner, variant *v, need n, graph **g) {
    variants *o = owner->variants;
    linnet_session *session = v->session;
    size_t count = owner->info->overridable_count;
    NEED(v->takes = REGION_NEW(&session->memory, bool, count));
    /* Taking all placeholders at once spares each further adapter a compile. */
    for (size_t i = 0; i < count; i++)
        v->takes[i] =
            (n.fed && (n.fed[i] || is_placeholder(owner, i))) || (v->next && v->next->takes[i]);
    v->loose_scalars = n.loose_scalars || (v->next && v->next->loose_scalars);
    session->info = &v->info;
    session->own_ops = owner->own_ops;
    session->path = owner->path;
    session->maps_files = owner->maps_files;
    session->loose_axes = n.loose_axes || (v->next ? v->next->session : owner)->loose_axes;
    TRY(env_acquire(owner->env, &session->env));
    session->pool = weight_pool_retain(owner->pool);
    if (SHARES_WEIGHTS)
        TRY(weight_pool_index(session->pool, (size_t)o->options.threads));
    TRY(open_inputs(owner, v, g));
    linnet_options options = o->options;
    if (COMPILES_FOR_SIZES && n.shapes) {
        TRY(fix_shapes(&session->memory, n.shapes, &v->info));
        options.fixed_dim_count = 0;
    }
    TRY(fetch_weights(*g, options.threads));
    TRY(set_defaults_aside(v, *g, owner->info->input_count));
    TRY(declare_inputs(session, &options, *g));
    return session_compile(session, *g, &options, n.on_cpu ? &(selection){0} : &o->devices);
}

/* Under the lock. */
static linnet_status *compile_variant(const linnet_session *owner, need n, variant *previous,
                                      variant **out) {
    linnet_session *session = calloc(1, sizeof *session);
    NEED(session);
    session->threads_were_chosen = owner->threads_were_chosen;
    variant *v = REGION_NEW(&session->memory, variant, 1);
    graph *g = NULL;
    if (v)
        *v = (variant){previous, session};
    linnet_status *status = v ? fill_variant(owner, v, n, &g) : status_no_memory();
    graph_destroy(g);
    if (status)
        linnet_session_release(session);
    else
        *out = v;
    return status;
}

static bool covers(const linnet_session *owner, const variant *v, need n) {
    bool covered =
        v && (!n.loose_axes || v->session->loose_axes) && (!n.loose_scalars || v->loose_scalars);
    for (size_t i = 0; covered && n.fed && i < owner->info->overridable_count; i++)
        covered = !n.fed[i] || v->takes[i];
    return covered;
}

/* Makes the latest variant one that meets this need and all before it. */
static linnet_status *cover(const linnet_session *owner, need n, variant **out) {
    variants *o = owner->variants;
    if (covers(owner, *out = o->latest[n.on_cpu], n))
        return NULL;
    TRY(lock_take_unless_stopped(&o->lock));
    *out = o->latest[n.on_cpu];
    linnet_status *status = covers(owner, *out, n) ? NULL : compile_variant(owner, n, *out, out);
    o->latest[n.on_cpu] = *out;
    lock_drop(&o->lock);
    return status;
}

linnet_status *variants_compile_for(const linnet_session *owner, const tensor *shapes,
                                    linnet_session **out) {
    variant *v = NULL;
    TRY(lock_take_unless_stopped(&owner->variants->lock));
    linnet_status *status = compile_variant(owner, (need){.shapes = shapes}, NULL, &v);
    lock_drop(&owner->variants->lock);
    *out = v ? v->session : NULL;
    return status;
}

void variants_release(const linnet_session *owner, linnet_session *compiled) {
    if (!compiled)
        return;
    /* It may hold views of the kept weights. */
    lock_take(&owner->variants->lock);
    linnet_session_release(compiled);
    lock_drop(&owner->variants->lock);
}

static linnet_status *gather_inputs(const linnet_info *info, const variant *v,
                                    linnet_tensor *const *given, linnet_tensor *const *fed,
                                    region *memory, linnet_tensor ***out) {
    const tensor *fallback = v->defaults;
    linnet_tensor **inputs = *out = REGION_NEW(memory, linnet_tensor *, v->info.input_count);
    NEED(inputs);
    for (size_t i = 0; i < info->input_count; i++)
        *inputs++ = given[i];
    for (size_t i = 0; i < info->overridable_count; fallback += v->takes[i++]) {
        /* The copy aligns it. */
        if (v->takes[i])
            NEED(*inputs++ = fed && fed[i]
                                 ? fed[i]
                                 : (linnet_tensor *)item_create(memory, fallback, fallback->data));
    }
    return NULL;
}

static linnet_status *run_variant(linnet_session *session, need n, const run_request *r) {
    variant *v;
    TRY(cover(session, n, &v));
    region memory = {0};
    linnet_tensor **inputs = NULL;
    linnet_status *status = gather_inputs(session->info, v, r->inputs, n.fed, &memory, &inputs);
    if (!status)
        status = check_inputs(v->session, inputs, v->info.input_count);
    linnet_status *unequal = status ? NULL : check_linked_axes(v->session, inputs);
    bool shaped = !status && has_shaped_scalar(v->session, inputs);
    if (!status && !unequal && !shaped)
        status = session_run(v->session, &(run_request){r->options, inputs, r->outputs,
                                                        r->output_count, r->overflow});
    linnet_status_free(unequal);
    region_free(&memory);
    return unequal || shaped
               ? run_variant(session, (need){n.fed, NULL, unequal != NULL, shaped, n.on_cpu}, r)
               : status;
}

linnet_status *variants_run(linnet_session *session, const run_request *r,
                            linnet_tensor *const *fed, linnet_status *unequal, bool on_cpu) {
    linnet_status *status = run_variant(
        session, (need){fed, NULL, unequal != NULL, has_shaped_scalar(session, r->inputs), on_cpu},
        r);
    /* If the model cannot take these shapes, the error about axis names is the clearer one. */
    bool blames_axes = unequal && linnet_status_code(status) == LINNET_INVALID_ARGUMENT;
    if (blames_axes)
        status = status_within(status, "%s", linnet_status_message(unequal));
    linnet_status_free(unequal);
    return status;
}

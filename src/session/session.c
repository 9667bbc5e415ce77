#include "session/session.h"

#include "base/call_scope.h"
#include "base/thread_pool.h"
#include "device/weight_pool.h"
#include "ops/built.h"
#include "passes/passes.h"
#include "platform/clock.h"
#include "platform/processor.h"
#include "session/user_ops.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Lists all that is missing, apart from the operators that the user brings. */
static linnet_status *check_supported(const model_file *file, const graph *g) {
    const linnet_info *info = file->info;
    size_t size = 1;
    for (size_t i = 0; i < info->unsupported_count; i++)
        size += strlen(info->unsupported[i]) + 2;
    char *list = malloc(size), *end = list;
    NEED(list);
    for (size_t i = 0; i < info->unsupported_count; i++)
        if (!file->unknown[i] || !op_for(g, file->unknown[i]))
            end += sprintf(end, "%s%s", end > list ? "; " : "", info->unsupported[i]);
    linnet_status *status =
        end > list ? UNSUPPORTED("the model needs what is not supported: %s", list) : NULL;
    free(list);
    return status;
}

static linnet_status *pick_fastest(linnet_session *session, const schedule_request *request,
                                   const selection *devices) {
    size_t count = request->info->input_count;
    linnet_tensor *const *given = request->options->sample_inputs;
    if (given) {
        TRY(check_inputs(session, given, count));
        return schedule_fastest(request, devices, given, &session->schedule);
    }
    linnet_tensor **samples = calloc(count + 1, sizeof(linnet_tensor *));
    NEED(samples);
    linnet_status *status = make_up_inputs(session, samples);
    if (!status)
        status = schedule_fastest(request, devices, samples, &session->schedule);
    for (size_t i = 0; i < count; i++)
        linnet_tensor_release(samples[i]);
    free(samples);
    return status;
}

static linnet_status *compile(linnet_session *session, schedule_request *request,
                              const selection *chosen) {
    request->g->keeps_expands = request->options->save && !chosen->preferred.count;
    TRY(simplify(request->g));
    if (COMPILES_FOR_SIZES && any_computes_in_float16(chosen) && !request->options->plain &&
        !request->options->save)
        TRY(fuse_for_float16(request->g));
    request->is_last =
        request->options->policy != LINNET_POLICY_FASTEST || !chosen->preferred.count;
    if (!HAS_FILES || request->options->policy != LINNET_POLICY_FASTEST)
        return schedule_create(request, chosen, &session->schedule);
    if (chosen->preferred.count)
        return pick_fastest(session, request, chosen);
    /* With no other device the CPU is the fastest, so no_cpu_fallback does not apply. */
    TRY(schedule_create(request, request->options->no_cpu_fallback ? chosen : &(selection){0},
                        &session->schedule));
    return report_note(session->schedule, chosen->unmet.text);
}

static void on_idle(void *context) {
    schedule_trim(context);
}

linnet_status *session_compile(linnet_session *session, graph *g, const linnet_options *options,
                               const selection *chosen) {
    g->own_ops = session->own_ops;
    g->pool = session->pool;
    session->workers = thread_pool_retain(options->workers);
    session->flushes_denormals = options->flush_denormals;
    TRY(compile(session,
                &(schedule_request){session->env, options, session->info, g, session->path,
                                    session->maps_files, session->threads_were_chosen},
                chosen));
    idle_add(session->env->watch, &session->idle, on_idle, session->schedule);
    return NULL;
}

/* With the overridables as further inputs, so that they can be found in it. */
static linnet_status *clone_model(const model_file *file, region *scratch, graph **out) {
    size_t fixed = file->g->input_count, count = fixed + file->info->overridable_count;
    value **inputs = REGION_NEW(scratch, value *, count);
    NEED(inputs);
    for (size_t i = 0; i < count; i++)
        inputs[i] = i < fixed ? file->g->inputs[i] : file->overridable[i - fixed];
    graph_part all;
    TRY(graph_as_part(file->g, scratch, &all));
    all.inputs = inputs;
    all.input_count = count;
    return graph_clone_part(&all, out);
}

static bool needs_device(const linnet_options *options, const selection *chosen) {
    return options->no_cpu_fallback || chosen->without_cpu;
}

static bool compiles_for_sizes(const linnet_session *session, const linnet_options *options,
                               const selection *chosen) {
    return COMPILES_FOR_SIZES && any_needs_fixed_shapes(chosen) && has_free_sizes(session) &&
           !options->save && options->policy != LINNET_POLICY_FASTEST;
}

static bool repeats_overflows(const linnet_options *options, const selection *chosen) {
    return any_computes_in_float16(chosen) && !needs_device(options, chosen);
}

static linnet_status *keep_for_variants(linnet_session *session, graph *g, bool has_more_variants) {
    size_t fixed = g->input_count, count = fixed + session->info->overridable_count;
    if (count == fixed && !guesses_at_shapes(session) && !has_more_variants)
        return NULL;
    if (SHARES_WEIGHTS && !session->pool)
        TRY(weight_pool_create(true, &session->pool));
    TRY(keep_weights(g));
    g->input_count = count;
    TRY(graph_clone(g, &session->kept));
    g->input_count = fixed;
    for (size_t i = fixed; i < count; i++) {
        g->inputs[i]->is_input = false;
        graph_prune(g, g->inputs[i]);
    }
    return NULL;
}

static linnet_status *prepare_graph(linnet_session *session, const linnet_model *model,
                                    const linnet_options *options, const selection *chosen,
                                    graph **out) {
    region scratch = {0};
    linnet_status *status = clone_model(&model->file, &scratch, out);
    region_free(&scratch);
    TRY(status);
    graph *g = *out;
    g->input_count = model->file.g->input_count;
    TRY(declare_inputs(session, options, g));
    if (!chosen->preferred.count && !options->save)
        TRY(leave_large_tables(g, options));
    TRY(keep_for_variants(session, g,
                          compiles_for_sizes(session, options, chosen) ||
                              repeats_overflows(options, chosen)));
    if (options->take_weights)
        spend_model((linnet_model *)model, session->kept);
    return fetch_weights(g, options->threads);
}

/* The session's own schedule is for any sizes, so it needs the CPU even if no run may use that. */
static linnet_status *compile_with_free_sizes(linnet_session *session, graph *g,
                                              const linnet_options *options,
                                              const selection *chosen) {
    linnet_options lenient = *options;
    selection with_cpu = *chosen;
    lenient.no_cpu_fallback = with_cpu.without_cpu = false;
    TRY(simplify(g));
    if (!options->plain)
        TRY(fuse_for_float16(g));
    TRY(sized_prepare(session, g, needs_device(options, chosen)));
    return session_compile(session, g, &lenient, &with_cpu);
}

static linnet_status *compile_model(linnet_session *session, const linnet_model *model,
                                    const linnet_options *options, const selection *chosen) {
    graph *g = NULL;
    linnet_status *status = check_supported(&model->file, &(graph){.own_ops = session->own_ops});
    if (!status)
        status = prepare_graph(session, model, options, chosen, &g);
    if (!status)
        status = compiles_for_sizes(session, options, chosen)
                     ? compile_with_free_sizes(session, g, options, chosen)
                     : session_compile(session, g, options, chosen);
    graph_destroy(g);
    if (SHARES_WEIGHTS && !status && session->kept && options->share_weights)
        status = share_kept_weights(session, options->take_weights);
    if (!status && session->kept && options->take_weights)
        status = compact_kept_weights(session->kept);
    return status ? status_within(status, "%s", model->facts->origin) : NULL;
}

/* Guessing that axes are equal means keeping the model, in case they are not. That is cheap as long
 * as its weights came from a file or lie in the caller's memory: see device/kept_weight.h. */
enum { KEPT_MODEL_BYTES = 4 << 20 };

static linnet_status *prepare_for_runs(linnet_session *session, const linnet_options *options,
                                       const selection *chosen) {
    TRY(session->kept ? variants_prepare(session, options, chosen) : NULL);
    if (repeats_overflows(options, chosen))
        NEED(session->overflows = REGION_NEW(&session->memory, overflow_guard, 1));
    if (session->overflows || session->sized)
        TRY(later_report_create(session));
    if (!COMPILES_FOR_SIZES || !session->sized || !options->sample_inputs)
        return NULL;
    TRY(check_inputs(session, options->sample_inputs, session->info->input_count));
    return sized_compile_for(session, options->sample_inputs);
}

static linnet_status *fill_session(linnet_session *session, const linnet_model *model,
                                   const linnet_options *options) {
    session->facts = model->facts;
    session->info = &model->facts->info;
    ref_retain(&model->facts->references);
    session->threads = options->threads;
    session->path = model->facts->is_file ? model->facts->origin : NULL;
    session->maps_files = model->facts->maps_files;
    session->loose_axes = model->file.copied_bytes > KEPT_MODEL_BYTES;
    TRY(user_ops_create(&session->memory, options, &session->own_ops));
    TRY(env_acquire(options->env, &session->env));
    if (options->share_weights)
        session->pool = weight_pool_retain(session->env->weights);
    selection chosen = {0};
    linnet_status *status = select_devices(session->env, options, session->info, &chosen);
    if (!status)
        status = compile_model(session, model, options, &chosen);
    if (!status)
        status = prepare_for_runs(session, options, &chosen);
    device_array_free(&chosen.preferred);
    return status;
}

static linnet_status *read_options(const linnet_options *given, linnet_options *options) {
    TRY(read_sized(options, sizeof *options, given));
    if (options->threads < 0 || options->threads > MAX_THREADS)
        return INVALID("%d threads were asked for; expected 1 to %d, or 0 for the default",
                       options->threads, MAX_THREADS);
    for (size_t i = 0; i < options->allocator_count; i++)
        if (!options->allocators || !options->allocators[i])
            return INVALID("allocator %zu is null", i);
    for (size_t i = 0; i < options->provider_option_count; i++) {
        const linnet_property *p = options->provider_options;
        if (!p || !p[i].key || !p[i].value)
            return INVALID("provider option %zu is null", i);
        if (!strchr(p[i].key, '.'))
            return INVALID("the option '%s' must start with a provider's name and a dot", p[i].key);
    }
    return NULL;
}

linnet_status *linnet_session_create(const linnet_model *model, const linnet_options *given,
                                     linnet_session **out) {
    if (out)
        *out = NULL;
    if (!model || !out)
        return INVALID("the model or the place for the session is null");
    if (model->file.g->weights_released)
        return INVALID("an earlier session took the model's weights; load it again");
    linnet_options options = {0};
    TRY(read_options(given, &options));
    linnet_session *session = calloc(1, sizeof *session);
    NEED(session);
    session->threads_were_chosen = options.threads && !options.shares_threads;
    if (!options.threads)
        options.threads = (int)min_int(os_usable_cores(), MAX_THREADS);
    call_scope call;
    call_scope_begin(&call, session->memory_limit = options.memory_limit);
    stop_scope stop;
    stop_begin(&stop, options.stop, options.time_limit, "loading");
    linnet_status *status = fill_session(session, model, &options);
    status = call_scope_end(&call, stop_end(&stop, status ? status : check_stop()));
    if (status)
        linnet_session_release(session);
    else
        *out = session;
    return status;
}

linnet_status *linnet_session_open(const char *path, const linnet_options *options,
                                   linnet_session **out) {
    if (out)
        *out = NULL;
    linnet_model *model;
    linnet_options read = {0};
    TRY(read_options(options, &read));
    if (!path)
        return INVALID("the model's path is null");
    double start = os_seconds();
    TRY(linnet_model_load_with(
        &(linnet_load_options){sizeof(linnet_load_options), path, .memory_limit = read.memory_limit,
                               .stop = read.stop, .time_limit = read.time_limit,
                               .threads = read.threads},
        &model));
    read.size = sizeof read;
    read.take_weights = 1;
    if (read.time_limit > 0)
        read.time_limit = fmax(read.time_limit - (os_seconds() - start), DBL_MIN);
    linnet_status *status = linnet_session_create(model, &read, out);
    linnet_model_release(model);
    return status;
}

void linnet_session_release(linnet_session *session) {
    if (!session)
        return;
    if (COMPILES_FOR_SIZES)
        sized_destroy(session->sized);
    later_report_destroy(session->report);
    variants_destroy(session->variants);
    idle_remove(&session->idle);
    schedule_destroy(session->schedule);
    graph_destroy(session->kept);
    weight_pool_release(session->pool);
    linnet_workers_release(session->workers);
    linnet_env_release(session->env);
    facts_release(session->facts);
    free(session->rules);
    region_free(&session->memory);
    free(session);
}

const linnet_info *linnet_session_info(const linnet_session *session) {
    return session->info;
}
const char *linnet_session_device(const linnet_session *session) {
    return session->report ? later_description(session->report) : session->schedule->description;
}
int linnet_session_threads(const linnet_session *session) {
    return session->threads;
}

const linnet_placement *linnet_session_placement(const linnet_session *session) {
    return session->report ? later_placement(session->report) : &session->schedule->placement;
}

void linnet_session_get_sharing_stats(const linnet_session *session, linnet_sharing_stats *stats) {
    linnet_sharing_stats all = {stats->size};
    if (SHARES_WEIGHTS && session->pool)
        weight_pool_count(session->pool, &all);
    memcpy(stats, &all, min_size(stats->size, sizeof all));
}

void linnet_session_trim(linnet_session *session) {
    if (!session)
        return;
    if (COMPILES_FOR_SIZES)
        sized_trim(session->sized);
    variants_trim(session->variants);
    schedule *s = session->schedule;
    schedule_trim(s);
    for (const session_device *at = s->devices; at < s->devices + s->device_count; at++) {
        for (size_t kind = 0; kind < COUNT_OF(at->allocators); kind++)
            linnet_allocator_trim(at->allocators[kind]);
        device_trim(at->device);
    }
}

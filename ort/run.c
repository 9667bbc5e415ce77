/* One run: from names and values to the engine's places and tensors, and back. */
#include "ort/profile.h"
#include "ort/session.h"
#include "ort_abi/stream.h"
#include "platform/clock.h"

#include <stdlib.h>
#include <string.h>

/* What a run keeps for a port of the model. */
typedef struct {
    linnet_tensor *owned; /* made by this run, and not handed on */
    bool is_given;        /* of an output: the engine has a tensor to write to */
} port_state;

/* An output that was asked for. */
typedef struct {
    size_t place;
    bool is_new;
} request;

typedef struct {
    OrtSession *session;
    const run_arguments *given;
    size_t input_count, output_count; /* the model's */
    /* By the model's places, with the outputs after the inputs. */
    linnet_tensor **tensors;
    port_state *ports;
    request *requests;
    linnet_allocator **output_allocators; /* null, or for each of the model's outputs */
} run;

static OrtStatus *find_place(const run *r, const char *name, bool is_output, size_t *place) {
    const OrtSession *s = r->session;
    const linnet_port *port =
        name ? map_get(is_output ? &s->output_places : &s->input_places, name, strlen(name)) : NULL;
    if (port) {
        *place = (size_t)(port - s->ports);
        return NULL;
    }
    linnet_status *why = (is_output ? linnet_info_find_output
                                    : linnet_info_find_input)(s->info, name ? name : "", place);
    OrtStatus *status = BAD_ARGUMENT("%s", linnet_status_message(why));
    linnet_status_free(why);
    return status;
}

/* Whether the engine can work on the value's tensor as it is. */
static bool is_usable(const OrtValue *value) {
    return value->tensor &&
           (!value->is_external || memory_kind(&value->memory) == LINNET_HOST_MEMORY);
}

/* For a value that is not usable: a tensor over its elements that names their memory. It stays null
 * for misaligned elements in host memory, which have to be copied. */
static OrtStatus *wrap_in_memory(run *r, const OrtValue *value, linnet_tensor **out) {
    if (memory_kind(&value->memory) != LINNET_DEVICE_MEMORY && !value_is_aligned(value))
        return NULL;
    OrtAllocator *allocator;
    ORT_TRY(session_allocator(r->session, &value->memory, &allocator));
    return from_engine(linnet_tensor_wrap_in(allocator_engine(allocator), value->type, value->dims,
                                             value->rank, value->data, out));
}

static OrtStatus *adapt_input(run *r, size_t place, const OrtValue *value) {
    linnet_tensor **owned = &r->ports[place].owned;
    ORT_TRY(wrap_in_memory(r, value, owned));
    if (!*owned)
        ORT_TRY(from_engine(
            linnet_tensor_create_from(value->type, value->dims, value->rank, value->data, owned)));
    r->tensors[place] = *owned;
    return NULL;
}

/* Callers give what an optional holds, or nothing. */
static OrtStatus *wrap_optional(run *r, size_t place) {
    const linnet_tensor *item = r->tensors[place];
    linnet_tensor *optional;
    linnet_status *status =
        linnet_container_create(r->session->ports[place].type, &item, item != NULL, &optional);
    if (status)
        return from_engine(status_within(status, "input '%s'", r->session->ports[place].name));
    linnet_tensor_release(r->ports[place].owned);
    r->tensors[place] = r->ports[place].owned = optional;
    return NULL;
}

/* The size of a free axis of this name in the inputs that were given, or else 0. */
static int64_t size_of_axis(const run *r, const char *name) {
    for (size_t place = 0; *name && place < r->session->info->input_count; place++) {
        const linnet_port *port = &r->session->ports[place];
        const linnet_tensor *t = r->tensors[place];
        for (int axis = 0; t && (int)linnet_tensor_rank(t) == port->rank && axis < port->rank;
             axis++)
            if (strcmp(port->dim_names[axis], name) == 0)
                return linnet_tensor_dims(t)[axis];
    }
    return 0;
}

/* Callers may leave out an input that nothing reads, and the engine wants one of its shape. */
static OrtStatus *make_up_input(run *r, size_t place) {
    const linnet_port *port = &r->session->ports[place];
    linnet_tensor **owned = &r->ports[place].owned;
    int64_t dims[LINNET_MAX_RANK];
    for (int axis = 0; axis < port->rank; axis++)
        dims[axis] =
            port->dims[axis] >= 0 ? port->dims[axis] : size_of_axis(r, port->dim_names[axis]);
    ORT_TRY(from_engine(
        is_container_type(port->type)
            ? linnet_container_create(port->type, NULL, 0, owned)
            : linnet_tensor_create(port->type, dims, (size_t)max_int(port->rank, 0), owned)));
    r->tensors[place] = *owned;
    return NULL;
}

static OrtStatus *feed_adapters(run *r) {
    const OrtRunOptions *options = r->given->options;
    if (!options || !options->adapter_count)
        return NULL;
    if (r->given->adapts)
        return run_options_feed_adapters(options, r->session->info, r->tensors);
    logger_say(&r->session->logger, ORT_LOGGING_LEVEL_WARNING,
               "the active LoRA adapters have no effect, as only Run applies them");
    return NULL;
}

static OrtStatus *place_inputs(run *r) {
    for (size_t i = 0, place; i < r->given->input_count; i++) {
        const OrtValue *value = r->given->inputs[i];
        ORT_TRY(find_place(r, r->given->input_names[i], false, &place));
        if (!value)
            return BAD_ARGUMENT("the value of input '%s' is null", r->given->input_names[i]);
        if (r->tensors[place])
            continue;
        r->tensors[place] = value->tensor;
        if (!is_usable(value))
            ORT_TRY(adapt_input(r, place, value));
    }
    ORT_TRY(feed_adapters(r));
    for (size_t place = 0; place < r->session->info->input_count; place++) {
        const linnet_tensor *t = r->tensors[place];
        if (r->session->ports[place].type & LINNET_OPTIONAL &&
            !(t && linnet_tensor_type(t) & LINNET_OPTIONAL))
            ORT_TRY(wrap_optional(r, place));
        else if (!t && r->session->ports[place].is_unread)
            ORT_TRY(make_up_input(r, place));
        else if (!t)
            return fail(ORT_FAIL, "input '%s' is missing", r->session->ports[place].name);
    }
    return NULL;
}

/* Whether the output is a cache that the engine updates in place, and `input` is that very cache.
 */
static bool updates_in_place(const run *r, size_t place, const OrtValue *output, size_t input) {
    const linnet_placement *placed = linnet_session_placement(r->session->engine);
    const linnet_tensor *t = r->tensors[input];
    return placed->outputs[place - r->input_count]->updated_input == input &&
           linnet_tensor_data(t) == output->data &&
           value_has_shape(output, linnet_tensor_dims(t), linnet_tensor_rank(t));
}

/* A plugin's device addresses may be handles, which overlap only if they are equal. */
static bool has_handles(const OrtMemoryInfo *memory) {
    OrtMemoryInfo cuda = cuda_memory(LINNET_DEVICE_MEMORY, memory->device_id);
    return memory_kind(memory) == LINNET_DEVICE_MEMORY && !same_memory(memory, &cuda);
}

static bool overlaps_another(const run *r, const OrtValue *output, size_t place) {
    uintptr_t begin = (uintptr_t)output->data, end = begin + output->size;
    bool is_handle = has_handles(&output->memory);
    for (size_t i = 0; i < r->input_count + r->output_count; i++) {
        if (i == place || !r->tensors[i])
            continue;
        uintptr_t other = (uintptr_t)linnet_tensor_data(r->tensors[i]);
        bool overlaps = is_handle ? other == begin
                                  : other < end && begin < other + size_of_tensor(r->tensors[i]);
        if (overlaps && !updates_in_place(r, place, output, i))
            return true;
    }
    return false;
}

static OrtStatus *choose_output_memory(run *r, size_t place, const OrtMemoryInfo *memory) {
    if (memory_kind(memory) == LINNET_HOST_MEMORY)
        return NULL;
    OrtAllocator *allocator;
    ORT_TRY(session_allocator(r->session, memory, &allocator));
    ORT_NEED(r->output_allocators ||
             (r->output_allocators = calloc(r->output_count, sizeof(linnet_allocator *))));
    r->output_allocators[place - r->input_count] = allocator_engine(allocator);
    return NULL;
}

/* The engine writes to the caller's tensor where it can. It cannot if that is also an input, as a
 * recurrent state often is: the result is then copied there afterwards. */
static OrtStatus *place_output(run *r, size_t index) {
    size_t place = r->requests[index].place;
    const OrtValue *value = r->given->outputs[index];
    if (!value)
        return r->given->output_memories
                   ? choose_output_memory(r, place, &r->given->output_memories[index])
                   : NULL;
    if (r->tensors[place] || r->session->ports[place].type & LINNET_OPTIONAL ||
        overlaps_another(r, value, place))
        return choose_output_memory(r, place, &value->memory);
    if (!is_usable(value))
        ORT_TRY(wrap_in_memory(r, value, &r->ports[place].owned));
    r->tensors[place] = is_usable(value) ? value->tensor : r->ports[place].owned;
    r->ports[place].is_given = r->tensors[place];
    return NULL;
}

/* The engine writes no misaligned tensor, so the result goes through an aligned one. */
static linnet_status *copy_to_misaligned(const OrtValue *to, const linnet_tensor *result) {
    linnet_tensor *aligned;
    TRY(linnet_tensor_allocate(NULL, to->type, to->dims, to->rank, &aligned));
    linnet_status *status = linnet_tensor_copy(aligned, result);
    if (!status && to->size)
        memcpy(to->data, linnet_tensor_data(aligned), to->size);
    linnet_tensor_release(aligned);
    return status;
}

static OrtStatus *copy_result(run *r, const linnet_tensor *result, size_t place,
                              const OrtValue *to) {
    if (to->data == linnet_tensor_data(result) || (!to->size && !linnet_tensor_count(result)))
        return NULL;
    linnet_tensor *wrapped = NULL;
    if (!is_usable(to))
        ORT_TRY(wrap_in_memory(r, to, &wrapped));
    linnet_tensor *target = wrapped ? wrapped : to->tensor;
    linnet_status *status =
        target ? linnet_tensor_copy(target, result) : copy_to_misaligned(to, result);
    linnet_tensor_release(wrapped);
    return status ? from_engine(status_within(status, "output '%s'", r->session->ports[place].name))
                  : NULL;
}

/* A new value in host memory, for a result that belongs to another value or to an optional. */
static OrtStatus *duplicate_result(const linnet_tensor *result, OrtValue **out) {
    linnet_tensor *copy;
    ORT_TRY(from_engine(linnet_tensor_allocate(NULL, linnet_tensor_type(result),
                                               linnet_tensor_dims(result),
                                               linnet_tensor_rank(result), &copy)));
    linnet_status *status = linnet_tensor_count(result) ? linnet_tensor_copy(copy, result) : NULL;
    if (status)
        linnet_tensor_release(copy);
    return status ? from_engine(status) : value_adopt(copy, &CPU_MEMORY, out);
}

static OrtStatus *hand_over(run *r, size_t index) {
    size_t place = r->requests[index].place;
    OrtValue **out = &r->given->outputs[index];
    const linnet_tensor *result = r->tensors[place];
    if (linnet_tensor_type(result) & LINNET_OPTIONAL && linnet_container_count(result))
        result = linnet_container_item(result, 0);
    if (*out)
        return copy_result(r, result, place, *out);
    if (result != r->ports[place].owned || r->ports[place].is_given)
        return duplicate_result(result, out);
    const OrtMemoryInfo *memory =
        linnet_tensor_memory_kind(result) == LINNET_HOST_MEMORY
            ? &CPU_MEMORY
            : session_memory_of_allocator(r->session, r->output_allocators[place - r->input_count]);
    r->ports[place].owned = NULL;
    return value_adopt(r->tensors[place], memory, out);
}

static void release_new_outputs(const run *r) {
    for (size_t i = 0; i < r->given->output_count; i++) {
        if (!r->requests[i].is_new)
            continue;
        ort_ReleaseValue(r->given->outputs[i]);
        r->given->outputs[i] = NULL;
    }
}

static OrtStatus *call_engine(run *r, profile *recorder) {
    OrtSession *session = r->session;
    const OrtRunOptions *given = r->given->options;
    linnet_run_options options = {sizeof options, recorder ? profile_step : NULL, recorder,
                                  r->output_allocators, given ? given->stop : NULL};
    linnet_tensor **outputs = r->tensors + r->input_count;
    ORT_TRY(stream_wait(given ? given->stream : NULL));
    plugin_run plugins;
    plugin_run_begin(&plugins, given);
    OrtStatus *status = plugin_run_end(
        &plugins, from_engine(linnet_session_run_with(session->engine, &options, r->tensors,
                                                      r->input_count, outputs, r->output_count)));
    for (size_t place = r->input_count; place < r->input_count + r->output_count; place++)
        if (!r->ports[place].is_given)
            r->ports[place].owned = r->tensors[place];
    return status;
}

static OrtStatus *run_placed(run *r, profile *recorder) {
    size_t count = r->given->output_count;
    for (size_t i = 0; i < count; i++) {
        r->requests[i].is_new = !r->given->outputs[i];
        ORT_TRY(find_place(r, r->given->output_names[i], true, &r->requests[i].place));
    }
    ORT_TRY(place_inputs(r));
    for (size_t i = 0; i < count; i++)
        ORT_TRY(place_output(r, i));
    OrtStatus *status = call_engine(r, recorder);
    for (size_t i = 0; !status && i < count; i++)
        status = hand_over(r, i);
    if (status)
        release_new_outputs(r);
    return status;
}

static OrtStatus *run_recorded(OrtSession *session, const run_arguments *given, profile *recorder) {
    const linnet_info *info = session->info;
    run r = {session, given, info->input_count + info->overridable_count, info->output_count};
    size_t count = r.input_count + r.output_count,
           size = count * (sizeof(linnet_tensor *) + sizeof(port_state)) +
                  size_product(given->output_count, sizeof(request));
    /* Enough for most models, whose runs then allocate only their results. */
    max_align_t room[64];
    void *block = size <= sizeof room ? memset(room, 0, size) : calloc(1, size);
    ORT_NEED(block);
    r.tensors = block;
    r.ports = (port_state *)(r.tensors + count);
    r.requests = (request *)(r.ports + count);
    OrtStatus *status = run_placed(&r, recorder);
    for (size_t i = 0; i < count; i++)
        linnet_tensor_release(r.ports[i].owned);
    if (block != room)
        free(block);
    free(r.output_allocators);
    return status;
}

static OrtStatus *run_profiled(OrtSession *session, const run_arguments *given) {
    const char *prefix = given->options ? given->options->profile_prefix : NULL;
    profile *recorder = session->profile;
    if (!recorder && !prefix)
        return run_recorded(session, given, NULL);
    if (!profile_is_open(recorder))
        recorder = NULL;
    profile *own = NULL;
    if (!recorder && prefix)
        ORT_TRY(profile_start(prefix, &session->logger, &own));
    recorder = recorder ? recorder : own;
    double start = os_seconds();
    OrtStatus *status = run_recorded(session, given, recorder);
    profile_span(recorder, "model_run", start);
    profile_destroy(own);
    return status;
}

OrtStatus *run_by_name(OrtSession *session, const run_arguments *given) {
    ORT_TRY(session_expect_ready(session));
    if (!given->output_count)
        return BAD_ARGUMENT("no output was asked for");
    if (!given->output_names || !given->outputs ||
        (given->input_count && (!given->input_names || !given->inputs)))
        return BAD_ARGUMENT("a list of names or of values is null");
    if (!given->options || !given->options->config.count)
        return run_profiled(session, given);
    ORT_TRY(session_review_run(session, given->options));
    const char *arenas = key_values_get(&given->options->config, ORT_ARENA_SHRINKAGE);
    if (!arenas || !*arenas)
        return run_profiled(session, given);
    ORT_TRY(session_shrink(session, arenas, false));
    OrtStatus *status = run_profiled(session, given);
    ort_ReleaseStatus(session_shrink(session, arenas, true));
    return status;
}

OrtStatus *ort_Run(OrtSession *session, const OrtRunOptions *options,
                   const char *const *input_names, const OrtValue *const *inputs,
                   size_t input_count, const char *const *output_names, size_t output_count,
                   OrtValue **outputs) {
    GIVEN(session);
    return run_by_name(session,
                       &(run_arguments){options, input_names, inputs, input_count, output_names,
                                        output_count, outputs, .adapts = true});
}

/* Exporters compute masks and positions in many ways, so that part of a model, its control values,
 * is not analysed. It is small, and runs on the CPU with the inputs as they are and as they are
 * padded. passes/padding/proof.c then follows its results through the layers. */
#include "session/padding.h"

#include "device/transfer.h"
#include "passes/padding/proof.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

struct padding {
    region memory;
    graph *g; /* without its large weights */
    padding_roles roles;
    linnet_info info;  /* of the schedule */
    schedule *control; /* null if there are no control values */
};

static linnet_status *compile_control(linnet_env *env, padding *p, graph **g) {
    const graph_part *part = &p->roles.control;
    static const linnet_port unnamed = {""};
    size_t count = max_size(part->input_count, part->output_count);
    const linnet_port **ports = REGION_NEW(&p->memory, const linnet_port *, count);
    NEED(ports);
    for (size_t i = 0; i < count; i++)
        ports[i] = &unnamed;
    p->info = (linnet_info){.input_count = part->input_count,
                            .inputs = ports,
                            .output_count = part->output_count,
                            .outputs = ports};
    TRY(graph_clone_part(part, g));
    TRY(simplify(*g));
    schedule_request request = {env, &(linnet_options){.threads = 1}, &p->info, *g};
    return schedule_create(&request, &(selection){0}, &p->control);
}

static bool is_length(const value *input, int axis) {
    return axis > 0 && dim_is_symbolic(input->t.dims[axis]);
}

static bool has_lengths(const graph *g) {
    bool found = false;
    for (size_t i = 0; i < g->input_count; i++) {
        const value *v = g->inputs[i];
        if (v->t.rank == UNKNOWN_RANK || type_in(v->t.type, TYPES_OBJECT | TYPES_PACKED))
            return false;
        for (int axis = 0; axis < v->t.rank; axis++)
            found |= is_length(v, axis);
    }
    return found;
}

static linnet_status *prepare(linnet_env *env, const graph *simplified, padding *p,
                              bool *is_of_use) {
    TRY(graph_clone(simplified, &p->g));
    p->g->pool = NULL;
    TRY(simplify(p->g));
    TRY(find_padding_roles(p->g, &p->memory, &p->roles, is_of_use));
    graph *control = NULL;
    linnet_status *status =
        *is_of_use && p->roles.control.output_count ? compile_control(env, p, &control) : NULL;
    graph_destroy(control);
    graph_release_weights(p->g);
    return status;
}

linnet_status *padding_create(linnet_env *env, const graph *simplified, padding **out) {
    if (!has_lengths(simplified))
        return NULL;
    padding *p = calloc(1, sizeof *p);
    NEED(p);
    bool is_of_use = false;
    linnet_status *status = prepare(env, simplified, p, &is_of_use);
    if (status || !is_of_use)
        padding_destroy(p);
    else
        *out = p;
    return status;
}

void padding_destroy(padding *p) {
    if (!p)
        return;
    schedule_destroy(p->control);
    graph_destroy(p->g);
    region_free(&p->memory);
    free(p);
}

void padding_trim(padding *p) {
    if (p && p->control)
        schedule_trim(p->control);
}

/* 16, 32, 64 and 128, and then two steps for each doubling. */
static int64_t round_length(int64_t length) {
    int64_t power = 16;
    while (power < length)
        power *= 2;
    return power > 128 && length <= power / 4 * 3 ? power / 4 * 3 : power;
}

static bool is_on_host(const linnet_tensor *t) {
    return !location_device(location_in(t->home, NULL));
}

bool padding_round_up(const padding *p, linnet_tensor *const *inputs, tensor *longer) {
    bool grows = false;
    for (size_t i = 0; p && i < p->g->input_count; i++) {
        const tensor *t = &inputs[i]->view;
        if (!is_on_host(inputs[i]) || !tensor_count(t))
            return false;
        longer[i] = (tensor){t->type};
        tensor_copy_shape(&longer[i], t);
        for (int axis = 0; axis < t->rank; axis++)
            if (is_length(p->g->inputs[i], axis))
                longer[i].dims[axis] = round_length(t->dims[axis]);
        grows |= !tensor_same_shape(&longer[i], t);
    }
    return grows;
}

/* ---- Tensors ---- */

/* The elements that both have, from `axis` on. */
static void copy_corner(const tensor *to, char *target, const tensor *from, const char *source,
                        int axis) {
    size_t size = linnet_type_size(to->type);
    if (axis >= to->rank - 1) {
        memcpy(target, source,
               size * (to->rank ? (size_t)min_int(to->dims[axis], from->dims[axis]) : 1));
        return;
    }
    size_t to_step = size * tensor_span(to, axis + 1, to->rank),
           from_step = size * tensor_span(from, axis + 1, from->rank);
    for (size_t i = 0; i < (size_t)min_int(to->dims[axis], from->dims[axis]); i++)
        copy_corner(to, target + i * to_step, from, source + i * from_step, axis + 1);
}

/* Crops it, or pads it with zeros. */
static linnet_status *resized(const tensor *from, const tensor *shape, linnet_tensor **out) {
    TRY(tensor_allocate(NULL, shape, "", out));
    const tensor *to = &(*out)->view;
    if (!tensor_count(to))
        return NULL;
    memset(to->data, 0, tensor_bytes(to));
    copy_corner(to, to->data, from, from->data, 0);
    return NULL;
}

/* Tensors that one call makes and releases. */
typedef struct {
    linnet_tensor **at;
    size_t count;
} tensor_list;

static tensor_list new_list(size_t count) {
    return (tensor_list){calloc(count + 1, sizeof(linnet_tensor *)), count};
}

static void free_list(tensor_list list) {
    for (size_t i = 0; list.at && i < list.count; i++)
        linnet_tensor_release(list.at[i]);
    free(list.at);
}

/* ---- The proof ---- */

static linnet_status *control_input(const padding *p, const value *v, linnet_tensor *const *inputs,
                                    const tensor *shapes, linnet_tensor **out) {
    for (size_t i = 0; i < p->g->input_count; i++)
        if (p->g->inputs[i] == v)
            return resized(&inputs[i]->view, &shapes[i], out);
    TRY(tensor_allocate(NULL, &v->t, "", out));
    for (size_t i = 0; i < tensor_count(&v->t); i++)
        set_int(&(*out)->view, i, size_for_inputs(p->g, shapes, v->contents[i]));
    return NULL;
}

static linnet_status *run_control(const padding *p, linnet_tensor *const *inputs,
                                  const tensor *shapes, tensor_list results) {
    const graph_part *part = &p->roles.control;
    tensor_list given = new_list(part->input_count);
    linnet_status *status = given.at && results.at ? NULL : status_no_memory();
    for (size_t i = 0; !status && i < given.count; i++)
        status = control_input(p, part->inputs[i], inputs, shapes, &given.at[i]);
    if (!status && p->control)
        status = schedule_run(p->control, &(linnet_run_options){0}, given.at, results.at, NULL);
    free_list(given);
    return status;
}

/* The caller frees them. */
static tensor *views_of(const padding *p, linnet_tensor *const *inputs) {
    tensor *views = calloc(p->g->input_count + 1, sizeof *views);
    for (size_t i = 0; views && i < p->g->input_count; i++)
        views[i] = inputs[i]->view;
    return views;
}

bool padding_is_harmless(const padding *p, linnet_tensor *const *inputs, const tensor *longer) {
    size_t count = p->roles.control.output_count;
    tensor *exact = views_of(p, inputs);
    tensor_list real = new_list(count), padded = new_list(count);
    bool is_proven = exact && status_ignore(run_control(p, inputs, exact, real)) &&
                     status_ignore(run_control(p, inputs, longer, padded)) &&
                     proves_padding(p->g, &p->roles, (padding_case){exact, real.at},
                                    (padding_case){longer, padded.at});
    free_list(real);
    free_list(padded);
    free(exact);
    return is_proven;
}

/* ---- Running ---- */

static linnet_status *deliver(const run_request *r, size_t index, const linnet_tensor *cropped) {
    const tensor *t = &cropped->view;
    linnet_allocator *const *homes = r->options->output_allocators;
    if (!r->outputs[index])
        TRY(tensor_allocate(homes ? homes[index] : NULL, t, "", &r->outputs[index]));
    const linnet_tensor *to = r->outputs[index];
    if (to->view.type != t->type || !tensor_same_shape(&to->view, t))
        return INVALID("the tensor given for output %zu does not fit it", index);
    location at = location_in(to->home, to->view.data);
    TRY(transfer(at, location_in(NULL, t->data), tensor_bytes(t), NULL));
    return device_finish(location_device(at));
}

static linnet_status *crop_outputs(const padding *p, const run_request *r, const tensor *exact,
                                   tensor_list results) {
    for (size_t i = 0; i < results.count; i++) {
        tensor shape = shape_for_inputs(p->g, exact, p->g->results->inputs[i]);
        linnet_tensor *cropped = NULL;
        linnet_status *status = resized(&results.at[i]->view, &shape, &cropped);
        if (!status)
            status = deliver(r, i, cropped);
        linnet_tensor_release(cropped);
        TRY(status);
    }
    return NULL;
}

static linnet_status *run_and_crop(const padding *p, linnet_session *session, const run_request *r,
                                   tensor_list padded) {
    tensor_list results = new_list(r->output_count);
    tensor *exact = views_of(p, r->inputs);
    bool *was_given = calloc(r->output_count + 1, sizeof *was_given);
    linnet_run_options options = *r->options;
    options.output_allocators = NULL;
    linnet_status *status =
        results.at && exact && was_given
            ? session_run(session, &(run_request){&options, padded.at, results.at, results.count,
                                                  r->overflow})
            : status_no_memory();
    if (!status) {
        for (size_t i = 0; i < results.count; i++)
            was_given[i] = r->outputs[i];
        status = crop_outputs(p, r, exact, results);
        for (size_t i = 0; status && i < results.count; i++) {
            if (!was_given[i]) {
                linnet_tensor_release(r->outputs[i]);
                r->outputs[i] = NULL;
            }
        }
    }
    free(was_given);
    free(exact);
    free_list(results);
    return status;
}

linnet_status *padding_run(const padding *p, linnet_session *session, const run_request *r,
                           const tensor *longer) {
    TRY(session_check_outputs(session, r));
    tensor_list padded = new_list(p->g->input_count);
    linnet_status *status = padded.at ? NULL : status_no_memory();
    for (size_t i = 0; !status && i < padded.count; i++)
        status = resized(&r->inputs[i]->view, &longer[i], &padded.at[i]);
    if (!status)
        status = run_and_crop(p, session, r, padded);
    free_list(padded);
    return status;
}

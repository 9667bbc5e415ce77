/* What a session promises the optimiser about its inputs, and the check of each call against it. */
#include "session/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* In ONNX, axes with one name have one size. Some converters use these to mean "any". */
static bool is_real_name(const char *name) {
    static const char *const placeholders[] = {"",     "?",   "*",       "-1",     "None",
                                               "none", "unk", "unknown", "dynamic"};
    for (size_t i = 0; i < COUNT_OF(placeholders); i++)
        if (strcmp(name, placeholders[i]) == 0)
            return false;
    return true;
}

/* A container's port gives the shape of its items, which is not checked. */
static int own_rank(const linnet_port *port) {
    return type_in(port->type, TYPES_CONTAINER) ? 0 : port->rank;
}

static linnet_status *fix_dim(linnet_session *session, const linnet_fixed_dim *fixed) {
    if (!fixed->name || !*fixed->name || fixed->size < 0)
        return INVALID("a fixed axis needs a name and a size that is not negative");
    const linnet_info *info = session->info;
    strbuf names = {0};
    bool found = false;
    for (size_t i = 0; i < info->input_count; i++) {
        for (int axis = 0; axis < own_rank(info->inputs[i]); axis++) {
            axis_rule *rule = &session->rules[i][axis];
            const char *name = info->inputs[i]->dim_names[axis];
            if (info->inputs[i]->dims[axis] >= 0 || !*name)
                continue;
            if (rule->input == i && rule->axis == axis)
                strbuf_printf(&names, "%s'%s'", names.length ? ", " : "", name);
            if (strcmp(name, fixed->name) != 0)
                continue;
            rule->size = fixed->size;
            found = true;
        }
    }
    return found ? NULL
                 : status_new(LINNET_NOT_FOUND,
                              "no input has an axis named '%s'; the named axes are: %s",
                              fixed->name, names.length ? names.text : "none");
}

static linnet_status *link_names(linnet_session *session, map *first_with_name) {
    const linnet_info *info = session->info;
    for (size_t i = 0; i < info->input_count; i++) {
        for (int axis = 0; axis < own_rank(info->inputs[i]); axis++) {
            axis_rule *rule = &session->rules[i][axis];
            const char *name = info->inputs[i]->dim_names[axis];
            *rule = (axis_rule){info->inputs[i]->dims[axis], i, axis};
            if (rule->size >= 0 || session->loose_axes || !is_real_name(name))
                continue;
            const axis_rule *first = map_get(first_with_name, name, strlen(name));
            if (first)
                *rule = *first;
            else
                NEED(map_put(first_with_name, name, strlen(name), rule));
        }
    }
    return NULL;
}

static linnet_status *shape_input(const linnet_session *session, graph *g, size_t input) {
    tensor *t = &g->inputs[input]->t, numbers = {0};
    numbers.rank = t->rank = own_rank(session->info->inputs[input]);
    for (int axis = 0; axis < t->rank; axis++) {
        const axis_rule *rule = &session->rules[input][axis];
        numbers.dims[axis] = max_int(rule->size, 0);
        if (rule->size >= 0)
            t->dims[axis] = rule->size;
        else if (rule->input == input && rule->axis == axis)
            t->dims[axis] = dim_symbol(&g->dims);
        else
            t->dims[axis] = g->inputs[rule->input]->t.dims[rule->axis];
    }
    NEED(!g->dims.out_of_memory);
    linnet_status *status = tensor_check_size(&numbers);
    return status ? status_within(status, "input '%s'", g->inputs[input]->name) : NULL;
}

linnet_status *declare_inputs(linnet_session *session, const linnet_options *options, graph *g) {
    if (options->fixed_dim_count && !options->fixed_dims)
        return INVALID("the list of fixed axes is null");
    NEED(session->rules = calloc(g->input_count + 1, sizeof *session->rules));
    map first_with_name = {0};
    linnet_status *status = link_names(session, &first_with_name);
    map_free(&first_with_name);
    TRY(status);
    for (size_t i = 0; i < options->fixed_dim_count; i++)
        TRY(fix_dim(session, &options->fixed_dims[i]));
    for (size_t i = 0; i < g->input_count; i++)
        TRY(shape_input(session, g, i));
    return NULL;
}

static strbuf expected_shape(const linnet_port *port, const axis_rule *rules) {
    strbuf p = {0};
    strbuf_printf(&p, "[");
    for (int axis = 0; axis < port->rank; axis++) {
        const char *comma = axis ? ", " : "";
        if (rules[axis].size >= 0)
            strbuf_printf(&p, "%s%" PRId64, comma, rules[axis].size);
        else
            strbuf_printf(&p, "%s%s", comma, *port->dim_names[axis] ? port->dim_names[axis] : "?");
    }
    strbuf_printf(&p, "]");
    return p;
}

static linnet_status *check_input(const linnet_session *session, linnet_tensor *const *inputs,
                                  size_t index) {
    const linnet_port *port = session->info->inputs[index];
    const axis_rule *rules = session->rules[index];
    if (!inputs[index])
        return INVALID("input '%s' is missing", port->name);
    const tensor *t = &inputs[index]->view;
    if (t->type != port->type)
        return INVALID("input '%s' has type %s, but the model expects %s", port->name,
                       type_text(t->type).text, type_text(port->type).text);
    if (type_in(t->type, TYPES_CONTAINER))
        return NULL;
    if (port->rank > 0 && t->rank != port->rank)
        return INVALID(
            "input '%s' has rank %d (shape %s), but the model expects rank %d (shape %s)",
            port->name, t->rank, shape_text(t).text, port->rank, expected_shape(port, rules).text);
    for (int axis = 0; axis < port->rank; axis++) {
        const axis_rule *rule = &rules[axis];
        if (rule->size >= 0 && t->dims[axis] != rule->size)
            return INVALID("input '%s' has shape %s, but the model expects %s: axis %d must have "
                           "size %" PRId64,
                           port->name, shape_text(t).text, expected_shape(port, rules).text, axis,
                           rule->size);
    }
    return NULL;
}

bool is_scalar_port(const linnet_port *port) {
    return port->rank == 0 && !type_in(port->type, TYPES_CONTAINER);
}

bool guesses_at_shapes(const linnet_session *session) {
    for (size_t i = 0; i < session->info->input_count; i++) {
        if (is_scalar_port(session->info->inputs[i]))
            return true;
        for (int axis = 0; axis < own_rank(session->info->inputs[i]); axis++)
            if (session->rules[i][axis].input != i || session->rules[i][axis].axis != axis)
                return true;
    }
    return false;
}

bool has_free_sizes(const linnet_session *session) {
    for (size_t i = 0; i < session->info->input_count; i++) {
        int rank = own_rank(session->info->inputs[i]);
        if (rank == UNKNOWN_RANK)
            return true;
        for (int axis = 0; axis < rank; axis++)
            if (session->rules[i][axis].size < 0)
                return true;
    }
    return false;
}

bool has_shaped_scalar(const linnet_session *session, linnet_tensor *const *inputs) {
    for (size_t i = 0; i < session->info->input_count; i++)
        if (is_scalar_port(session->info->inputs[i]) && inputs[i]->view.rank)
            return true;
    return false;
}

linnet_status *check_linked_axes(const linnet_session *session, linnet_tensor *const *inputs) {
    const linnet_port *const *ports = session->info->inputs;
    for (size_t i = 0; i < session->info->input_count; i++) {
        const tensor *t = &inputs[i]->view;
        for (int axis = 0; axis < own_rank(ports[i]); axis++) {
            const axis_rule *rule = &session->rules[i][axis];
            int64_t agreed = inputs[rule->input]->view.dims[rule->axis];
            if (t->dims[axis] != agreed)
                return INVALID(
                    "input '%s' has shape %s, but its axis %d ('%s') must have size %" PRId64
                    ", like axis %d of input '%s'",
                    ports[i]->name, shape_text(t).text, axis, ports[i]->dim_names[axis], agreed,
                    rule->axis, ports[rule->input]->name);
        }
    }
    return NULL;
}

linnet_status *check_inputs(const linnet_session *session, linnet_tensor *const *inputs,
                            size_t count) {
    size_t expected = session->info->input_count;
    if (count != expected || (count && !inputs))
        return INVALID("%zu inputs were given, but the model has %zu", inputs ? count : 0,
                       expected);
    for (size_t i = 0; i < count; i++)
        TRY(check_input(session, inputs, i));
    return NULL;
}

linnet_status *make_up_inputs(const linnet_session *session, linnet_tensor **inputs) {
    const linnet_info *info = session->info;
    for (size_t i = 0; i < info->input_count; i++) {
        tensor t = {info->inputs[i]->type, (int)max_int(own_rank(info->inputs[i]), 0)};
        for (int axis = 0; axis < t.rank; axis++)
            t.dims[axis] = session->rules[i][axis].size < 0 ? 1 : session->rules[i][axis].size;
        TRY(tensor_allocate(NULL, &t, "", &inputs[i]));
        /* An integer of 1 is valid as a mask, a size and nearly always an index. */
        for (size_t at = 0, count = type_in(t.type, TYPES_OBJECT) ? 0 : tensor_count(&t);
             at < count; at++)
            set_real(&inputs[i]->view, at,
                     type_in(t.type, TYPES_FLOAT)
                         ? (double)(hash_bytes(i, &at, sizeof at) % 1000) / 1000
                         : 1);
    }
    return NULL;
}

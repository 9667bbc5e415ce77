/* Matches -i options to a model's inputs, and makes up the rest. */
#include "cli.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNNAMED SIZE_MAX

/* What NumPy gives people who did not ask for a type, and the one type that it lacks. */
static bool converts(linnet_type from, linnet_type to) {
    if (from == LINNET_FLOAT64)
        return to == LINNET_FLOAT32 || to == LINNET_BFLOAT16;
    return (from == LINNET_INT32 && to == LINNET_INT64) ||
           (from == LINNET_FLOAT32 && to == LINNET_BFLOAT16);
}

static bool fits_float32(const linnet_tensor *t, const char *name) {
    const double *x = linnet_tensor_data(t);
    for (size_t i = 0; linnet_tensor_type(t) == LINNET_FLOAT64 && i < linnet_tensor_count(t); i++)
        if (isfinite(x[i]) && isinf((float)x[i]))
            return FAIL("input '%s' holds %g, which is too large for float32", name, x[i]);
    return true;
}

/* Takes the item's tensor. A type that does not convert is left for the run to refuse. */
static bool assign(workload *w, size_t index, named_tensor *item) {
    const linnet_port *port = w->info->inputs[index];
    linnet_type given = linnet_tensor_type(item->tensor);
    if (w->inputs[index])
        return FAIL("input '%s' is given twice", port->name);
    if (!converts(given, port->type)) {
        w->inputs[index] = item->tensor;
        item->tensor = NULL;
        return true;
    }
    if (!fits_float32(item->tensor, port->name))
        return false;
    note("input '%s' was converted from %s to %s", port->name, linnet_type_name(given),
         linnet_type_name(port->type));
    return succeeded(linnet_tensor_convert(item->tensor, port->type, &w->inputs[index]), NULL);
}

static bool assign_named(workload *w, size_t index, const tensor_file *file, const char *path) {
    const char *name = w->info->inputs[index]->name;
    phrase names = {0};
    for (size_t i = 0; i < file->count; i++) {
        if (file->count == 1 || strcmp(file->items[i].name, name) == 0)
            return assign(w, index, &file->items[i]);
        phrase_add(&names, "%s'%s'", i ? ", " : "", file->items[i].name);
    }
    return FAIL("%s has no array named '%s'; its arrays are: %s", path, name,
                names.length ? names.text : "none");
}

static bool assign_all(workload *w, const tensor_file *file, const char *path) {
    if (file->count == 1 && w->info->input_count == 1)
        return assign(w, 0, file->items);
    for (size_t i = 0, index; i < file->count; i++) {
        if (!*file->items[i].name)
            return FAIL("the model has %zu inputs, so say which one this is: -i NAME=%s",
                        w->info->input_count, path);
        if (!succeeded(linnet_info_find_input(w->info, file->items[i].name, &index), path) ||
            !assign(w, index, &file->items[i]))
            return false;
    }
    return true;
}

/* Both a name and a path may hold '=', so the model's own names decide where to split. */
static bool split_option(const linnet_info *info, const char *option, size_t *index,
                         const char **path) {
    *index = UNNAMED;
    *path = option;
    for (size_t i = 0; i < info->input_count; i++) {
        size_t length = strlen(info->inputs[i]->name);
        if (strncmp(option, info->inputs[i]->name, length) != 0 || option[length] != '=' ||
            option + length < *path)
            continue;
        *index = i;
        *path = option + length + 1;
    }
    if (*index != UNNAMED || !strchr(option, '=') || access(option, F_OK) == 0)
        return true;
    char *name = format_text("%.*s", (int)strcspn(option, "="), option);
    bool found = succeeded(linnet_info_find_input(info, name, index), NULL);
    free(name);
    return found;
}

static bool read_option(workload *w, const char *option) {
    size_t index;
    const char *path;
    if (!split_option(w->info, option, &index, &path))
        return false;
    tensor_file file;
    bool done =
        read_tensor_file(path, &file) &&
        (index == UNNAMED ? assign_all(w, &file, path) : assign_named(w, index, &file, path));
    free_tensor_file(&file);
    return done;
}

/* From --dim, or from an input that has an axis of the same name. -1 if neither says. */
static int64_t size_of_axis(const arguments *args, const workload *w, const char *name) {
    for (size_t i = 0; i < args->session.fixed_dim_count; i++)
        if (strcmp(args->dims[i].name, name) == 0)
            return args->dims[i].size;
    for (size_t i = 0; *name && i < w->info->input_count; i++) {
        const linnet_port *port = w->info->inputs[i];
        for (int axis = 0; w->inputs[i] && (size_t)port->rank == linnet_tensor_rank(w->inputs[i]) &&
                           axis < port->rank;
             axis++)
            if (strcmp(port->dim_names[axis], name) == 0)
                return linnet_tensor_dims(w->inputs[i])[axis];
    }
    return -1;
}

/* Uniform in [0, 1), from the top bits of a linear congruential generator. */
static float next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (float)(*state >> 40) * 0x1p-24f;
}

/* Integers are 0 or 1, which is valid as an index, a mask and a flag. */
static bool make_random(const arguments *args, workload *w, size_t index, uint64_t *state) {
    const linnet_port *port = w->info->inputs[index];
    if (port->rank < 0)
        return FAIL("input '%s' has no declared shape, so it cannot be made up; give it with -i",
                    port->name);
    int64_t dims[LINNET_MAX_RANK];
    for (int axis = 0; axis < port->rank; axis++) {
        const char *name = port->dim_names[axis];
        dims[axis] = port->dims[axis] >= 0 ? port->dims[axis] : size_of_axis(args, w, name);
        if (dims[axis] >= 0)
            continue;
        dims[axis] = 1;
        if (*name)
            note("using size 1 for axis '%s'; change it with --dim %s=N", name, name);
        else
            note("using size 1 for the unnamed axis %d of input '%s'", axis, port->name);
    }
    linnet_tensor *reals;
    if (!succeeded(linnet_tensor_create(LINNET_FLOAT32, dims, (size_t)port->rank, &reals),
                   port->name))
        return false;
    bool is_real = strstr(linnet_type_name(port->type), "float");
    float *x = linnet_tensor_data(reals);
    for (size_t i = 0, count = linnet_tensor_count(reals); i < count; i++)
        x[i] = is_real ? 2 * next_random(state) - 1 : roundf(next_random(state));
    bool made = succeeded(linnet_tensor_convert(reals, port->type, &w->inputs[index]), port->name);
    linnet_tensor_release(reals);
    return made;
}

bool gather_inputs(const arguments *args, bool allow_random, workload *w) {
    /* Making the session will say what is unsupported, which matters more than any input. */
    if (w->info->unsupported_count)
        return true;
    for (size_t i = 0; i < args->input_count; i++)
        if (!read_option(w, args->inputs[i]))
            return false;
    uint64_t state = (uint64_t)args->seed;
    bool complete = true;
    for (size_t i = 0; i < w->info->input_count; i++) {
        const linnet_port *port = w->info->inputs[i];
        if (w->inputs[i])
            continue;
        if (allow_random)
            complete &= make_random(args, w, i, &state);
        else
            complete = FAIL("input '%s' (%s) is missing; give -i %s=FILE, or --random-inputs",
                            port->name, port_text(port).text, port->name);
    }
    return complete;
}

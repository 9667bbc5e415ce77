/* Generates random inputs. */
#include "cli.h"

#include <math.h>
#include <string.h>

enum { ITEMS = 2 };

static const char *const words[] = {"linnet", "finch", "wren",  "robin",
                                    "swift",  "lark",  "pipit", "siskin"};

/* From --dim, or from an input that has an axis of the same name. -1 if neither says. */
static int64_t size_of_axis(const arguments *args, const workload *w, const char *name) {
    for (size_t i = 0; i < args->session.fixed_dim_count; i++)
        if (strcmp(args->dims[i].name, name) == 0)
            return args->dims[i].size;
    for (size_t i = 0; *name && i < w->feeds.count; i++) {
        const linnet_port *port = w->feeds.at[i];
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

typedef struct {
    const char *input;
    int64_t dims[LINNET_MAX_RANK];
    size_t rank;
    uint64_t *state; /* null for a map's keys, which count up so that they differ */
} recipe;

static bool make_words(const recipe *r, linnet_tensor **t) {
    bool made = succeeded(linnet_tensor_create(LINNET_STRING, r->dims, r->rank, t), r->input);
    for (size_t i = 0, count = made ? linnet_tensor_count(*t) : 0; made && i < count; i++) {
        const char *word =
            words[(r->state ? (size_t)(next_random(r->state) * 1024) : i) % COUNT_OF(words)];
        made = succeeded(linnet_tensor_set_string(*t, i, word, strlen(word)), r->input);
    }
    return made;
}

/* Integers are 0 or 1, which is valid as an index, a mask and a flag. */
static bool make_numbers(const recipe *r, linnet_type type, linnet_tensor **t) {
    linnet_tensor *reals;
    if (!succeeded(linnet_tensor_create(LINNET_FLOAT32, r->dims, r->rank, &reals), r->input))
        return false;
    bool is_whole = !is_real(type), is_signed = type != LINNET_FLOAT8E8M0;
    float *x = linnet_tensor_data(reals);
    for (size_t i = 0, count = linnet_tensor_count(reals); i < count; i++) {
        x[i] = r->state ? next_random(r->state) : (float)i;
        if (is_whole || is_signed)
            x[i] = is_whole ? roundf(x[i]) : 2 * x[i] - 1;
    }
    bool made = succeeded(linnet_tensor_convert(reals, type, t), r->input);
    linnet_tensor_release(reals);
    return made;
}

static bool make_value(const recipe *r, linnet_type type, linnet_tensor **value) {
    if (!is_container(type))
        return type == LINNET_STRING ? make_words(r, value) : make_numbers(r, type, value);
    linnet_tensor *items[ITEMS] = {0};
    size_t count = type & LINNET_OPTIONAL ? 1 : ITEMS;
    bool made = true;
    if (is_map(type))
        made = make_value(&(recipe){r->input, {ITEMS}, 1}, key_type(type), &items[0]) &&
               make_value(&(recipe){r->input, {ITEMS}, 1, r->state}, item_type(type), &items[1]);
    for (size_t i = 0; made && !is_map(type) && i < count; i++)
        made = make_value(r, item_type(type), &items[i]);
    return make_container(type, items, count, r->input, value) && made;
}

bool make_random(const arguments *args, workload *w, size_t index, uint64_t *state) {
    const linnet_port *port = w->feeds.at[index];
    if (port->rank < 0 && !key_type(port->type))
        return FAIL("input '%s' has no declared shape, so it cannot be made up; give it with -i",
                    port->name);
    recipe r = {port->name, .rank = (size_t)max_int(port->rank, 0), .state = state};
    for (int axis = 0; axis < port->rank; axis++) {
        const char *name = port->dim_names[axis];
        r.dims[axis] = port->dims[axis] >= 0 ? port->dims[axis] : size_of_axis(args, w, name);
        if (r.dims[axis] >= 0)
            continue;
        r.dims[axis] = 1;
        if (*name)
            note("using size 1 for axis '%s'; change it with --dim %s=N", name, name);
        else
            note("using size 1 for the unnamed axis %d of input '%s'", axis, port->name);
    }
    return make_value(&r, port->type, &w->inputs[index]);
}

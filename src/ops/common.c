#include "ops/common.h"

linnet_status *expect_result_type(const node *n, type_set allowed) {
    linnet_type type = n->outputs[0]->t.type;
    return type_in(type, allowed)
               ? NULL
               : UNSUPPORTED("a result of type %s is not supported", type_text(type).text);
}

linnet_status *expect_shape(const tensor *t, const tensor *like, const char *what) {
    bool fits = !t || t->rank == like->rank;
    for (int axis = 0; t && fits && axis < t->rank; axis++)
        fits = !dims_conflict(t->dims[axis], like->dims[axis]);
    return fits ? NULL
                : INVALID("the shape of %s is %s, and %s was expected", what, shape_text(t).text,
                          shape_text(like).text);
}

linnet_status *scalar_size(op_call *c, size_t input, dim fallback, dim *size) {
    *size = fallback;
    TRY(op_expect_scalar(c, input));
    if (c->in[input])
        *size = op_has_sizes(c, input) ? op_size_at(c, input, 0) : dim_symbol(c->dims);
    return NULL;
}

linnet_status *expect_at_least(dim size, int64_t lowest, const char *what) {
    return dim_is_symbolic(size) || size >= lowest
               ? NULL
               : INVALID("%s is %" PRId64 ", but must be at least %" PRId64, what, size, lowest);
}

size_t op_tasks(const op_call *c, size_t items, size_t work) {
    enum { WORK_PER_TASK = 1 << 14 };
    return max_size(min_size(min_size(c->team ? c->team->size : 1, items), work / WORK_PER_TASK),
                    1);
}

typedef struct {
    size_t tasks, items;
    share_function *function;
    void *job;
} shares;

static void run_share(void *context, size_t task, size_t thread) {
    const shares *s = context;
    s->function(s->job, share_of(s->items, s->tasks, task), task);
    (void)thread;
}

void op_share(const op_call *c, size_t tasks, size_t items, share_function *function, void *job) {
    if (tasks != 1)
        team_run(c->team, tasks, run_share, &(shares){tasks, items, function, job});
    else if (!stop_due())
        function(job, (range){0, items}, 0);
}

void walk_split(const tensor *x, unsigned bits, walk *chosen, walk *others) {
    ptrdiff_t strides[MAX_RANK];
    tensor_strides(x, strides);
    walk_begin(chosen);
    walk_begin(others);
    for (int axis = 0; axis < x->rank; axis++)
        walk_add_axis(bits >> axis & 1 ? chosen : others, (size_t)x->dims[axis], strides[axis], 0,
                      0);
}

void fill_elements(void *out, const void *element, size_t size, size_t count) {
    enum { LONGEST_COPY = 4096 }; /* so that the source stays in the nearest cache */
    static const char zeros[8];
    size_t bytes = size * count;
    if (!bytes || !element || memcmp(element, zeros, size) == 0) {
        clear_until_stop(out, bytes);
        return;
    }
    copy_bytes(out, element, size);
    for (size_t done = size, n; done < bytes && !stop_due_at(done / LONGEST_COPY, LONGEST_COPY);
         done += n) {
        n = min_size(min_size(done, LONGEST_COPY), bytes - done);
        memcpy((char *)out + done, out, n);
    }
}

/* A whole chunk of ones and zeros. Loops of a fixed length let the compiler use vectors. */
static uint8_t load_truths(uint8_t *restrict out, const tensor *t, size_t first, size_t count) {
    if (t->type == LINNET_BOOL) {
        memset(out, 0, CHUNK);
        memcpy(out, (const uint8_t *)t->data + first, count);
    } else if (t->type == LINNET_FLOAT32 && count == CHUNK) {
        for (size_t i = 0; i < CHUNK; i++)
            out[i] = float_at(t, first + i) != 0;
    } else if (t->type == LINNET_INT32 && count == CHUNK) {
        for (size_t i = 0; i < CHUNK; i++)
            out[i] = (int32_t)index_at(t, first + i) != 0;
    } else if (t->type == LINNET_INT64 && count == CHUNK) {
        for (size_t i = 0; i < CHUNK; i++)
            out[i] = index_at(t, first + i) != 0;
    } else {
        double x[CHUNK] = {0};
        for (size_t i = 0; t->type == LINNET_STRING && i < count; i++)
            x[i] = (double)string_at(t, first + i)->size;
        if (t->type != LINNET_STRING)
            load_reals(x, t->type, t->data, first, 1, count);
        for (size_t i = 0; i < CHUNK; i++)
            out[i] = x[i] != 0;
    }
    uint8_t found = 0;
    for (size_t i = 0; i < CHUNK; i++) {
        out[i] = out[i] != 0;
        found = (uint8_t)(found + out[i]);
    }
    return found;
}

size_t find_truths(size_t *places, const tensor *t, size_t first, size_t count) {
    uint8_t truths[CHUNK];
    size_t total = load_truths(truths, t, first, count), found = 0;
    for (size_t i = 0; found < total; i++) {
        places[found] = first + i;
        found += truths[i];
    }
    return found;
}

size_t count_truths(const tensor *t, size_t count) {
    uint8_t truths[CHUNK];
    size_t found = 0;
    for (size_t at = 0; at < count && !stop_due_at(at, 1); at += CHUNK)
        found += load_truths(truths, t, at, min_size(CHUNK, count - at));
    return found;
}

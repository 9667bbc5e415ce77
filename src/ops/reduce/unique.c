/* Unique, by a stable sort of the slices. All NaNs count as one value, which sorts last. */
#include "ops/reduce/heap.h"

enum { VALUES, FIRSTS, INVERSE, COUNTS, OUTPUTS };

typedef struct {
    int64_t axis, sorted;
} unique_params;

typedef struct {
    const tensor *x;
    lanes lanes;
    bool keyed; /* a slice is one number, so its key says all */
} slices;

/* com.microsoft's Unique lacks FIRSTS. */
static size_t slot_of(const op_call *c, size_t output) {
    return output - (c->node->op->domain && output > FIRSTS);
}

static tensor *output_at(const op_call *c, size_t output) {
    return c->node->op->domain && output == FIRSTS ? NULL : c->out[slot_of(c, output)];
}

static linnet_status *infer_unique(op_call *c) {
    const tensor *x = c->in[0];
    int64_t given = ((const unique_params *)c->params)->axis;
    dim found = dim_symbol(c->dims), size = dim_product(c->dims, x->dims, 0, x->rank);
    int axis = 0;
    c->out[VALUES]->rank = 1;
    if (given != ABSENT) {
        TRY(op_axis(c, given, x->rank, &axis));
        tensor_copy_shape(c->out[VALUES], x);
        size = x->dims[axis];
    }
    c->out[VALUES]->dims[axis] = found;
    for (size_t i = FIRSTS; i < OUTPUTS; i++)
        if (output_at(c, i))
            set_shape(output_at(c, i), 1, i == INVERSE ? &size : &found);
    return NULL;
}

static linnet_status *infer_unique_vector(op_call *c) {
    TRY(op_expect_rank(c->in[0], 1, 1));
    return infer_unique(c);
}

static int compare_elements(const tensor *x, size_t a, size_t b) {
    if (x->type == LINNET_STRING)
        return string_compare(string_at(x, a), string_at(x, b));
    int64_t first = order_key(x, a), second = order_key(x, b);
    return (first > second) - (first < second);
}

static int compare_slices(const slices *s, size_t a, size_t b) {
    lanes l = s->lanes;
    int order = 0;
    for (size_t outer = 0; !order && l.inner && outer < l.outer; outer++)
        for (size_t i = 0; !order && i < l.inner; i++)
            order = compare_elements(s->x, (outer * l.size + a) * l.inner + i,
                                     (outer * l.size + b) * l.inner + i);
    return order;
}

static inline bool comes_before(const slices *s, candidate a, candidate b) {
    return s->keyed ? a.key < b.key : compare_slices(s, a.index, b.index) < 0;
}

/* A merge sort. Gives whichever of the two arrays ends up with the result. */
static candidate *sort_slices(const slices *s, size_t count, candidate *from, candidate *to) {
    for (size_t width = 1; width < count && !stop_due(); width *= 2) {
        for (size_t at = 0; at < count;) {
            size_t left = at, middle = min_size(at + width, count), right = middle,
                   end = min_size(middle + width, count);
            while (left < middle && right < end) {
                if (stop_due_at(at, 8 + s->lanes.outer * s->lanes.inner))
                    return from;
                bool later = comes_before(s, from[right], from[left]);
                to[at++] = from[later ? right : left];
                right += later;
                left += !later;
            }
            memcpy(to + at, from + (left < middle ? left : right), (end - at) * sizeof *to);
            at = end;
        }
        candidate *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

/* Lists the slices to sort, and counts them. One that repeats a recent key is left out, and gets
 * that slice as its group's `index`. The others get themselves. */
static size_t list_slices(const slices *s, candidate *list, candidate *groups) {
    enum { RECENT_BITS = 10 };
    size_t recent[1 << RECENT_BITS] = {0}, count = 0;
    for (size_t i = 0; i < s->lanes.size && !stop_due_at(i, 1); i++) {
        int64_t key = s->keyed ? order_key(s->x, i) : 0;
        size_t *seen = &recent[(uint64_t)key * 0x9e3779b97f4a7c15u >> (64 - RECENT_BITS)];
        if (!s->keyed || !count || list[*seen].key != key) {
            *seen = count++;
            list[*seen] = (candidate){key, i};
        }
        groups[i].index = list[*seen].index;
    }
    return count;
}

/* Gives each slice the first slice that equals it as its `index`, and each such leader its place in
 * the result as its `key`. Counts the leaders. */
static int64_t find_groups(const slices *s, const candidate *order, size_t listed, bool sorted,
                           candidate *groups) {
    int64_t count = 0;
    for (size_t i = 0, leader = 0;
         i < listed && !stop_due_at(i, 8 + s->lanes.outer * s->lanes.inner); i++) {
        if (!i || comes_before(s, order[i - 1], order[i]))
            groups[leader = order[i].index].key = count++;
        groups[order[i].index].index = leader;
    }
    if (stop_due())
        return 0;
    for (size_t i = 0, place = 0; i < s->lanes.size && !stop_due_at(i, 1); i++) {
        groups[i].index = groups[groups[i].index].index;
        if (!sorted && groups[i].index == i)
            groups[i].key = (int64_t)place++;
    }
    return count;
}

static void write_groups(const op_call *c, lanes l, const candidate *groups, size_t count) {
    int64_t *lists[OUTPUTS] = {0};
    size_t bytes = l.inner * linnet_type_size(c->in[0]->type);
    for (size_t i = FIRSTS; i < OUTPUTS; i++) {
        const tensor *y = output_at(c, i);
        lists[i] = y ? memset(y->data, 0, tensor_bytes(y)) : NULL;
    }
    for (size_t i = 0; i < l.size && !stop_due_at(i, 8 + l.outer * l.inner); i++) {
        size_t place = (size_t)groups[groups[i].index].key;
        if (lists[INVERSE])
            lists[INVERSE][i] = (int64_t)place;
        if (lists[COUNTS])
            lists[COUNTS][place]++;
        if (groups[i].index != i)
            continue;
        if (lists[FIRSTS])
            lists[FIRSTS][place] = (int64_t)i;
        for (size_t outer = 0; bytes && outer < l.outer; outer++)
            copy_block(c->out[VALUES], outer * count + place, c->in[0], outer * l.size + i, bytes);
    }
}

static linnet_status *run_unique(const op_call *c) {
    const unique_params *p = c->params;
    const tensor *x = c->in[0];
    int axis = 0;
    if (p->axis != ABSENT)
        TRY(op_axis(c, p->axis, x->rank, &axis));
    lanes l = lanes_of(x, axis, p->axis == ABSENT ? x->rank : axis + 1);
    slices s = {x, l, l.outer * l.inner == 1 && x->type != LINNET_STRING};
    candidate *list = REGION_NEW(&c->run->temporary, candidate, l.size),
              *groups = REGION_NEW(&c->run->temporary, candidate, l.size);
    NEED(list && groups);
    size_t listed = list_slices(&s, list, groups);
    candidate *spare = REGION_NEW(&c->run->temporary, candidate, listed);
    NEED(spare);
    const candidate *order = sort_slices(&s, listed, list, spare);
    TRY(check_stop());
    int64_t count = find_groups(&s, order, listed, p->sorted, groups);
    TRY(check_stop());
    for (size_t i = 0; i < OUTPUTS; i++) {
        if (!output_at(c, i))
            continue;
        output_at(c, i)->dims[i == VALUES ? axis : 0] = i == INVERSE ? (int64_t)l.size : count;
        TRY(op_make_output(c, slot_of(c, i)));
    }
    write_groups(c, l, groups, (size_t)count);
    return NULL;
}

const op *const unique_ops[] = {
    OP(Unique, 11, "T>T?iii", TYPES_BASIC | TYPES_STRING, infer_unique, run_unique,
       OP_MAKES_OUTPUTS,
       PARAMS(unique_params, INT_OR(unique_params, axis, ABSENT),
              INT_OR(unique_params, sorted, 1))),
    OP(Unique, 1, "T>T?ii", TYPES_BASIC | TYPES_STRING, infer_unique_vector, run_unique,
       OP_MAKES_OUTPUTS, .params_size = sizeof(unique_params), MICROSOFT),
    NULL,
};

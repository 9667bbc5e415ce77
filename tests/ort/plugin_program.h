/* What the test plugin compiles a graph into. It is plain data, so it is also what is saved. */
#ifndef LINNET_TESTS_ORT_PLUGIN_PROGRAM_H
#define LINNET_TESTS_ORT_PLUGIN_PROGRAM_H

#include <stdint.h>
#include <string.h>

enum { MOST_VALUES = 24, MOST_ELEMENTS = 64 };
enum { ADD, MUL, RELU, TRANSPOSE, POOL_LAST, OPERATOR_COUNT };

/* Its arrays have rank 4. */
typedef struct {
    int64_t dims[4];
    float items[MOST_ELEMENTS];
} array;

typedef struct {
    int op, a, b, result;
    int64_t perm[4];
} step;

typedef struct {
    int step_count, input_count, output_count, value_count;
    int outputs[MOST_VALUES]; /* the inputs are the first values */
    step steps[MOST_VALUES];
    array values[MOST_VALUES];
} program;

static inline int64_t count_of(const array *a) {
    return a->dims[0] * a->dims[1] * a->dims[2] * a->dims[3];
}

static inline void transpose(const array *x, const int64_t *perm, array *y) {
    int64_t strides[4] = {x->dims[1] * x->dims[2] * x->dims[3], x->dims[2] * x->dims[3], x->dims[3],
                          1};
    for (int axis = 0; axis < 4; axis++)
        y->dims[axis] = x->dims[perm[axis]];
    for (int64_t i = 0; i < count_of(x); i++) {
        int64_t from = 0, rest = i;
        for (int axis = 3; axis >= 0; rest /= y->dims[axis--])
            from += rest % y->dims[axis] * strides[perm[axis]];
        y->items[i] = x->items[from];
    }
}

/* GlobalMaxPool of one image whose channels are last. */
static inline void pool_last(const array *x, array *y) {
    *y = (array){{1, 1, 1, x->dims[3]}};
    for (int64_t i = 0; i < count_of(x); i++)
        if (i < x->dims[3] || x->items[i] > y->items[i % x->dims[3]])
            y->items[i % x->dims[3]] = x->items[i];
}

static inline void run_step(const step *s, array *values) {
    const array *a = &values[s->a], *b = &values[s->b];
    array *y = &values[s->result];
    *y = *a;
    if (s->op == TRANSPOSE)
        transpose(a, s->perm, y);
    if (s->op == POOL_LAST)
        pool_last(a, y);
    for (int64_t i = 0; s->op <= RELU && i < count_of(a); i++) {
        float other = b->items[i % count_of(b)];
        y->items[i] = s->op == ADD      ? a->items[i] + other
                      : s->op == MUL    ? a->items[i] * other
                      : a->items[i] > 0 ? a->items[i]
                                        : 0;
    }
}

#endif

/* Casts, comparisons, Where, and arithmetic and products of types other than float32. */

#include "cpu/registry.h"
#include "ops/walk.h"

#include <string.h>

typedef struct {
    const kernel_set *kernels;
    typed_loop *loop; /* null for Where */
    bool swapped;
} typed_state;

typedef struct {
    walk walk;
    size_t items, tasks;
} typed_plan;

enum { SPREAD_BYTES = 2048 };

static linnet_status *plan_typed(const op_call *c, step_needs *needs) {
    typed_plan *p = c->plan;
    walk_broadcast(&p->walk, c->out[0], c->out[0]->rank, (const tensor *const *)c->in,
                   c->node->input_count, 0);
    p->items = tensor_count(c->out[0]);
    p->tasks = task_count(c->team, p->items, p->items, (size_t)2 * ELEMENTS_PER_TASK);
    (void)needs;
    return NULL;
}

/* An operand that stays the same along a row, repeated so that the loops need only one form. */
typedef struct {
    const char *source;
    _Alignas(CACHE_LINE) char bytes[SPREAD_BYTES];
} spread;

static const void *row_of(spread *s, const char *x, size_t size, size_t count) {
    if (s->source == x)
        return s->bytes;
    uint64_t word = 0;
    memcpy(&word, x, size);
    for (size_t width = size; width < sizeof word; width *= 2)
        word |= word << 8 * width;
    for (size_t at = 0; at < count * size; at += CACHE_LINE)
        for (size_t i = 0; i < CACHE_LINE; i += sizeof word)
            memcpy(s->bytes + at + i, &word, sizeof word);
    s->source = x;
    return s->bytes;
}

static void typed_part(const op_call *c, range part, size_t thread) {
    const typed_state *s = c->state;
    const walk *w = &((const typed_plan *)c->plan)->walk;
    size_t count = min_size(c->node->input_count, WALK_OPERANDS), sizes[WALK_OPERANDS] = {1, 1, 1},
           limit = SIZE_MAX;
    size_t out_size = linnet_type_size(c->out[0]->type);
    spread spreads[WALK_OPERANDS];
    for (size_t i = 0; i < count; i++) {
        sizes[i] = linnet_type_size(c->in[i]->type);
        spreads[i].source = NULL;
        limit = walk_step(w, i) ? limit : min_size(limit, SPREAD_BYTES / sizes[i]);
    }
    walk_cursor at;
    for (walk_seek(w, part, &at); walk_next(w, &at, limit);) {
        const void *x[WALK_OPERANDS] = {NULL};
        for (size_t i = 0; i < count; i++) {
            const char *first = (const char *)c->in[i]->data + at.offset[i] * sizes[i];
            x[i] = walk_step(w, i)
                       ? first
                       : row_of(&spreads[i], first, sizes[i], min_size(walk_row(w), limit));
        }
        void *y = (char *)c->out[0]->data + at.position * out_size;
        if (s->loop)
            s->loop(y, x[s->swapped], x[!s->swapped], at.count);
        else
            s->kernels->select(out_size, y, x[0], x[1], x[2], at.count);
    }
    (void)thread;
}

static linnet_status *run_typed(const op_call *c) {
    const typed_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, typed_part);
    return NULL;
}

static void cast_part(const op_call *c, range part, size_t thread) {
    const kernel_set *kernels = ((const typed_state *)c->state)->kernels;
    linnet_type from = c->in[0]->type, to = c->out[0]->type;
    size_t from_size = linnet_type_size(from), to_size = linnet_type_size(to);
    for (size_t at = part.begin; at < part.end; at += CAST_CHUNK) {
        size_t count = min_size(CAST_CHUNK, part.end - at);
        const char *x = (const char *)c->in[0]->data + at * from_size;
        char *y = (char *)c->out[0]->data + at * to_size;
        if (!kernels->cast(to, y, from, x, count))
            convert_elements(to, y, from, x, count);
    }
    (void)thread;
}

static linnet_status *run_cast(const op_call *c) {
    const typed_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, cast_part);
    return NULL;
}

static typed_product product_shape(const op_call *c) {
    const tensor *a = c->in[0], *b = c->in[1];
    return (typed_product){a->type, a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1,
                           b->rank > 1 ? (size_t)b->dims[b->rank - 1] : 1,
                           (size_t)a->dims[a->rank - 1]};
}

static linnet_status *plan_product(const op_call *c, step_needs *needs) {
    typed_plan *p = c->plan;
    typed_product shape = product_shape(c);
    const tensor *y = c->out[0];
    walk_broadcast(&p->walk, y, y->rank - (c->in[0]->rank > 1) - (c->in[1]->rank > 1),
                   (const tensor *const *)c->in, 2, 2);
    p->items = tensor_count(y) / shape.columns;
    p->tasks = long_task_count(c->team, p->items, size_product(tensor_count(y), shape.depth),
                               PRODUCTS_PER_TASK);
    needs->flops = 2.0 * (double)tensor_count(y) * (double)shape.depth;
    return NULL;
}

static void product_part(const op_call *c, range part, size_t thread) {
    typed_product shape = product_shape(c), p = shape;
    size_t size = linnet_type_size(p.type);
    for (size_t row = part.begin; row < part.end && !stop_due(); row += p.rows) {
        walk_cursor at;
        walk_seek(&((const typed_plan *)c->plan)->walk, (range){row / shape.rows, SIZE_MAX}, &at);
        p.rows = min_size(shape.rows - row % shape.rows, part.end - row);
        p.a = (const char *)c->in[0]->data +
              (at.offset[0] * shape.rows + row % shape.rows) * p.depth * size;
        p.b = (const char *)c->in[1]->data + at.offset[1] * p.depth * p.columns * size;
        p.c = (char *)c->out[0]->data + row * p.columns * size;
        ((const typed_state *)c->state)->kernels->multiply(&p);
    }
    (void)thread;
}

static linnet_status *run_product(const op_call *c) {
    const typed_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, product_part);
    return NULL;
}

static bool match_loop(const node *n, typed_state *s) {
    static const struct {
        const char *op_type;
        typed_kind kind;
        bool swapped;
    } kinds[] = {{"Add", TYPED_ADD},
                 {"Sub", TYPED_SUBTRACT},
                 {"Mul", TYPED_MULTIPLY},
                 {"Div", TYPED_DIVIDE},
                 {"Max", TYPED_MAX},
                 {"Min", TYPED_MIN},
                 {"Equal", TYPED_EQUAL},
                 {"Less", TYPED_LESS},
                 {"Greater", TYPED_LESS, true},
                 {"LessOrEqual", TYPED_AT_MOST},
                 {"GreaterOrEqual", TYPED_AT_MOST, true},
                 {"And", TYPED_AND},
                 {"Or", TYPED_OR},
                 {"Xor", TYPED_XOR}};
    for (size_t i = 0; n->input_count == 2 && i < COUNT_OF(kinds); i++) {
        if (!node_is(n, kinds[i].op_type))
            continue;
        s->loop = s->kernels->find_loop(kinds[i].kind, n->inputs[0]->t.type);
        s->swapped = kinds[i].swapped;
    }
    return s->loop;
}

static bool accepts_basic_types(const cpu_target *target, const node *n) {
    (void)target;
    return type_in(n->outputs[0]->t.type, TYPES_BASIC) &&
           type_in(n->inputs[0]->t.type, TYPES_BASIC);
}

static bool accepts_typed_binary(const cpu_target *target, const node *n) {
    typed_state s = {target->kernels};
    return accepts_basic_types(target, n) && match_loop(n, &s);
}

static bool accepts_typed_matmul(const cpu_target *target, const node *n) {
    (void)target;
    return type_in(n->outputs[0]->t.type, TYPES_INDEX | TYPE_BIT(LINNET_FLOAT64));
}

static linnet_status *prepare_cast(compiler *cc, node *n, const kernel **chosen,
                                   const void **state) {
    static const kernel tuned = {NULL, sizeof(typed_plan), plan_typed, run_cast};
    typed_state s = {cc->target.kernels};
    (void)n;
    *chosen = &tuned;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

static linnet_status *prepare_where(compiler *cc, node *n, const kernel **chosen,
                                    const void **state) {
    static const kernel tuned = {NULL, sizeof(typed_plan), plan_typed, run_typed};
    typed_state s = {cc->target.kernels};
    (void)n;
    *chosen = &tuned;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

static linnet_status *prepare_typed_binary(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel tuned = {NULL, sizeof(typed_plan), plan_typed, run_typed};
    typed_state s = {cc->target.kernels};
    match_loop(n, &s);
    *chosen = &tuned;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

static linnet_status *prepare_typed_matmul(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel tuned = {NULL, sizeof(typed_plan), plan_product, run_product};
    typed_state s = {cc->target.kernels};
    (void)n;
    *chosen = &tuned;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

const kernel_candidate cast_candidate = {accepts_basic_types, prepare_cast};
const kernel_candidate where_candidate = {accepts_basic_types, prepare_where};
const kernel_candidate typed_binary_candidate = {accepts_typed_binary, prepare_typed_binary};
const kernel_candidate typed_matmul_candidate = {accepts_typed_matmul, prepare_typed_matmul};

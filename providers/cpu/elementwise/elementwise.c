#include "cpu/elementwise/elementwise.h"

#include "cpu/registry.h"
#include "ops/params.h"

#include <math.h>

/* Every instruction set has the same rows in its tables of functions. */
#define ANY_ISA ISA_PORTABLE

typedef struct {
    instruction_set isa;
    element_rule rule;
} elementwise_state;

typedef struct {
    walk walk;
    size_t tasks;
    int whole; /* an input with the output's shape, and then the walk has only the other; or -1 */
} elementwise_plan;

void apply_activation(instruction_set isa, const activation *a, float *y, const float *x,
                      size_t rows, size_t columns, size_t stride) {
    if (a->kind != ACTIVATION_NONE)
        unary_loop_for(isa, a->kind)(a, y, x, rows, columns, stride);
}

void apply_to_one(instruction_set isa, const element_rule *rule, float *y, const float *x,
                  size_t count) {
    if (rule->form == OF_ACTIVATION)
        apply_activation(isa, &rule->activation, y, x, 1, count, 0);
    else
        apply_binary(isa, BINARY_MULTIPLY, y, x, 1, x, 1, count);
}

/* A row that repeats, such as a number for each channel, is taken many times in one call. */
static size_t repeats_at(other_operand other, binary_kind kind, const walk_cursor *at) {
    enum { MOST_ELEMENTS = 8192 }; /* the kernel passes over them twice */
    const walk *w = other.walk;
    if (w->rank < 2 || walk_step(w, 0) != 1 || w->axes[w->rank - 2].stride[0] ||
        (other.comes_first && kind != BINARY_ADD && kind != BINARY_MULTIPLY))
        return 1;
    return min_size(walk_rows_ahead(w, at), MOST_ELEMENTS / at->count);
}

/* Rows shorter than a vector go faster once the other operand is written out in full. */
static void apply_written_out(instruction_set isa, binary_kind kind, float *y, const float *x,
                              other_operand other, range part) {
    _Alignas(CACHE_LINE) float b[1024];
    for (size_t at = part.begin, count; at < part.end; at += count, x += count, y += count) {
        count = min_size(COUNT_OF(b), part.end - at);
        walk_copy(other.walk, (range){at, at + count}, b, other.data, sizeof *b);
        apply_binary(isa, kind, y, other.comes_first ? b : x, 1, other.comes_first ? x : b, 1,
                     count);
    }
}

/* Multiplying by the reciprocal of such a number gives the same bits as dividing, and is faster. */
static bool has_exact_reciprocal(float x) {
    int exponent;
    return fabsf(frexpf(x, &exponent)) == 0.5f && isnormal(1 / x);
}

void apply_to_two(instruction_set isa, binary_kind kind, float *y, const float *x,
                  other_operand other, range part) {
    if (other.walk->rank > 1 && walk_row(other.walk) < LINE_FLOATS) {
        apply_written_out(isa, kind, y, x, other, part);
        return;
    }
    size_t step = (size_t)walk_step(other.walk, 0);
    bool divides_by_scalar =
        IS_BUILT(Div) && IS_BUILT(Mul) && kind == BINARY_DIVIDE && other.walk->rank == 1 && !step;
    walk_cursor at;
    for (walk_seek(other.walk, part, &at); walk_next(other.walk, &at, SIZE_MAX);) {
        size_t first = at.position - part.begin, rows = repeats_at(other, kind, &at);
        const float *b = other.data + at.offset[0];
        if (rows > 1) {
            binary_functions_for(isa)[kind].loop_rows(y + first, x + first, b, rows, at.count);
            walk_take_rows(other.walk, &at, rows);
        } else if (other.comes_first) {
            apply_binary(isa, kind, y + first, b, step, x + first, 1, at.count);
        } else if (divides_by_scalar && has_exact_reciprocal(*b)) {
            apply_binary(isa, BINARY_MULTIPLY, y + first, x + first, 1, &(float){1 / *b}, 0,
                         at.count);
        } else {
            apply_binary(isa, kind, y + first, x + first, 1, b, step, at.count);
        }
    }
}

static size_t elementwise_tasks(const op_call *c) {
    size_t count = tensor_count(c->out[0]);
    return task_count(c->team, count, count, ELEMENTS_PER_TASK);
}

static linnet_status *plan_unary(const op_call *c, step_needs *needs) {
    *(size_t *)c->plan = elementwise_tasks(c);
    needs->overwrite = 1;
    return NULL;
}

static void unary_part(const op_call *c, range part, size_t thread) {
    const elementwise_state *s = c->state;
    apply_to_one(s->isa, &s->rule, (float *)c->out[0]->data + part.begin,
                 floats_of(c->in[0]) + part.begin, part.end - part.begin);
    (void)thread;
}

static linnet_status *run_unary(const op_call *c) {
    run_in_parts(c, tensor_count(c->out[0]), *(const size_t *)c->plan, unary_part);
    return NULL;
}

static linnet_status *plan_binary(const op_call *c, step_needs *needs) {
    elementwise_plan *p = c->plan;
    const tensor *y = c->out[0];
    p->whole = tensor_count(c->in[0]) == tensor_count(y)   ? 0
               : tensor_count(c->in[1]) == tensor_count(y) ? 1
                                                           : -1;
    walk_broadcast(&p->walk, y, y->rank, (const tensor *const *)c->in + !p->whole,
                   p->whole < 0 ? 2 : 1, 0);
    p->tasks = elementwise_tasks(c);
    needs->overwrite = 3;
    needs->flops = (double)tensor_count(y);
    return NULL;
}

static void binary_part(const op_call *c, range part, size_t thread) {
    const elementwise_state *s = c->state;
    const elementwise_plan *p = c->plan;
    const walk *w = &p->walk;
    float *y = c->out[0]->data;
    (void)thread;
    if (p->whole >= 0) {
        apply_to_two(s->isa, s->rule.kind, y + part.begin, floats_of(c->in[p->whole]) + part.begin,
                     (other_operand){w, c->in[!p->whole]->data, p->whole}, part);
        return;
    }
    walk_cursor at;
    for (walk_seek(w, part, &at); walk_next(w, &at, SIZE_MAX);)
        apply_binary(s->isa, s->rule.kind, y + at.position, floats_of(c->in[0]) + at.offset[0],
                     (size_t)walk_step(w, 0), floats_of(c->in[1]) + at.offset[1],
                     (size_t)walk_step(w, 1), at.count);
}

static linnet_status *run_binary(const op_call *c) {
    run_in_parts(c, tensor_count(c->out[0]), ((const elementwise_plan *)c->plan)->tasks,
                 binary_part);
    return NULL;
}

static bool match_binary(const node *n, element_rule *s) {
    if (n->input_count != 2 || !n->inputs[1] || n->outputs[0]->t.type != LINNET_FLOAT32)
        return false;
    const tensor *second = &n->inputs[1]->t;
    if (node_is(n, "Pow") && second->known && tensor_count(second) == 1) {
        s->form = OF_SQUARE;
        return real_at(second, 0) == 2;
    }
    if (second->type != LINNET_FLOAT32)
        return false;
    s->form = OF_TWO;
    const binary_function *rows = binary_functions_for(ANY_ISA);
    for (size_t i = 0; rows[i].op_type; i++) {
        s->kind = (binary_kind)i;
        if (rows[i].loop && node_is(n, rows[i].op_type))
            return true;
    }
    return false;
}

static bool find_function(const node *n, activation *a) {
    const unary_function *rows = unary_functions_for(ANY_ISA);
    for (size_t i = 0; n->outputs[0]->t.type == LINNET_FLOAT32 && rows[i].op_type; i++)
        if (rows[i].loop && node_is(n, rows[i].op_type)) {
            *a = (activation){(activation_kind)(FIRST_PROVIDER_ACTIVATION + i)};
            return true;
        }
    return false;
}

bool cpu_activation_of(const node *n, activation *a) {
    if (activation_of(n, a))
        return unary_loop_for(ANY_ISA, a->kind);
    if (n->input_count != 1 || !find_function(n, a))
        return false;
    const unary_params *p = n->params;
    if (n->op->params_size == sizeof *p)
        *a = (activation){a->kind, p->alpha, p->beta};
    return true;
}

static bool match_power(const node *n, activation *a) {
    const tensor *exponent = node_is(n, "Pow") ? &n->inputs[1]->t : NULL;
    if (!exponent || !exponent->known || tensor_count(exponent) != 1 || !find_function(n, a))
        return false;
    a->alpha = (float)real_at(exponent, 0);
    return a->alpha == real_at(exponent, 0);
}

bool element_rule_of(const node *n, element_rule *rule) {
    *rule = (element_rule){OF_ACTIVATION};
    if (match_binary(n, rule))
        return true;
    rule->form = OF_ACTIVATION;
    return cpu_activation_of(n, &rule->activation) || match_power(n, &rule->activation);
}

static bool accepts_elementwise(const cpu_target *target, const node *n) {
    (void)target;
    element_rule rule;
    return element_rule_of(n, &rule);
}

static linnet_status *prepare_elementwise(compiler *cc, node *n, const kernel **chosen,
                                          const void **state) {
    static const kernel unary = {NULL, sizeof(size_t), plan_unary, run_unary};
    static const kernel binary = {NULL, sizeof(elementwise_plan), plan_binary, run_binary};
    elementwise_state s = {cc->target.isa};
    element_rule_of(n, &s.rule);
    *chosen = s.rule.form == OF_TWO ? &binary : &unary;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

const kernel_candidate elementwise_candidate = {"elementwise", "float32, if it has a microkernel",
                                                accepts_elementwise, prepare_elementwise};

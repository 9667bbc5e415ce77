/* float32 activations and arithmetic that no product has absorbed. */
#include "cpu/cpu.h"

#include "ops/params.h"

typedef struct {
    const kernel_set *kernels;
    activation activation;
    float_function function;
    binary_kind kind;
    size_t second; /* the input that is the second operand */
} elementwise_state;

typedef struct {
    walk walk;
    size_t tasks;
} elementwise_plan;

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
    s->kernels->activate(&s->activation, (float *)c->out[0]->data + part.begin,
                         floats_of(c->in[0]) + part.begin, 1, part.end - part.begin, 0);
    (void)thread;
}

static linnet_status *run_unary(const op_call *c) {
    run_in_parts(c, tensor_count(c->out[0]), *(const size_t *)c->plan, unary_part);
    return NULL;
}

static void function_part(const op_call *c, range part, size_t thread) {
    const elementwise_state *s = c->state;
    s->kernels->function(&s->function, (float *)c->out[0]->data + part.begin,
                         floats_of(c->in[0]) + part.begin, part.end - part.begin);
    (void)thread;
}

static linnet_status *run_function(const op_call *c) {
    run_in_parts(c, tensor_count(c->out[0]), *(const size_t *)c->plan, function_part);
    return NULL;
}

static linnet_status *plan_binary(const op_call *c, step_needs *needs) {
    const elementwise_state *s = c->state;
    elementwise_plan *p = c->plan;
    walk_broadcast(&p->walk, c->out[0], c->out[0]->rank,
                   (const tensor *[]){c->in[0], c->in[s->second]}, 2, 0);
    p->tasks = elementwise_tasks(c);
    needs->overwrite = 3;
    needs->flops = (double)tensor_count(c->out[0]);
    return NULL;
}

static void binary_part(const op_call *c, range part, size_t thread) {
    const elementwise_state *s = c->state;
    const walk *w = &((const elementwise_plan *)c->plan)->walk;
    walk_cursor at;
    for (walk_seek(w, part, &at); walk_next(w, &at, SIZE_MAX);)
        s->kernels->binary(s->kind, (float *)c->out[0]->data + at.position,
                           floats_of(c->in[0]) + at.offset[0], (size_t)walk_step(w, 0),
                           floats_of(c->in[s->second]) + at.offset[1], (size_t)walk_step(w, 1),
                           at.count);
    (void)thread;
}

static linnet_status *run_binary(const op_call *c) {
    run_in_parts(c, tensor_count(c->out[0]), ((const elementwise_plan *)c->plan)->tasks,
                 binary_part);
    return NULL;
}

static bool match_binary(const node *n, elementwise_state *s) {
    static const struct {
        const char *op_type;
        binary_kind kind;
    } kinds[] = {{"Add", BINARY_ADD},    {"Sub", BINARY_SUBTRACT}, {"Mul", BINARY_MULTIPLY},
                 {"Div", BINARY_DIVIDE}, {"Max", BINARY_MAX},      {"Min", BINARY_MIN},
                 {"PRelu", BINARY_PRELU}};
    if (n->input_count != 2 || n->outputs[0]->t.type != LINNET_FLOAT32)
        return false;
    if (node_is(n, "Pow")) {
        const tensor *exponent = &n->inputs[1]->t;
        s->kind = BINARY_MULTIPLY;
        return exponent->known && tensor_count(exponent) == 1 && real_at(exponent, 0) == 2;
    }
    s->second = 1;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        s->kind = kinds[i].kind;
        if (node_is(n, kinds[i].op_type))
            return true;
    }
    return false;
}

static bool match_function(const node *n, float_function *f) {
    static const struct {
        const char *op_type;
        function_kind kind;
    } kinds[] = {{"Sin", FUNCTION_SIN},     {"Cos", FUNCTION_COS},
                 {"Log", FUNCTION_LOG},     {"Softplus", FUNCTION_SOFTPLUS},
                 {"Mish", FUNCTION_MISH},   {"Softsign", FUNCTION_SOFTSIGN},
                 {"Floor", FUNCTION_FLOOR}, {"Ceil", FUNCTION_CEIL},
                 {"Round", FUNCTION_ROUND}, {"Sign", FUNCTION_SIGN}};
    const unary_params *p = n->params;
    if (n->outputs[0]->t.type != LINNET_FLOAT32)
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        f->kind = kinds[i].kind;
        if (node_is(n, kinds[i].op_type))
            return true;
    }
    const tensor *exponent = node_is(n, "Pow") ? &n->inputs[1]->t : NULL;
    if (exponent && exponent->known && tensor_count(exponent) == 1 &&
        (float)real_at(exponent, 0) == real_at(exponent, 0))
        *f = (float_function){real_at(exponent, 0) == 3 ? FUNCTION_CUBE : FUNCTION_POWER,
                              (float)real_at(exponent, 0)};
    else if (node_is(n, "Elu") || node_is(n, "Celu"))
        *f = (float_function){FUNCTION_ELU, 1, node_is(n, "Elu") ? 1 : 1 / p->alpha, p->alpha};
    else if (node_is(n, "Selu"))
        *f = (float_function){FUNCTION_ELU, p->beta, 1, p->alpha * p->beta};
    else if (node_is(n, "ThresholdedRelu"))
        *f = (float_function){FUNCTION_THRESHOLD, p->alpha};
    else
        return false;
    return true;
}

linnet_status *choose_elementwise(compiler *cc, node *n, const kernel **chosen,
                                  const void **state) {
    static const kernel unary = {NULL, sizeof(size_t), plan_unary, run_unary};
    static const kernel function = {NULL, sizeof(size_t), plan_unary, run_function};
    static const kernel binary = {NULL, sizeof(elementwise_plan), plan_binary, run_binary};
    elementwise_state s = {cc->target.kernels};
    if (activation_of(n, &s.activation))
        *chosen = &unary;
    else if (match_binary(n, &s))
        *chosen = &binary;
    else if (match_function(n, &s.function))
        *chosen = &function;
    if (*chosen)
        NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

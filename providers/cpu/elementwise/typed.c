/* Comparisons, logic, and arithmetic on types other than float32. */
#include "cpu/elementwise/broadcast.h"
#include "cpu/registry.h"

typedef struct {
    broadcast_state base;
    typed_function function;
} typed_state;

static void apply_loop(const op_call *c, void *y, const void *const *x, size_t count) {
    const typed_function *f = &((const typed_state *)c->state)->function;
    const void *second = x[1] ? x[1] : x[0];
    f->loop(y, f->swapped ? second : x[0], f->swapped ? x[0] : second, count);
}

static typed_function function_of(const cpu_target *target, const node *n) {
    return typed_binary_config_for(target->isa)->find(n->op->name, n->inputs[0]->t.type);
}

static bool accepts_typed_binary(const cpu_target *target, const node *n) {
    /* Max and Min take any number. */
    return (n->input_count == 2 || n->outputs[0]->t.type == LINNET_BOOL) &&
           function_of(target, n).loop;
}

static linnet_status *prepare_typed_binary(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    typed_state s = {{apply_loop}, function_of(&cc->target, n)};
    *chosen = &broadcast_kernel;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

const kernel_candidate typed_binary_candidate = {"typed_binary",
                                                 "inputs of a type that has a vector loop",
                                                 accepts_typed_binary, prepare_typed_binary};

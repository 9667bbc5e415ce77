/* Functions of one float64. */
#include "cpu/microkernels/elementwise/doubles.h"

#include "cpu/elementwise/broadcast.h"
#include "cpu/registry.h"

typedef struct {
    broadcast_state base;
    const double_function *function;
} double_state;

static void apply_function(const op_call *c, void *y, const void *const *x, size_t count) {
    ((const double_state *)c->state)->function->loop(y, x[0], count);
}

static bool accepts_float64(const cpu_target *target, const node *n) {
    (void)target;
    return n->inputs[0]->t.type == LINNET_FLOAT64;
}

static linnet_status *prepare_double_function(compiler *cc, node *n, const kernel **chosen,
                                              const void **state) {
    for (const double_function *f = double_functions_for(cc->target.isa); f->op_type; f++) {
        if (!node_is(n, f->op_type))
            continue;
        double_state s = {{apply_function}, f};
        *chosen = &broadcast_kernel;
        NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    }
    return NULL;
}

const kernel_candidate double_function_candidate = {"double_function", "float64", accepts_float64,
                                                    prepare_double_function};

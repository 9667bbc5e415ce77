/* Where, for the basic types. */
#include "cpu/elementwise/broadcast.h"
#include "cpu/registry.h"

typedef struct {
    broadcast_state base;
    const where_config *kernels;
} where_state;

static void select_row(const op_call *c, void *y, const void *const *x, size_t count) {
    const where_state *s = c->state;
    s->kernels->select(s->base.result_size, y, x[0], x[1], x[2], count);
}

static bool accepts_where(const cpu_target *target, const node *n) {
    (void)target;
    return type_in(n->outputs[0]->t.type, TYPES_BASIC);
}

static linnet_status *prepare_where(compiler *cc, node *n, const kernel **chosen,
                                    const void **state) {
    where_state s = {broadcast_state_of(n, 3, select_row), where_config_for(cc->target.isa)};
    *chosen = &broadcast_kernel;
    NEED(*state = region_copy(&cc->g->memory, &s, 1, sizeof s));
    return NULL;
}

const kernel_candidate where_candidate = {
    "where", "booleans, integers and floats of 8 bits or more", accepts_where, prepare_where};

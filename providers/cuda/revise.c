/* A cache that grows by a token changes few shapes. So the plan is revised: only the steps that may
 * vary are planned again, in the room that they were given to grow into. */
#include "steps.h"

#include <string.h>

/* ---- Once: which sizes may grow ---- */

/* An expression is tried with numbers, since one such as (past + length) - past names a symbol that
 * it does not depend on. */
enum { TRIAL_SIZE = 240 };

typedef struct {
    const dim_pool *pool;
    bool *is_fixed;
    dim size, changed; /* the expression, and the symbol that is tried with another size */
    bool grows;
} trial;

static int64_t trial_size(void *context, dim symbol) {
    return symbol == ((const trial *)context)->changed ? 2 * TRIAL_SIZE : TRIAL_SIZE;
}

static bool depends_on(trial t, dim symbol) {
    int64_t usual = dim_evaluate(t.pool, t.size, trial_size, &t);
    t.changed = symbol;
    return dim_evaluate(t.pool, t.size, trial_size, &t) != usual;
}

static int64_t fix_symbol(void *context, dim symbol) {
    const trial *t = context;
    t->is_fixed[dim_index(symbol)] |= depends_on(*t, symbol);
    return TRIAL_SIZE;
}

static int64_t note_growth(void *context, dim symbol) {
    trial *t = context;
    t->grows = t->grows || (!t->is_fixed[dim_index(symbol)] && depends_on(*t, symbol));
    return TRIAL_SIZE;
}

/* Those that no product with weights depends on. With no such product, a new plan costs little. */
linnet_status *find_growing_axes(executable *e) {
    graph *g = e->g;
    bool *is_fixed = REGION_NEW(&g->memory, bool, g->dims.count + 1);
    NEED(is_fixed);
    FOR_EACH_NODE (n, g) {
        if (!(n->op->flags & OP_LINEAR) ||
            !(e->values[n->inputs[LINEAR_WEIGHTS]->id].is_constant || n->op == &blocks_matmul_op))
            continue;
        const tensor *x = &n->inputs[LINEAR_INPUT]->t;
        e->revises_plans = true;
        for (int axis = 0; axis < x->rank; axis++)
            dim_evaluate(&g->dims, x->dims[axis], fix_symbol,
                         &(trial){&g->dims, is_fixed, x->dims[axis]});
    }
    for (size_t i = 0; e->revises_plans && i < g->value_count; i++)
        for (int axis = 0; axis < g->values[i]->t.rank; axis++) {
            trial t = {&g->dims, is_fixed, g->values[i]->t.dims[axis]};
            dim_evaluate(&g->dims, t.size, note_growth, &t);
            e->values[i].growing_axes |= (unsigned)t.grows << axis;
        }
    return NULL;
}

/* ---- For each new set of shapes ---- */

typedef enum { REVISED, OUTGROWN, MISJUDGED } outcome;

static outcome keep_place(call *c, slot *y, const slot *before) {
    if (y->t.known != before->t.known)
        return OUTGROWN;
    if (!y->varies && !tensor_same_shape(&y->t, &before->t))
        return MISJUDGED;
    if (c->is_view) {
        y->base = c->in[0]->base;
        y->at.offset = c->in[0]->at.offset + c->view_offset;
    }
    bool has_own_room = !y->t.known && !c->is_view && y->base == BASE_BLOCK;
    return has_own_room && tensor_bytes(&y->t) > y->at.room ? OUTGROWN : REVISED;
}

static linnet_status *revise_call(call *c, outcome *result) {
    const call old = *c;
    size_t outputs = c->op.node->output_count;
    slot *before = REGION_NEW(&c->plan->memory, slot, outputs);
    NEED(before);
    *c = (call){old.op, old.e, old.plan, old.in, old.out, old.number, .kept = old.kept};
    for (size_t i = 0; i < outputs; i++) {
        if (!c->out[i])
            continue;
        before[i] = *c->out[i];
        c->out[i]->is_on_device = !before[i].t.known;
        c->out[i]->t.known = false;
        c->out[i]->t.data = NULL;
    }
    TRY(prepare_call(c));
    *result = c->is_view != old.is_view || c->scratch > c->kept.scratch_room ? OUTGROWN : REVISED;
    for (size_t i = 0; !*result && i < outputs; i++)
        *result = c->out[i] ? keep_place(c, c->out[i], &before[i]) : REVISED;
    return NULL;
}

static linnet_status *revise_steps(executable *e, plan *p, outcome *result) {
    p->tables_size = p->first_tables_size;
    TRY(take_inputs(e, p));
    for (size_t i = 0; !*result && i < e->step_count; i++)
        TRY(p->calls[i].kept.varies ? revise_call(&p->calls[i], result) : NULL);
    if (*result)
        return NULL;
    TRY(place_ports(e, p));
    if (p->tables_size == p->first_tables_size)
        return NULL;
    if (p->tables_size > p->tables_on_device.size) {
        *result = OUTGROWN;
        return NULL;
    }
    /* Another thread's run may still be reading them. */
    TRY(gpu_wait(e->gpu, e->gpu->queued));
    return upload_tables(e, p, p->first_tables_size);
}

bool revise_plan(executable *e, plan *p) {
    region lasting = p->memory;
    outcome result = REVISED;
    region_free(&p->revision);
    p->memory = (region){0};
    bool succeeded = status_ignore(revise_steps(e, p, &result));
    p->revision = p->memory;
    p->memory = lasting;
    p->is_revised = true;
    e->revises_plans = result != MISJUDGED;
    return succeeded && result == REVISED;
}

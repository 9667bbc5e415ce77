/* FusedMatMul. */
#include "cpu/matmul/gemm.h"

#include "cpu/registry.h"
#include "ops/walk.h"

typedef struct {
    gemm_shape shape;
    weight_source weights;
    walk batches; /* the matrices of A and B for each of C */
} matmul_plan;

static weight_source describe_weights(const node *n, const tensor *b) {
    const value *scale = n->inputs[LINEAR_SCALE];
    bool transposed = ((const linear_params *)n->params)->transposed || b->rank == 1;
    size_t last = (size_t)b->dims[b->rank - 1],
           other = b->rank > 1 ? (size_t)b->dims[b->rank - 2] : 1;
    weight_source s = {b->data, tensor_span(b, 0, b->rank - 2), 1, other, last, last * other, last,
                       1,       scale ? scale->t.data : NULL};
    if (!transposed)
        return s;
    s.depth = s.column_stride = last;
    s.columns = other;
    s.row_stride = 1;
    return s;
}

static linnet_status *plan_matmul(const op_call *c, step_needs *needs) {
    const linear_state *state = c->state;
    const tensor *a = c->in[LINEAR_INPUT], *b = c->in[LINEAR_WEIGHTS], *y = c->out[0];
    matmul_plan *p = c->plan;
    p->weights = describe_weights(c->node, b);
    p->shape = (gemm_shape){state->weights.gemm,
                            1,
                            tensor_span(a, 0, a->rank - 1),
                            p->weights.columns,
                            p->weights.depth,
                            .paired = state->weights.paired};
    /* With one matrix of weights, all of A is one tall matrix. */
    if (p->weights.matrices > 1) {
        walk_broadcast(&p->batches, y, y->rank - 1 - (a->rank > 1), (const tensor *const *)c->in, 2,
                       2);
        p->shape.batches = walk_count(&p->batches);
        p->shape.rows = a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1;
    }
    gemm_plan(state->target, c->team->size, &p->shape);
    gemm_needs(c, &p->shape, state->weights.data ? NULL : &p->weights, needs);
    return NULL;
}

static void locate_matrices(const gemm_job *job, size_t batch, gemm_operands *o) {
    const op_call *c = job->call;
    const gemm_shape *s = job->shape;
    *o = (gemm_operands){c->in[LINEAR_INPUT]->data,
                         job->packed_b,
                         floats_of(c->in[LINEAR_BIAS]),
                         floats_of(c->in[LINEAR_RESIDUAL]),
                         c->out[0]->data,
                         s->depth,
                         s->columns};
    if (!batch)
        return;
    walk_cursor at;
    walk_seek(&((const matmul_plan *)c->plan)->batches, (range){batch, batch + 1}, &at);
    o->a += at.offset[0] * s->rows * s->depth;
    o->packed_b += at.offset[1] * packed_size(s->gemm, s->depth, s->columns);
    o->c += batch * s->rows * s->columns;
    if (o->residual)
        o->residual += batch * s->rows * s->columns;
}

static linnet_status *run_matmul(const op_call *c) {
    const linear_state *state = c->state;
    const matmul_plan *p = c->plan;
    gemm_job job = {&p->shape, c, &((const linear_params *)c->params)->activation,
                    state->weights.data, .locate = locate_matrices};
    gemm_run(&job, &p->weights);
    return NULL;
}

static linnet_status *prepare_gemm(compiler *cc, node *n, const kernel **chosen,
                                   const void **state) {
    static const kernel matmul = {NULL, sizeof(matmul_plan), plan_matmul, run_matmul};
    static const kernel narrow = {"16-bit weights", sizeof(matmul_plan), plan_matmul, run_matmul};
    *chosen = n->inputs[LINEAR_WEIGHTS]->t.type == LINNET_FLOAT32 ? &matmul : &narrow;
    return make_linear_state(cc, n, describe_weights, state);
}

const kernel_candidate gemm_candidate = {"gemm", "", NULL, prepare_gemm};

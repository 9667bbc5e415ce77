/* IntegerMatMul. */
#include "cpu/quantize/gemm.h"
#include "cpu/registry.h"
#include "ops/walk.h"

typedef struct {
    product_shape shape;
    integer_source source;
    walk batches; /* the matrices of A and B for each of the result's */
} matmul_plan;

static integer_source describe_weights(const node *n, const tensor *b) {
    size_t last = (size_t)b->dims[b->rank - 1], other = (size_t)b->dims[b->rank - 2],
           matrices = tensor_span(b, 0, b->rank - 2);
    if (((const linear_params *)n->params)->transposed)
        return (integer_source){b, NULL, matrices, 1, 1, last, other, last * other, 1, last};
    return (integer_source){b, NULL, matrices, 1, 1, other, last, last * other, last, 1};
}

static linnet_status *plan_matmul(const op_call *c, step_needs *needs) {
    const tensor *a = c->in[LINEAR_INPUT], *y = c->out[0];
    matmul_plan *p = c->plan;
    p->source = describe_weights(c->node, c->in[LINEAR_WEIGHTS]);
    p->source.zero_points = c->in[INTEGER_WEIGHT_ZERO_POINT];
    p->shape = (product_shape){1, tensor_span(a, 0, a->rank - 1), p->source.columns,
                               p->source.depth, .is_signed = a->type == LINNET_INT8};
    if (p->source.matrices > 1) {
        walk_broadcast(&p->batches, y, y->rank - 1 - (a->rank > 1), (const tensor *const *)c->in, 2,
                       2);
        p->shape.batches = walk_count(&p->batches);
        p->shape.rows = a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1;
    }
    plan_product(c->state, &p->source, c->team->size, &p->shape);
    product_needs(c, p->shape.scratch, p->shape.depth, needs);
    return NULL;
}

static void locate_matrices(const product_job *job, size_t batch, product_operands *o) {
    const product_shape *s = job->shape;
    *o = (product_operands){job->call->in[LINEAR_INPUT]->data, s->depth,
                            .result = batch * s->rows * s->columns};
    if (!batch)
        return;
    walk_cursor at;
    walk_seek(&((const matmul_plan *)job->call->plan)->batches, (range){batch, batch + 1}, &at);
    o->a += at.offset[0] * s->rows * s->depth;
    o->matrix = at.offset[1];
}

static linnet_status *run_matmul(const op_call *c) {
    const matmul_plan *p = c->plan;
    product_job job = {c, c->state, &p->source, &p->shape, locate_matrices};
    set_job_outputs(&job);
    run_product_job(&job);
    return NULL;
}

static linnet_status *prepare_integer_gemm(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel matmul = {"integer", sizeof(matmul_plan), plan_matmul, run_matmul};
    *chosen = &matmul;
    return make_integer_weights(cc, n, describe_weights, state);
}

const kernel_candidate integer_gemm_candidate = {"integer_gemm", "", NULL, prepare_integer_gemm};

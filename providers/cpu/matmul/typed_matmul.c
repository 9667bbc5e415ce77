/* MatMul of float64, int32 and int64. */
#include "cpu/microkernels/matmul/matmul.h"
#include "cpu/registry.h"
#include "ops/walk.h"

typedef struct {
    walk walk; /* the matrices of A and B for each of C */
    size_t rows, tasks;
} product_plan;

static typed_product product_shape(const op_call *c) {
    const tensor *a = c->in[0], *b = c->in[1];
    return (typed_product){a->type, a->rank > 1 ? (size_t)a->dims[a->rank - 2] : 1,
                           b->rank > 1 ? (size_t)b->dims[b->rank - 1] : 1,
                           (size_t)a->dims[a->rank - 1]};
}

static linnet_status *plan_product(const op_call *c, step_needs *needs) {
    product_plan *p = c->plan;
    typed_product shape = product_shape(c);
    const tensor *y = c->out[0];
    walk_broadcast(&p->walk, y, y->rank - (c->in[0]->rank > 1) - (c->in[1]->rank > 1),
                   (const tensor *const *)c->in, 2, 2);
    p->rows = tensor_count(y) / shape.columns;
    p->tasks = long_task_count(c->team, p->rows, size_product(tensor_count(y), shape.depth),
                               PRODUCTS_PER_TASK);
    needs->flops = 2.0 * (double)tensor_count(y) * (double)shape.depth;
    return NULL;
}

static void product_part(const op_call *c, range part, size_t thread) {
    typed_product shape = product_shape(c), p = shape;
    size_t size = linnet_type_size(p.type);
    for (size_t row = part.begin; row < part.end && !stop_due(); row += p.rows) {
        walk_cursor at;
        walk_seek(&((const product_plan *)c->plan)->walk, (range){row / shape.rows, SIZE_MAX}, &at);
        p.rows = min_size(shape.rows - row % shape.rows, part.end - row);
        p.a = (const char *)c->in[0]->data +
              (at.offset[0] * shape.rows + row % shape.rows) * p.depth * size;
        p.b = (const char *)c->in[1]->data + at.offset[1] * p.depth * p.columns * size;
        p.c = (char *)c->out[0]->data + row * p.columns * size;
        ((const typed_gemm_config *)c->state)->multiply(&p);
    }
    (void)thread;
}

static linnet_status *run_product(const op_call *c) {
    const product_plan *p = c->plan;
    run_in_parts(c, p->rows, p->tasks, product_part);
    return NULL;
}

static bool accepts_typed_matmul(const cpu_target *target, const node *n) {
    (void)target;
    return type_in(n->outputs[0]->t.type, TYPES_INDEX | TYPE_BIT(LINNET_FLOAT64));
}

static linnet_status *prepare_typed_matmul(compiler *cc, node *n, const kernel **chosen,
                                           const void **state) {
    static const kernel tuned = {NULL, sizeof(product_plan), plan_product, run_product};
    (void)n;
    *chosen = &tuned;
    *state = typed_gemm_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate typed_matmul_candidate = {"typed_matmul", "int32, int64 or float64",
                                                 accepts_typed_matmul, prepare_typed_matmul};

/* Matrix products with their epilogues. cuBLASLt does as much of an epilogue as it can, and one of
 * our kernels the rest. */
#include "steps.h"

#include "elementwise/chain.h"

linnet_status *epilogue_of(const call *c, epilogue *then) {
    *then = (epilogue){input_at(c, LINEAR_SCALE), input_at(c, LINEAR_BIAS),
                       input_at(c, LINEAR_RESIDUAL)};
    return link_for_activation(&((const linear_params *)c->op.params)->activation,
                               &then->activation);
}

linnet_status *launch_finish(const call *c, const epilogue *then, bool from_zero) {
    const tensor *y = c->op.out[0];
    if (!from_zero && !then->scale && !then->bias && !then->residual &&
        then->activation.operation == DO_COPY)
        return NULL;
    size_t channels = y->rank ? (size_t)y->dims[y->rank - 1] : 1, each = channels % 4 ? 1 : 4;
    finish_args a = {
        output_at(c, 0),      (int)y->type, from_zero, (uint32_t)(tensor_count(y) / each),
        divisor_of(channels), *then};
    return launch_each(c, each == 4 ? KERNEL_finish4 : KERNEL_finish, a.count, &a);
}

typedef struct {
    product_problem problem;
    walk batches; /* in matrices, of the input and the weights. One call takes a row of it. */
    const library_plan *library; /* null if there is nothing to sum */
    bool adds, activates;        /* what the library does of the epilogue */
} product_plan;

/* cuBLASLt's GELU is the tanh form, which is within float16's rounding of the exact one. Its ReLU
 * is a maximum, which may turn NaN into 0. */
static cublasLtEpilogue_t library_activation(const call *c) {
    const activation *a = &((const linear_params *)c->op.params)->activation;
    bool is_rough = c->e->settings.fp16 && c->op.out[0]->type == LINNET_FLOAT16;
    return a->kind == ACTIVATION_GELU_TANH || (a->kind == ACTIVATION_GELU && is_rough)
               ? CUBLASLT_EPILOGUE_GELU
               : 0;
}

static void describe_product(const call *c, const tensor *w, bool transposed, product_plan *p) {
    const tensor *x = c->op.in[LINEAR_INPUT], *y = c->op.out[0];
    product_problem *q = &p->problem;
    *q = (product_problem){x->type, x->rank > 1 ? x->dims[x->rank - 2] : 1,
                           w->rank > 1 ? w->dims[w->rank - 1 - transposed] : 1,
                           x->dims[x->rank - 1], transposed};
    walk_begin(&p->batches);
    if (w->rank <= 2)
        q->rows = (int64_t)tensor_span(x, 0, x->rank - 1);
    else
        walk_broadcast(&p->batches, y, y->rank - 1 - (x->rank > 1), (const tensor *[]){x, w}, 2, 2);
    q->batch = (int64_t)walk_row(&p->batches);
    q->x_stride = walk_step(&p->batches, 0) * q->rows * q->depth;
    q->w_stride = walk_step(&p->batches, 1) * q->depth * q->columns;
    /* What every row of every matrix is aligned to. */
    size_t lengths = (size_t)(q->depth | q->columns);
    q->alignment = (int64_t)widest_unit(lengths * linnet_type_size(x->type));
}

linnet_status *prepare_product(call *c, const tensor *weights, bool transposed) {
    product_plan *p = c->state = REGION_NEW(&c->plan->memory, product_plan, 1);
    NEED(p);
    describe_product(c, weights, transposed, p);
    c->flops = 2.0 * (double)tensor_count(c->op.out[0]) * (double)p->problem.depth;
    c->variant = "cuBLASLt";
    if (!p->problem.depth)
        return NULL;
    c->calls_library = true;
    cublasLtEpilogue_t function = library_activation(c);
    for (int parts = c->in[LINEAR_SCALE] ? 0 : 1 + (function != 0); parts >= 0; parts--) {
        p->adds = parts > 0;
        p->activates = parts > 1;
        int64_t wanted = (p->adds && c->in[LINEAR_BIAS] ? CUBLASLT_EPILOGUE_BIAS : 0) |
                         (p->activates ? function : 0);
        p->problem.epilogue = wanted ? wanted : CUBLASLT_EPILOGUE_DEFAULT;
        TRY(plan_product(c->e, &p->problem, &p->library));
        c->scratch = p->library->workspace;
        if (p->library->is_usable)
            return NULL;
    }
    return UNSUPPORTED("cuBLASLt has no algorithm for %s %s by %s", linnet_type_name(weights->type),
                       shape_text(c->op.in[0]).text, shape_text(weights).text);
}

static linnet_status *multiply_batches(const call *c, const product_plan *p, const epilogue *then) {
    const product_problem *q = &p->problem;
    size_t size = linnet_type_size(c->op.out[0]->type),
           x_bytes = (size_t)(q->rows * q->depth) * size,
           w_bytes = (size_t)(q->depth * q->columns) * size,
           y_bytes = (size_t)(q->rows * q->columns) * size;
    const char *residual = p->adds ? then->residual : NULL;
    walk_cursor at;
    for (walk_seek(&p->batches, (range){0, walk_count(&p->batches)}, &at);
         walk_next(&p->batches, &at, SIZE_MAX);)
        TRY(run_product(c, p->library, (char *)output_at(c, 0) + at.position * y_bytes,
                        (char *)input_at(c, LINEAR_INPUT) + at.offset[0] * x_bytes,
                        (char *)input_at(c, LINEAR_WEIGHTS) + at.offset[1] * w_bytes,
                        p->adds ? then->bias : NULL,
                        residual ? residual + at.position * y_bytes : NULL));
    return NULL;
}

linnet_status *launch_product(const call *c) {
    const product_plan *p = c->state;
    epilogue then;
    TRY(epilogue_of(c, &then));
    if (p->library)
        TRY(multiply_batches(c, p, &then));
    if (p->adds)
        then.bias = then.residual = NULL;
    if (p->activates)
        then.activation.operation = DO_COPY;
    return launch_finish(c, &then, !p->library);
}

static linnet_status *prepare_matmul(call *c) {
    return prepare_product(c, c->op.in[LINEAR_WEIGHTS],
                           ((const linear_params *)c->op.params)->transposed);
}

linnet_status *load_blas_for(executable *e, const node *n) {
    (void)n;
    return start_blas(e);
}

const method matmul_method = {launch_product, prepare_matmul, load_blas_for};

/* A provider with one kernel, for a dense layer. The kit does the rest: it infers shapes, fuses a
 * bias and a Relu into the product before them, plans memory and runs the steps. */
#include <kit/kit.h>

#include <stdlib.h>
#include <string.h>

/* ---- The kernel ---- */

/* Once for each set of input shapes, which the operator's shape rule has checked. */
static linnet_status *plan_dense(const op_call *c, step_needs *needs) {
    const tensor *w = c->in[LINEAR_WEIGHTS];
    needs->flops = 2.0 * (double)tensor_count(c->out[0]) * (double)w->dims[0];
    needs->scratch = (size_t)w->dims[1] * sizeof(float);
    return NULL;
}

/* A constant may lie at any alignment. */
static float element(const tensor *t, size_t index) {
    float x;
    memcpy(&x, (const char *)t->data + index * sizeof x, sizeof x);
    return x;
}

static linnet_status *run_dense(const op_call *c) {
    const tensor *x = c->in[LINEAR_INPUT], *w = c->in[LINEAR_WEIGHTS], *bias = c->in[LINEAR_BIAS],
                 *residual = c->in[LINEAR_RESIDUAL];
    bool has_relu = ((const linear_params *)c->params)->activation.kind != ACTIVATION_NONE;
    size_t depth = (size_t)w->dims[0], columns = (size_t)w->dims[1];
    float *sums = c->scratch, *y = c->out[0]->data;
    for (size_t row = 0; row < tensor_count(c->out[0]) / columns && !stop_due(); row++) {
        for (size_t j = 0; j < columns; j++)
            sums[j] = bias ? element(bias, j) : 0;
        for (size_t k = 0; k < depth; k++)
            for (size_t j = 0; j < columns; j++)
                sums[j] += element(x, row * depth + k) * element(w, k * columns + j);
        for (size_t j = 0, at = row * columns; j < columns; j++, at++) {
            float sum = sums[j] + (residual ? element(residual, at) : 0);
            y[at] = has_relu && sum < 0 ? 0 : sum;
        }
    }
    return NULL;
}

/* An Add or a Relu that was not fused gets no kernel here, so the kit's plain one runs. */
static linnet_status *choose_kernel(void *context, node *n, const kernel **chosen,
                                    const void **state) {
    static const kernel dense = {"dense", 0, plan_dense, run_dense};
    (void)context, (void)state;
    *chosen = n->op == &fused_matmul_op ? &dense : NULL;
    return NULL;
}

/* ---- The executable ---- */

typedef struct {
    linnet_executable interface; /* first, so that the two convert */
    graph *g;
    program *program;
} dense_executable;

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    return program_run(((dense_executable *)self)->program, execution);
}

static void trim(linnet_executable *self) {
    program_trim(((dense_executable *)self)->program);
}

static void destroy_executable(linnet_executable *self) {
    dense_executable *e = (dense_executable *)self;
    program_destroy(e->program);
    graph_destroy(e->g);
    free(e);
}

static linnet_status *build(dense_executable *e, const linnet_graph *source,
                            const linnet_compile_options *options) {
    TRY(kit_open_graph(source, &e->g));
    TRY(fuse_epilogues(e->g));
    TRY(program_create(e->g, choose_kernel, NULL, (team){.size = 1}, options, &e->program));
    kit_show_program(&e->interface, e->program);
    return NULL;
}

/* ---- The provider ---- */

static linnet_status *compile(linnet_provider *self, size_t index, const linnet_graph *source,
                              const linnet_compile_options *options, linnet_executable **out) {
    (void)self, (void)index;
    if (options->option_count)
        return INVALID("there is no option dense.%s", options->options[0].key);
    dense_executable *e = calloc(1, sizeof *e);
    NEED(e);
    e->interface = (linnet_executable){sizeof e->interface, destroy_executable, execute, trim};
    kit_scope outer = kit_enter(source);
    linnet_status *status = build(e, source, options);
    kit_leave(outer);
    if (status)
        destroy_executable(&e->interface);
    else
        *out = &e->interface;
    return status;
}

static const char *objection_to(const linnet_node *n) {
    bool multiplies = strcmp(n->op_type, "MatMul") == 0;
    if (*n->domain ||
        !(multiplies || strcmp(n->op_type, "Add") == 0 || strcmp(n->op_type, "Relu") == 0))
        return "the operator is not supported";
    if (n->inputs[0]->type != LINNET_FLOAT32)
        return "it is not float32";
    return multiplies && n->inputs[1]->rank != 2 ? "its weights are not a matrix" : NULL;
}

static linnet_status *claim(linnet_provider *self, size_t index, const linnet_graph *g,
                            linnet_claim_sink *answer, void *context) {
    (void)self, (void)index;
    for (size_t i = 0; i < g->node_count; i++)
        answer(context, i, objection_to(g->nodes[i]));
    return NULL;
}

static linnet_status *list_devices(linnet_provider *self, linnet_device_sink *add, void *context) {
    (void)self;
    return add(context, &(linnet_device){sizeof(linnet_device), .kind = LINNET_NPU,
                                         .vendor = "Example", .model = "Dense layers"});
}

static void destroy(linnet_provider *self) {
    free(self);
}

linnet_status *linnet_provider_create(const linnet_host *host, linnet_provider **provider) {
    TRY(kit_check_host(host));
    NEED(*provider = malloc(sizeof **provider));
    **provider = (linnet_provider){.size = sizeof **provider,
                                   .version = LINNET_PROVIDER_VERSION,
                                   .destroy = destroy,
                                   .name = "dense",
                                   .kinds = LINNET_NPU,
                                   .list_devices = list_devices,
                                   .claim = claim,
                                   .compile = compile};
    return NULL;
}

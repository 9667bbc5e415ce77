/* Claims, compiles and runs Add, Mul, Relu and MatMul in float32. */
#include "example.h"

#include <string.h>

typedef enum { ADD, MUL, RELU, MATMUL, OTHER } operation;

typedef struct {
    operation what;
    size_t a, b, y; /* values */
} instruction;

typedef struct {
    size_t rank, count;
    int64_t dims[LINNET_MAX_RANK];
    float *data;         /* a host address */
    linnet_block *block; /* if this table owns the elements */
    size_t output;       /* one more than its place among the outputs, or 0 */
} value;

typedef struct {
    linnet_executable interface; /* first, so that the two convert */
    example *provider;
    example_device *device;
    linnet_allocator *allocator;
    size_t instruction_count, value_count, input_count;
    instruction *instructions;
    size_t *inputs;
    value *values; /* with the constants filled in */
} program;

static operation operation_of(const linnet_node *n) {
    static const char *const names[] = {"Add", "Mul", "Relu", "MatMul"};
    operation what = ADD;
    while (what < OTHER && (*n->domain || strcmp(n->op_type, names[what]) != 0))
        what++;
    return what;
}

/* Whether `part` is the last axes of `whole`, so that it simply repeats along the others. */
static bool is_tail_of(const linnet_value *part, const linnet_value *whole) {
    return part->rank <= whole->rank && memcmp(part->dims, whole->dims + whole->rank - part->rank,
                                               (size_t)part->rank * sizeof(int64_t)) == 0;
}

static const char *reason_to_decline(const linnet_node *n) {
    operation what = operation_of(n);
    if (what == OTHER)
        return "it has only Add, Mul, Relu and MatMul";
    const linnet_value *a = n->inputs[0], *b = n->inputs[what != RELU];
    if (a->type != LINNET_FLOAT32)
        return "it computes only in float32";
    if (a->rank < 0 || b->rank < 0)
        return "it needs to know the ranks";
    if (what == MATMUL)
        return a->rank && b->rank == 2 ? NULL : "it multiplies only by one matrix";
    return is_tail_of(a, b) || is_tail_of(b, a) ? NULL : "it broadcasts only over leading axes";
}

linnet_status *example_claim(linnet_provider *self, size_t device, const linnet_graph *graph,
                             linnet_claim_sink *answer, void *context) {
    const example *e = (example *)self;
    for (size_t i = 0; i < graph->node_count; i++)
        answer(context, i, reason_to_decline(graph->nodes[i]));
    return has_fault(e, "claim")
               ? e->host->fail(LINNET_DEVICE_ERROR, "device %zu does not answer", device)
               : NULL;
}

static float *reach(const program *p, void *address) {
    return p->device->has_memory ? flip_address(address) : address;
}

static void set_shape(value *v, size_t rank, const int64_t *dims) {
    v->rank = rank;
    v->count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        v->count *= (size_t)(v->dims[axis] = dims[axis]);
}

static linnet_status *make_room(const program *p, const linnet_execution *execution, value *v) {
    linnet_view view = {LINNET_FLOAT32, v->rank, v->dims, NULL};
    linnet_status *status =
        execution && v->output ? execution->output(execution, v->output - 1, &view)
                               : p->provider->host->allocate(p->allocator, v->count * sizeof(float),
                                                             &v->block, &view.data);
    v->data = reach(p, view.data);
    return status;
}

static void compute(operation what, const value *a, const value *b, const value *y) {
    for (size_t i = 0; what != MATMUL && i < y->count; i++) {
        float left = a->data[i % a->count], right = b->data[i % b->count];
        if (what == RELU)
            y->data[i] = left < 0 ? 0 : left;
        else
            y->data[i] = what == ADD ? left + right : left * right;
    }
    for (size_t i = 0; what == MATMUL && i < y->count; i++) {
        size_t depth = (size_t)b->dims[0], width = (size_t)b->dims[1];
        y->data[i] = 0;
        for (size_t k = 0; k < depth; k++)
            y->data[i] += a->data[i / width * depth + k] * b->data[k * width + i % width];
    }
}

static linnet_status *perform(const program *p, const linnet_execution *execution,
                              const instruction *step, value *values) {
    const value *a = &values[step->a], *b = &values[step->b];
    value *y = &values[step->y], shape = step->what == MATMUL || a->rank >= b->rank ? *a : *b;
    if (step->what == MATMUL) {
        /* Free sizes are first known here, so this is where they are checked. */
        if (a->dims[a->rank - 1] != b->dims[0])
            return p->provider->host->fail(LINNET_INVALID_ARGUMENT,
                                           "the shapes cannot be multiplied");
        shape.dims[shape.rank - 1] = b->dims[1];
    }
    set_shape(y, shape.rank, shape.dims);
    linnet_status *status = make_room(p, execution, y);
    if (!status)
        compute(step->what, a, b, y);
    if (!status && y->count && has_fault(p->provider, "results"))
        y->data[0] += 1000;
    return status;
}

static linnet_status *execute(linnet_executable *self, const linnet_execution *execution) {
    const program *p = (program *)self;
    example *e = p->provider;
    if (has_fault(e, "execute"))
        return e->host->fail(LINNET_DEVICE_ERROR, "the device was lost");
    if (has_fault(e, "slow"))
        sleep_milliseconds(100);
    value *values = heap_allocate(&e->heap, p->value_count * sizeof *values);
    if (!values)
        return e->host->fail(LINNET_OUT_OF_MEMORY, "out of memory");
    memcpy(values, p->values, p->value_count * sizeof *values);
    for (size_t i = 0; i < p->input_count; i++) {
        linnet_view view;
        execution->input(execution, i, &view);
        set_shape(&values[p->inputs[i]], view.rank, view.dims);
        values[p->inputs[i]].data = reach(p, view.data);
    }
    finish_copies(p->device, UINT64_MAX);
    linnet_status *status = NULL;
    for (size_t i = 0; !status && i < p->instruction_count; i++)
        status = perform(p, execution, &p->instructions[i], values);
    for (size_t i = 0; i < p->instruction_count; i++)
        e->host->release(values[p->instructions[i].y].block);
    heap_free(&e->heap, values);
    return status;
}

static void destroy(linnet_executable *self) {
    program *p = (program *)self;
    for (size_t i = 0; i < p->value_count; i++)
        p->provider->host->release(p->values[i].block);
    heap_free(&p->provider->heap, p);
}

/* The graph is gone after compiling, so constants are copied. */
static linnet_status *take_constant(program *p, const linnet_value *from) {
    value *v = &p->values[from->index];
    if (!from->data || v->block)
        return NULL;
    set_shape(v, (size_t)from->rank, from->dims);
    linnet_status *status = make_room(p, NULL, v);
    if (!status)
        memcpy(v->data, from->data, v->count * sizeof(float));
    return status;
}

static linnet_status *translate(program *p, const linnet_graph *graph) {
    linnet_status *status = NULL;
    for (size_t i = 0; i < graph->input_count; i++)
        p->inputs[i] = graph->inputs[i]->index;
    for (size_t i = 0; i < graph->output_count; i++)
        p->values[graph->outputs[i]->index].output = i + 1;
    for (size_t i = 0; !status && i < graph->node_count; i++) {
        const linnet_node *n = graph->nodes[i];
        operation what = operation_of(n);
        p->instructions[i] = (instruction){what, n->inputs[0]->index,
                                           n->inputs[what != RELU]->index, n->outputs[0]->index};
        for (size_t j = 0; !status && j < n->input_count; j++)
            status = take_constant(p, n->inputs[j]);
    }
    return status;
}

linnet_status *example_compile(linnet_provider *self, size_t device, const linnet_graph *graph,
                               const linnet_compile_options *options, linnet_executable **out) {
    example *e = (example *)self;
    size_t values = graph->value_count, nodes = graph->node_count;
    program *p =
        heap_allocate(&e->heap, sizeof *p + values * sizeof(value) + nodes * sizeof(instruction) +
                                    graph->input_count * sizeof(size_t));
    if (!p)
        return e->host->fail(LINNET_OUT_OF_MEMORY, "out of memory");
    example_device *d = &e->devices[device];
    *p = (program){{sizeof p->interface, destroy, execute},
                   e,
                   d,
                   options->allocators[d->has_memory ? LINNET_DEVICE_MEMORY : LINNET_HOST_MEMORY],
                   nodes,
                   values,
                   graph->input_count};
    p->values = (value *)(p + 1);
    p->instructions = (instruction *)(p->values + values);
    p->inputs = (size_t *)(p->instructions + nodes);
    linnet_status *status = translate(p, graph);
    if (!status && has_fault(e, "compile") && device == 0)
        status = e->host->fail(LINNET_DEVICE_ERROR, "the compiler ran out of registers");
    if (status)
        destroy(&p->interface);
    else
        *out = &p->interface;
    return status;
}

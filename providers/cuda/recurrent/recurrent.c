/* RNN, GRU and LSTM: one product for the whole input, and then a kernel for each step in time.
 * Those are nodes of a graph, and take the forms that cuDNN lacks, such as ONNX's default GRU. */
#include "ops/recurrent/recurrent.h"

#include "base/text.h"
#include "claim.h"
#include "lower.h"
#include "passes/build.h"
#include "steps.h"

#include <math.h>

/* ---- Lowering. A Recurrence has the layer's slots, with the product as its input. ---- */

static linnet_status *infer_recurrence(op_call *c) {
    return infer_recurrent_states(c, c->in[RECURRENT_FEEDBACK]->dims[2]);
}

static const op recurrence_op = {.name = "Recurrence", .infer = infer_recurrence};

static linnet_status *split_layer(graph *g, recipe_book *book, node *n) {
    const value *weights = n->inputs[RECURRENT_WEIGHTS];
    const dim *sizes = weights->t.dims;
    const linear_params linear = {.transposed = true};
    recipe *flat;
    value *product;
    TRY(derive_constant(g, book, weights,
                        &(tensor){weights->t.type, 2, .dims = {sizes[0] * sizes[1], sizes[2]}},
                        &flat));
    TRY(add_with_params(g, n, &fused_matmul_op,
                        (value *[]){n->inputs[RECURRENT_INPUT], flat->result}, 2, &linear,
                        &product));
    product->producer->summary = "MatMul";
    replace_input(g, n, RECURRENT_INPUT, product);
    replace_input(g, n, RECURRENT_WEIGHTS, NULL);
    n->summary = n->op_type;
    n->op = &recurrence_op;
    n->op_type = recurrence_op.name;
    return NULL;
}

linnet_status *split_recurrent_layers(graph *g, recipe_book *book) {
    FOR_EACH_NODE (n, g)
        if (node_is(n, "RNN") || node_is(n, "GRU") || node_is(n, "LSTM"))
            TRY(split_layer(g, book, n));
    return NULL;
}

/* ---- Running ---- */

enum { STATES = 5 }; /* the hidden one twice, the cell, and a GRU's two gates */

static size_t state_floats(const recurrent_sizes *s) {
    return size_product(s->directions * s->batch, s->hidden);
}

static linnet_status *prepare_recurrence(call *c) {
    recurrent_sizes s = recurrent_sizes_of(&c->op);
    if (state_floats(&s) > INT32_MAX / WARP)
        return UNSUPPORTED("its state has too many elements");
    c->scratch = STATES * state_floats(&s) * sizeof(float);
    c->flops =
        2.0 * (double)(s.steps * s.batch) * (double)tensor_count(c->op.in[RECURRENT_FEEDBACK]);
    return NULL;
}

static chain_link link_for_gate(const gate_function *f) {
    switch (f->kind) {
    case GATE_RELU:
        return (chain_link){DO_CLAMP, .beta = INFINITY};
    case GATE_HARD_SIGMOID:
        return (chain_link){DO_HARD_SIGMOID, .alpha = f->alpha, .beta = f->beta};
    default:
        return (chain_link){f->kind == GATE_SIGMOID ? DO_SIGMOID : DO_TANH};
    }
}

static recurrent_args describe_recurrence(const call *c, const recurrent_sizes *s) {
    const recurrent_params *p = c->op.params;
    bool is_lstm = p->cell == CELL_LSTM;
    float *states = (float *)scratch_at(c);
    recurrent_args a = {.y = output_at(c, RECURRENT_SEQUENCE),
                        .last_hidden = output_at(c, RECURRENT_LAST_HIDDEN),
                        .last_cell = is_lstm ? output_at(c, RECURRENT_LAST_CELL) : NULL,
                        .from_input = input_at(c, RECURRENT_INPUT),
                        .feedback = input_at(c, RECURRENT_FEEDBACK),
                        .bias = input_at(c, RECURRENT_BIAS),
                        .first_hidden = input_at(c, RECURRENT_HIDDEN),
                        .first_cell = is_lstm ? input_at(c, RECURRENT_CELL) : NULL,
                        .peepholes = is_lstm ? input_at(c, RECURRENT_PEEPHOLES) : NULL,
                        .lengths = input_at(c, RECURRENT_LENGTHS),
                        .hidden = states,
                        .next_hidden = states + state_floats(s),
                        .cell = states + 2 * state_floats(s),
                        .reset = states + 3 * state_floats(s),
                        .update = states + 4 * state_floats(s),
                        .type = (int)c->op.out[0]->type,
                        .is_reversed = p->direction == RUNS_IN_REVERSE,
                        .batch_first = s->batch_first,
                        .input_forget = p->input_forget != 0,
                        .gates = p->cell,
                        .steps = (uint32_t)s->steps,
                        .batch = (uint32_t)s->batch,
                        .directions = (uint32_t)s->directions,
                        .units = divisor_of(s->hidden),
                        .item_groups = divisor_of(divide_up(s->batch, RECURRENT_ITEMS)),
                        .clip = p->clip,
                        .site = site_of(c)};
    for (size_t i = 0; i < COUNT_OF(a.functions) * COUNT_OF(*a.functions); i++)
        a.functions[i / 3][i % 3] = link_for_gate(&p->functions[i / 3][i % 3]);
    return a;
}

static linnet_status *launch_phase(const call *c, recurrent_args *a, recurrent_phase phase) {
    a->phase = (int)phase;
    return launch_each(c, KERNEL_recur,
                       (size_t)a->directions * a->item_groups.size * a->units.size * WARP, a);
}

static linnet_status *launch_recurrence(const call *c) {
    const recurrent_params *p = c->op.params;
    recurrent_sizes s = recurrent_sizes_of(&c->op);
    recurrent_args a = describe_recurrence(c, &s);
    bool resets_first = p->cell == CELL_GRU && !p->linear_before_reset;
    TRY(launch_phase(c, &a, FIRST_STATES));
    for (; a.step < a.steps; a.step++) {
        float *spent = a.hidden;
        a.hidden = a.next_hidden;
        a.next_hidden = spent;
        TRY(resets_first ? launch_phase(c, &a, RESET_ONLY) : NULL);
        TRY(launch_phase(c, &a, resets_first ? AFTER_RESET : WHOLE_STEP));
    }
    return NULL;
}

static bool checks_lengths(const node *n) {
    return n->inputs[RECURRENT_LENGTHS];
}

const method recurrence_method = {launch_recurrence, prepare_recurrence,
                                  .checks_data = checks_lengths};

/* ---- Claiming ---- */

static bool is_usual_gate(const char *name) {
    static const char *const usual[] = {"Sigmoid", "Tanh", "Relu", "HardSigmoid"};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (text_same_ignoring_case(name, usual[i]))
            return true;
    return false;
}

static bool has_usual_gates(const linnet_attribute *names) {
    for (size_t at = 0; at < names->count;) {
        const char *name = (const char *)names->items + at + sizeof(size_t);
        if (!is_usual_gate(name))
            return false;
        at += sizeof(size_t) + round_up(strlen(name) + 1, sizeof(size_t));
    }
    return true;
}

const char *recurrent_objection(const linnet_node *n) {
    if (!n->inputs[RECURRENT_WEIGHTS]->data || !n->inputs[RECURRENT_FEEDBACK]->data)
        return "its weights are not constants";
    for (size_t i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i]->name, "activations") == 0 &&
            !has_usual_gates(n->attributes[i]))
            return "its activations are not Sigmoid, Tanh, Relu or HardSigmoid";
    return NULL;
}

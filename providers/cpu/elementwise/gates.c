/* float32 GatedAdd, GatedRMSNorm and ScaledSiLU. */
#include "cpu/microkernels/elementwise/gates.h"

#include "cpu/microkernels/norm/norm.h"
#include "cpu/registry.h"
#include "ops/norm/gated_norms.h"
#include "ops/params.h"

/* Each of several passes takes this many floats, while they are in the nearest cache. */
enum { PIECE = 1024 };

static const activation swish = {ACTIVATION_SWISH, 1}, logistic = {ACTIVATION_SIGMOID};

static linnet_status *plan_gate(const op_call *c, step_needs *needs) {
    needs->overwrite = 1;
    needs->flops = 2.0 * (double)tensor_count(c->out[0]);
    return NULL;
}

static linnet_status *run_rows(const op_call *c, size_t rows, range_function *function) {
    run_in_parts(c, rows, task_count(c->team, rows, tensor_count(c->out[0]), ELEMENTS_PER_TASK),
                 function);
    return NULL;
}

static void gated_add_part(const op_call *c, range rows, size_t thread) {
    size_t width = (size_t)c->out[0]->dims[c->out[0]->rank - 1];
    for (size_t row = rows.begin, at = row * width; row < rows.end; row++, at += width)
        gates_config_for(isa_of(c))->add_gated((float *)c->out[0]->data + at,
                                               floats_of(c->in[0]) + at, floats_of(c->in[1]) + at,
                                               floats_of(c->in[2])[row], width);
    (void)thread;
}

static linnet_status *run_gated_add(const op_call *c) {
    return run_rows(c, tensor_count(c->in[2]), gated_add_part);
}

static void apply_gates(const op_call *c, range elements) {
    const maths_config *maths = maths_config_for(isa_of(c));
    bool is_sigmoid = ((const gated_norm_params *)c->params)->activation == GATE_SIGMOID;
    float gates[PIECE], *y = c->out[0]->data;
    for (size_t at = elements.begin; at < elements.end; at += PIECE) {
        size_t count = min_size(PIECE, elements.end - at);
        (is_sigmoid ? maths->sigmoid : maths->swish)(
            is_sigmoid ? &logistic : &swish, gates, floats_of(c->in[GATED_GATE]) + at, 1, count, 0);
        apply_binary(isa_of(c), BINARY_MULTIPLY, y + at, y + at, 1, gates, 1, count);
    }
}

static void gated_norm_part(const op_call *c, range rows, size_t thread) {
    size_t width = tensor_count(c->in[GATED_SCALE]), most = max_size(PIECE / width, 1);
    row_norm norm = {floats_of(c->in[GATED_SCALE]),
                     .epsilon = ((const gated_norm_params *)c->params)->epsilon};
    for (size_t row = rows.begin; row < rows.end; row += most) {
        size_t count = min_size(most, rows.end - row), at = row * width;
        norm_config_for(isa_of(c))->normalize(&norm, (float *)c->out[0]->data + at,
                                              floats_of(c->in[GATED_INPUT]) + at, count, width);
        apply_gates(c, (range){at, at + count * width});
    }
    (void)thread;
}

static linnet_status *run_gated_norm(const op_call *c) {
    return run_rows(c, tensor_count(c->out[0]) / tensor_count(c->in[GATED_SCALE]), gated_norm_part);
}

static void scaled_silu_part(const op_call *c, range elements, size_t thread) {
    float scale = c->in[1] ? (float)real_at(c->in[1], 0) : ((const unary_params *)c->params)->alpha;
    for (size_t at = elements.begin; at < elements.end; at += PIECE) {
        size_t count = min_size(PIECE, elements.end - at);
        float *y = (float *)c->out[0]->data + at;
        apply_binary(isa_of(c), BINARY_MULTIPLY, y, floats_of(c->in[0]) + at, 1, &scale, 0, count);
        maths_config_for(isa_of(c))->swish(&swish, y, y, 1, count, 0);
    }
    (void)thread;
}

static linnet_status *run_scaled_silu(const op_call *c) {
    return run_rows(c, tensor_count(c->out[0]), scaled_silu_part);
}

const kernel_candidate gated_add_candidate = {
    "gated_add", "float32", accepts_float32,
    .kernel = &(const kernel){"vector", 0, plan_gate, run_gated_add}};

const kernel_candidate gated_norm_candidate = {
    "gated_norm", "float32", accepts_float32,
    .kernel = &(const kernel){"vector", 0, plan_gate, run_gated_norm}};

const kernel_candidate scaled_silu_candidate = {
    "scaled_silu", "float32", accepts_float32,
    .kernel = &(const kernel){"vector", 0, plan_gate, run_scaled_silu}};

/* The gates of one step of a recurrent layer, in one pass. */
#include "cpu/microkernels/maths.h"
#include "cpu/microkernels/recurrent/recurrent.h"

static vec apply_rare(const gate_function *f, vec x) {
    switch (f->kind) {
    case GATE_SIGMOID:
        return vec_sigmoid(x);
    case GATE_TANH:
        return vec_tanh(x);
    case GATE_RELU:
        return vec_max(vec_of(0), x);
    case GATE_HARD_SIGMOID:
        return vec_clamp(x * f->alpha + f->beta, 0, 1);
    default:
        for (size_t lane = 0; lane < LANES; lane++)
            x[lane] = (float)gate_apply(f, x[lane]);
        return x;
    }
}

/* f, g or h. A `usual` cell has the default functions, no clip and no peepholes. */
INLINE vec apply(const cell_step *s, bool usual, size_t function, vec x) {
    if (usual)
        return function == 0 ? vec_sigmoid(x) : vec_tanh(x);
    return apply_rare(&s->functions[function],
                      function == 2 ? x : vec_clamp(x, -s->params->clip, s->params->clip));
}

INLINE vec gate_sum(const cell_step *s, size_t gate, size_t at, size_t lanes) {
    at += gate * s->units;
    return vec_load_some(s->from_input + at, lanes) + vec_load_some(s->from_state + at, lanes);
}

INLINE vec lstm_gate(const cell_step *s, bool usual, size_t gate, size_t at, size_t lanes,
                     vec cell) {
    vec sum = gate_sum(s, gate, at, lanes);
    if (!usual && s->peepholes)
        sum = vec_fma(vec_load_some(s->peepholes + gate * s->units + at, lanes), cell, sum);
    return apply(s, usual, 0, sum);
}

/* In two loops, each short enough for the processor to overlap its turns. */
INLINE void advance_lstm(const cell_step *s, bool usual) {
    for (size_t at = 0; at < s->units; at += LANES) {
        size_t lanes = s->units - at;
        vec cell = vec_load_some(s->cell + at, lanes),
            input = lstm_gate(s, usual, 0, at, lanes, cell),
            forget = !usual && s->params->input_forget ? 1.0f - input
                                                       : lstm_gate(s, usual, 2, at, lanes, cell);
        vec fresh = input * apply(s, usual, 1, gate_sum(s, 3, at, lanes));
        vec_store_some(s->cell + at, vec_fma(forget, cell, fresh), lanes);
    }
    for (size_t at = 0; at < s->units; at += LANES) {
        size_t lanes = s->units - at;
        vec cell = vec_load_some(s->cell + at, lanes);
        vec_store_some(s->hidden + at,
                       lstm_gate(s, usual, 1, at, lanes, cell) * apply(s, usual, 2, cell), lanes);
    }
}

INLINE void advance_gru(const cell_step *s, bool usual) {
    for (size_t at = 0; at < s->units; at += LANES) {
        size_t lanes = s->units - at, third = 2 * s->units + at;
        vec update = apply(s, usual, 0, gate_sum(s, 0, at, lanes)),
            kept = vec_load_some(s->from_state + third, lanes);
        if (s->params->linear_before_reset)
            kept *= apply(s, usual, 0, gate_sum(s, 1, at, lanes));
        vec fresh = apply(s, usual, 1, vec_load_some(s->from_input + third, lanes) + kept);
        vec_store_some(
            s->hidden + at,
            vec_fma(update, vec_load_some(s->hidden + at, lanes), (1.0f - update) * fresh), lanes);
    }
}

static bool is_usual(const cell_step *s) {
    const gate_function *f = s->functions;
    return f[0].kind == GATE_SIGMOID && f[1].kind == GATE_TANH &&
           (s->params->cell == CELL_GRU || f[2].kind == GATE_TANH) && isinf(s->params->clip) &&
           !s->peepholes && !s->params->input_forget;
}

static void advance_kernel(const cell_step *step) {
    /* A copy cannot be overwritten by the stores, so its fields stay in registers. */
    const cell_step s = *step;
    if (s.params->cell == CELL_RNN) {
        for (size_t at = 0; at < s.units; at += LANES)
            vec_store_some(s.hidden + at, apply(&s, false, 0, gate_sum(&s, 0, at, s.units - at)),
                           s.units - at);
    } else if (is_usual(&s)) {
        s.params->cell == CELL_GRU ? advance_gru(&s, true) : advance_lstm(&s, true);
    } else {
        s.params->cell == CELL_GRU ? advance_gru(&s, false) : advance_lstm(&s, false);
    }
}

static void reset_kernel(const cell_step *step) {
    for (size_t at = 0; at < step->units; at += LANES) {
        size_t lanes = step->units - at;
        vec gate = apply(step, false, 0, gate_sum(step, 1, at, lanes));
        vec_store_some(step->cell + at, gate * vec_load_some(step->hidden + at, lanes), lanes);
    }
}

const cell_config ISA_SYMBOL(cell_config) = {advance_kernel, reset_kernel};

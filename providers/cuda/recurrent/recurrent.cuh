/* One step in time of an RNN, a GRU or an LSTM. ops/recurrent/recurrent.h names the layouts. */
#pragma once

#include "elementwise/elementwise.cuh"

enum { MOST_GATES = 4, GRU_GATES = 3 };

struct unit_place {
    uint32_t unit, direction, item, length;
};

DEVICE uint32_t state_at(const recurrent_args &a, uint32_t direction, uint32_t item) {
    return (direction * a.batch + item) * a.units.size;
}

/* In a first or a last state. */
DEVICE uint32_t port_at(const recurrent_args &a, const unit_place &p) {
    return a.batch_first ? (p.item * a.directions + p.direction) * a.units.size + p.unit
                         : state_at(a, p.direction, p.item) + p.unit;
}

DEVICE float optional_at(const void *data, int type, uint32_t at) {
    return data ? real_at(data, type, at) : 0;
}

/* The products of the state and this unit's weights, for each gate of `first` to `end`. Lane i gets
 * those of the warp's item i. */
template <typename T>
DEVICE void multiply_state(float (&own)[MOST_GATES], const recurrent_args &a, const unit_place &p,
                           const float *state, uint32_t first, uint32_t end) {
    uint32_t n = a.units.size, first_item = p.item - threadIdx.x % WARP;
    float sums[RECURRENT_ITEMS][MOST_GATES] = {};
    _Pragma("unroll 4") for (uint32_t k = threadIdx.x % WARP; k < n; k += WARP) {
        float h[RECURRENT_ITEMS];
        FOR_UNROLLED (i, RECURRENT_ITEMS)
            h[i] = state[state_at(a, p.direction, smaller(first_item + i, a.batch - 1)) + k];
        FOR_UNROLLED (gate, MOST_GATES) {
            uint32_t row =
                (p.direction * a.gates + smaller(larger<uint32_t>(gate, first), end - 1)) * n;
            float weight = widen(((const T *)a.feedback)[(row + p.unit) * n + k]);
            FOR_UNROLLED (i, RECURRENT_ITEMS)
                sums[i][gate] += weight * h[i];
        }
    }
    FOR_UNROLLED (i, RECURRENT_ITEMS * MOST_GATES) {
        float sum = across_warp<false>(sums[i / MOST_GATES][i % MOST_GATES]);
        if (threadIdx.x % WARP == (uint32_t)i / MOST_GATES)
            own[i % MOST_GATES] = sum;
    }
}

DEVICE float gate_of(const recurrent_args &a, const unit_place &p, int function, float x) {
    return activate_by_call(a.functions[p.direction][function], clamp(x, -a.clip, a.clip));
}

DEVICE float step_lstm(const recurrent_args &a, const unit_place &p, const float (&x)[MOST_GATES]) {
    float &cell = a.cell[state_at(a, p.direction, p.item) + p.unit];
    auto peep = [&](uint32_t gate) {
        uint32_t at = (3 * p.direction + gate) * a.units.size + p.unit;
        return a.peepholes ? cell * real_at(a.peepholes, a.type, at) : 0;
    };
    float input = gate_of(a, p, 0, x[0] + peep(0)),
          forget = a.input_forget ? 1 - input : gate_of(a, p, 0, x[2] + peep(2));
    cell = forget * cell + input * gate_of(a, p, 1, x[3]);
    return gate_of(a, p, 0, x[1] + peep(1)) * activate_by_call(a.functions[p.direction][2], cell);
}

/* `x` and `h` are the gates from the input and from the state. */
DEVICE float next_hidden(const recurrent_args &a, const unit_place &p, float (&x)[MOST_GATES],
                         const float (&h)[MOST_GATES], float before) {
    uint32_t at = state_at(a, p.direction, p.item) + p.unit;
    if (a.gates != GRU_GATES) {
        FOR_UNROLLED (gate, MOST_GATES)
            x[gate] += h[gate];
        return a.gates == 1 ? gate_of(a, p, 0, x[0]) : step_lstm(a, p, x);
    }
    float sum = a.phase == AFTER_RESET ? a.update[at] : x[0] + h[0], update = gate_of(a, p, 0, sum),
          reset = a.phase == AFTER_RESET ? 1 : gate_of(a, p, 0, x[1] + h[1]);
    if (a.phase == RESET_ONLY)
        a.update[at] = sum, a.reset[at] = reset * before;
    /* Subtracting would lose the digits of a gate that is nearly 1. */
    float rest =
        a.functions[p.direction][0].operation == DO_SIGMOID ? gate_of(a, p, 0, -sum) : 1 - update;
    return rest * gate_of(a, p, 1, x[2] + reset * h[2]) + update * before;
}

DEVICE void finish_step(const recurrent_args &a, const unit_place &p, float (&h)[MOST_GATES]) {
    uint32_t n = a.units.size, at = state_at(a, p.direction, p.item) + p.unit;
    bool goes_on = a.step < p.length;
    uint32_t time = goes_on && (p.direction || a.is_reversed) ? p.length - 1 - a.step : a.step,
             row = a.batch_first ? p.item * a.steps + time : time * a.batch + p.item;
    float x[MOST_GATES] = {}, hidden = a.hidden[at];
    FOR_UNROLLED (gate, MOST_GATES) {
        if ((uint32_t)gate >= a.gates)
            break;
        uint32_t biased = (2 * p.direction * a.gates + gate) * n + p.unit;
        x[gate] = real_at(a.from_input, a.type,
                          ((row * a.directions + p.direction) * a.gates + gate) * n + p.unit) +
                  optional_at(a.bias, a.type, biased);
        h[gate] += optional_at(a.bias, a.type, biased + a.gates * n);
    }
    hidden = goes_on ? next_hidden(a, p, x, h, hidden) : hidden;
    if (a.phase == RESET_ONLY)
        return;
    a.next_hidden[at] = hidden;
    row = a.batch_first ? row * a.directions + p.direction
                        : (time * a.directions + p.direction) * a.batch + p.item;
    set_real(a.y, a.type, row * n + p.unit, goes_on ? hidden : 0);
}

/* An item of no steps ends with a state of zeros, as in ONNX Runtime. */
DEVICE void load_states(const recurrent_args &a, const unit_place &p) {
    uint32_t at = state_at(a, p.direction, p.item) + p.unit;
    a.next_hidden[at] = p.length ? optional_at(a.first_hidden, a.type, port_at(a, p)) : 0;
    a.cell[at] = p.length ? optional_at(a.first_cell, a.type, port_at(a, p)) : 0;
    a.reset[at] = 0;
}

DEVICE void store_states(const recurrent_args &a, const unit_place &p) {
    uint32_t at = state_at(a, p.direction, p.item) + p.unit;
    if (a.last_hidden)
        set_real(a.last_hidden, a.type, port_at(a, p), a.next_hidden[at]);
    if (a.last_cell)
        set_real(a.last_cell, a.type, port_at(a, p), a.cell[at]);
}

KERNEL(recur, recurrent_args) {
    unit_place p = {0, blockIdx.x * (BLOCK_THREADS / WARP) + threadIdx.x / WARP};
    p.unit = peel(p.direction, a.units);
    p.item = peel(p.direction, a.item_groups) * RECURRENT_ITEMS + threadIdx.x % WARP;
    if (p.direction >= a.directions)
        return;
    float h[MOST_GATES] = {};
    if (a.phase != FIRST_STATES)
        with_real_type(a.type, [&](auto zero) {
            multiply_state<decltype(zero)>(h, a, p, a.phase == AFTER_RESET ? a.reset : a.hidden,
                                           a.phase == AFTER_RESET ? 2 : 0,
                                           a.phase == RESET_ONLY ? 2 : a.gates);
        });
    if (threadIdx.x % WARP >= RECURRENT_ITEMS || p.item >= a.batch)
        return;
    p.length = a.lengths ? (uint32_t)a.lengths[p.item] : a.steps;
    if (p.length > a.steps) {
        report(a.site, a.lengths[p.item], a.steps + 1);
        p.length = 0;
    }
    if (a.phase == FIRST_STATES)
        load_states(a, p);
    else
        finish_step(a, p, h);
    if (a.phase == FIRST_STATES ? !a.steps : a.phase != RESET_ONLY && a.step + 1 == a.steps)
        store_states(a, p);
}

/* Chains of element-wise operations, and the epilogues of products. */
#pragma once

#include "kernels/common.cuh"

DEVICE float clamp(float x, float low, float high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

DEVICE float sigmoid(float x) {
    return __fdividef(1, 1 + expf(-x));
}

DEVICE float gelu(float x) {
    return 0.5f * x * (1 + erff(x * 0.70710678f));
}

DEVICE float activate(const chain_link &f, float x) {
    switch (f.operation) {
    case DO_CLAMP:
        return clamp(x, f.alpha, f.beta);
    case DO_LEAKY_RELU:
        return x < 0 ? f.alpha * x : x;
    case DO_HARD_SIGMOID:
        return clamp(f.alpha * x + f.beta, 0, 1);
    case DO_HARD_SWISH:
        return x * clamp(x * (1.0f / 6) + 0.5f, 0, 1);
    case DO_SIGMOID:
        return sigmoid(x);
    case DO_SWISH:
        return x * sigmoid(f.alpha * x);
    case DO_TANH:
        return tanhf(x);
    case DO_GELU:
        return gelu(x);
    case DO_GELU_TANH:
        return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x));
    case DO_ERF:
        return erff(x);
    case DO_EXP:
        return expf(x);
    case DO_SQRT:
        return sqrtf(x);
    case DO_RECIPROCAL:
        return 1 / x;
    case DO_ABS:
        return fabsf(x);
    case DO_NEGATE:
        return -x;
    default:
        return x;
    }
}

RARELY_CALLED float activate_by_call(chain_link f, float x) {
    return activate(f, x);
}

/* Only the usual ones are written out for each element, to keep the kernels small. */
template <int N> DEVICE void activate_each(const chain_link &f, float (&x)[N]) {
    if (f.operation == DO_COPY)
        return;
    if (f.operation == DO_CLAMP)
        FOR_UNROLLED (i, N)
            x[i] = clamp(x[i], f.alpha, f.beta);
    else if (f.operation == DO_GELU)
        FOR_UNROLLED (i, N)
            x[i] = gelu(x[i]);
    else if (f.operation == DO_SWISH)
        FOR_UNROLLED (i, N)
            x[i] *= sigmoid(f.alpha * x[i]);
    else
        FOR_UNROLLED (i, N)
            x[i] = activate_by_call(f, x[i]);
}

DEVICE float softplus(float x) {
    return x > 20 ? x : log1pf(expf(x));
}

RARELY_CALLED float apply_rare(int operation, float alpha, float beta, float x, float y) {
    switch (operation) {
    case DO_POWER:
        return y == 2 ? x * x : powf(x, y);
    case DO_LOG:
        return logf(x);
    case DO_SIN:
        return sinf(x);
    case DO_COS:
        return cosf(x);
    case DO_FLOOR:
        return floorf(x);
    case DO_CEIL:
        return ceilf(x);
    case DO_ROUND:
        return rintf(x);
    case DO_SIGN:
        return x != x ? x : (float)((x > 0) - (x < 0));
    case DO_ELU:
        return beta * (x < 0 ? alpha * expm1f(x) : x);
    case DO_SOFTPLUS:
        return softplus(x);
    case DO_MISH:
        return x * tanhf(softplus(x));
    default:
        return x != x;
    }
}

/* What means the same for reals and integers. */
template <typename T> DEVICE T apply_shared(int operation, T x, T y, T z) {
    switch (operation) {
    case DO_ADD:
        return plus(x, y);
    case DO_SUBTRACT:
        return plus(x, times(y, (T)-1));
    case DO_MULTIPLY:
        return times(x, y);
    case DO_MIN:
        return smaller(x, y);
    case DO_MAX:
        return larger(x, y);
    case DO_RAISE_TO:
        return x < y ? y : x;
    case DO_LOWER_TO:
        return x > y ? y : x;
    case DO_EQUAL:
        return x == y;
    case DO_LESS:
        return x < y;
    case DO_GREATER:
        return x > y;
    case DO_AT_MOST:
        return x <= y;
    case DO_AT_LEAST:
        return x >= y;
    case DO_NONZERO:
        return x != 0;
    case DO_NOT:
        return x == 0;
    case DO_WHERE:
        return x != 0 ? y : z;
    case DO_PRELU:
        return x < 0 ? times(x, y) : x;
    default:
        return x;
    }
}

DEVICE float apply_real(const chain_link &f, float x, float y, float z) {
    switch (f.operation) {
    case DO_DIVIDE:
        return x / y;
    case DO_SCALE:
        return x * f.alpha;
    case DO_TO_HALF:
        return widen(__float2half_rn(x));
    case DO_TO_BFLOAT:
        return widen(__float2bfloat16_rn(x));
    default:
        return f.operation >= DO_MODULO ? apply_rare(f.operation, f.alpha, f.beta, x, y)
                                        : apply_shared(f.operation, x, y, z);
    }
}

DEVICE int64_t divide_integers(int operation, int64_t x, int64_t y, const fault_site &site) {
    if (y == 0) {
        report(site, 0, -1);
        return 0;
    }
    int64_t whole = y == -1 ? times(x, y) : x / y, rest = plus(x, times(times(whole, y), -1));
    if (operation == DO_DIVIDE)
        return whole;
    return operation == DO_MODULO && rest && (rest < 0) != (y < 0) ? rest + y : rest;
}

DEVICE int64_t apply_integer(int operation, int64_t x, int64_t y, int64_t z,
                             const fault_site &site) {
    switch (operation) {
    case DO_DIVIDE:
    case DO_MODULO:
    case DO_REMAINDER:
        return divide_integers(operation, x, y, site);
    case DO_AND:
        return x & y;
    case DO_OR:
        return x | y;
    case DO_XOR:
        return x ^ y;
    case DO_ABS:
        return x < 0 ? times(x, -1) : x;
    case DO_NEGATE:
        return times(x, -1);
    case DO_SIGN:
        return (x > 0) - (x < 0);
    default:
        return apply_shared(operation, x, y, z);
    }
}

DEVICE int64_t truncate_real(float x) {
    if (fabsf(x) < 9.2233720e18f)
        return (int64_t)x;
    if (x != x)
        return 0;
    return x > 0 ? INT64_MAX : INT64_MIN;
}

DEVICE int32_t operand_offset(const chain_args &a, const chain_operand &x, uint32_t position) {
    return x.is_dense ? (int32_t)position : offset_in(a.shape, x.strides, position);
}

template <int N>
DEVICE void fetch(float (&x)[N], const chain_args &a, const chain_operand &from, uint32_t first) {
    int32_t at = operand_offset(a, from, first), step = from.strides[0];
    if (!is_real(from.type)) {
        FOR_UNROLLED (i, N)
            x[i] = (float)integer_at(from.data, from.type, at + i * step);
    } else if (step) {
        load(x, from.data, from.type, at);
    } else {
        float same = real_at(from.data, from.type, at);
        FOR_UNROLLED (i, N)
            x[i] = same;
    }
}

/* The usual links are told apart once for all elements. */
template <int N>
DEVICE void apply_to_each(const chain_link &f, float (&y)[N], const float (&x)[3][N]) {
    if (f.operation < DO_ADD) {
        FOR_UNROLLED (i, N)
            y[i] = x[0][i];
        activate_each(f, y);
    } else if (f.operation == DO_ADD || f.operation == DO_MULTIPLY) {
        FOR_UNROLLED (i, N)
            y[i] = f.operation == DO_ADD ? x[0][i] + x[1][i] : x[0][i] * x[1][i];
    } else {
        FOR_UNROLLED (i, N)
            y[i] = apply_real(f, x[0][i], x[1][i], x[2][i]);
    }
}

template <int N> DEVICE void run_real_chain(const chain_args &a) {
    if (thread_number() >= a.count)
        return;
    uint32_t first = thread_number() * N;
    float result[N] = {};
    for (int link = 0; link < a.link_count; link++) {
        const chain_link &f = a.links[link];
        float x[3][N];
        FOR_UNROLLED (side, 3) {
            FOR_UNROLLED (i, N)
                x[side][i] = result[i];
            if (f.from[side] != LATEST_RESULT)
                fetch(x[side], a, a.operands[f.from[side]], first);
        }
        apply_to_each(f, result, x);
    }
    if (is_real(a.type))
        store(a.y, a.type, first, result);
    else
        FOR_UNROLLED (i, N)
            set_integer(a.y, a.type, first + i, truncate_real(result[i]));
}

KERNEL(real_chain, chain_args) {
    run_real_chain<1>(a);
}
KERNEL(real_chain4, chain_args) {
    run_real_chain<4>(a);
}

KERNEL(integer_chain, chain_args) {
    uint32_t position = thread_number();
    if (position >= a.count)
        return;
    int64_t result = 0;
    for (int link = 0; link < a.link_count; link++) {
        const chain_link &f = a.links[link];
        int64_t x[3];
        FOR_UNROLLED (side, 3) {
            x[side] = result;
            if (f.from[side] == LATEST_RESULT)
                continue;
            const chain_operand &from = a.operands[f.from[side]];
            x[side] = integer_at(from.data, from.type, operand_offset(a, from, position));
        }
        result = apply_integer(f.operation, x[0], x[1], x[2], a.site);
    }
    set_integer(a.y, a.type, position, result);
}

template <int N>
DEVICE void store_finished(void *y, int type, uint32_t at, uint32_t channel, const epilogue &then,
                           float (&x)[N]) {
    float other[N];
    if (then.scale) {
        load(other, then.scale, type, channel);
        FOR_UNROLLED (i, N)
            x[i] *= other[i];
    }
    if (then.bias) {
        load(other, then.bias, type, channel);
        FOR_UNROLLED (i, N)
            x[i] += other[i];
    }
    if (then.residual) {
        load(other, then.residual, type, at);
        FOR_UNROLLED (i, N)
            x[i] += other[i];
    }
    activate_each(then.activation, x);
    store(y, type, at, x);
}

template <int N> DEVICE void run_finish(const finish_args &a) {
    if (thread_number() >= a.count)
        return;
    uint32_t at = thread_number() * N, row = at;
    float x[N] = {};
    if (!a.from_zero)
        load(x, a.y, a.type, at);
    store_finished(a.y, a.type, at, peel(row, a.channels), a.then, x);
}

KERNEL(finish, finish_args) {
    run_finish<1>(a);
}
KERNEL(finish4, finish_args) {
    run_finish<4>(a);
}

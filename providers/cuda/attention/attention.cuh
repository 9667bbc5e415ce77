/* Attention in one pass over the keys, with a running softmax, so that no score is stored. */
#pragma once

#include "kernels/common.cuh"

struct head_place {
    uint32_t batch, head, key_head;
};

DEVICE head_place place_of(const attention_args &a, uint32_t number) {
    return {number / a.heads, number % a.heads, number % a.heads / a.heads_per_key};
}

DEVICE int32_t row_of(const head_tensor &t, uint32_t batch, uint32_t head, uint32_t position) {
    return (int32_t)(batch * t.batch + head * t.head + position * t.position);
}

DEVICE float score_of(const attention_args &a, head_place h, uint32_t query, uint32_t key,
                      float product) {
    if (query >= a.queries || key >= a.keys || (a.causal && key > query))
        return -INFINITY;
    if (!a.mask.data)
        return product * a.scale;
    int32_t at = row_of(a.mask, h.batch, h.head, query) + (int32_t)key * a.mask.width;
    if (a.mask_type == LINNET_BOOL)
        return ((const uint8_t *)a.mask.data)[at] ? product * a.scale : -INFINITY;
    float mask = real_at(a.mask.data, a.mask_type, at);
    return a.mask_replaces && mask != 0 ? mask : product * a.scale + mask;
}

/* What to take from scores before exp. While all are hidden, it must not be -infinity too. */
DEVICE float shift_for(float top) {
    return top == -INFINITY ? 0 : top;
}

DEVICE float weighted_mean(const attention_args &a, float sum, float total) {
    bool is_zero = total == 0 ? a.zero_if_hidden : a.zero_if_nan && total != total;
    return is_zero ? 0 : sum / total;
}

/* ---- Any shape and strides ---- */

enum { COLUMNS_EACH = 4 };

DEVICE void attend_columns(const attention_args &a, head_place h, uint32_t query, uint32_t first) {
    int32_t q = row_of(a.q, h.batch, h.head, query), y = row_of(a.y, h.batch, h.head, query);
    float top = -INFINITY, total = 0, sums[COLUMNS_EACH] = {};
    for (uint32_t key = 0; key < a.keys && !(a.causal && key > query); key++) {
        int32_t k = row_of(a.k, h.batch, h.key_head, key),
                v = row_of(a.v, h.batch, h.key_head, key);
        float product = 0;
        for (int32_t i = threadIdx.x % WARP; i < (int32_t)a.depth; i += WARP)
            product += real_at(a.q.data, a.type, q + i * a.q.width) *
                       real_at(a.k.data, a.type, k + i * a.k.width);
        float score = score_of(a, h, query, key, across_warp<false>(product));
        float shift = shift_for(fmaxf(top, score)), fade = expf(top - shift),
              weight = expf(score - shift);
        top = fmaxf(top, score);
        total = total * fade + weight;
        FOR_UNROLLED (i, COLUMNS_EACH) {
            uint32_t column = first + i * WARP;
            if (column < a.width)
                sums[i] = sums[i] * fade +
                          weight * real_at(a.v.data, a.type, v + (int32_t)column * a.v.width);
        }
    }
    FOR_UNROLLED (i, COLUMNS_EACH) {
        uint32_t column = first + i * WARP;
        if (column < a.width)
            set_real(a.y.data, a.type, y + (int32_t)column * a.y.width,
                     weighted_mean(a, sums[i], total));
    }
}

KERNEL(attend, attention_args) {
    uint32_t number = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    for (uint32_t first = 0; number < a.count && first < a.width; first += COLUMNS_EACH * WARP)
        attend_columns(a, place_of(a, number / a.queries), number % a.queries,
                       first + threadIdx.x % WARP);
}

/* ---- On tensor cores. A warp has 16 queries; intrinsics.cuh says which thread holds what. ---- */

#ifdef HAS_MATRIX_INSTRUCTIONS

/* A tile gives later keys a weight of 0, which does not hide a value that is NaN or infinite. */
RARELY_CALLED void attend_again(const attention_args &a, head_place h, uint32_t first_query) {
    for (uint32_t query = first_query; query < first_query + 16 && query < a.queries; query++)
        attend_columns(a, h, query, threadIdx.x % WARP);
}

/* With EXACT, each float is the sum of two TF32 numbers, and three products keep its precision. */
template <bool EXACT> struct float_format {
    typedef float element;

    /* `bounded` is the high part of a finite number, and otherwise 0: infinity times a low part
     * would be NaN, or have the wrong sign. */
    template <int N> struct parts { uint32_t high[N], bounded[N], low[N]; };

    /* The high part is cut, not rounded, so that the largest floats stay finite. */
    template <int N> DEVICE void split(const uint32_t (&x)[N], parts<N> &p) {
        FOR_UNROLLED (i, N) {
            float whole = __uint_as_float(x[i]);
            bool has_low = EXACT && fabsf(whole) < INFINITY;
            p.bounded[i] = has_low ? x[i] & 0xffffe000u : 0;
            p.high[i] = has_low ? p.bounded[i] : round_to_tf32(whole);
            p.low[i] = has_low ? round_to_tf32(whole - __uint_as_float(p.bounded[i])) : 0;
        }
    }

    DEVICE void multiply(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
        parts<4> left;
        parts<2> right;
        split(a, left);
        split(b, right);
        if (EXACT) {
            multiply_tf32(c, left.low, right.bounded);
            multiply_tf32(c, left.bounded, right.low);
        }
        multiply_tf32(c, left.high, right.high);
    }

    /* The order of a sum is free, so words t and t + 4 stand for keys 2t and 2t + 1, whose weights
     * this thread has. */
    DEVICE void take_weights(uint32_t (&a)[4], const float (&first)[4], const float (&)[4]) {
        FOR_UNROLLED (i, 4)
            a[i] = __float_as_uint(first[i % 2 * 2 + i / 2]);
    }

    /* `column` is at key 2t, and `stride` counts elements. */
    DEVICE void take_values(uint32_t (&b)[2], const element *column, int stride) {
        b[0] = __float_as_uint(column[0]);
        b[1] = __float_as_uint(column[stride]);
    }
};

template <typename T, bool IS_HALF> struct short_format {
    typedef T element;

    DEVICE uint32_t pair(T low, T high) {
        uint16_t bits[2];
        memcpy(&bits[0], &low, sizeof low);
        memcpy(&bits[1], &high, sizeof high);
        return bits[0] | (uint32_t)bits[1] << 16;
    }

    DEVICE uint32_t rounded_pair(float first, float second) {
        T low, high;
        narrow(low, first);
        narrow(high, second);
        return pair(low, high);
    }

    DEVICE void multiply(float (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
        if (IS_HALF)
            multiply_half(c, a, b);
        else
            multiply_bfloat(c, a, b);
    }

    DEVICE void take_weights(uint32_t (&a)[4], const float (&first)[4], const float (&second)[4]) {
        a[0] = rounded_pair(first[0], first[1]);
        a[1] = rounded_pair(first[2], first[3]);
        a[2] = rounded_pair(second[0], second[1]);
        a[3] = rounded_pair(second[2], second[3]);
    }

    DEVICE void take_values(uint32_t (&b)[2], const T *column, int stride) {
        b[0] = pair(column[0], column[stride]);
        b[1] = pair(column[8 * stride], column[9 * stride]);
    }
};

template <typename FORMAT, int WIDTH> struct tiled_attention {
    typedef typename FORMAT::element T;
    enum {
        PER_WORD = 4 / sizeof(T),
        WORDS = WIDTH / PER_WORD,
        ROW_WORDS = WORDS + 4, /* so that the threads of a warp meet different banks */
        KEYS = 32
    };
    struct tile {
        uint4 pieces[KEYS * ROW_WORDS / 4];
    };
    /* One thread's share of rows g and g + 8. */
    struct state {
        uint32_t queries[WORDS / 8][4];
        float sums[WIDTH / 8][4], top[2], total[2];
    };

    DEVICE void load_queries(state &s, const attention_args &a, head_place h, uint32_t query) {
        FOR_UNROLLED (step, WORDS / 8) {
            FOR_UNROLLED (i, 4) {
                uint32_t row = query + i % 2 * 8,
                         column = (step * 8 + i / 2 * 4 + threadIdx.x % 4) * PER_WORD;
                s.queries[step][i] = 0;
                if (row < a.queries && column < a.depth)
                    s.queries[step][i] = *(const uint32_t *)((const T *)a.q.data + column +
                                                             row_of(a.q, h.batch, h.head, row));
            }
        }
    }

    /* What lies beyond the keys or the width becomes zeros. */
    DEVICE void load_tile(tile &to, const attention_args &a, const head_tensor &from, head_place h,
                          uint32_t first, uint32_t width) {
        FOR_UNROLLED (round, KEYS * WORDS / 4 / ATTENTION_THREADS) {
            uint32_t number = round * ATTENTION_THREADS + threadIdx.x, row = number / (WORDS / 4),
                     piece = number % (WORDS / 4), column = piece * 4 * PER_WORD;
            uint4 x = {0, 0, 0, 0};
            if (first + row < a.keys && column < width)
                x = *(const uint4 *)((const T *)from.data + column +
                                     row_of(from, h.batch, h.key_head, first + row));
            to.pieces[row * (ROW_WORDS / 4) + piece] = x;
        }
    }

    DEVICE void multiply_keys(float (&scores)[KEYS / 8][4], const state &s, const tile &keys) {
        const uint32_t *words =
            (const uint32_t *)keys.pieces + threadIdx.x % WARP / 4 * ROW_WORDS + threadIdx.x % 4;
        FOR_UNROLLED (step, WORDS / 8) {
            FOR_UNROLLED (group, KEYS / 8) {
                const uint32_t *at = words + group * 8 * ROW_WORDS + step * 8,
                               b[2] = {at[0], at[4]};
                FORMAT::multiply(scores[group], s.queries[step], b);
            }
        }
    }

    /* Turns one row's products into weights, and fades what was summed under a lower top. */
    template <int ROW>
    DEVICE void weigh(float (&scores)[KEYS / 8][4], state &s, const attention_args &a, head_place h,
                      uint32_t query, uint32_t first) {
        float top = s.top[ROW];
        FOR_UNROLLED (i, KEYS / 4) {
            float &x = scores[i / 2][2 * ROW + i % 2];
            x = score_of(a, h, query + 8 * ROW, first + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2, x);
            top = fmaxf(top, x);
        }
        top = across_warp<true, 4>(top);
        float shift = shift_for(top), fade = fast_exp(s.top[ROW] - shift);
        s.top[ROW] = top;
        s.total[ROW] *= fade;
        FOR_UNROLLED (i, KEYS / 4) {
            float &x = scores[i / 2][2 * ROW + i % 2];
            s.total[ROW] += x = fast_exp(x - shift);
        }
        FOR_UNROLLED (i, WIDTH / 4)
            s.sums[i / 2][2 * ROW + i % 2] *= fade;
    }

    DEVICE void add_values(state &s, const float (&weights)[KEYS / 8][4], const tile &values) {
        const int stride = ROW_WORDS * PER_WORD;
        const T *start =
            (const T *)values.pieces + threadIdx.x % 4 * 2 * stride + threadIdx.x % WARP / 4;
        FOR_UNROLLED (step, KEYS / 8 / PER_WORD) {
            const int group = step * PER_WORD;
            uint32_t a[4], b[2];
            FORMAT::take_weights(a, weights[group], weights[group + PER_WORD - 1]);
            FOR_UNROLLED (part, WIDTH / 8) {
                FORMAT::take_values(b, start + group * 8 * stride + part * 8, stride);
                FORMAT::multiply(s.sums[part], a, b);
            }
        }
    }

    template <int ROW>
    DEVICE void store_row(const state &s, const attention_args &a, head_place h, uint32_t query) {
        float total = across_warp<false, 4>(s.total[ROW]);
        FOR_UNROLLED (part, WIDTH / 8) {
            uint32_t column = part * 8 + threadIdx.x % 4 * 2;
            const float x[2] = {weighted_mean(a, s.sums[part][2 * ROW], total),
                                weighted_mean(a, s.sums[part][2 * ROW + 1], total)};
            if (query + 8 * ROW < a.queries && column < a.width)
                store_as<T>(a.y.data, row_of(a.y, h.batch, h.head, query + 8 * ROW) + column, x);
        }
    }

    DEVICE bool warp_has_nan(const state &s) {
        bool found = false;
        FOR_UNROLLED (i, WIDTH / 2)
            found |= s.sums[i / 4][i % 4] != s.sums[i / 4][i % 4];
        return across_warp<true>(found) != 0;
    }

    DEVICE void run(const attention_args &a) {
        __shared__ tile keys, values;
        uint32_t tiles = (a.queries + TILE_QUERIES - 1) / TILE_QUERIES,
                 start = blockIdx.x % tiles * TILE_QUERIES,
                 query = start + threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4,
                 end = a.causal ? smaller<uint32_t>(a.keys, start + TILE_QUERIES) : a.keys;
        head_place h = place_of(a, blockIdx.x / tiles);
        state s = {};
        s.top[0] = s.top[1] = -INFINITY;
        load_queries(s, a, h, query);
        for (uint32_t first = 0; first < end; first += KEYS) {
            load_tile(keys, a, a.k, h, first, a.depth);
            load_tile(values, a, a.v, h, first, a.width);
            __syncthreads();
            float scores[KEYS / 8][4] = {};
            multiply_keys(scores, s, keys);
            weigh<0>(scores, s, a, h, query, first);
            weigh<1>(scores, s, a, h, query, first);
            add_values(s, scores, values);
            __syncthreads();
        }
        if (a.causal && warp_has_nan(s))
            return attend_again(a, h, start + threadIdx.x / WARP * 16);
        store_row<0>(s, a, h, query);
        store_row<1>(s, a, h, query);
    }
};

typedef float_format<true> float_kind;
typedef float_format<false> tf32_kind;
typedef short_format<__half, true> half_kind;
typedef short_format<__nv_bfloat16, false> bfloat_kind;

#define TILED_KERNEL(kind, width)                                                                  \
    KERNEL(attend_##kind##_##width, attention_args) {                                              \
        tiled_attention<kind##_kind, width>::run(a);                                               \
    }
#else
/* The provider does not launch these where they were compiled for an older instruction set. */
#define TILED_KERNEL(kind, width)                                                                  \
    KERNEL(attend_##kind##_##width, attention_args) {                                              \
        __trap();                                                                                  \
    }
#endif

#define TILED_KERNELS(kind) TILED_KERNEL(kind, 32) TILED_KERNEL(kind, 64) TILED_KERNEL(kind, 128)

TILED_KERNELS(float)
TILED_KERNELS(tf32)
TILED_KERNELS(half)
TILED_KERNELS(bfloat)

/* Attention in one pass over the keys, with a running softmax, so that no score is stored. */
#pragma once

#include "attention/spans.cuh"
#include "kernels/mma.cuh"

struct head_place {
    uint32_t batch, head, key_head;
    int32_t start, valid; /* the first query's position, and the item's keys */
};

DEVICE head_place place_of(const attention_args &a, uint32_t number) {
    item_span s = span_of(a.spans, number / a.heads);
    return {number / a.heads, number % a.heads, number % a.heads / a.heads_per_key, s.start,
            smaller(s.valid, (int32_t)a.keys)};
}

DEVICE int32_t first_seen(const attention_args &a, head_place h, uint32_t query) {
    return a.before < 0 ? 0 : larger(h.start + (int32_t)query * a.query_step - a.before, 0);
}

DEVICE int32_t seen_end(const attention_args &a, head_place h, uint32_t query) {
    return a.after < 0 ? h.valid
                       : smaller(h.valid, h.start + (int32_t)query * a.query_step + a.after + 1);
}

/* A mask of bools is read as 0 or -infinity, and replaces. */
DEVICE float mask_at(const attention_args &a, int32_t at) {
    if (a.mask_type == LINNET_BOOL)
        return ((const uint8_t *)a.mask.data)[at] ? 0 : -INFINITY;
    return real_at(a.mask.data, a.mask_type, at);
}

DEVICE float score_of(const attention_args &a, float product, float mask) {
    return a.mask_replaces && mask != 0 ? mask : product * a.scale + mask;
}

RARELY_CALLED float capped(float product, float scale, float softcap) {
    return softcap / scale * tanhf(product * scale / softcap);
}

/* What to take from scores before exp. While all are hidden, it must not be -infinity too. */
DEVICE float shift_for(float top) {
    return top == -INFINITY ? 0 : top;
}

DEVICE bool gives_zeros(const attention_args &a, float total) {
    return total == 0 ? a.zero_if_hidden : a.zero_if_nan && total != total;
}

/* ---- Any shape and strides ---- */

enum { COLUMNS_EACH = 4 };

DEVICE void attend_columns(const attention_args &a, head_place h, uint32_t query, uint32_t first) {
    int32_t q = row_of(a.q, h.batch, h.head, query), y = row_of(a.y, h.batch, h.head, query),
            masks = row_of(a.mask, h.batch, h.head, query);
    float top = -INFINITY, total = 0, sums[COLUMNS_EACH] = {};
    for (int32_t key = first_seen(a, h, query); key < seen_end(a, h, query); key++) {
        int32_t k = row_of(a.k, h.batch, h.key_head, key),
                v = row_of(a.v, h.batch, h.key_head, key);
        float product = 0;
        for (int32_t i = threadIdx.x % WARP; i < (int32_t)a.depth; i += WARP)
            product += real_at(a.q.data, a.type, q + i * a.q.width) *
                       real_at(a.k.data, a.type, k + i * a.k.width);
        product = across_warp<false>(product);
        product = a.softcap > 0 ? capped(product, a.scale, a.softcap) : product;
        float mask = a.mask.data ? mask_at(a, masks + (int32_t)key * a.mask.width) : 0,
              score = score_of(a, product, mask);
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
                     gives_zeros(a, total) ? 0 : sums[i] / total);
    }
}

KERNEL(attend, attention_args) {
    uint32_t number = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP;
    for (uint32_t first = 0; number < a.count && first < a.width; first += COLUMNS_EACH * WARP)
        attend_columns(a, place_of(a, number / a.queries), number % a.queries,
                       first + threadIdx.x % WARP);
}

/* ---- On tensor cores ---- */

#ifdef HAS_MATRIX_INSTRUCTIONS

/* A tile gives hidden keys a weight of 0, which does not hide a value that is NaN or infinite. */
RARELY_CALLED void attend_again(const attention_args &a, head_place h, uint32_t first) {
    for (uint32_t query = first; query < first + TILE_QUERIES && query < a.queries; query++)
        attend_columns(a, h, query, threadIdx.x % WARP);
}

/* Of a tile's keys, a thread scores this many adjacent ones. */
enum { KEYS_EACH = TILE_KEYS / 4 };

DEVICE void load_masks(float (&x)[KEYS_EACH], const attention_args &a, head_place h, uint32_t query,
                       uint32_t key) {
    int32_t row = row_of(a.mask, h.batch, h.head, smaller(query, a.queries - 1));
    if (!a.mask_is_aligned || key + KEYS_EACH > a.keys) {
        FOR_UNROLLED (i, KEYS_EACH)
            x[i] = mask_at(a, row + (int32_t)smaller(key + i, a.keys - 1) * a.mask.width);
    } else if (a.mask_type == LINNET_BOOL) {
        uint64_t bytes = *(const uint64_t *)((const uint8_t *)a.mask.data + row + key);
        FOR_UNROLLED (i, KEYS_EACH)
            x[i] = bytes >> 8 * i & 0xff ? 0 : -INFINITY;
    } else {
        FOR_UNROLLED (half, 2)
            load((float(&)[4])x[4 * half], a.mask.data, a.mask_type, row + key + 4 * half);
    }
}

template <typename FORMAT, int WIDTH> struct tiled_attention {
    typedef typename FORMAT::element T;
    enum {
        THREADS = ATTENTION_WARPS * WARP,
        PER_WORD = 4 / sizeof(T),
        PIECES = WIDTH / PER_WORD / 4,
        ROW_PIECES = PIECES + 1,
        TILES = HELD_KEY_TILES(PIECES),
        TILE_PIECES = TILE_KEYS * ROW_PIECES
    };
    /* One thread's share of rows g and g + 8. */
    struct state {
        float sums[WIDTH / 8][4], top[2], total[2];
    };
    typedef uint32_t query_words[PIECES / 2][4];
    typedef float tile_scores[TILE_KEYS / 8][4];

    DEVICE void load_queries(query_words &q, const attention_args &a, head_place h,
                             uint32_t query) {
        FOR_UNROLLED (step, PIECES / 2) {
            FOR_UNROLLED (i, 4) {
                uint32_t row = query + i % 2 * 8,
                         column = (step * 8 + i / 2 * 4 + threadIdx.x % 4) * PER_WORD;
                q[step][i] = 0;
                if (row < a.queries && column < a.depth)
                    q[step][i] = *(const uint32_t *)((const T *)a.q.data + column +
                                                     row_of(a.q, h.batch, h.head, row));
            }
        }
    }

    /* Row 8j + 2t + i of a tile holds its key 8t + 2j + i, so that a thread's keys are adjacent.
     * What lies beyond the keys or the width becomes zeros. */
    DEVICE void copy_tiles(uint4 *to, const attention_args &a, const head_tensor &from,
                           head_place h, uint32_t first, uint32_t width) {
        uint32_t piece = threadIdx.x % PIECES, column = piece * 4 * PER_WORD;
        _Pragma("unroll 4") for (uint32_t row = threadIdx.x / PIECES; row < TILES * TILE_KEYS;
                                 row += THREADS / PIECES) {
            uint32_t key = first + ((row & ~30u) | (row & 6) << 2 | (row & 24) >> 2);
            bool exists = key < (uint32_t)h.valid && column < width;
            int32_t at = exists ? row_of(from, h.batch, h.key_head, key) + (int32_t)column : 0;
            copy_async(to + row * ROW_PIECES + piece, (const uint4 *)((const T *)from.data + at),
                       exists);
        }
    }

    DEVICE void multiply_keys(tile_scores &scores, const query_words &q, const uint4 *keys) {
        uint32_t lane = threadIdx.x % WARP, words[4];
        const uint4 *own = keys + (lane / 16 * 8 + lane % 8) * ROW_PIECES + lane / 8 % 2;
        tile_scores low = {};
        FOR_UNROLLED (step, PIECES / 2) {
            fragment<4> queries = fragment_of<FORMAT, 4>(q[step]);
            FOR_UNROLLED (group, TILE_KEYS / 8) {
                if (group % 2 == 0)
                    load_matrices(words, own + group * 8 * ROW_PIECES + 2 * step);
                FORMAT::multiply(scores[group], low[group], queries,
                                 fragment_of<FORMAT, 2>(words + group % 2 * 2));
            }
        }
        FOR_UNROLLED (i, TILE_KEYS / 2)
            scores[i / 4][i % 4] = with_low_parts<FORMAT>(scores[i / 4][i % 4], low[i / 4][i % 4]);
    }

    /* Fades what was summed under a lower top. Gives what to take from scores before exp. */
    template <int ROW> DEVICE float raise_top(state &s, float top) {
        float shift = shift_for(top), fade = fast_exp(s.top[ROW] - shift);
        s.top[ROW] = top;
        s.total[ROW] *= fade;
        FOR_UNROLLED (i, WIDTH / 4)
            s.sums[i / 2][2 * ROW + i % 2] *= fade;
        return shift;
    }

    /* Turns one row's products into weights. */
    template <int ROW>
    DEVICE void weigh(tile_scores &scores, state &s, const attention_args &a, head_place h,
                      const float (&masks)[KEYS_EACH], uint32_t query, uint32_t key) {
        int32_t begin = first_seen(a, h, query) - (int32_t)key,
                end = seen_end(a, h, query) - (int32_t)key;
        float top = s.top[ROW];
        FOR_UNROLLED (i, KEYS_EACH) {
            float &x = scores[i / 2][2 * ROW + i % 2];
            x = i >= begin && i < end ? score_of(a, x, masks[i]) : -INFINITY;
            top = fmaxf(top, x);
        }
        float shift = raise_top<ROW>(s, across_warp<true, 4>(top));
        FOR_UNROLLED (i, KEYS_EACH) {
            float &x = scores[i / 2][2 * ROW + i % 2];
            s.total[ROW] += x = fast_exp(x - shift);
        }
    }

    /* The order of a sum is free, so for floats words t and t + 4 stand for rows 2t and 2t + 1,
     * whose weights this thread has. */
    DEVICE fragment<4> take_weights(const tile_scores &weights, int step) {
        uint32_t words[4];
        FOR_UNROLLED (i, 4) {
            const float *from = PER_WORD == 1 ? &weights[step][i % 2 * 2 + i / 2]
                                              : &weights[PER_WORD * step + i / 2][i % 2 * 2];
            pack<T, PER_WORD> word;
            store_as<T>(&word, 0, (const float(&)[PER_WORD]) * from);
            memcpy(&words[i], &word, sizeof word);
        }
        return fragment_of<FORMAT, 4>(words);
    }

    /* Two words each for the 16 columns from `column`. */
    DEVICE void take_values(uint32_t (&words)[4], const uint4 *values, int step, int column) {
        uint32_t lane = threadIdx.x % WARP;
        if (PER_WORD == 2)
            return load_transposed_matrices(words, values + (16 * step + lane % 16) * ROW_PIECES +
                                                       column / 8 + lane / 16);
        const uint32_t *own =
            (const uint32_t *)(values + (8 * step + lane % 4 * 2) * ROW_PIECES) + column + lane / 4;
        FOR_UNROLLED (i, 4)
            words[i] = own[i % 2 * 4 * ROW_PIECES + i / 2 * 8];
    }

    DEVICE void add_values(state &s, const tile_scores &scores, const uint4 *values) {
        enum { STEPS = TILE_KEYS / 8 / PER_WORD };
        fragment<4> weights[STEPS];
        FOR_UNROLLED (step, STEPS)
            weights[step] = take_weights(scores, step);
        FOR_UNROLLED (pair, WIDTH / 16) {
            float low[2][4] = {};
            FOR_UNROLLED (step, STEPS) {
                uint32_t words[4];
                take_values(words, values, step, 16 * pair);
                FOR_UNROLLED (i, 2)
                    FORMAT::multiply(s.sums[2 * pair + i], low[i], weights[step],
                                     fragment_of<FORMAT, 2>(words + 2 * i));
            }
            FOR_UNROLLED (i, 8) {
                float &sum = s.sums[2 * pair + i / 4][i % 4];
                sum = with_low_parts<FORMAT>(sum, low[i / 4][i % 4]);
            }
        }
    }

    DEVICE void attend_tile(state &s, const query_words &q, const attention_args &a, head_place h,
                            uint32_t query, uint32_t first, const uint4 *keys) {
        uint32_t key = first + threadIdx.x % 4 * KEYS_EACH;
        float masks[2][KEYS_EACH] = {};
        tile_scores scores = {};
        if (a.mask.data)
            FOR_UNROLLED (row, 2)
                load_masks(masks[row], a, h, query + 8 * row, key);
        multiply_keys(scores, q, keys);
        if (a.softcap > 0)
            FOR_UNROLLED (i, TILE_KEYS / 2)
                scores[i / 4][i % 4] = capped(scores[i / 4][i % 4], a.scale, a.softcap);
        weigh<0>(scores, s, a, h, masks[0], query, key);
        weigh<1>(scores, s, a, h, masks[1], query + 8, key);
        add_values(s, scores, keys + TILES * TILE_PIECES);
    }

    /* `other` has one thread's numbers, THREADS apart. */
    template <int ROW> DEVICE void add_state(state &s, const float *other) {
        float top = other[(WIDTH / 2 + ROW) * THREADS],
              fade = fast_exp(top - raise_top<ROW>(s, fmaxf(s.top[ROW], top)));
        s.total[ROW] += fade * other[(WIDTH / 2 + 2 + ROW) * THREADS];
        FOR_UNROLLED (i, WIDTH / 4)
            s.sums[i / 2][2 * ROW + i % 2] += fade * other[(i / 2 * 4 + 2 * ROW + i % 2) * THREADS];
    }

    DEVICE void store_state(float *to, const state &s) {
        FOR_UNROLLED (i, WIDTH / 2)
            to[i * THREADS] = s.sums[i / 4][i % 4];
        FOR_UNROLLED (i, 4)
            to[(WIDTH / 2 + i) * THREADS] = i < 2 ? s.top[i] : s.total[i - 2];
    }

    DEVICE void add_states(state &s, const float *first, uint32_t count, uint32_t spacing) {
        NOT_UNROLLED
        for (uint32_t i = 0; i < count; i++) {
            add_state<0>(s, first + i * spacing);
            add_state<1>(s, first + i * spacing);
        }
    }

    /* The first of the warps that shared some queries' keys takes in what the others found. */
    DEVICE void join_key_warps(state &s, uint32_t key_warp) {
        float *own = (float *)dynamic_shared_memory() + threadIdx.x;
        store_state(own, s);
        __syncthreads();
        add_states(s, own + WARP, key_warp ? 0 : TILES - 1, WARP);
    }

    /* The last block to arrive takes in what all found, a share for each of its key warps. */
    DEVICE bool join_splits(state &s, const attention_args &a, uint32_t key_warp) {
        enum { STATE = (WIDTH / 2 + 4) * THREADS };
        __shared__ bool is_last;
        uint32_t group = blockIdx.x / a.splits, first_thread = threadIdx.x - key_warp * WARP;
        if (!key_warp)
            store_state(a.partial_states + blockIdx.x * STATE + first_thread, s);
        __syncthreads();
        if (threadIdx.x == 0)
            is_last = arrive(a.arrivals + group, a.splits);
        __syncthreads();
        if (!is_last)
            return false;
        s = {{}, {-INFINITY, -INFINITY}};
        add_states(s, a.partial_states + (group * a.splits + key_warp) * STATE + first_thread,
                   (a.splits + TILES - 1 - key_warp) / TILES, TILES * STATE);
        return true;
    }

    template <int ROW>
    DEVICE void store_row(const state &s, const attention_args &a, head_place h, uint32_t query) {
        float total = across_warp<false, 4>(s.total[ROW]), factor = 1 / total;
        bool is_zero = gives_zeros(a, total);
        FOR_UNROLLED (part, WIDTH / 8) {
            uint32_t column = part * 8 + threadIdx.x % 4 * 2;
            const float x[2] = {is_zero ? 0 : s.sums[part][2 * ROW] * factor,
                                is_zero ? 0 : s.sums[part][2 * ROW + 1] * factor};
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

    /* Over the block's share of the keys that its queries see. */
    DEVICE void attend_keys(state &s, const attention_args &a, head_place h, uint32_t block_start,
                            uint32_t block_queries, uint32_t start, uint32_t key_warp) {
        enum { HELD = TILES * TILE_KEYS };
        uint32_t query = start + threadIdx.x % WARP / 4;
        int32_t begin = first_seen(a, h, block_start) / TILE_KEYS * TILE_KEYS,
                block_end = seen_end(a, h, block_start + block_queries - 1),
                end = start < a.queries ? seen_end(a, h, start + TILE_QUERIES - 1) : 0;
        uint4 *keys = dynamic_shared_memory();
        query_words q;
        load_queries(q, a, h, query);
        for (int32_t first = begin + (int32_t)(blockIdx.x % a.splits * HELD); first < block_end;
             first += (int32_t)(a.splits * HELD)) {
            copy_tiles(keys, a, a.k, h, first, a.depth);
            copy_tiles(keys + TILES * TILE_PIECES, a, a.v, h, first, a.width);
            commit_copies();
            wait_for_copies<0>();
            __syncthreads();
            NOT_UNROLLED
            for (int32_t i = key_warp; i < TILES && first + i * TILE_KEYS < end; i += a.key_warps)
                attend_tile(s, q, a, h, query, first + i * TILE_KEYS, keys + i * TILE_PIECES);
            __syncthreads();
        }
    }

    DEVICE void run(const attention_args &a) {
        uint32_t block_queries = ATTENTION_WARPS / a.key_warps * TILE_QUERIES,
                 blocks = (a.queries + block_queries - 1) / block_queries,
                 number = blockIdx.x / a.splits, block_start = number % blocks * block_queries,
                 start = block_start + threadIdx.x / WARP / a.key_warps * TILE_QUERIES,
                 key_warp = threadIdx.x / WARP % a.key_warps,
                 query = start + threadIdx.x % WARP / 4;
        state s = {{}, {-INFINITY, -INFINITY}};
        wait_for_previous_kernel();
        head_place h = place_of(a, number / blocks);
        attend_keys(s, a, h, block_start, block_queries, start, key_warp);
        if (a.key_warps > 1)
            join_key_warps(s, key_warp);
        if (a.splits > 1) {
            if (!join_splits(s, a, key_warp))
                return;
            join_key_warps(s, key_warp);
        }
        if (key_warp)
            return;
        if ((a.before >= 0 || a.after >= 0) && warp_has_nan(s))
            return attend_again(a, h, start);
        store_row<0>(s, a, h, query);
        store_row<1>(s, a, h, query);
    }
};
#endif

#define ATTENTION_KERNEL(unused, format, width)                                                    \
    ENTRY_POINT(attend_##format##_##width, attention_args, ATTENTION_WARPS *WARP, 0) {             \
        ON_TENSOR_CORES(tiled_attention<format##_format, width>::run(a));                          \
    }
#define ATTENTION_KERNELS(unused, format) FOR_EACH_HEAD_WIDTH(ATTENTION_KERNEL, unused, format)

FOR_EACH_FORMAT(ATTENTION_KERNELS, )

/* A tile's sums by wgmma, which four warps issue together. It reads the weights from shared memory,
 * and runs while the threads go on. */
#pragma once

#include "matmul/gemm_warps.cuh"

#ifdef HAS_WARPGROUP_INSTRUCTIONS

/* With LOOKS_AHEAD, the next stage is made ready while this one is summed. That keeps one copy
 * fewer in flight, so it suits a block that has a multiprocessor to itself. */
template <typename TILE, bool LOOKS_AHEAD> struct warpgroup_sums {
    typedef typename TILE::FORMAT FORMAT;
    typedef typename TILE::T T;
    typedef typename TILE::accumulators accumulators;
    typedef float columns[TILE::WARP_COLUMNS / 8][4];
    static constexpr int PIECES = TILE::PIECES, PAIRS = PIECES / 2 / TILE::SLICES,
                         LOW_PARTS = TILE::COLUMNS * PIECES; /* follow the weights by this much */
    static constexpr bool IS_EXACT = FORMAT::HAS_LOW_PARTS, ROUNDS_INPUTS = sizeof(T) == 4;
    static_assert(PIECES == 8 && TILE::WARP_ROWS == 16, "wgmma's swizzle and rows");

    /* Each thread takes the pieces that it copied. */
    DEVICE void write_low_parts(uint32_t stage) {
        typedef pack<uint32_t, 4> words;
        FOR_UNROLLED (i, TILE::COLUMNS / TILE::ROWS_AT_ONCE) {
            words *own = (words *)TILE::own_slot(stage) + TILE::ROWS * PIECES + i * BLOCK_THREADS,
                  x = *own;
            uint32_t high;
            FOR_UNROLLED (j, 4)
                FORMAT::split(x.at[j], high, x.at[j]);
            own[LOW_PARTS] = x;
        }
    }

    template <int PENDING> DEVICE void publish(uint32_t stage, bool is_filled) {
        wait_for_copies<PENDING>();
        if (IS_EXACT && is_filled)
            write_low_parts(stage);
        fence_shared_memory();
        __syncthreads();
    }

    DEVICE uint32_t piece_of(int pair) {
        return 2 * (pair * TILE::SLICES + TILE::warp_slice());
    }

    DEVICE uint64_t weights_at(uint32_t stage, uint32_t piece) {
        return describe_matrix(TILE::stage_at(stage) + (TILE::ROWS + TILE::warp_column()) * PIECES,
                               piece);
    }

    DEVICE void multiply_in_place(columns &sums, uint32_t stage) {
        const uint4 *inputs = TILE::stage_at(stage) + TILE::warp_row() / 64 * 64 * PIECES;
        begin_products();
        FOR_UNROLLED (k, PAIRS)
            multiply_shared(sums, T(), describe_matrix(inputs, piece_of(k)),
                            weights_at(stage, piece_of(k)));
    }

    /* The instruction would cut floats off, so they are rounded in registers. For 3xTF32, `sums`
     * start from 0, with the small terms first. */
    DEVICE void multiply_rounded(columns &sums, uint32_t stage) {
        fragment<4> x[PAIRS];
        FOR_UNROLLED (k, PAIRS) {
            uint32_t words[4];
            TILE::load_inputs(words, stage, 0, piece_of(k));
            FOR_UNROLLED (i, 4) {
                x[k].high[i] = round_to_tf32(__uint_as_float(words[i]));
                x[k].low[i] =
                    __float_as_uint(__uint_as_float(words[i]) - __uint_as_float(x[k].high[i]));
            }
            keep_in_registers(x[k].high);
            if (IS_EXACT)
                keep_in_registers(x[k].low);
        }
        begin_products();
        FOR_UNROLLED (k, IS_EXACT ? PAIRS : 0) {
            multiply_held(sums, x[k].low, weights_at(stage, piece_of(k)), k > 0);
            multiply_held(sums, x[k].high, weights_at(stage, LOW_PARTS + piece_of(k)), true);
        }
        FOR_UNROLLED (k, PAIRS)
            multiply_held(sums, x[k].high, weights_at(stage, piece_of(k)), true);
    }

    DEVICE void start_step(accumulators &c, uint32_t stage) {
        if constexpr (ROUNDS_INPUTS)
            multiply_rounded(IS_EXACT ? c.low[0] : c.sums[0], stage);
        else
            multiply_in_place(c.sums[0], stage);
        commit_products();
    }

    /* Tensor cores round their sums towards 0, which would build up along a row. */
    DEVICE void finish_step(accumulators &c) {
        wait_for_products<0>();
        FOR_UNROLLED (j, TILE::WARP_COLUMNS / 8) {
            keep_in_registers(IS_EXACT ? c.low[0][j] : c.sums[0][j]);
            FOR_UNROLLED (i, IS_EXACT ? 4 : 0)
                c.sums[0][j][i] += c.low[0][j][i];
        }
    }

    DEVICE void sum_steps(accumulators &c, const gemm_args &a, const tile_place &p,
                          const typename TILE::origins &from) {
        const bool stays_busy = LOOKS_AHEAD && !ROUNDS_INPUTS;
        TILE::fill_stages(a, p, from);
        if (LOOKS_AHEAD)
            publish<TILE::STAGES - 2>(0, true);
        uint32_t step = 0, stage = 0;
        NOT_UNROLLED
        do {
            if (!LOOKS_AHEAD)
                publish<TILE::STAGES - 2>(stage, true);
            start_step(c, stage);
            if (stays_busy)
                wait_for_products<1>();
            if constexpr (LOOKS_AHEAD)
                publish<TILE::STAGES - 3>(TILE::stage_after(stage), step + 1 < p.steps);
            TILE::refill(a, p, from, step, stage);
            if (!stays_busy)
                finish_step(c);
            stage = TILE::stage_after(stage);
        } while (++step < p.steps);
        if (stays_busy)
            finish_step(c);
    }

    /* Clears the low sums, since the others have them already. */
    DEVICE bool settle(accumulators &c) {
        float zero = 0;
        FOR_UNROLLED (i, TILE::WARP_COLUMNS / 2) {
            zero += 0 * c.sums[0][i / 4][i % 4];
            c.low[0][i / 4][i % 4] = 0;
        }
        return !__syncthreads_or(zero != 0);
    }

    /* Infinity times a low part is NaN, so a tile that is not finite is summed again by the warps,
     * which keep the low parts apart. */
    DEVICE void accumulate(accumulators &c, const gemm_args &a, const tile_place &p,
                           const typename TILE::origins &from) {
        sum_steps(c, a, p, from);
        if constexpr (IS_EXACT) {
            if (settle(c))
                return;
            c = {};
            TILE::fetch_weights_early(a, p);
            warp_sums<TILE>::accumulate(c, a, p, from);
        }
    }
};
#endif

/* A tile's sums by mma.sync, which each warp issues for itself. */
#pragma once

#include "matmul/gemm_tile.cuh"

#ifdef HAS_MATRIX_INSTRUCTIONS

template <typename TILE> struct warp_sums {
    typedef typename TILE::FORMAT FORMAT;
    typedef typename TILE::accumulators accumulators;
    enum { ROW_GROUPS = TILE::WARP_ROWS / 16, COLUMN_GROUPS = TILE::WARP_COLUMNS / 16 };

    /* Takes two pieces of each row. */
    DEVICE void multiply_pieces(accumulators &c, uint32_t stage, uint32_t piece) {
        uint32_t lane = threadIdx.x % WARP, words[4];
        const uint4 *w = TILE::stage_at(stage) +
                         TILE::slot_of(TILE::ROWS + TILE::warp_column() + lane / 16 * 8 + lane % 8,
                                       piece + lane / 8 % 2);
        fragment<4> inputs[ROW_GROUPS];
        FOR_UNROLLED (i, ROW_GROUPS) {
            TILE::load_inputs(words, stage, 16 * i, piece);
            inputs[i] = fragment_of<FORMAT, 4>(words);
        }
        FOR_UNROLLED (j, 2 * COLUMN_GROUPS) {
            if (j % 2 == 0)
                load_matrices(words, w + j * 8 * TILE::PIECES);
            fragment<2> weights = fragment_of<FORMAT, 2>(words + j % 2 * 2);
            FOR_UNROLLED (i, ROW_GROUPS)
                FORMAT::multiply(c.sums[i][j], c.low[i][j], inputs[i], weights);
        }
    }

    DEVICE void accumulate(accumulators &c, const gemm_args &a, const tile_place &p,
                           const typename TILE::origins &from) {
        TILE::fill_stages(a, p, from);
        NOT_UNROLLED
        for (uint32_t step = 0, stage = 0; step < p.steps; step++) {
            wait_for_copies<TILE::STAGES - 2>();
            __syncthreads();
            TILE::refill(a, p, from, step, stage);
            FOR_UNROLLED (k, TILE::PIECES / 2 / TILE::SLICES)
                multiply_pieces(c, stage, 2 * (k * TILE::SLICES + TILE::warp_slice()));
            stage = TILE::stage_after(stage);
        }
    }
};
#endif

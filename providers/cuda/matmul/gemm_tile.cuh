/* A block's share of the implicit GEMM, and how its factors reach shared memory. */
#pragma once

#include "kernels/mma.cuh"

#ifdef HAS_MATRIX_INSTRUCTIONS

struct tile_place {
    uint32_t tile, row, column, split, first_step, steps;
    uint32_t first_row, end_row; /* of the tile, that this block finishes */
};

/* A block makes ROWS by COLUMNS results. Its warps form a grid of DOWN by ACROSS, and any others
 * repeat that grid on other slices of the sum. Each of its STAGES holds PIECES of each row, and
 * has room for WEIGHT_PARTS of the weights. */
template <typename FORMAT_, int ROWS_, int COLUMNS_, int DOWN, int ACROSS, int PIECES_, int STAGES_,
          int WEIGHT_PARTS>
struct gemm_tile {
    typedef FORMAT_ FORMAT;
    typedef typename FORMAT::element T;
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, PIECES = PIECES_, STAGES = STAGES_,
                         SLICES = BLOCK_THREADS / WARP / DOWN / ACROSS, WARP_ROWS = ROWS / DOWN,
                         WARP_COLUMNS = COLUMNS / ACROSS,
                         STAGE_PIECES = (ROWS + WEIGHT_PARTS * COLUMNS) * PIECES,
                         ROWS_AT_ONCE = BLOCK_THREADS / PIECES; /* that the block copies */

    /* Of a window's first tap, which may lie in the padding. */
    struct origin {
        uint32_t piece;
        int32_t top, left;
    };
    typedef origin origins[ROWS / ROWS_AT_ONCE];
    struct accumulators {
        float sums[WARP_ROWS / 16][WARP_COLUMNS / 8][4], low[WARP_ROWS / 16][WARP_COLUMNS / 8][4];
    };

    DEVICE tile_place locate(const gemm_args &a) {
        tile_place p;
        uint32_t rest = blockIdx.x;
        p.split = peel(rest, a.splits);
        p.tile = rest;
        p.column = peel(rest, a.column_tiles) * COLUMNS;
        p.row = rest * ROWS;
        p.first_step = p.split * a.split_steps;
        p.steps = smaller(a.split_steps, (a.pieces + PIECES - 1) / PIECES - p.first_step);
        p.first_row = p.split * a.cluster_rows;
        p.end_row = smaller(a.rows - p.row, (uint32_t)ROWS);
        if (a.cluster_rows)
            p.end_row = smaller(p.end_row, p.first_row + a.cluster_rows);
        return p;
    }

    DEVICE uint32_t warp_row() {
        return threadIdx.x / WARP % DOWN * WARP_ROWS;
    }
    DEVICE uint32_t warp_column() {
        return threadIdx.x / WARP / DOWN % ACROSS * WARP_COLUMNS;
    }
    DEVICE uint32_t warp_slice() {
        return SLICES > 1 ? threadIdx.x / WARP / DOWN / ACROSS : 0;
    }

    /* ---- From global to shared memory ---- */

    /* Swizzled, so that the eight rows of a matrix lie in different banks. */
    DEVICE uint32_t slot_of(uint32_t row, uint32_t piece) {
        return row * PIECES + (piece ^ (row & 7));
    }

    DEVICE uint4 *stage_at(uint32_t stage) {
        return dynamic_shared_memory() + stage * STAGE_PIECES;
    }

    DEVICE uint4 *own_slot(uint32_t stage) {
        return stage_at(stage) + slot_of(threadIdx.x / PIECES, threadIdx.x % PIECES);
    }

    DEVICE void find_origins(origins &from, const gemm_args &a, const tile_place &p) {
        FOR_UNROLLED (i, ROWS / ROWS_AT_ONCE) {
            uint32_t row = p.row + i * ROWS_AT_ONCE + threadIdx.x / PIECES, image = row;
            int32_t left = (int32_t)peel(image, a.across.out) * a.across.stride - a.across.before,
                    top = (int32_t)peel(image, a.down.out) * a.down.stride - a.down.before;
            uint32_t pixel = (image * a.down.in + top) * a.across.in + left;
            from[i] = {pixel * a.pixel_pieces.size, row < a.rows ? top : a.down.in, left};
        }
    }

    DEVICE void copy_inputs(const gemm_args &a, const origins &from, uint32_t step,
                            uint32_t stage) {
        uint32_t piece = step * PIECES + threadIdx.x % PIECES, rest = piece;
        uint32_t channel = peel(rest, a.pixel_pieces),
                 right = peel(rest, a.kernel_width) * a.across.dilation,
                 below = rest * a.down.dilation,
                 offset = (below * a.across.in + right) * a.pixel_pieces.size + channel;
        FOR_UNROLLED (i, ROWS / ROWS_AT_ONCE) {
            bool exists = piece < a.pieces && from[i].top + below < (uint32_t)a.down.in &&
                          from[i].left + right < (uint32_t)a.across.in;
            copy_async(own_slot(stage) + i * BLOCK_THREADS,
                       (const uint4 *)a.x + (exists ? from[i].piece + offset : 0), exists);
        }
    }

    DEVICE void copy_weights(const gemm_args &a, const tile_place &p, uint32_t step,
                             uint32_t stage) {
        uint32_t piece = step * PIECES + threadIdx.x % PIECES;
        FOR_UNROLLED (i, COLUMNS / ROWS_AT_ONCE) {
            uint32_t column = p.column + i * ROWS_AT_ONCE + threadIdx.x / PIECES;
            bool exists = piece < a.pieces && column < a.columns;
            copy_async(own_slot(stage) + ROWS * PIECES + i * BLOCK_THREADS,
                       (const uint4 *)a.weights + (exists ? column * a.pieces + piece : 0), exists);
        }
    }

    /* What the stages have no room for yet is asked for by the first row of tiles. */
    DEVICE void fetch_weights_early(const gemm_args &a, const tile_place &p) {
        enum { LINE = 8, THREADS_EACH = BLOCK_THREADS / COLUMNS };
        for (uint32_t i = 0; i < STAGES - 1 && i < p.steps; i++)
            copy_weights(a, p, p.first_step + i, i);
        uint32_t column = p.column + threadIdx.x / THREADS_EACH,
                 end = smaller(a.pieces, (p.first_step + p.steps) * PIECES);
        if (p.row || column >= a.columns)
            return;
        NOT_UNROLLED
        for (uint32_t i = (p.first_step + STAGES - 1) * PIECES + threadIdx.x % THREADS_EACH * LINE;
             i < end; i += THREADS_EACH * LINE)
            prefetch_to_l2((const uint4 *)a.weights + column * a.pieces + i);
    }

    DEVICE void fill_stages(const gemm_args &a, const tile_place &p, const origins &from) {
        NOT_UNROLLED
        for (uint32_t i = 0; i < STAGES - 1; i++) {
            if (i < p.steps)
                copy_inputs(a, from, p.first_step + i, i);
            commit_copies();
        }
    }

    /* While `step` is summed, the stage of the one before it takes the next that has none. */
    DEVICE void refill(const gemm_args &a, const tile_place &p, const origins &from, uint32_t step,
                       uint32_t stage) {
        if (step + STAGES - 1 < p.steps) {
            uint32_t spent = stage ? stage - 1 : STAGES - 1;
            copy_inputs(a, from, p.first_step + step + STAGES - 1, spent);
            copy_weights(a, p, p.first_step + step + STAGES - 1, spent);
        }
        commit_copies();
    }

    DEVICE uint32_t stage_after(uint32_t stage) {
        return stage + 1 == STAGES ? 0 : stage + 1;
    }

    /* A warp's 16 rows from `row` on, in two pieces. */
    DEVICE void load_inputs(uint32_t (&words)[4], uint32_t stage, uint32_t row, uint32_t piece) {
        uint32_t lane = threadIdx.x % WARP;
        load_matrices(words, stage_at(stage) + slot_of(warp_row() + lane % 16, piece + lane / 16) +
                                 row * PIECES);
    }
};
#endif

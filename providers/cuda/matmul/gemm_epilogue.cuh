/* From a tile's sums to the result. They pass through shared memory, so that threads store whole
 * pieces. */
#pragma once

#include "elementwise/elementwise.cuh"
#include "matmul/gemm_tile.cuh"

#ifdef HAS_MATRIX_INSTRUCTIONS

template <typename TILE> struct gemm_epilogue {
    typedef typename TILE::FORMAT FORMAT;
    typedef typename TILE::T T;
    typedef typename TILE::accumulators accumulators;
    static constexpr int ROWS = TILE::ROWS, COLUMNS = TILE::COLUMNS, SLICES = TILE::SLICES,
                         PER_PIECE = sizeof(uint4) / sizeof(T),
                         SUMS_STRIDE = COLUMNS + GEMM_SUMS_PADDING;

    DEVICE float *sums_at(uint32_t row, uint32_t column) {
        return (float *)dynamic_shared_memory() + row * SUMS_STRIDE + column;
    }

    DEVICE void share_sums(const accumulators &c) {
        uint32_t lane = threadIdx.x % WARP;
        float *own = sums_at(TILE::warp_slice() * ROWS + TILE::warp_row() + lane / 4,
                             TILE::warp_column() + lane % 4 * 2);
        __syncthreads();
        FOR_UNROLLED (i, TILE::WARP_ROWS / 8) {
            FOR_UNROLLED (j, TILE::WARP_COLUMNS / 8) {
                const float *sums = c.sums[i / 2][j] + i % 2 * 2,
                            *low = c.low[i / 2][j] + i % 2 * 2,
                            x[2] = {with_low_parts<FORMAT>(sums[0], low[0]),
                                    with_low_parts<FORMAT>(sums[1], low[1])};
                store_as<float>(own, i * 8 * SUMS_STRIDE + j * 8, x);
            }
        }
        __syncthreads();
    }

    /* Adds four columns of each of `slices` to `x`. */
    DEVICE void add_slices(float *x, uint32_t row, uint32_t column, uint32_t slices) {
        FOR_UNROLLED (slice, SLICES) {
            float part[4] = {};
            if ((uint32_t)slice < slices)
                load_as<float>(part, sums_at(slice * ROWS + row, column), 0);
            FOR_UNROLLED (i, 4)
                x[i] += part[i];
        }
    }

    /* Split-K. The last block to arrive adds all parts in order, so timing changes no result. */
    DEVICE bool join_splits(const gemm_args &a, const tile_place &p) {
        enum { QUADS = ROWS * COLUMNS / 4 };
        float4 *parts = (float4 *)a.partial_sums + p.tile * a.splits.size * QUADS;
        for (uint32_t i = threadIdx.x; i < QUADS; i += BLOCK_THREADS) {
            float x[4] = {};
            add_slices(x, i / (COLUMNS / 4), i % (COLUMNS / 4) * 4, SLICES);
            store_as<float>(parts + p.split * QUADS + i, 0, x);
        }
        __syncthreads();
        if (!__syncthreads_or(threadIdx.x == 0 && arrive(a.arrivals + p.tile, a.splits.size)))
            return false;
        for (uint32_t i = threadIdx.x; i < QUADS; i += BLOCK_THREADS) {
            float x[4] = {};
            _Pragma("unroll 4") for (uint32_t split = 0; split < a.splits.size; split++) {
                float4 part = __ldcg(parts + split * QUADS + i);
                x[0] += part.x, x[1] += part.y, x[2] += part.z, x[3] += part.w;
            }
            store_as<float>(sums_at(i / (COLUMNS / 4), i % (COLUMNS / 4) * 4), 0, x);
        }
        __syncthreads();
        return true;
    }

#ifdef HAS_CLUSTERS
    /* Split-K within a cluster. Each block adds its rows of all the others' sums, in order. */
    DEVICE void join_cluster(const gemm_args &a, const tile_place &p) {
        enum { ROW_QUADS = COLUMNS / 4 };
        for (uint32_t i = threadIdx.x; SLICES > 1 && i < ROWS * ROW_QUADS; i += BLOCK_THREADS) {
            float x[4] = {};
            add_slices(x, i / ROW_QUADS, i % ROW_QUADS * 4, SLICES);
            store_as<float>(sums_at(i / ROW_QUADS, i % ROW_QUADS * 4), 0, x);
        }
        arrive_in_cluster();
        wait_for_cluster();
        NOT_UNROLLED
        for (uint32_t i = p.first_row * ROW_QUADS + threadIdx.x; i < p.end_row * ROW_QUADS;
             i += BLOCK_THREADS) {
            float *own = sums_at(i / ROW_QUADS, i % ROW_QUADS * 4), x[4] = {};
            float4 parts[MOST_CLUSTERED] = {};
            FOR_UNROLLED (split, MOST_CLUSTERED)
                if ((uint32_t)split < a.splits.size)
                    parts[split] = load_from_block(own, split);
            for (const float4 &part : parts)
                x[0] += part.x, x[1] += part.y, x[2] += part.z, x[3] += part.w;
            store_as<float>(own, 0, x);
        }
        arrive_in_cluster();
        __syncthreads();
    }
#endif

    /* A thread stores the same piece of several rows, a batch of them at a time. */
    enum {
        ROW_PIECES = COLUMNS / PER_PIECE,
        ROW_SPACING = BLOCK_THREADS / ROW_PIECES,
        ROWS_EACH = (ROWS + ROW_SPACING - 1) / ROW_SPACING,
        BATCH = ROWS_EACH < 4 ? ROWS_EACH : 4
    };
    typedef pack<T, PER_PIECE> piece;
    struct addends {
        piece bias, residuals[BATCH];
    };

    DEVICE uint32_t own_column() {
        return threadIdx.x % ROW_PIECES * PER_PIECE;
    }

    DEVICE uint32_t own_row(const tile_place &p, uint32_t i) {
        return p.first_row + threadIdx.x / ROW_PIECES + i * ROW_SPACING;
    }

    /* Where in the result this thread's `i`th piece goes; negative if nowhere. */
    DEVICE int32_t result_at(const gemm_args &a, const tile_place &p, uint32_t i) {
        uint32_t row = own_row(p, i), column = p.column + own_column();
        bool exists =
            threadIdx.x < ROW_SPACING * ROW_PIECES && row < p.end_row && column < a.columns;
        return exists ? (int32_t)((p.row + row) * a.columns + column) : -1;
    }

    DEVICE piece piece_or_zeros(const void *data, int32_t at) {
        return data && at >= 0 ? *(const piece *)((const T *)data + at) : piece{};
    }

    DEVICE void load_residuals(addends &to, const gemm_args &a, const tile_place &p,
                               uint32_t first) {
        FOR_UNROLLED (i, BATCH)
            to.residuals[i] = piece_or_zeros(a.then.residual, result_at(a, p, first + i));
    }

    DEVICE void load_addends(addends &to, const gemm_args &a, const tile_place &p) {
        uint32_t column = p.column + own_column();
        if (a.columns % PER_PIECE)
            return;
        to.bias = piece_or_zeros(a.then.bias, column < a.columns ? (int32_t)column : -1);
        load_residuals(to, a, p, 0);
    }

    DEVICE void store_pieces(const gemm_args &a, const tile_place &p, const addends &with,
                             uint32_t first, uint32_t slices) {
        FOR_UNROLLED (i, BATCH) {
            int32_t at = result_at(a, p, first + i);
            float x[PER_PIECE];
            if (at < 0)
                return;
            FOR_UNROLLED (j, PER_PIECE)
                x[j] = widen(with.bias.at[j]);
            FOR_UNROLLED (j, PER_PIECE / 4)
                add_slices(x + 4 * j, own_row(p, first + i), own_column() + 4 * j, slices);
            FOR_UNROLLED (j, PER_PIECE)
                x[j] += widen(with.residuals[i].at[j]);
            activate_each(a.then.activation, x);
            store_as<T>(a.y, at, x);
        }
    }

    /* For rows of the result that are not whole pieces. */
    DEVICE void store_elements(const gemm_args &a, const tile_place &p, uint32_t slices) {
        NOT_UNROLLED
        for (uint32_t i = p.first_row * COLUMNS + threadIdx.x; i < p.end_row * COLUMNS;
             i += BLOCK_THREADS) {
            uint32_t row = p.row + i / COLUMNS, column = p.column + i % COLUMNS;
            float x[1] = {};
            if (column >= a.columns)
                continue;
            for (uint32_t slice = 0; slice < slices; slice++)
                x[0] += *sums_at(slice * ROWS + i / COLUMNS, i % COLUMNS);
            store_finished(a.y, type_of(T()), row * a.columns + column, column, a.then, x);
        }
    }

    /* `with` has the first batch's addends. Each later one's are loaded a batch ahead. */
    DEVICE void store_rows(const gemm_args &a, const tile_place &p, addends &with) {
        uint32_t slices = a.splits.size > 1 ? 1 : SLICES;
        if (a.columns % PER_PIECE)
            return store_elements(a, p, slices);
        NOT_UNROLLED
        for (uint32_t first = 0; first < ROWS_EACH; first += BATCH) {
            const addends now = with;
            if (ROWS_EACH > BATCH)
                load_residuals(with, a, p, first + BATCH);
            store_pieces(a, p, now, first, slices);
        }
    }

    DEVICE void finish(const gemm_args &a, const tile_place &p, addends &with) {
#ifdef HAS_CLUSTERS
        if (a.cluster_rows)
            join_cluster(a, p);
#endif
        if (a.partial_sums && !join_splits(a, p))
            return;
        store_rows(a, p, with);
#ifdef HAS_CLUSTERS
        /* The others may still be reading this block's memory. */
        if (a.cluster_rows)
            wait_for_cluster();
#endif
    }
};
#endif

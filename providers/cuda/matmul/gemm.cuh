/* Matrix products and convolutions as one implicit GEMM, with the whole epilogue. */
#pragma once

#include "elementwise/elementwise.cuh"
#include "kernels/mma.cuh"

#ifdef HAS_MATRIX_INSTRUCTIONS

/* A block makes ROWS by COLUMNS results. Its warps form a grid of DOWN by ACROSS, and any others
 * repeat that grid on other slices of the sum. Each of its STAGES holds PIECES of each row. */
template <typename FORMAT, int ROWS, int COLUMNS, int DOWN, int ACROSS, int PIECES, int STAGES>
struct gemm {
    typedef typename FORMAT::element T;
    enum {
        SLICES = BLOCK_THREADS / WARP / DOWN / ACROSS,
        WARP_ROWS = ROWS / DOWN,
        WARP_COLUMNS = COLUMNS / ACROSS,
        STAGE_PIECES = (ROWS + COLUMNS) * PIECES,
        ROWS_AT_ONCE = BLOCK_THREADS / PIECES, /* that the block copies */
        PER_PIECE = sizeof(uint4) / sizeof(T),
        SUMS_STRIDE = COLUMNS + GEMM_SUMS_PADDING
    };

    struct place {
        uint32_t tile, row, column, split, first_step, steps;
    };
    /* Of a window's first tap, which may lie in the padding. */
    struct origin {
        uint32_t piece;
        int32_t top, left;
    };
    typedef origin origins[ROWS / ROWS_AT_ONCE];
    struct accumulators {
        float sums[WARP_ROWS / 16][WARP_COLUMNS / 8][4], low[WARP_ROWS / 16][WARP_COLUMNS / 8][4];
    };

    DEVICE place locate(const gemm_args &a) {
        place p;
        uint32_t rest = blockIdx.x;
        p.split = peel(rest, a.splits);
        p.tile = rest;
        p.column = peel(rest, a.column_tiles) * COLUMNS;
        p.row = rest * ROWS;
        p.first_step = p.split * a.split_steps;
        p.steps = smaller(a.split_steps, (a.pieces + PIECES - 1) / PIECES - p.first_step);
        return p;
    }

    /* ---- From global to shared memory ---- */

    /* Swizzled, so that the eight rows of a matrix lie in different banks. */
    DEVICE uint32_t slot_of(uint32_t row, uint32_t piece) {
        return row * PIECES + (piece ^ (row & 7));
    }

    DEVICE uint4 *own_slot(uint32_t stage) {
        return dynamic_shared_memory() + stage * STAGE_PIECES +
               slot_of(threadIdx.x / PIECES, threadIdx.x % PIECES);
    }

    DEVICE void find_origins(origins &from, const gemm_args &a, const place &p) {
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

    DEVICE void copy_weights(const gemm_args &a, const place &p, uint32_t step, uint32_t stage) {
        uint32_t piece = step * PIECES + threadIdx.x % PIECES;
        FOR_UNROLLED (i, COLUMNS / ROWS_AT_ONCE) {
            uint32_t column = p.column + i * ROWS_AT_ONCE + threadIdx.x / PIECES;
            bool exists = piece < a.pieces && column < a.columns;
            copy_async(own_slot(stage) + ROWS * PIECES + i * BLOCK_THREADS,
                       (const uint4 *)a.weights + (exists ? column * a.pieces + piece : 0), exists);
        }
    }

    /* What the stages have no room for yet is asked for by the first row of tiles. */
    DEVICE void fetch_weights_early(const gemm_args &a, const place &p) {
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

    /* ---- The sums ---- */

    DEVICE uint32_t warp_row() {
        return threadIdx.x / WARP % DOWN * WARP_ROWS;
    }
    DEVICE uint32_t warp_column() {
        return threadIdx.x / WARP / DOWN % ACROSS * WARP_COLUMNS;
    }
    DEVICE uint32_t warp_slice() {
        return SLICES > 1 ? threadIdx.x / WARP / DOWN / ACROSS : 0;
    }

    /* Takes two pieces of each row. */
    DEVICE void multiply_pieces(accumulators &c, const uint4 *stage, uint32_t piece) {
        uint32_t lane = threadIdx.x % WARP, words[4];
        const uint4 *x = stage + slot_of(warp_row() + lane % 16, piece + lane / 16),
                    *w = stage + slot_of(ROWS + warp_column() + lane / 16 * 8 + lane % 8,
                                         piece + lane / 8 % 2);
        fragment<2> weights[WARP_COLUMNS / 8];
        FOR_UNROLLED (j, WARP_COLUMNS / 16) {
            load_matrices(words, w + j * 16 * PIECES);
            weights[2 * j] = fragment_of<FORMAT, 2>(words);
            weights[2 * j + 1] = fragment_of<FORMAT, 2>(words + 2);
        }
        FOR_UNROLLED (i, WARP_ROWS / 16) {
            load_matrices(words, x + i * 16 * PIECES);
            fragment<4> inputs = fragment_of<FORMAT, 4>(words);
            FOR_UNROLLED (j, WARP_COLUMNS / 8)
                FORMAT::multiply(c.sums[i][j], c.low[i][j], inputs, weights[j]);
        }
    }

    DEVICE void accumulate(accumulators &c, const gemm_args &a, const place &p,
                           const origins &from) {
        NOT_UNROLLED
        for (uint32_t i = 0; i < STAGES - 1; i++) {
            if (i < p.steps)
                copy_inputs(a, from, p.first_step + i, i);
            commit_copies();
        }
        NOT_UNROLLED
        for (uint32_t i = 0, stage = 0, spent = STAGES - 1; i < p.steps; i++) {
            wait_for_copies<STAGES - 2>();
            __syncthreads();
            if (i + STAGES - 1 < p.steps) {
                copy_inputs(a, from, p.first_step + i + STAGES - 1, spent);
                copy_weights(a, p, p.first_step + i + STAGES - 1, spent);
            }
            commit_copies();
            FOR_UNROLLED (k, PIECES / 2 / SLICES)
                multiply_pieces(c, dynamic_shared_memory() + stage * STAGE_PIECES,
                                2 * (k * SLICES + warp_slice()));
            spent = stage;
            stage = stage + 1 == STAGES ? 0 : stage + 1;
        }
    }

    /* ---- The epilogue. Sums pass through shared memory, so that threads store whole pieces. ----
     */

    DEVICE float *sums_at(uint32_t row, uint32_t column) {
        return (float *)dynamic_shared_memory() + row * SUMS_STRIDE + column;
    }

    DEVICE void share_sums(const accumulators &c) {
        uint32_t lane = threadIdx.x % WARP;
        float *own =
            sums_at(warp_slice() * ROWS + warp_row() + lane / 4, warp_column() + lane % 4 * 2);
        __syncthreads();
        FOR_UNROLLED (i, WARP_ROWS / 8) {
            FOR_UNROLLED (j, WARP_COLUMNS / 8) {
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
    DEVICE bool join_splits(const gemm_args &a, const place &p) {
        enum { QUADS = ROWS * COLUMNS / 4 };
        __shared__ bool is_last;
        float4 *parts = (float4 *)a.partial_sums + p.tile * a.splits.size * QUADS;
        for (uint32_t i = threadIdx.x; i < QUADS; i += BLOCK_THREADS) {
            float x[4] = {};
            add_slices(x, i / (COLUMNS / 4), i % (COLUMNS / 4) * 4, SLICES);
            store_as<float>(parts + p.split * QUADS + i, 0, x);
        }
        __syncthreads();
        if (threadIdx.x == 0)
            is_last = arrive(a.arrivals + p.tile, a.splits.size);
        __syncthreads();
        if (!is_last)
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

    /* Where in the result this thread's `i`th piece goes; negative if nowhere. */
    DEVICE int32_t result_at(const gemm_args &a, const place &p, uint32_t i) {
        uint32_t row = threadIdx.x / ROW_PIECES + i * ROW_SPACING, column = p.column + own_column();
        bool exists = row < ROWS && p.row + row < a.rows && column < a.columns;
        return exists ? (int32_t)((p.row + row) * a.columns + column) : -1;
    }

    DEVICE piece piece_or_zeros(const void *data, int32_t at) {
        return data && at >= 0 ? *(const piece *)((const T *)data + at) : piece{};
    }

    DEVICE void load_addends(addends &to, const gemm_args &a, const place &p, uint32_t first) {
        uint32_t column = p.column + own_column();
        to.bias = piece_or_zeros(a.then.bias, column < a.columns ? (int32_t)column : -1);
        FOR_UNROLLED (i, BATCH)
            to.residuals[i] = piece_or_zeros(a.then.residual, result_at(a, p, first + i));
    }

    DEVICE void store_pieces(const gemm_args &a, const place &p, const addends &with,
                             uint32_t first, uint32_t slices) {
        FOR_UNROLLED (i, BATCH) {
            int32_t at = result_at(a, p, first + i);
            float x[PER_PIECE];
            if (at < 0)
                return;
            FOR_UNROLLED (j, PER_PIECE)
                x[j] = widen(with.bias.at[j]);
            FOR_UNROLLED (j, PER_PIECE / 4)
                add_slices(x + 4 * j, threadIdx.x / ROW_PIECES + (first + i) * ROW_SPACING,
                           own_column() + 4 * j, slices);
            FOR_UNROLLED (j, PER_PIECE)
                x[j] += widen(with.residuals[i].at[j]);
            activate_each(a.then.activation, x);
            store_as<T>(a.y, at, x);
        }
    }

    /* For rows of the result that are not whole pieces. */
    DEVICE void store_elements(const gemm_args &a, const place &p, uint32_t slices) {
        NOT_UNROLLED
        for (uint32_t i = threadIdx.x; i < ROWS * COLUMNS; i += BLOCK_THREADS) {
            uint32_t row = p.row + i / COLUMNS, column = p.column + i % COLUMNS;
            float x[1] = {};
            if (row >= a.rows || column >= a.columns)
                continue;
            for (uint32_t slice = 0; slice < slices; slice++)
                x[0] += *sums_at(slice * ROWS + i / COLUMNS, i % COLUMNS);
            store_finished(a.y, type_of(T()), row * a.columns + column, column, a.then, x);
        }
    }

    DEVICE void run(const gemm_args &a) {
        /* A small tile has the registers to hide its addends' latency behind the sum. */
        const bool loads_ahead = ROWS_EACH <= 2, in_pieces = a.columns % PER_PIECE == 0;
        place p = locate(a);
        origins from;
        accumulators c = {};
        addends with = {};
        if (!a.has_constant_weights)
            wait_for_previous_kernel();
        fetch_weights_early(a, p);
        find_origins(from, a, p);
        if (a.has_constant_weights)
            wait_for_previous_kernel();
        if (loads_ahead && in_pieces)
            load_addends(with, a, p, 0);
        accumulate(c, a, p, from);
        share_sums(c);
        if (a.splits.size > 1 && !join_splits(a, p))
            return;
        uint32_t slices = a.splits.size > 1 ? 1 : SLICES;
        if (!in_pieces)
            return store_elements(a, p, slices);
        NOT_UNROLLED
        for (uint32_t first = 0; first < ROWS_EACH; first += BATCH) {
            if (!loads_ahead)
                load_addends(with, a, p, first);
            store_pieces(a, p, with, first, slices);
        }
    }
};
#endif

/* The exact format's second set of sums takes twice the registers. */
#define GEMM_KERNEL(unused, format, rows, columns, down, across, pieces, stages)                   \
    ENTRY_POINT(gemm_##format##_##rows##x##columns, gemm_args, BLOCK_THREADS,                      \
                rows *columns > 128 * 64 && FORMAT_##format == FORMAT_float ? 1 : 2) {             \
        ON_TENSOR_CORES(                                                                           \
            gemm<format##_format, rows, columns, down, across, pieces, stages>::run(a));           \
    }
#define GEMM_KERNELS(unused, format) FOR_EACH_GEMM_TILE(GEMM_KERNEL, unused, format)

FOR_EACH_FORMAT(GEMM_KERNELS, )

KERNEL(arrange, arrange_args) {
    for (uint32_t i = 0; i < ARRANGED_EACH; i++) {
        uint32_t to = (blockIdx.x * ARRANGED_EACH + i) * BLOCK_THREADS + threadIdx.x, run = to;
        if (to >= a.count)
            return;
        uint32_t channel = peel(run, a.aligned), at = run * a.channels + channel, matrix = at,
                 row = peel(matrix, a.rows), column = peel(matrix, a.columns);
        float x = 0;
        if (channel < a.channels)
            x = real_at(a.x, a.x_type, (matrix * a.rows.size + row) * a.columns.size + column);
        if (uint32_t filter = quotient(at, a.scale_run); a.scale)
            x *= a.scale[peel(filter, a.scale_count)];
        set_real(a.y, a.type, to, x);
    }
}

/* A thread writes one piece. */
template <typename T> DEVICE void run_align_channels(const align_args &a) {
    enum { PER_PIECE = sizeof(uint4) / sizeof(T) };
    uint32_t image = thread_number(), first = peel(image, a.pixel_pieces) * PER_PIECE,
             pixel = peel(image, a.pixels), start = image * a.pixels.size * a.channels + pixel;
    float x[PER_PIECE] = {};
    FOR_UNROLLED (i, PER_PIECE)
        if (first + i < a.channels)
            x[i] = real_at(a.x, a.x_type, start + (first + i) * a.pixels.size);
    store_as<T>(a.y, (int64_t)thread_number() * PER_PIECE, x);
}

KERNEL(align_channels, align_args) {
    if (thread_number() < a.count)
        with_real_type(a.type, [&](auto zero) { run_align_channels<decltype(zero)>(a); });
}

/* Matrix products and convolutions as one implicit GEMM, with the whole epilogue. */
#pragma once

#include "matmul/gemm_epilogue.cuh"
#include "matmul/gemm_warpgroups.cuh"

#ifdef HAS_MATRIX_INSTRUCTIONS

template <typename TILE, typename SUMS> DEVICE void run_gemm(const gemm_args &a) {
    typedef gemm_epilogue<TILE> ending;
    /* A small tile has the registers to hide its addends' latency behind the sum. */
    const bool loads_ahead = ending::ROWS_EACH <= 2;
    tile_place p = TILE::locate(a);
    typename TILE::origins from;
    typename TILE::accumulators c = {};
    typename ending::addends with = {};
    if (!a.has_constant_weights)
        wait_for_previous_kernel();
    TILE::fetch_weights_early(a, p);
    TILE::find_origins(from, a, p);
    if (a.has_constant_weights)
        wait_for_previous_kernel();
    if (loads_ahead)
        ending::load_addends(with, a, p);
    SUMS::accumulate(c, a, p, from);
    if (!loads_ahead)
        ending::load_addends(with, a, p);
    ending::share_sums(c);
    ending::finish(a, p, with);
}

template <typename FORMAT, int... SHAPE> DEVICE void gemm_by_warps(const gemm_args &a) {
    typedef gemm_tile<FORMAT, SHAPE..., 1> tile;
    run_gemm<tile, warp_sums<tile>>(a);
}
#endif

#ifdef HAS_WARPGROUP_INSTRUCTIONS
template <typename FORMAT, bool LOOKS_AHEAD, int... SHAPE>
DEVICE void gemm_by_warpgroups(const gemm_args &a) {
    typedef gemm_tile<FORMAT, SHAPE..., 1 + FORMAT::HAS_LOW_PARTS> tile;
    run_gemm<tile, warpgroup_sums<tile, LOOKS_AHEAD>>(a);
}
#endif

/* The exact format's second set of sums takes twice the registers. */
#define GEMM_KERNEL(unused, format, rows, columns, down, across, pieces, stages)                   \
    ENTRY_POINT(gemm_##format##_##rows##x##columns, gemm_args, BLOCK_THREADS,                      \
                rows *columns > 128 * 64 && FORMAT_##format == FORMAT_float ? 1 : 2) {             \
        ON_TENSOR_CORES(                                                                           \
            gemm_by_warps<format##_format, rows, columns, down, across, pieces, stages>(a));       \
    }
#define GEMM_KERNELS(unused, format) FOR_EACH_GEMM_TILE(GEMM_KERNEL, unused, format)

FOR_EACH_FORMAT(GEMM_KERNELS, )

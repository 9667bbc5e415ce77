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

#define GEMM_KERNEL(unused, format, by, blocks, rows, columns, ...)                                \
    ENTRY_POINT(gemm_##format##_##by##_##rows##x##columns, gemm_args, BLOCK_THREADS, blocks) {     \
        ON_TENSOR_CORES(gemm_by_##by<format##_format, rows, columns, __VA_ARGS__>(a));             \
    }

WARP_TILES(GEMM_KERNEL, )

#ifdef HAS_WARPGROUP_INSTRUCTIONS
template <typename FORMAT, int... SHAPE> DEVICE void gemm_by_warpgroups(const gemm_args &a) {
    typedef gemm_tile<FORMAT, SHAPE..., 1 + FORMAT::HAS_LOW_PARTS> tile;
    run_gemm<tile, warpgroup_sums<tile, false>>(a);
}

template <typename FORMAT, int... SHAPE> DEVICE void gemm_by_ahead(const gemm_args &a) {
    typedef gemm_tile<FORMAT, SHAPE..., 1 + FORMAT::HAS_LOW_PARTS> tile;
    run_gemm<tile, warpgroup_sums<tile, true>>(a);
}

WARPGROUP_TILES(GEMM_KERNEL, )
#endif

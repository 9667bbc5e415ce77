#include "matmul/gemm_tiles.h"

#include <math.h>

typedef struct {
    size_t rows, columns, down, across, pieces, stages;
} tile;

#define TILE_ROW(unused, format, ...) {__VA_ARGS__},
static const tile TILES[] = {FOR_EACH_GEMM_TILE(TILE_ROW, , )};

static gemm_tiling tiling_of(const gemm_problem *q, const tile *t, size_t splits) {
    size_t steps = divide_up(q->pieces, t->pieces), each = divide_up(steps, splits),
           slices = BLOCK_THREADS / WARP / t->down / t->across;
    gemm_tiling r = {
        (kernel_id)(KERNEL_gemm_float_32x32 + q->format * COUNT_OF(TILES) + (size_t)(t - TILES)),
        divide_up(q->rows, t->rows), divide_up(q->columns, t->columns), divide_up(steps, each),
        each};
    r.shared_bytes =
        max_size(min_size(t->stages, each) * (t->rows + t->columns) * t->pieces * PIECE_BYTES,
                 slices * t->rows * (t->columns + GEMM_SUMS_PADDING) * sizeof(float));
    if (r.splits > 1)
        r.partial_bytes =
            r.row_tiles * r.column_tiles * r.splits * t->rows * t->columns * sizeof(float);
    return r;
}

static double estimate(const gpu *g, const gemm_problem *q, const tile *t, const gemm_tiling *r) {
    double blocks = (double)(r->row_tiles * r->column_tiles * r->splits),
           rounds = ceil(blocks / (double)g->multiprocessors),
           area = (double)(t->rows * t->columns),
           loads = (double)((t->rows + t->columns) * t->pieces) * 16 / 70000,
           sums = area * (double)t->pieces * (q->format == FORMAT_float ? 3 : 1) / 220000;
    return 2 + rounds * ((double)r->split_steps * fmax(loads, sums) + 0.4 + area / 10000) +
           (r->splits > 1 ? 1.3 + area * (double)r->splits / 15000 : 0);
}

gemm_tiling choose_gemm_tiling(const gpu *g, const gemm_problem *q) {
    enum { MOST_SPLITS = 16 };
    gemm_tiling best = {.microseconds = INFINITY};
    for (const tile *t = TILES; t < TILES + COUNT_OF(TILES); t++)
        for (size_t splits = 1; splits <= MOST_SPLITS; splits++) {
            gemm_tiling r = tiling_of(q, t, splits);
            if (splits > 1 && r.row_tiles * r.column_tiles * r.splits >
                                  min_size(4 * g->multiprocessors, MOST_ARRIVALS))
                break;
            r.microseconds = estimate(g, q, t, &r);
            best = r.microseconds < best.microseconds ? r : best;
        }
    return best;
}

/* How Winograd's methods cut a convolution's images into square tiles, and share those out. */
#ifndef LINNET_CPU_CONV_WINOGRAD_TILES_H
#define LINNET_CPU_CONV_WINOGRAD_TILES_H

#include "cpu/cpu.h"
#include "cpu/microkernels/conv/conv.h"

/* Tiles in a block, in units of the GEMM's mr: enough to pay for streaming the weights, and few
 * enough to share out. */
enum { SHORTEST_BLOCK = 5, TALLEST_BLOCK = 16 };

/* Between the squares of a tile's pixels. Errors grow by its root, to about 1e-5 of what a window
 * holds. */
enum { WIDEST_RATIO = 1024 };

/* Whether a convolution is 3x3 at stride 1. */
bool can_tile(const node *n);
/* The one spatial axis along which its kernel lies, with 3 taps or more at stride 1 and in one
 * group. Otherwise -1. */
int line_axis(const node *n);
/* The height (axis 1) or width of its output, guessed if that is free. */
size_t likely_side(const node *n, int axis);

typedef struct {
    window window;
    size_t size;                /* an output tile's side */
    size_t across, down, count; /* tiles of an image's row and column, and of the batch */
    size_t tile_parts, column_parts;
} tile_grid;

/* A task takes at most `block` tiles, and some of the `panels` if tiles are too few to share. */
linnet_status *plan_tiles(const op_call *c, size_t size, size_t block, size_t panels, tile_grid *g);
tile_place input_tile(const tile_grid *g, size_t tile);
tile_place output_tile(const tile_grid *g, size_t tile, size_t filters);

/* For 4-byte numbers, an odd number of lines, so that positions fall in different cache sets. */
static inline size_t position_stride(size_t numbers) {
    return (divide_up(numbers, LINE_FLOATS) | 1) * LINE_FLOATS;
}

#endif

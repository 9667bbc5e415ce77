#include "cpu/conv/winograd_tiles.h"

static bool is_all_ones(int_list list) {
    for (size_t i = 0; i < list.count; i++)
        if (list.at[i] != 1)
            return false;
    return true;
}

bool can_tile(const node *n) {
    const window_params *p = n->params;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    return w->rank == 4 && w->dims[2] == 3 && w->dims[3] == 3 && is_all_ones(p->strides) &&
           is_all_ones(p->dilations);
}

int line_axis(const node *n) {
    const window_params *p = n->params;
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    if (p->group != 1 || !is_all_ones(p->strides))
        return -1;
    for (int axis = 2; axis < w->rank; axis++)
        if (w->dims[axis] >= 3 && (size_t)w->dims[axis] == tensor_span(w, 2, w->rank))
            return axis - 2;
    return -1;
}

size_t likely_side(const node *n, int axis) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    dim side = n->outputs[0]->t.dims[axis];
    /* Networks halve the map as they double the channels. */
    return dim_is_symbolic(side) ? max_size(4096 / (size_t)max_int(w->dims[0], w->dims[1]), 8)
                                 : (size_t)side;
}

linnet_status *plan_tiles(const op_call *c, size_t size, size_t block, size_t panels,
                          tile_grid *g) {
    size_t threads = c->team->size;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &g->window));
    g->size = size;
    g->down = divide_up((size_t)g->window.axes[1].out, size);
    g->across = divide_up((size_t)g->window.axes[2].out, size);
    g->count = (size_t)g->window.batch * g->down * g->across;
    g->tile_parts = divide_up(g->count, block);
    g->column_parts = 1;
    if (g->tile_parts >= threads)
        g->tile_parts = min_size(round_up(g->tile_parts, threads), g->count);
    else
        g->column_parts = min_size(divide_up(threads, g->tile_parts), panels);
    /* With too few filters to go round, the blocks of tiles shrink. */
    enum { FEWEST_TILES = 6 };
    g->tile_parts = max_size(
        g->tile_parts, min_size(threads / max_size(g->column_parts, 1), g->count / FEWEST_TILES));
    return NULL;
}

static range part_inside(int64_t origin, size_t count, int64_t size) {
    int64_t begin = clamp_int(-origin, 0, (int64_t)count);
    return (range){(size_t)begin, (size_t)clamp_int(size - origin, begin, (int64_t)count)};
}

static tile_place place_tile(const tile_grid *g, size_t tile, bool input, size_t channels) {
    const window_axis *h = &g->window.axes[1], *w = &g->window.axes[2];
    size_t line = tile / g->across, side = input ? g->size + 2 : g->size;
    int64_t y = (int64_t)(line % g->down * g->size) - (input ? h->before : 0),
            height = input ? h->in : h->out;
    int64_t x = (int64_t)(tile % g->across * g->size) - (input ? w->before : 0),
            width = input ? w->in : w->out;
    return (tile_place){(size_t)(((int64_t)(line / g->down) * height + y) * width + x) * channels,
                        (size_t)width * channels, channels, part_inside(y, side, height),
                        part_inside(x, side, width)};
}

tile_place input_tile(const tile_grid *g, size_t tile) {
    return place_tile(g, tile, true, (size_t)g->window.channels);
}

tile_place output_tile(const tile_grid *g, size_t tile, size_t filters) {
    return place_tile(g, tile, false, filters);
}

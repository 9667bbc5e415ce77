#include "attention/launch.h"

enum { NARROWEST_TILE = 32, WIDEST_TILE = 128, MOST_SPLITS = 32 };

bool has_aligned_rows(const attention_args *a) {
    const head_tensor *tensors[] = {&a->q, &a->k, &a->v, &a->y};
    size_t lengths = a->depth | a->width;
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        if (tensors[i]->width != 1)
            return false;
        lengths |= (size_t)(tensors[i]->batch | tensors[i]->head | tensors[i]->position);
    }
    return lengths * linnet_type_size((linnet_type)a->type) % TENSOR_ALIGNMENT == 0;
}

static size_t tile_width(const attention_args *a) {
    size_t width = NARROWEST_TILE;
    while (width < max_size(a->depth, a->width))
        width *= 2;
    return width;
}

static size_t row_pieces(const attention_args *a) {
    return tile_width(a) * linnet_type_size((linnet_type)a->type) / PIECE_BYTES;
}

static size_t query_blocks(const attention_args *a) {
    return a->count / a->queries *
           divide_up(a->queries, (size_t)ATTENTION_WARPS / a->key_warps * TILE_QUERIES);
}

/* When decoding, the heads that share a key head fill one tile, and read the cache once. */
static void fold_heads_into_queries(attention_args *a) {
    head_tensor *tensors[] = {&a->q, &a->mask, &a->y};
    for (size_t i = 0; i < COUNT_OF(tensors); i++) {
        tensors[i]->position = tensors[i]->head;
        tensors[i]->head *= (int32_t)a->heads_per_key;
    }
    a->queries = a->heads_per_key;
    a->heads /= a->heads_per_key;
    a->heads_per_key = 1;
    a->query_step = 0;
}

/* Warps, and then blocks, share the keys where that fills more of the GPU. The scratch is for the
 * most splits, so that it stays the same while a cache grows. */
static size_t share_keys(const gpu *g, attention_args *a) {
    size_t tiles = HELD_KEY_TILES(row_pieces(a));
    a->key_warps = 1;
    if (a->queries > TILE_QUERIES &&
        (a->keys <= TILE_KEYS || 2 * query_blocks(a) > g->multiprocessors))
        return 0;
    a->key_warps = (uint32_t)tiles;
    size_t blocks = query_blocks(a),
           most = min_size(min_size(2 * g->multiprocessors, MOST_ARRIVALS) / blocks, MOST_SPLITS),
           rounds = divide_up(a->keys, tiles * TILE_KEYS);
    if (most < 2)
        return 0;
    a->splits = rounds > 2 ? (uint32_t)min_size(most, rounds) : 1;
    return blocks * most * (tile_width(a) / 2 + 4) * ATTENTION_WARPS * WARP * sizeof(float);
}

size_t prepare_attention_kernel(call *c, attention_args *a) {
    a->query_step = 1;
    a->splits = 1;
    if (a->queries == 1 && a->heads_per_key > 1)
        fold_heads_into_queries(a);
    a->mask_is_aligned =
        a->mask.width == 1 && (a->mask.batch | a->mask.head | a->mask.position) % 8 == 0;
    bool is_tiled = c->e->gpu->has_tensor_cores && has_aligned_rows(a) &&
                    max_size(a->depth, a->width) <= WIDEST_TILE;
    c->variant = is_tiled ? "tensor cores" : "general";
    return is_tiled && a->count ? share_keys(c->e->gpu, a) : 0;
}

/* args.h lists each format's widths in order. */
linnet_status *launch_attention_kernel(const call *c, attention_args *a, void *scratch) {
    enum { WIDTHS = KERNEL_attend_tf32_32 - KERNEL_attend_float_32 };
    if (!a->key_warps)
        return launch_each(c, KERNEL_attend, (size_t)a->count * WARP, a);
    kernel_id kernel = KERNEL_attend_float_32 + WIDTHS * format_of(c);
    for (size_t width = NARROWEST_TILE; width < tile_width(a); width *= 2)
        kernel++;
    size_t pieces = row_pieces(a), rows = (size_t)HELD_KEY_TILES(pieces) * TILE_KEYS;
    a->partial_states = scratch;
    a->arrivals = c->e->arrivals;
    return queue_kernel(c->e, kernel,
                        (launch_shape){query_blocks(a) * a->splits, (size_t)ATTENTION_WARPS * WARP,
                                       2 * rows * (pieces + 1) * PIECE_BYTES},
                        a);
}

/* Packed blocks hold the model's own codes and scales, so a session need not keep both. */
#include "cpu/quantize/block_matmul.h"

#include "device/kept_weight.h"

#include <stdlib.h>
#include <string.h>

/* For a matrix whose columns are whole blocks, each column's end to end. */
typedef struct {
    weight_origin base;
    block_layout layout;
    const uint32_t *panels;
    size_t width, columns;
    uint32_t sign_bits;
    bool gives_scales;
    char *out; /* while it is at work */
} unpacker;

static uint32_t gather_nibbles(uint32_t word) {
    word &= 0x0f0f0f0f;
    word = (word | word >> 4) & 0x00ff00ff;
    return (word | word >> 8) & 0xffff;
}

static void unpack_codes(const unpacker *u, const uint32_t *block, size_t lane, size_t place) {
    const block_layout *l = &u->layout;
    const uint32_t *in = block + head_words(l, u->width) + lane;
    for (size_t i = 0, count = l->depth * l->bits / 32; i < count; i++, in += u->width) {
        uint32_t word = l->bits == 4 ? gather_nibbles(*in) | gather_nibbles(*in >> 4) << 16 : *in;
        word ^= u->sign_bits;
        memcpy(u->out + (place * count + i) * sizeof word, &word, sizeof word);
    }
}

static void unpack_column(void *context, size_t column, size_t thread) {
    const unpacker *u = context;
    const block_layout *l = &u->layout;
    size_t words = block_words(l, u->width), lane = column % u->width;
    const uint32_t *block = u->panels + column / u->width * l->blocks * words;
    for (size_t i = column * l->blocks, end = i + l->blocks; i < end; i++, block += words) {
        if (!u->gives_scales)
            unpack_codes(u, block, lane, i);
        else if (l->has_half_scales)
            convert_elements(LINNET_FLOAT32, (float *)u->out + i, LINNET_FLOAT16,
                             (const uint16_t *)block + lane, 1);
        else
            memcpy((float *)u->out + i, block + lane, sizeof(float));
    }
    (void)thread;
}

static linnet_status *unpack(weight_origin *self, team *threads, void *data) {
    unpacker *u = (unpacker *)self;
    u->out = data;
    team_run(threads, u->columns, unpack_column, u);
    return check_stop();
}

static linnet_status *offer(const value *v, size_t size, const unpacker *like) {
    if (!weight_view_lacks_origin(v->memory, v->t.data, size))
        return NULL;
    unpacker *u = malloc(sizeof *u);
    NEED(u);
    *u = *like;
    buffer_retain(u->base.input);
    weight_view_set_origin(v->memory, &u->base);
    return NULL;
}

linnet_status *offer_block_unpacking(const compiler *cc, const node *n, const block_weights *w,
                                     uint32_t sign_bits) {
    const blocks_params *p = n->params;
    const block_layout *l = &w->layout;
    const value *scales = n->inputs[BLOCKS_SCALES];
    size_t depth = l->blocks * l->depth, columns = (size_t)p->shape.N;
    if ((size_t)p->shape.bits != l->bits || (size_t)p->shape.K != depth || p->weights.depth != 1 ||
        p->weights.column != depth || !latest_store(cc))
        return NULL;
    TRY(check_stop());
    unpacker u = {{unpack, latest_store(cc)}, *l, w->panels, w->kernels->nr, columns, sign_bits};
    TRY(offer(n->inputs[LINEAR_WEIGHTS], columns * depth * l->bits / 8, &u));
    u.gives_scales = true;
    bool are_as_given = scales->t.type == LINNET_FLOAT32 && !n->inputs[LINEAR_SCALE] &&
                        (size_t)p->shape.block_size == l->depth && p->scales.depth == 1 &&
                        p->scales.column == l->blocks;
    return are_as_given ? offer(scales, columns * l->blocks * sizeof(float), &u) : NULL;
}

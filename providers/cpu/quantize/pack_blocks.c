/* Packs weights of up to 8 bits, with their scales and zero points, as block_layout describes. */
#include "cpu/quantize/block_matmul.h"

#include <string.h>

typedef struct {
    const blocks_params *params;
    const tensor *weights, *scales, *zero_points, *factors; /* the last two may be null */
    const block_weights *packed;
} blocks_job;

/* The largest that divides the model's blocks. With one block, the one that needs least padding. */
static size_t block_depth(const nbits_params *p) {
    size_t depth = (size_t)p->K, block = DEEPEST_BLOCK;
    if (p->block_size >= p->K)
        return round_up(divide_up(depth, divide_up(depth, DEEPEST_BLOCK)), 16);
    while ((size_t)p->block_size % block)
        block -= 16;
    return block;
}

static unsigned sign_bit(const blocks_params *p) {
    return p->is_signed ? 1u << (p->shape.bits - 1) : 0;
}

/* Of a word of 4-bit or 8-bit weights. */
static uint32_t sign_bits(const blocks_params *p) {
    return sign_bit(p) * (p->shape.bits == 4 ? 0x11111111u : 0x01010101u);
}

static size_t scale_place(const blocks_params *p, size_t column, size_t block) {
    return column * p->scales.column + block * p->scales.depth;
}

/* For the weights once they are made unsigned. */
static float zero_point_at(const blocks_job *job, size_t column, size_t block) {
    const blocks_params *p = job->params;
    if (p->is_nbits)
        return nbits_zero_point(&p->shape, job->zero_points, column, block);
    return (
        float)((job->zero_points ? real_at(job->zero_points, scale_place(p, column, block)) : 0) +
               sign_bit(p));
}

static bool zero_points_vary(const blocks_job *job) {
    const nbits_params *p = &job->params->shape;
    size_t blocks = divide_up((size_t)p->K, (size_t)p->block_size);
    float first = zero_point_at(job, 0, 0);
    for (size_t column = 0; job->zero_points && column < (size_t)p->N; column++)
        for (size_t block = 0; block < blocks; block++)
            if (zero_point_at(job, column, block) != first)
                return true;
    return false;
}

/* They mostly do if the model came from 16 bits. That spares a tenth of the bytes of 4-bit blocks.
 */
static bool scales_fit_in_half(instruction_set isa, const blocks_job *job) {
    const tensor *t = job->scales;
    if (!t || job->factors || job->params->levels)
        return false;
    if (t->type != LINNET_FLOAT32)
        return t->type == LINNET_FLOAT16;
    for (size_t at = 0, all = tensor_count(t); at < all; at += CAST_CHUNK) {
        float given[CAST_CHUNK], back[CAST_CHUNK];
        uint16_t halves[CAST_CHUNK];
        size_t count = min_size(CAST_CHUNK, all - at);
        memcpy(given, (const char *)t->data + at * sizeof(float), count * sizeof(float));
        half_config_for(isa)->narrow(LINNET_FLOAT16, halves, given, count);
        half_config_for(isa)->widen(LINNET_FLOAT16, back, halves, count);
        if (memcmp(given, back, count * sizeof(float)) != 0)
            return false;
    }
    return true;
}

static uint32_t spread_nibbles(uint32_t four) {
    four = (four | four << 8) & 0x00ff00ff;
    return (four | four << 4) & 0x0f0f0f0f;
}

/* The weights from `k` on, in order from the lowest bits. Those past the end are 0. */
static uint32_t read_word(const blocks_job *job, size_t column, size_t k) {
    const blocks_params *p = job->params;
    size_t given = (size_t)p->shape.bits, bits = job->packed->layout.bits,
           first = column * p->weights.column + k * p->weights.depth,
           count = k < (size_t)p->shape.K ? min_size(32 / bits, (size_t)p->shape.K - k) : 0;
    uint32_t word = 0;
    if (given == bits && count * bits == 32 && p->weights.depth == 1 && first * bits % 8 == 0) {
        memcpy(&word, (const char *)job->weights->data + first * bits / 8, sizeof word);
        return word ^ sign_bits(p);
    }
    for (size_t i = 0; i < count; i++)
        word |= (bit_field(job->weights->data, (first + i * p->weights.depth) * given, given) ^
                 sign_bit(p))
                << i * bits;
    return word;
}

void store_block(const block_weights *w, float scale, float zero_point, const uint32_t *words,
                 uint32_t *block, size_t column) {
    const block_layout *l = &w->layout;
    size_t width = w->kernels->nr;
    if (l->has_half_scales)
        half_config_for(w->target->isa)
            ->narrow(LINNET_FLOAT16, (uint16_t *)block + column, &scale, 1);
    else
        memcpy(block + column, &scale, sizeof scale);
    if (l->has_zero_points)
        memcpy(block + scale_words(l, width) + column, &zero_point, sizeof zero_point);
    uint32_t *out = block + head_words(l, width) + column;
    for (const uint32_t *end = words + l->depth * l->bits / 32; words < end; words++, out += width)
        *out = l->bits == 4 ? spread_nibbles(*words & 0xffff) | spread_nibbles(*words >> 16) << 4
                            : *words;
}

static void pack_block(const blocks_job *job, size_t column, size_t k, uint32_t *out) {
    const blocks_params *p = job->params;
    const block_layout *l = &job->packed->layout;
    size_t block = k / (size_t)p->shape.block_size, step = l->bits == 4 ? 8 : 4;
    float scale = (float)real_at(job->scales, scale_place(p, column, block)) *
                  (job->factors ? floats_of(job->factors)[column] : 1);
    uint32_t words[DEEPEST_BLOCK / 4];
    for (size_t i = 0; i < l->depth * l->bits / 32; i++)
        words[i] = read_word(job, column, k + i * step);
    store_block(job->packed, scale, l->has_zero_points ? zero_point_at(job, column, block) : 0,
                words, out, column % job->packed->kernels->nr);
}

static void pack_panel(void *context, size_t panel, size_t thread) {
    const blocks_job *job = context;
    const block_weights *w = job->packed;
    size_t width = w->kernels->nr,
           count = min_size(width, (size_t)job->params->shape.N - panel * width);
    uint32_t *out = w->panels + panel * w->panel_size;
    if (count < width)
        memset(out, 0, w->panel_size * sizeof *out);
    for (size_t block = 0; block < w->layout.blocks; block++, out += block_words(&w->layout, width))
        for (size_t i = 0; i < count; i++)
            pack_block(job, panel * width + i, block * w->layout.depth, out);
    (void)thread;
}

void lay_out_blocks(const cpu_target *target, const nbits_params *shape, bool has_zero_points,
                    float zero_point, block_weights *w) {
    size_t depth = block_depth(shape);
    *w = (block_weights){target,
                         block_gemm_config_for(target->isa),
                         {shape->bits > 4 ? 8 : 4, depth, divide_up((size_t)shape->K, depth),
                          has_zero_points, zero_point, .uses_matrices = has_matrices(target)}};
    /* Without dot products, a pair of 8-bit products would overflow its word. */
    bool has_dots = byte_method(target) == MULTIPLY_BYTES_DOT;
    w->layout.uses_words = w->layout.bits > (has_dots ? w->kernels->dot_bits : 4);
    w->layout.uses_dots = has_dots && !w->layout.uses_words;
}

linnet_status *store_panels(compiler *cc, block_weights *w, size_t panels, task_function *pack,
                            void *job) {
    float *memory;
    w->panel_size = w->layout.blocks * block_words(&w->layout, w->kernels->nr);
    TRY(store_weights(cc, size_product(panels, w->panel_size), &memory));
    w->panels = (uint32_t *)memory;
    team alone = {.size = 1};
    if (must_pack(cc))
        team_run(panels * w->panel_size < ELEMENTS_PER_TASK ? &alone : &cc->threads, panels, pack,
                 job);
    return NULL;
}

static const tensor *constant_at(const node *n, size_t slot) {
    return n->inputs[slot] ? &n->inputs[slot]->t : NULL;
}

linnet_status *pack_blocks(compiler *cc, node *n, block_weights *w) {
    const blocks_params *p = n->params;
    blocks_job job = {p,
                      constant_at(n, LINEAR_WEIGHTS),
                      constant_at(n, BLOCKS_SCALES),
                      constant_at(n, BLOCKS_ZERO_POINTS),
                      constant_at(n, LINEAR_SCALE),
                      w};
    lay_out_blocks(&cc->target, &p->shape, zero_points_vary(&job), zero_point_at(&job, 0, 0), w);
    w->layout.has_half_scales = scales_fit_in_half(cc->target.isa, &job);
    TRY(store_panels(cc, w, divide_up((size_t)p->shape.N, w->kernels->nr), pack_panel, &job));
    TRY(offer_block_unpacking(cc, n, w, sign_bits(p)));
    release_packed(cc, n, LINEAR_WEIGHTS);
    release_packed(cc, n, BLOCKS_SCALES);
    if (job.zero_points)
        release_packed(cc, n, BLOCKS_ZERO_POINTS);
    return NULL;
}

#include "cpu/conv/winograd_weights.h"

#include "cpu/conv/winograd_tiles.h"
#include "ops/built.h"

/* One position of a slice that is transformed in the cache. */
enum { STAGED_FLOATS = 4096 };
/* With fewer, sorting the rows of each position takes the gain. */
enum { FEWEST_PAIRED_FILTERS = 256 };

static bool widens(const winograd_state *s) {
    return IS_BUILT(pass_keep_half_weights) && s->taps.gemm->widens;
}

static size_t weight_stride(const winograd_state *s) {
    return position_stride(s->slice_depth * s->gemm->nr);
}

size_t slice_room(const winograd_state *s) {
    return (widens(s) ? 2 : 1) * weight_stride(s) * TAPS;
}

/* The padded filters of the panels before this one. */
static size_t columns_before(weight_slice at) {
    return at.group * round_up(at.state->filters, at.state->gemm->column_unit) + at.filter;
}

const float *stored_slice(weight_slice at, size_t *words) {
    const winograd_state *s = at.state;
    size_t channel_words = packed_words(s->taps.gemm, TAPS, slice_width(at));
    *words = slice_depth(at) * channel_words;
    return s->taps.data + packed_words(s->taps.gemm, TAPS * s->channels, columns_before(at)) +
           at.index * s->slice_depth * channel_words;
}

const float *transformed_slice(weight_slice at) {
    const winograd_state *s = at.state;
    return s->transformed + s->positions * (columns_before(at) * s->channels +
                                            at.index * s->slice_depth * slice_width(at));
}

winograd_weights take_slice(weight_slice at, float *room) {
    const winograd_state *s = at.state;
    size_t words;
    winograd_weights w = {s->size, slice_depth(at), slice_width(at), stored_slice(at, &words),
                          room,    weight_stride(s)};
    if (!widens(s))
        return w;
    float *wide = room + TAPS * w.stride;
    half_config_for(s->gemm->isa)->widen(s->taps.gemm->weight_type, wide, w.taps, 2 * words);
    w.taps = wide;
    return w;
}

static size_t position_facts(const winograd_state *s) {
    return facts_size(s->gemm, s->slice_depth, s->filters);
}

const block_facts *slice_facts(const winograd_state *s, size_t slice, size_t position) {
    return (const block_facts *)(s->facts + (slice * s->positions + position) * position_facts(s));
}

static void transform_panel(void *context, size_t panel, size_t thread) {
    const winograd_state *s = context;
    for (weight_slice at = first_slice(s, panel); at.index < s->slices && !stop_due(); at.index++) {
        winograd_weights w = take_slice(at, (float *)transformed_slice(at));
        w.stride = w.channels * w.width;
        for (size_t y = 0, side = s->size + 2; y < side; y++, w.positions += side * w.stride)
            s->transforms->transform_weights(&w, y);
    }
    (void)thread;
}

static void measure_position(void *context, size_t task, size_t thread) {
    const winograd_state *s = context;
    weight_slice at = {s, .index = task / s->positions};
    size_t position = task % s->positions, nr = s->gemm->nr;
    measure_block(s->gemm, (block_facts *)slice_facts(s, at.index, position),
                  transformed_slice(at) + position * slice_depth(at) * nr,
                  s->positions * s->channels * nr, slice_depth(at), s->filters);
    (void)thread;
}

static linnet_status *store_transformed(compiler *cc, winograd_state *s, bool pairs) {
    float *room;
    size_t size = size_product(s->groups,
                               packed_size(s->gemm, s->positions * s->channels, s->filters)),
           products = pairs ? s->slices * s->positions : 0;
    TRY(store_weights(cc, size_sum(size, size_product(products, position_facts(s))), &room));
    s->transformed = room;
    s->facts = pairs ? room + size : NULL;
    return NULL;
}

static void transform_all(team *threads, winograd_state *s) {
    team_run(threads, s->panels, transform_panel, s);
    if (s->facts && !stop_due())
        team_run(threads, s->slices * s->positions, measure_position, s);
}

static bool is_worth_keeping(const winograd_state *s, size_t tiles) {
    /* Fetching a weight from memory takes about as long as this many multiply-adds. */
    size_t fetch = s->gemm->column_unit * 9 / 4;
    return !widens(s) && tiles + WEIGHT_COST >= fetch;
}

linnet_status *make_winograd_state(compiler *cc, node *n, size_t size, size_t tiles,
                                   const void **state) {
    instruction_set isa = cc->target.isa;
    weight_source source = conv_weights(n, &n->inputs[LINEAR_WEIGHTS]->t);
    winograd_state *s = REGION_NEW(&cc->g->memory, winograd_state, 1);
    NEED(*state = s);
    *s = (winograd_state){&cc->target,
                          f32_gemm(isa),
                          winograd_config_for(isa),
                          size,
                          (size + 2) * (size + 2),
                          source.matrices,
                          .channels = source.depth,
                          source.columns,
                          .taps = {lossless_gemm(isa, n)}};
    s->panels = s->groups * divide_up(s->filters, s->gemm->nr);
    bool keeps = is_worth_keeping(s, tiles);
    size_t deepest = min_size(keeps ? SIZE_MAX : STAGED_FLOATS / s->gemm->nr, PAIRED_DEPTH);
    s->slice_depth = round_up(divide_up(s->channels, divide_up(s->channels, deepest)), LINE_FLOATS);
    s->slices = divide_up(s->channels, s->slice_depth);
    source.taps = source.row_stride = 1;
    bool pairs = is_worth_pairing(&cc->target, s->gemm, &source) &&
                 s->filters >= FEWEST_PAIRED_FILTERS && tiles >= FEWEST_PAIRED_ROWS;
    source.depth *= TAPS;
    /* The taps come last: other nodes may share them, so a damaged cache must show before. */
    if (keeps)
        TRY(store_transformed(cc, s, pairs));
    TRY(pack_linear_weights(cc, n, &source, &s->taps));
    if (keeps && must_pack(cc) && !stop_due())
        transform_all(&cc->threads, s);
    return NULL;
}

/* GreedySearch and Sampling, which have one row for each item. */
#include "ops/expect_shape.h"
#include "ops/generation/generation.h"

enum { REPETITION_PENALTY = 3, VOCAB_MASK, PREFIX_VOCAB_MASK, ATTENTION_MASK, PRESENCE_MASK, SEED };
enum { SEQUENCES, FILTERED_LOGITS };

typedef struct greedy_search greedy_search;
struct greedy_search {
    generation g;
    size_t (*choose)(const greedy_search *s, size_t row, float *scores, size_t task);
    bool *has_ended;

    uint64_t stream;
    double *fractions;      /* this step's random number for each row */
    uint64_t *sorted;       /* two lists of the vocabulary for each task */
    double *sums;           /* one for each task */
    const tensor *filtered; /* the output, or null */
};

static size_t choose_best(const greedy_search *s, size_t row, float *scores, size_t task) {
    candidate best;
    find_best(&s->g, scores, 0, &best, 1);
    (void)row;
    (void)task;
    return best.index;
}

/* The generator of ONNX Runtime's builds for Linux, so that a seed gives the same tokens: Park and
 * Miller's, with two draws for a fraction. */
enum { STREAM_MODULUS = 2147483647, STREAM_FACTOR = 16807 };

static double next_fraction(uint64_t *stream) {
    double sum = 0, scale = 1;
    for (int draw = 0; draw < 2; draw++, scale *= STREAM_MODULUS - 1) {
        *stream = *stream * STREAM_FACTOR % STREAM_MODULUS;
        sum += (double)(*stream - 1) * scale;
    }
    return sum / scale;
}

/* A radix sort by rising score. Each entry has a score's bits above its token. */
static void sort_tokens(const float *scores, size_t count, uint64_t *sorted) {
    enum { DIGITS = 256 };
    uint64_t *from = sorted, *to = sorted + count;
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &scores[i], sizeof bits);
        from[i] = (uint64_t)(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | i;
    }
    for (unsigned shift = 32; shift < 64; shift += 8) {
        size_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            starts[(from[i] >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[(from[i] >> shift) % DIGITS]++] = from[i];
        uint64_t *earlier = from;
        from = to;
        to = earlier;
    }
}

/* Filters the unlikely tokens that together have 1 - top_p, or with `custom` those that follow the
 * likely ones that have top_p. */
static void keep_nucleus(const generation *g, float *scores, uint64_t *sorted) {
    const generation_params *p = g->p;
    size_t count = g->vocabulary;
    float top = p->kernels->largest(p->kernels, scores, count),
          factor = expf(-p->kernels->log_sum(p->kernels, scores, count, top)), total = 0;
    sort_tokens(scores, count, sorted);
    for (size_t i = 0; p->custom && i < count; i++) {
        float *score = &scores[(uint32_t)sorted[count - 1 - i]];
        if (i && total > p->top_p)
            *score = p->filter_value;
        else
            total += expf(*score - top) * factor;
    }
    for (size_t i = 0; !p->custom && i < count - (size_t)p->min_tokens_to_keep; i++) {
        float *score = &scores[(uint32_t)sorted[i]];
        total += expf(*score - top) * factor;
        if (!(total <= 1 - p->top_p))
            break;
        *score = p->filter_value;
    }
}

/* `sums` has room for a number for each token. A score that is not finite has no weight. */
static size_t draw_token(const float *scores, size_t count, double fraction, double *sums) {
    double top = -INFINITY, total = 0;
    for (size_t i = 0; i < count; i++)
        top = isfinite(scores[i]) && scores[i] > top ? scores[i] : top;
    for (size_t i = 0; i < count; i++)
        sums[i] = total += isfinite(scores[i]) ? exp(scores[i] - top) : 0;
    size_t token = 0;
    while (token + 1 < count && sums[token] <= fraction * total)
        token++;
    return token;
}

static size_t choose_at_random(const greedy_search *s, size_t row, float *scores, size_t task) {
    size_t count = s->g.vocabulary;
    keep_nucleus(&s->g, scores, s->sorted + task * 2 * count);
    if (s->filtered)
        memcpy((float *)s->filtered->data + row * count, scores, count * sizeof *scores);
    return draw_token(scores, count, s->fractions[row], s->sums + task * count);
}

static void extend_rows(void *job, range part, size_t task) {
    const greedy_search *s = job;
    const generation *g = &s->g;
    for (size_t row = part.begin; row < part.end && !stop_due(); row++) {
        float *scores = load_scores(g, row, false, task);
        constrain_scores(g, row, scores);
        int64_t token = (int64_t)s->choose(s, row, scores, task);
        s->has_ended[row] |= token == g->p->eos_token_id;
        tokens_of(g, row)[g->length] = (int32_t)(s->has_ended[row] ? g->p->pad_token_id : token);
    }
}

static linnet_status *generate(greedy_search *s) {
    generation *g = &s->g;
    NEED(s->has_ended = REGION_NEW(&g->c->run->temporary, bool, g->rows));
    for (;;) {
        for (size_t row = 0; s->fractions && row < g->rows; row++)
            s->fractions[row] = next_fraction(&s->stream);
        op_share(g->c, g->tasks, g->rows, extend_rows, s);
        TRY(check_stop());
        if (++g->length == g->max_length || !memchr(s->has_ended, false, g->rows))
            break;
        TRY(next_logits(g));
    }
    const tensor *y;
    TRY(make_generated(g->c, SEQUENCES, SHAPE((dim)g->rows, (dim)g->max_length), &y));
    for (size_t row = 0; y && row < g->rows; row++)
        give_sequence(g, row, tokens_of(g, row), g->length);
    return NULL;
}

static generation read_masks(const op_call *c) {
    return (generation){c,
                        c->params,
                        .beams = 1,
                        .vocab_mask = generation_input(c, VOCAB_MASK),
                        .prefix_vocab_mask = generation_input(c, PREFIX_VOCAB_MASK),
                        .attention_mask = generation_input(c, ATTENTION_MASK),
                        .presence_mask = generation_input(c, PRESENCE_MASK)};
}

linnet_status *run_greedy_search(const op_call *c) {
    greedy_search s = {read_masks(c), choose_best};
    TRY(start_generation(&s.g, REPETITION_PENALTY));
    return generate(&s);
}

linnet_status *run_sampling(const op_call *c) {
    greedy_search s = {read_masks(c), choose_at_random};
    generation *g = &s.g;
    region *memory = &c->run->temporary;
    double seed;
    TRY(read_setting(c, SEED, "seed", 0, &seed));
    TRY(expect_at_least((dim)seed, 0, "seed"));
    s.stream = max_size((size_t)seed % STREAM_MODULUS, 1);
    g->temperature = g->p->temperature;
    TRY(start_generation(g, REPETITION_PENALTY));
    if (g->p->min_tokens_to_keep < 0 || g->p->min_tokens_to_keep >= (int64_t)g->vocabulary)
        return INVALID("min_tokens_to_keep is %" PRId64 ", in a vocabulary of %zu",
                       g->p->min_tokens_to_keep, g->vocabulary);
    NEED(s.fractions = REGION_NEW(memory, double, g->rows));
    NEED(s.sorted = REGION_NEW(memory, uint64_t, g->tasks * 2 * g->vocabulary));
    NEED(s.sums = REGION_NEW(memory, double, g->tasks * g->vocabulary));
    TRY(make_generated(c, FILTERED_LOGITS, SHAPE((dim)g->rows, (dim)g->vocabulary), &s.filtered));
    return generate(&s);
}

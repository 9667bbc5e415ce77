/* From a row's logits to the scores of its next token, by ONNX Runtime's rules and in its order. */
#include "ops/expect_shape.h"
#include "ops/generation/generation.h"

#include <float.h>

/* The score of a token that may not come next. */
#define FORBIDDEN (-FLT_MAX)

static float plain_largest(const score_kernels *self, const float *x, size_t count) {
    float top = -INFINITY;
    for (size_t i = 0; i < count; i++)
        top = x[i] > top ? x[i] : top;
    (void)self;
    return top;
}

static float plain_log_sum(const score_kernels *self, const float *x, size_t count, float top) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp((double)x[i] - top);
    (void)self;
    return (float)log(sum);
}

static void plain_shift(const score_kernels *self, float *y, const float *x, size_t count,
                        float less, float more) {
    for (size_t i = 0; i < count; i++)
        y[i] = x[i] - less + more;
    (void)self;
}

const score_kernels plain_score_kernels = {plain_largest, plain_log_sum, plain_shift};

static bool is_token(const generation *g, int64_t token) {
    return token >= 0 && token < (int64_t)g->vocabulary;
}

/* A task's scratch holds a row of scores, and then a number for each token so far. */
static size_t scratch_floats(const generation *g) {
    return round_up(g->vocabulary + g->max_length, CACHE_LINE / sizeof(float));
}

static linnet_status *list_masked(generation *g) {
    NEED(g->masked = REGION_NEW(&g->c->run->temporary, size_t, g->vocabulary));
    for (size_t token = 0; token < g->vocabulary; token++)
        if (!index_at(g->vocab_mask, token))
            g->masked[g->masked_count++] = token;
    return NULL;
}

linnet_status *prepare_scores(generation *g) {
    const generation_params *p = g->p;
    dim width = g->logits.dims[2], size = p->vocab_size > 0 ? p->vocab_size : width;
    TRY(expect_at_least(size, 2, "the size of the vocabulary"));
    if (size > min_int(width, INT32_MAX))
        return INVALID("vocab_size is %" PRId64 ", but the logits have shape %s", size,
                       shape_text(&g->logits).text);
    g->vocabulary = (size_t)size;
    TRY(require_shape(g->vocab_mask, "vocab_mask", SHAPE(size)));
    TRY(require_shape(g->prefix_vocab_mask, "prefix_vocab_mask", SHAPE((dim)g->batch, size)));
    TRY(require_shape(g->presence_mask, "presence_mask", SHAPE((dim)g->batch, size)));
    if (g->has_timestamps && (!is_token(g, p->eos_token_id) || !p->beginning_timestamp_token_id ||
                              !is_token(g, p->beginning_timestamp_token_id)))
        return INVALID("timestamps need an eos_token_id and a beginning_timestamp_token_id within "
                       "the vocabulary");
    g->tasks = op_tasks(g->c, g->rows, g->rows * g->vocabulary);
    NEED(g->scratch =
             REGION_NEW(&g->c->run->temporary, float, size_product(g->tasks, scratch_floats(g))));
    return g->vocab_mask ? list_masked(g) : NULL;
}

float *load_scores(const generation *g, size_t row, bool normalizes, size_t task) {
    const score_kernels *k = g->p->kernels;
    const tensor *t = &g->logits;
    size_t given = row / (g->rows / (size_t)t->dims[0]), count = g->vocabulary,
           last = ((given + 1) * (size_t)t->dims[1] - 1) * (size_t)t->dims[2];
    const float *x = (const float *)((const char *)t->data + type_bytes(t->type, last));
    float *y = g->scratch + task * scratch_floats(g), top = 0, rest = 0;
    if (t->type != LINNET_FLOAT32) {
        convert_elements(LINNET_FLOAT32, y, t->type, x, count);
        x = y;
    }
    if (normalizes) {
        top = k->largest(k, x, count);
        rest = k->log_sum(k, x, count, top);
    }
    k->shift(k, y, x, count, top, -rest);
    return y;
}

static void forbid(const generation *g, float *scores, int64_t token) {
    if (is_token(g, token))
        scores[token] = FORBIDDEN;
}

static void forbid_between(const generation *g, float *scores, int64_t begin, int64_t end) {
    size_t stop = min_size((size_t)end, g->vocabulary);
    if ((size_t)begin < stop)
        fill_elements(scores + begin, &(float){FORBIDDEN}, sizeof *scores, stop - (size_t)begin);
}

/* A token is penalised once, however often it has come. */
static void penalize_repeats(const generation *g, const int32_t *tokens, float *scores) {
    float *before = scores + g->vocabulary, penalty = g->repetition_penalty;
    for (size_t i = 0; i < g->length; i++)
        before[i] = is_token(g, tokens[i]) ? scores[tokens[i]] : 0;
    for (size_t i = 0; i < g->length; i++)
        if (is_token(g, tokens[i]))
            scores[tokens[i]] = before[i] < 0 ? before[i] * penalty : before[i] / penalty;
}

static void forbid_repeated_ngrams(const generation *g, const int32_t *tokens, float *scores) {
    size_t known = to_size((uint64_t)g->p->no_repeat_ngram_size) - 1;
    for (size_t at = 0; at + known < g->length && !stop_due_at(at, known + 1); at++)
        if (memcmp(tokens + at, tokens + g->length - known, known * sizeof *tokens) == 0)
            forbid(g, scores, tokens[at + known]);
}

/* Whisper's timestamps come in pairs after the first, and never go back. */
static void order_timestamps(const generation *g, const int32_t *tokens, float *scores) {
    enum { LATEST_FIRST_TIMESTAMP = 50 };
    const generation_params *p = g->p;
    int64_t first = p->beginning_timestamp_token_id, latest = -1, end = (int64_t)g->vocabulary;
    bool has_begun = false; /* a timestamp came before the last token */
    for (size_t i = 0; i < g->length; i++) {
        has_begun = latest >= 0;
        latest = tokens[i] >= first ? tokens[i] : latest;
    }
    forbid(g, scores, p->no_timestamps_token_id);
    forbid(g, scores, p->start_of_lm_token_id);
    if (has_begun) {
        forbid(g, scores, p->decoder_start_token_id);
        forbid(g, scores, p->translate_token_id);
        forbid(g, scores, p->transcribe_token_id);
    } else {
        forbid_between(g, scores, first + LATEST_FIRST_TIMESTAMP + 1, end);
    }
    bool ends_in_one = tokens[g->length - 1] >= first,
         is_unpaired = ends_in_one && has_begun && tokens[g->length - 2] < first;
    if (is_unpaired)
        forbid_between(g, scores, 0, p->eos_token_id);
    else if (ends_in_one)
        forbid_between(g, scores, first, end);
    if (latest >= 0)
        forbid_between(g, scores, first, latest + !is_unpaired);
}

/* A timestamp must come if all of them together are likelier than any other token. */
static void prefer_timestamps(const generation *g, float *scores) {
    const score_kernels *k = g->p->kernels;
    size_t first = (size_t)g->p->beginning_timestamp_token_id, count = g->vocabulary - first;
    float top = k->largest(k, scores + first, count);
    if (top > FORBIDDEN &&
        top + k->log_sum(k, scores + first, count, top) > k->largest(k, scores, first))
        forbid_between(g, scores, 0, (int64_t)first);
}

void constrain_scores(const generation *g, size_t row, float *scores) {
    const int32_t *tokens = tokens_of(g, row);
    size_t count = g->vocabulary, item_start = row / g->beams * count;
    if (g->repetition_penalty != 1)
        penalize_repeats(g, tokens, scores);
    if (g->p->no_repeat_ngram_size > 0)
        forbid_repeated_ngrams(g, tokens, scores);
    for (size_t i = 0; i < g->masked_count; i++)
        scores[g->masked[i]] = FORBIDDEN;
    for (size_t i = 0; g->prefix_vocab_mask && g->length == g->prompt_length && i < count; i++)
        scores[i] = index_at(g->prefix_vocab_mask, item_start + i) ? scores[i] : FORBIDDEN;
    if ((int64_t)g->length < g->min_length)
        forbid(g, scores, g->p->eos_token_id);
    for (size_t i = 0; g->temperature > 0 && g->temperature != 1 && i < count; i++)
        scores[i] /= g->temperature;
    /* ONNX Runtime's CPU takes the whole batch's penalties from its very first score. */
    for (size_t i = 0; g->presence_mask && !row && i < g->batch * count; i++)
        scores[0] -= (float)index_at(g->presence_mask, i) * g->p->presence_penalty;
    if (g->has_timestamps) {
        order_timestamps(g, tokens, scores);
        prefer_timestamps(g, scores);
    }
}

float score_of(candidate found) {
    int64_t bits = found.key < 0 ? -found.key : found.key;
    double size;
    memcpy(&size, &bits, sizeof size);
    return (float)(found.key < 0 ? -size : size);
}

void find_best(const generation *g, const float *scores, size_t first_index, candidate *best,
               size_t count) {
    const tensor row = {LINNET_FLOAT32, .data = (void *)scores};
    for (size_t i = 0; i < count; i++)
        best[i] = (candidate){real_key(scores[i]), first_index + i};
    make_heap(best, count);
    for (size_t at = count; at < g->vocabulary;) {
        at = skip_low(&row, at, g->vocabulary, 1, score_of(best[0]));
        for (size_t end = min_size(at + SKIP_BLOCK, g->vocabulary); at < end; at++) {
            candidate next = {real_key(scores[at]), first_index + at};
            if (is_worse(best[0], next))
                sift_down(best, count, 0, next);
        }
    }
}

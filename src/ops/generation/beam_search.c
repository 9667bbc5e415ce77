/* BeamSearch and WhisperBeamSearch. An item's beams are numbered by score, but each stays in the
 * decoder's row that its parent had. So only a second child of one parent needs a copy. */
#include "ops/expect_shape.h"
#include "ops/generation/generation.h"

enum {
    BEAM_COUNT = 3,
    RETURN_COUNT,
    LENGTH_PENALTY,
    REPETITION_PENALTY,
    VOCAB_MASK,
    PREFIX_VOCAB_MASK,
    ATTENTION_MASK,
    DECODER_INPUT_IDS,
    LOGITS_PROCESSOR,
    TEMPERATURE = 14
};
enum { MOST_BEAMS = 128, TIMESTAMP_PROCESSOR = 1 };

typedef struct {
    float score;
    size_t row;
} beam;

/* A finished sequence. */
typedef struct {
    float score;
    size_t length;
    int32_t *tokens;
} hypothesis;

typedef struct {
    hypothesis *best; /* one for each beam, the best first */
    size_t count;
    bool is_done;
} hypotheses;

typedef struct {
    generation g;
    size_t returned;
    float length_penalty;
    beam *beams;
    /* The best continuations of each beam. Twice as many as there are beams will fill them, however
     * many end. An index is the beam's number times the vocabulary, plus the token. */
    candidate *candidates;
    size_t each;
    hypotheses *finished; /* for each item */
    const tensor *scores; /* the output, or null */
} beam_search;

static void score_beams(void *job, range part, size_t task) {
    const beam_search *s = job;
    const generation *g = &s->g;
    for (size_t i = part.begin; i < part.end && !stop_due(); i++) {
        float *scores = load_scores(g, s->beams[i].row, true, task);
        constrain_scores(g, s->beams[i].row, scores);
        g->p->kernels->shift(g->p->kernels, scores, scores, g->vocabulary, 0, s->beams[i].score);
        find_best(g, scores, i % g->beams * g->vocabulary, s->candidates + i * s->each, s->each);
        if (!s->scores)
            continue;
        size_t first = ((g->length - g->prompt_length) * g->rows + i) * g->vocabulary;
        convert_elements(s->scores->type,
                         (char *)s->scores->data + type_bytes(s->scores->type, first),
                         LINNET_FLOAT32, scores, g->vocabulary);
    }
}

static candidate *candidates_of(const beam_search *s, size_t item) {
    return s->candidates + item * s->g.beams * s->each;
}

static void sort_best_first(candidate *all, size_t count) {
    make_heap(all, count);
    for (; count > 1; count--) {
        candidate worst = pop_worst(all, count);
        all[count - 1] = worst;
    }
}

static float final_score(const beam_search *s, float sum) {
    return sum / powf((float)s->g.length, s->length_penalty);
}

static void add_hypothesis(const beam_search *s, hypotheses *h, size_t row, float sum) {
    float score = final_score(s, sum);
    if (h->count == s->g.beams && score <= h->best[h->count - 1].score)
        return;
    h->count += h->count < s->g.beams;
    size_t at = h->count - 1;
    hypothesis added = {score, s->g.length, h->best[at].tokens};
    memcpy(added.tokens, tokens_of(&s->g, row), added.length * sizeof *added.tokens);
    for (; at && score > h->best[at - 1].score; at--)
        h->best[at] = h->best[at - 1];
    h->best[at] = added;
}

/* ONNX Runtime looks for an item's best candidate at the wrong place in the list of all items'
 * candidates: `beams` apart, where they are twice that. Its tokens depend on it. */
static bool can_improve(const beam_search *s, size_t item) {
    size_t beams = s->g.beams;
    float top = -INFINITY;
    for (size_t at = item * beams; at < (item + 2) * beams; at++)
        top = fmaxf(top, score_of(candidates_of(s, at / (2 * beams))[at % (2 * beams)]));
    return s->finished[item].best[beams - 1].score < final_score(s, top);
}

/* Each of `children` has its parent's row, and gets one of its own. */
static void place_children(const beam_search *s, size_t item, beam *children) {
    const generation *g = &s->g;
    size_t first = item * g->beams, spare = 0;
    bool is_taken[MOST_BEAMS] = {0}, moves[MOST_BEAMS];
    for (size_t i = 0; i < g->beams; i++) {
        moves[i] = is_taken[children[i].row - first];
        is_taken[children[i].row - first] = true;
    }
    for (size_t i = 0; i < g->beams; i++) {
        if (!moves[i])
            continue;
        while (is_taken[spare])
            spare++;
        /* After the prompt, all of an item's rows are the same. */
        if (g->length > g->prompt_length)
            copy_beam(g, first + spare, children[i].row);
        children[i].row = first + spare++;
    }
}

static void extend_item(const beam_search *s, size_t item) {
    const generation *g = &s->g;
    hypotheses *h = &s->finished[item];
    beam *beams = s->beams + item * g->beams, children[MOST_BEAMS];
    int32_t tokens[MOST_BEAMS];
    const candidate *all = candidates_of(s, item);
    for (size_t i = 0, kept = 0; kept < g->beams; i++) {
        beam child = {score_of(all[i]), beams[all[i].index / g->vocabulary].row};
        int32_t token = (int32_t)(all[i].index % g->vocabulary);
        if (token != g->p->eos_token_id) {
            children[kept] = child;
            tokens[kept++] = token;
        } else if (i < g->beams) {
            add_hypothesis(s, h, child.row, child.score);
        }
    }
    place_children(s, item, children);
    for (size_t i = 0; i < g->beams; i++) {
        beams[i] = children[i];
        tokens_of(g, beams[i].row)[g->length] = tokens[i];
    }
    h->is_done = h->count == g->beams && (g->p->early_stopping == 1 || !can_improve(s, item));
}

/* As in ONNX Runtime, a finished item goes on from the batch's first beam. That shows only in the
 * `scores` output and through can_improve. */
static void pad_item(const beam_search *s, size_t item) {
    const generation *g = &s->g;
    for (beam *b = s->beams + item * g->beams; b < s->beams + (item + 1) * g->beams; b++) {
        if ((s->scores || g->p->early_stopping != 1) && b->row != s->beams->row)
            copy_beam(g, b->row, s->beams->row);
        b->score = 0;
        tokens_of(g, b->row)[g->length] = (int32_t)g->p->pad_token_id;
    }
}

static linnet_status *add_tokens(beam_search *s, bool *goes_on) {
    generation *g = &s->g;
    op_share(g->c, g->tasks, g->rows, score_beams, s);
    TRY(check_stop());
    for (size_t item = 0; item < g->batch && !stop_due(); item++) {
        sort_best_first(candidates_of(s, item), g->beams * s->each);
        if (s->finished[item].is_done)
            pad_item(s, item);
    }
    *goes_on = false;
    for (size_t item = 0; item < g->batch && !stop_due(); item++) {
        if (!s->finished[item].is_done)
            extend_item(s, item);
        *goes_on |= !s->finished[item].is_done;
    }
    *goes_on &= ++g->length < g->max_length;
    return check_stop();
}

static linnet_status *give_best(const beam_search *s) {
    const generation *g = &s->g;
    const tensor *sequences, *scores;
    dim batch = (dim)g->batch, returned = (dim)s->returned;
    TRY(make_generated(g->c, BEAM_SEQUENCES, SHAPE(batch, returned, (dim)g->max_length),
                       &sequences));
    TRY(make_generated(g->c, BEAM_SEQUENCE_SCORES, SHAPE(batch, returned), &scores));
    for (size_t item = 0; item < g->batch && !stop_due(); item++) {
        hypotheses *h = &s->finished[item];
        for (size_t i = item * g->beams; !h->is_done && i < (item + 1) * g->beams; i++)
            add_hypothesis(s, h, s->beams[i].row, s->beams[i].score);
        for (size_t i = 0; i < s->returned; i++) {
            if (sequences)
                give_sequence(g, item * s->returned + i, h->best[i].tokens, h->best[i].length);
            if (scores)
                set_number(scores, item * s->returned + i, h->best[i].score);
        }
    }
    return NULL;
}

/* The probability, after the prompt, of the token that stands for silence. */
static linnet_status *give_no_speech(const generation *g) {
    const tensor *y;
    int64_t token = g->p->no_speech_token_id;
    TRY(make_generated(g->c, BEAM_NO_SPEECH, SHAPE((dim)g->batch), &y));
    if (y && (token < 0 || token >= (int64_t)g->vocabulary))
        return INVALID("no_speech_token_id is %" PRId64 ", in a vocabulary of %zu", token,
                       g->vocabulary);
    for (size_t item = 0; y && item < g->batch && !stop_due(); item++)
        set_number(y, item, expf(load_scores(g, item * g->beams, true, 0)[token]));
    return NULL;
}

static linnet_status *create_beams(beam_search *s) {
    const generation *g = &s->g;
    region *memory = &g->c->run->temporary;
    s->each = min_size(2 * g->beams, g->vocabulary);
    hypothesis *all = REGION_NEW(memory, hypothesis, g->rows);
    int32_t *tokens = REGION_NEW(memory, int32_t, g->rows * g->max_length);
    NEED(all && tokens);
    NEED(s->beams = REGION_NEW(memory, beam, g->rows));
    NEED(s->candidates = REGION_NEW(memory, candidate, g->rows * s->each));
    NEED(s->finished = REGION_NEW(memory, hypotheses, g->batch));
    for (size_t i = 0; i < g->rows; i++) {
        /* An item's beams start out the same, so all but one are kept from being chosen. */
        s->beams[i] = (beam){i % g->beams ? -1e9f : 0, i};
        all[i].tokens = tokens + i * g->max_length;
    }
    for (size_t item = 0; item < g->batch; item++)
        s->finished[item].best = all + item * g->beams;
    dim steps = (dim)(g->max_length - g->prompt_length);
    TRY(make_generated(g->c, BEAM_SCORES,
                       SHAPE(steps, (dim)g->batch, (dim)g->beams, (dim)g->vocabulary), &s->scores));
    if (s->scores)
        clear_until_stop(s->scores->data, tensor_bytes(s->scores));
    return NULL;
}

static linnet_status *read_settings(beam_search *s) {
    const op_call *c = s->g.c;
    double beams, returned, length_penalty, processor, temperature;
    TRY(read_setting(c, BEAM_COUNT, "num_beams", 1, &beams));
    TRY(read_setting(c, RETURN_COUNT, "num_return_sequences", 1, &returned));
    TRY(read_setting(c, LENGTH_PENALTY, "length_penalty", 1, &length_penalty));
    TRY(read_setting(c, LOGITS_PROCESSOR, "logits_processor", 0, &processor));
    TRY(read_setting(c, TEMPERATURE, "temperature", 1, &temperature));
    if (beams < 1 || beams > MOST_BEAMS)
        return INVALID("num_beams is %.0f, but must be from 1 to %d", beams, MOST_BEAMS);
    if (returned < 1 || returned > beams)
        return INVALID("num_return_sequences is %.0f, but must be from 1 to num_beams, %.0f",
                       returned, beams);
    if (processor < 0)
        return INVALID("logits_processor is %.0f, but must be at least 0", processor);
    s->g.beams = (size_t)beams;
    s->g.temperature = (float)temperature;
    s->g.has_timestamps = s->g.p->model_type == MODEL_WHISPER && processor == TIMESTAMP_PROCESSOR;
    s->returned = (size_t)returned;
    s->length_penalty = (float)length_penalty;
    return NULL;
}

linnet_status *run_beam_search(const op_call *c) {
    beam_search s = {{c, c->params, .vocab_mask = generation_input(c, VOCAB_MASK),
                      .prefix_vocab_mask = generation_input(c, PREFIX_VOCAB_MASK),
                      .attention_mask = generation_input(c, ATTENTION_MASK),
                      .decoder_input_ids = generation_input(c, DECODER_INPUT_IDS)}};
    TRY(read_settings(&s));
    TRY(start_generation(&s.g, REPETITION_PENALTY));
    TRY(give_no_speech(&s.g));
    TRY(create_beams(&s));
    for (;;) {
        bool goes_on;
        TRY(add_tokens(&s, &goes_on));
        if (!goes_on)
            return give_best(&s);
        TRY(next_logits(&s.g));
    }
}

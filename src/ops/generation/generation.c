/* The table of the searches, and the settings and outputs that they share. */
#include "ops/generation/generation.h"

#include "ops/expect_shape.h"

enum { SOURCE, MAX_LENGTH, MIN_LENGTH };

const tensor *generation_input(const op_call *c, size_t input) {
    return input < node_own_inputs(c->node) ? c->in[input] : NULL;
}

linnet_status *read_setting(const op_call *c, size_t input, const char *name, double fallback,
                            double *number) {
    const tensor *t = generation_input(c, input);
    if (t && tensor_count(t) != 1)
        return INVALID("%s has shape %s, but must be one number", name, shape_text(t).text);
    *number = t ? real_at(t, 0) : fallback;
    return NULL;
}

linnet_status *make_generated(const op_call *c, size_t output, tensor shape, const tensor **made) {
    bool is_read =
        output < c->node->output_count && c->out[output] && c->node->outputs[output]->uses;
    *made = is_read ? c->out[output] : NULL;
    if (!is_read)
        return NULL;
    give_shape(c->out[output], shape);
    return op_make_output(c, output);
}

void give_sequence(const generation *g, size_t index, const int32_t *tokens, size_t length) {
    int32_t *y = (int32_t *)g->c->out[0]->data + index * g->max_length;
    memcpy(y, tokens, length * sizeof *y);
    fill_elements(y + length, &(int32_t){(int32_t)g->p->pad_token_id}, sizeof *y,
                  g->max_length - length);
}

/* Outputs that nothing reads stay empty, since `scores` is large. */
static linnet_status *empty_outputs(const op_call *c) {
    for (size_t i = 0; i < c->node->output_count; i++) {
        give_shape(c->out[i], SHAPE(0));
        TRY(c->out[i] ? op_make_output(c, i) : NULL);
    }
    return NULL;
}

linnet_status *start_generation(generation *g, size_t repetition_penalty_input) {
    const op_call *c = g->c;
    int rank = g->p->model_type == MODEL_WHISPER ? 3 : 2;
    double longest, shortest, penalty;
    TRY(op_expect_rank(c->in[SOURCE], rank, rank));
    if (!tensor_count(c->in[SOURCE]))
        return INVALID("input 0 is empty, with shape %s", shape_text(c->in[SOURCE]).text);
    TRY(read_setting(c, MAX_LENGTH, "max_length", 0, &longest));
    TRY(read_setting(c, MIN_LENGTH, "min_length", 0, &shortest));
    TRY(read_setting(c, repetition_penalty_input, "repetition_penalty", 1, &penalty));
    TRY(expect_at_least((dim)longest, 1, "max_length"));
    if (!(penalty > 0))
        return INVALID("repetition_penalty is %g, but must be above 0", penalty);
    g->max_length = (size_t)longest;
    g->min_length = (int64_t)shortest;
    g->repetition_penalty = (float)penalty;
    g->batch = (size_t)c->in[SOURCE]->dims[0];
    g->rows = g->batch * g->beams;
    TRY(empty_outputs(c));
    TRY(start_decoder(g));
    return prepare_scores(g);
}

linnet_status *next_logits(generation *g) {
    TRY(run_decoder(g));
    return g->logits.dims[2] >= (dim)g->vocabulary
               ? NULL
               : INVALID("'decoder' gave logits of shape %s, for a vocabulary of %zu",
                         shape_text(&g->logits).text, g->vocabulary);
}

static linnet_status *check_generation(const node *n) {
    generation_params *p = n->params;
    p->kernels = &plain_score_kernels;
    if (p->model_type < MODEL_GPT || p->model_type > MODEL_WHISPER)
        return BAD_MODEL("model_type is %" PRId64 ", but must be 0, 1 or 2", p->model_type);
    if (p->decoder_output_cross_qk ||
        (n->output_count > BEAM_CROSS_QK && n->outputs[BEAM_CROSS_QK] &&
         n->outputs[BEAM_CROSS_QK]->uses))
        return UNSUPPORTED("the cross_qk output is not supported");
    return check_generation_subgraphs(n);
}

/* Scores have the type of the penalties. */
static linnet_status *set_generation_types(const node *n) {
    linnet_type type = LINNET_FLOAT32;
    for (size_t i = 1; i < node_own_inputs(n); i++)
        if (n->inputs[i] && type_in(n->inputs[i]->t.type, TYPES_FLOAT))
            type = n->inputs[i]->t.type;
    for (size_t i = 1; i < n->output_count; i++)
        if (n->outputs[i])
            n->outputs[i]->t.type = type;
    return check_generation_results(n);
}

static linnet_status *give_ranks(const op_call *c, const int *ranks, size_t count) {
    for (size_t i = 0; c->dims && i < min_size(count, c->node->output_count); i++)
        if (c->out[i])
            TRY(op_unknown_dims(c, c->out[i], ranks[i]));
    return NULL;
}

static linnet_status *infer_beam_search(op_call *c) {
    return give_ranks(c, (const int[]){3, 2, 4, 5, 1}, BEAM_NO_SPEECH + 1);
}

static linnet_status *infer_greedy_search(op_call *c) {
    return give_ranks(c, (const int[]){2, 2}, 2);
}

#define NUMBER(field, value) INT_OR(generation_params, field, value)
#define REAL(field, value) FLOAT_OR(generation_params, field, value)
#define TOKEN(field) NUMBER(field, -1)
#define SUBGRAPH(field)                                                                            \
    { ATTRIBUTE(generation_params, field, ATTRIBUTE_GRAPH) }
#define SEARCH(...)                                                                                \
    FLOW(.describe_all = describe_generation_subgraph), MICROSOFT,                                 \
        .check = check_generation, .set_types = set_generation_types,                              \
        PARAMS(generation_params, BODY(generation_params, decoder), SUBGRAPH(init_decoder),        \
               SUBGRAPH(encoder), INT_REQUIRED(generation_params, eos_token_id),                   \
               INT_REQUIRED(generation_params, pad_token_id), TOKEN(decoder_start_token_id),       \
               NUMBER(vocab_size, -1), NUMBER(no_repeat_ngram_size, 0), __VA_ARGS__)
#define SCORE_TYPES (TYPE_BIT(LINNET_FLOAT32) | TYPE_BIT(LINNET_FLOAT16))

const op *const generation_ops[] = {
    OP(BeamSearch, 1, "nI?IIITTIIIII>I?XX", SCORE_TYPES, infer_beam_search, run_beam_search,
       SEARCH(NUMBER(model_type, MODEL_GPT), NUMBER(early_stopping, 0))),
    OP(GreedySearch, 1, "nI?IFIII>I", 0, infer_greedy_search, run_greedy_search,
       SEARCH(NUMBER(model_type, MODEL_GPT))),
    OP(Sampling, 1, "nI?IFIIIII>I?X", 0, infer_greedy_search, run_sampling,
       SEARCH(NUMBER(model_type, MODEL_GPT), NUMBER(min_tokens_to_keep, 0), NUMBER(custom, 0),
              REAL(temperature, 1), REAL(top_p, 0), REAL(filter_value, -1e20),
              REAL(presence_penalty, 0))),
    OP(WhisperBeamSearch, 1, "nI?IIITTIIIIIIIT>I?XXXX", SCORE_TYPES, infer_beam_search,
       run_beam_search,
       SEARCH(NUMBER(model_type, MODEL_WHISPER), NUMBER(early_stopping, 0),
              NUMBER(decoder_output_cross_qk, 0), TOKEN(translate_token_id),
              TOKEN(transcribe_token_id), TOKEN(start_of_lm_token_id), TOKEN(no_speech_token_id),
              TOKEN(no_timestamps_token_id), TOKEN(beginning_timestamp_token_id))),
    NULL,
};

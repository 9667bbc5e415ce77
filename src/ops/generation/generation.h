/* com.microsoft's operators that generate text. Each runs a decoder subgraph once for a token, and
 * they differ in how they choose that token from its logits. */
#ifndef LINNET_OPS_GENERATION_GENERATION_H
#define LINNET_OPS_GENERATION_GENERATION_H

#include "ops/control/subgraph.h"
#include "ops/reduce/heap.h"

/* The passes over a whole row of scores. */
typedef struct score_kernels score_kernels;
struct score_kernels {
    float (*largest)(const score_kernels *self, const float *x, size_t count);
    /* The logarithm of the sum of e^(x - top), where `top` is the largest. */
    float (*log_sum)(const score_kernels *self, const float *x, size_t count, float top);
    /* y = (x - less) + more. `y` may be `x`. */
    void (*shift)(const score_kernels *self, float *y, const float *x, size_t count, float less,
                  float more);
};

extern const score_kernels plain_score_kernels;

enum { MODEL_GPT, MODEL_T5, MODEL_WHISPER };

/* A decoder's inputs are the tokens, more integers up to `integers`, perhaps the encoder's hidden
 * states, its own caches, the encoder's caches, and `extras`. It gives logits and its own caches.
 */
typedef struct {
    size_t integers, first_cache, own_caches, cross_caches;
    /* With any, caches have room for the longest sequence. They are past_sequence_length, and
     * perhaps beam_width and cache_indirection. */
    size_t extras;
    linnet_type type;
    bool takes_sequence;       /* all tokens so far, and not just the last */
    bool encoder_gives_logits; /* it also runs the decoder on the prompt */
} decoder_layout;

typedef struct {
    const attribute *decoder, *init_decoder, *encoder;
    int64_t model_type, vocab_size, no_repeat_ngram_size, early_stopping, decoder_output_cross_qk;
    int64_t eos_token_id, pad_token_id, decoder_start_token_id, translate_token_id,
        transcribe_token_id, start_of_lm_token_id, no_speech_token_id, no_timestamps_token_id,
        beginning_timestamp_token_id;
    int64_t min_tokens_to_keep, custom;
    float temperature, top_p, filter_value, presence_penalty;
    decoder_layout layout;

    /* A provider may set these while it compiles. */
    const score_kernels *kernels;
    bool shares_cross_caches; /* its decoder takes them once for an item, not for each beam */
} generation_params;

/* One run of such an operator. Each item of the batch has `beams` adjacent rows. */
typedef struct {
    const op_call *c;
    const generation_params *p;
    size_t beams, max_length;
    int64_t min_length;
    float repetition_penalty, temperature;
    bool has_timestamps;
    const tensor *vocab_mask, *prefix_vocab_mask, *attention_mask, *presence_mask,
        *decoder_input_ids;

    /* start_generation sets the rest. */
    size_t batch, rows, prompt_length, vocabulary;
    size_t length;   /* of every row so far */
    int32_t *tokens; /* `max_length` for each row */
    tensor logits;   /* for each item at first, and then for each row */
    struct decoder_state *decoder;
    size_t *masked, masked_count; /* the tokens that vocab_mask forbids */
    size_t tasks;                 /* that may score rows at once */
    float *scratch;
} generation;

static inline int32_t *tokens_of(const generation *g, size_t row) {
    return g->tokens + row * g->max_length;
}

/* ---- subgraphs.c: what the subgraphs take and give ---- */

/* Checks the subgraphs' inputs and outputs, and sets the layout. */
linnet_status *check_generation_subgraphs(const node *n);
linnet_status *check_generation_results(const node *n);
linnet_status *describe_generation_subgraph(const op_call *c, const attribute *a, tensor *inputs);
/* The shape of a cache of `a`, or -1 for each size that its input does not declare. */
tensor cache_shape(const generation_params *p, const attribute *a, size_t cache, dim rows,
                   dim length);

/* ---- decoder.c: running them ---- */

/* Sets the prompt's tokens, and gives the first logits. */
linnet_status *start_decoder(generation *g);
/* Gives the logits that follow the tokens so far. */
linnet_status *run_decoder(generation *g);
/* Gives one row the tokens of another, and its caches if items have several beams. */
void copy_beam(const generation *g, size_t to, size_t from);

/* ---- scores.c: from logits to the scores of the next token ---- */

linnet_status *prepare_scores(generation *g);
/* A row's logits, or their log-softmax. They lie in the task's scratch. */
float *load_scores(const generation *g, size_t row, bool normalizes, size_t task);
/* Applies the penalties, the masks and the temperature to what load_scores gave. */
void constrain_scores(const generation *g, size_t row, float *scores);
/* The `count` best scores, in no order. Their indices start at `first_index`. */
void find_best(const generation *g, const float *scores, size_t first_index, candidate *best,
               size_t count);
float score_of(candidate found);

/* ---- generation.c: for the searches ---- */

/* An optional input, or null. */
const tensor *generation_input(const op_call *c, size_t input);
/* An input that is one number, or `fallback` if it is omitted. */
linnet_status *read_setting(const op_call *c, size_t input, const char *name, double fallback,
                            double *number);
/* Reads the settings that all searches have, and runs the prompt. */
linnet_status *start_generation(generation *g, size_t repetition_penalty_input);
/* Runs the decoder on the tokens so far. */
linnet_status *next_logits(generation *g);
/* Makes an output, if anything reads it. Otherwise `*made` is null. */
linnet_status *make_generated(const op_call *c, size_t output, tensor shape, const tensor **made);
/* Writes some tokens, and padding up to `max_length`. */
void give_sequence(const generation *g, size_t index, const int32_t *tokens, size_t length);

enum { BEAM_SEQUENCES, BEAM_SEQUENCE_SCORES, BEAM_SCORES, BEAM_CROSS_QK, BEAM_NO_SPEECH };

linnet_status *run_beam_search(const op_call *c);
linnet_status *run_greedy_search(const op_call *c);
linnet_status *run_sampling(const op_call *c);

#endif

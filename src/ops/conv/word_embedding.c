/* WordConvEmbedding: convolves the embeddings of each word's characters, and keeps the tanh of each
 * filter's largest response. */
#include "ops/common.h"
#include "ops/expect_shape.h"

enum { WORDS, FILTERS, BIAS, CHARACTERS };

typedef struct {
    int64_t embedding_size, conv_window_size, char_embedding_size;
} word_params;

static dim given_or(int64_t given, dim size) {
    return given == -1 ? size : given;
}

static linnet_status *infer_words(op_call *c) {
    const word_params *p = c->params;
    const dim *words = c->in[WORDS]->dims, *filters = c->in[FILTERS]->dims;
    TRY(op_expect_rank(c->in[WORDS], 2, 2));
    TRY(op_expect_rank(c->in[FILTERS], 4, 4));
    TRY(op_expect_rank(c->in[CHARACTERS], 2, 2));
    TRY(require_shape(c->in[FILTERS], "W",
                      SHAPE(given_or(p->embedding_size, filters[0]), 1,
                            given_or(p->conv_window_size, filters[2]),
                            given_or(p->char_embedding_size, filters[3]))));
    TRY(require_shape(c->in[BIAS], "B", SHAPE(filters[0])));
    TRY(require_shape(c->in[CHARACTERS], "C", SHAPE(c->in[CHARACTERS]->dims[0], filters[3])));
    TRY(expect_at_least(filters[2], 1, "the window's size"));
    if (!dim_is_symbolic(filters[2]))
        TRY(expect_at_least(words[1], filters[2], "the length of the words"));
    give_shape(c->out[0], SHAPE(words[0], filters[0]));
    return NULL;
}

/* Ids above 0 count, and a word that does not start with one is empty. */
static size_t word_length(const tensor *words, size_t first) {
    size_t length = 0;
    for (size_t i = 0; i < (size_t)words->dims[1]; i++)
        length += index_at(words, first + i) > 0;
    return index_at(words, first) > 0 ? length : 0;
}

static linnet_status *check_characters(const op_call *c, size_t first, size_t count) {
    int64_t rows = c->in[CHARACTERS]->dims[0];
    for (size_t i = first; i < first + count; i++)
        if (index_at(c->in[WORDS], i) < 0 || index_at(c->in[WORDS], i) >= rows)
            return INVALID("index %" PRId64 " is out of range for a table of %" PRId64 " rows",
                           index_at(c->in[WORDS], i), rows);
    return NULL;
}

static double largest_response(const op_call *c, size_t filter, size_t first, size_t length) {
    size_t taps = (size_t)c->in[FILTERS]->dims[2], width = (size_t)c->in[FILTERS]->dims[3];
    double best = -INFINITY;
    for (size_t at = first; at + taps <= first + length && !stop_due(); at++) {
        double total = 0;
        for (size_t tap = 0; tap < taps; tap++)
            total +=
                dot_lines((matrix_line){c->in[CHARACTERS],
                                        (size_t)index_at(c->in[WORDS], at + tap) * width, 1},
                          (matrix_line){c->in[FILTERS], (filter * taps + tap) * width, 1}, width);
        best = total > best || isnan(total) ? total : best;
    }
    return best + number_at(c->in[BIAS], filter);
}

static linnet_status *run_words(const op_call *c) {
    const tensor *words = c->in[WORDS], *y = c->out[0];
    size_t filters = (size_t)y->dims[1], taps = (size_t)c->in[FILTERS]->dims[2];
    for (size_t word = 0; word < (size_t)y->dims[0] && !stop_due(); word++) {
        size_t first = word * (size_t)words->dims[1], length = word_length(words, first);
        length = length ? max_size(length, taps) : 0;
        TRY(check_characters(c, first, length));
        for (size_t i = 0; i < filters; i++)
            set_number(y, word * filters + i,
                       length ? tanh(largest_response(c, i, first, length)) : 0);
    }
    return NULL;
}

const op *const word_embedding_ops[] = {
    OP(WordConvEmbedding, 1, "ITTT>T", TYPES_FLOAT, infer_words, run_words, MICROSOFT,
       PARAMS(word_params, INT_OR(word_params, embedding_size, -1),
              INT_OR(word_params, conv_window_size, -1),
              INT_OR(word_params, char_embedding_size, -1))),
    NULL,
};

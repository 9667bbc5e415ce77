/* Tokenizer, which cuts strings into characters, into matches, or at separators. */
#include "ops/text/substrings.h"

#include <inttypes.h>

typedef struct {
    int64_t mark, mincharnum;
    const string *pad_value, *tokenexp, *marks[2];
    string_list separators;
    const regex **patterns; /* none for characters */
    size_t pattern_count;
} tokenizer_params;

static linnet_status *prepare_tokenizer(region *memory, const node *n) {
    tokenizer_params *p = n->params;
    string_list patterns = p->separators.count ? p->separators : (string_list){&p->tokenexp, 1};
    if (!p->separators.count && (!p->tokenexp || !p->tokenexp->size))
        return BAD_MODEL("it needs separators or a tokenexp");
    const string *first = patterns.at[0];
    bool by_character = p->separators.count ? patterns.count == 1 && !first->size
                                            : first->size == 1 && first->bytes[0] == '.';
    if (p->mincharnum < 1 || (by_character && p->mincharnum > 1))
        return BAD_MODEL("mincharnum is %" PRId64 ", but must be %s", p->mincharnum,
                         by_character ? "1 to cut into characters" : "positive");
    NEED(p->marks[0] = string_create(memory, "\2", 1));
    NEED(p->marks[1] = string_create(memory, "\3", 1));
    p->pattern_count = by_character ? 0 : patterns.count;
    NEED(p->patterns = REGION_NEW(memory, const regex *, p->pattern_count));
    for (size_t i = 0; i < p->pattern_count; i++)
        TRY(regex_compile(memory, view_of(patterns.at[i]), &p->patterns[i]));
    return NULL;
}

static bool is_long_enough(const op_call *c, text_view text, range bytes) {
    size_t missing = (size_t)((const tokenizer_params *)c->params)->mincharnum;
    for (size_t at = bytes.begin; missing && missing <= bytes.end - at; at++)
        missing -= !utf8_continues(text.at[at]);
    return !missing;
}

static linnet_status *keep_matches(const op_call *c, regex_search *s, piece whole,
                                   piece_list *out) {
    range match;
    for (size_t from = 0; regex_find(s, from, &match) && !stop_due();) {
        bool kept = is_long_enough(c, whole.text, match);
        TRY(kept ? add_piece(c, out, whole, match) : NULL);
        from = kept ? match.end : match.begin + 1;
    }
    return NULL;
}

/* An empty separator takes the character after it along. */
static linnet_status *keep_gaps(const op_call *c, regex_search *s, piece whole, piece_list *out) {
    for (size_t from = 0; from < whole.text.size && !stop_due();) {
        range match;
        if (!regex_find(s, from, &match))
            match = (range){whole.text.size, whole.text.size};
        range gap = {from, match.begin};
        TRY(is_long_enough(c, whole.text, gap) ? add_piece(c, out, whole, gap) : NULL);
        from = match.end;
        if (match.begin == match.end && from < whole.text.size)
            utf8_read(whole.text, &from);
    }
    return NULL;
}

static linnet_status *cut_pieces(const op_call *c, const regex *re, size_t *ends,
                                 piece_list *list) {
    bool separates = ((const tokenizer_params *)c->params)->separators.count;
    void *scratch = region_alloc(&c->run->temporary, regex_scratch(re), 1);
    NEED(scratch);
    piece_list out = {0};
    for (size_t i = 0; i < list->count && !stop_due(); i++) {
        regex_search search = {re, list->at[i].text, scratch, ends};
        TRY((separates ? keep_gaps : keep_matches)(c, &search, list->at[i], &out));
    }
    *list = out;
    return NULL;
}

static linnet_status *run_tokenizer(const op_call *c) {
    const tokenizer_params *p = c->params;
    piece_list list = {0};
    size_t longest = 0;
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count; i++) {
        TRY(expect_utf8(c, i));
        piece whole = {view_of(string_at(c->in[0], i)), i};
        longest = max_size(longest, whole.text.size);
        for (range part = {0}; part.end < whole.text.size; part.begin = part.end) {
            if (p->pattern_count)
                part.end = whole.text.size;
            else
                utf8_read(whole.text, &part.end);
            TRY(add_piece(c, &list, whole, part));
        }
    }
    size_t *ends = REGION_NEW(&c->run->temporary, size_t, longest + 1);
    NEED(ends);
    for (size_t i = 0; i < p->pattern_count; i++)
        TRY(cut_pieces(c, p->patterns[i], ends, &list));
    return write_pieces(c, list, p->pad_value, p->mark ? p->marks : NULL);
}

const op *const tokenizer_ops[] = {
    OP(Tokenizer, 1, "s>s", 0, infer_pieces, run_tokenizer, OP_MAKES_OUTPUTS, MICROSOFT,
       .prepare = prepare_tokenizer,
       PARAMS(tokenizer_params, INT_REQUIRED(tokenizer_params, mark),
              INT_REQUIRED(tokenizer_params, mincharnum), TEXT(tokenizer_params, pad_value),
              TEXT(tokenizer_params, tokenexp), STRINGS(tokenizer_params, separators))),
    NULL,
};

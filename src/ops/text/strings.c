/* StringConcat, StringSplit, StringNormalizer and RegexFullMatch. */
#include "ops/ml/lookup.h"
#include "ops/text/substrings.h"
#include "ops/walk.h"
#include "platform/libc.h"

#include <string.h>

/* ---- StringConcat ---- */

static linnet_status *infer_concat(op_call *c) {
    const tensor *a = c->in[0], *b = c->in[1];
    tensor_copy_shape(c->out[0], a);
    return broadcast_shape(c->dims, c->out[0], b, b->rank)
               ? NULL
               : INVALID("shapes %s and %s do not broadcast", shape_text(a).text,
                         shape_text(b).text);
}

static linnet_status *run_concat(const op_call *c) {
    const tensor *y = c->out[0];
    walk all;
    walk_broadcast(&all, y, y->rank, (const tensor *const *)c->in, 2, 0);
    for (size_t i = 0, count = tensor_count(y); i < count && !stop_due(); i++) {
        walk_cursor at;
        walk_seek(&all, (range){i, i + 1}, &at);
        const string *a = string_at(c->in[0], at.offset[0]), *b = string_at(c->in[1], at.offset[1]);
        string *both = string_create(c->run->objects, NULL, a->size + b->size);
        NEED(both);
        memcpy((char *)memcpy(both->bytes, a->bytes, a->size) + a->size, b->bytes, b->size);
        set_object(y, i, both);
    }
    return NULL;
}

/* ---- StringSplit ---- */

typedef struct {
    const string *delimiter;
    int64_t maxsplit;
} split_params;

static linnet_status *infer_split(op_call *c) {
    tensor_copy_shape(c->out[1], c->in[0]);
    return infer_pieces(c);
}

static linnet_status *split_at_delimiter(const op_call *c, piece whole, uint64_t splits,
                                         piece_list *list) {
    const string *delimiter = ((const split_params *)c->params)->delimiter;
    for (size_t from = 0;; splits--) {
        const char *found = splits ? os_find_bytes(whole.text.at + from, whole.text.size - from,
                                                   delimiter->bytes, delimiter->size)
                                   : NULL;
        size_t end = found ? (size_t)(found - whole.text.at) : whole.text.size;
        TRY(add_piece(c, list, whole, (range){from, end}));
        if (!found)
            return NULL;
        from = end + delimiter->size;
    }
}

static linnet_status *split_at_space(const op_call *c, piece whole, uint64_t splits,
                                     piece_list *list) {
    range word = {0};
    for (size_t at = 0; at < whole.text.size;) {
        size_t start = at;
        if (!is_white_space(utf8_read(whole.text, &at))) {
            word = (range){word.end ? word.begin : start, at};
        } else if (word.end && splits) {
            TRY(add_piece(c, list, whole, word));
            word.end = 0;
            splits--;
        }
    }
    return word.end ? add_piece(c, list, whole, word) : NULL;
}

static linnet_status *run_split(const op_call *c) {
    const split_params *p = c->params;
    bool delimited = p->delimiter && p->delimiter->size;
    piece_list list = {0};
    TRY(op_make_output(c, 1));
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count && !stop_due(); i++) {
        size_t before = list.count;
        piece whole = {view_of(string_at(c->in[0], i)), i};
        /* A negative limit becomes one that is never reached. */
        TRY((delimited ? split_at_delimiter : split_at_space)(c, whole, (uint64_t)p->maxsplit,
                                                              &list));
        set_int(c->out[1], i, (int64_t)(list.count - before));
    }
    return write_pieces(c, list, NULL, NULL);
}

/* ---- StringNormalizer ---- */

enum { CASE_KEPT, CASE_LOWER, CASE_UPPER };

typedef struct {
    int case_change_action;
    int64_t is_case_sensitive;
    const string *locale;
    string_list stopwords;
    bool is_turkic; /* the dot on an i survives a change of case */
    lookup stops;
} normalizer_params;

static inline uint32_t with_case(const normalizer_params *p, bool upper, uint32_t c) {
    if (c >= 0x80)
        return change_case(upper ? &upper_case : &lower_case, c);
    if (p->is_turkic && c == (upper ? 'i' : 'I'))
        return upper ? 0x130 : 0x131;
    return c - (upper ? 'a' : 'A') < 26 ? c ^ 32 : c;
}

/* Gives the size of the result, and writes it unless `out` is null. */
static size_t write_with_case(const normalizer_params *p, bool upper, text_view text, char *out) {
    size_t size = 0;
    for (size_t at = 0; at < text.size;) {
        uint32_t c = with_case(p, upper, utf8_read(text, &at));
        if (c >= 0x80)
            size += utf8_write(out ? out + size : NULL, c);
        else if (out)
            out[size++] = (char)c;
        else
            size++;
    }
    return size;
}

static linnet_status *set_case(region *memory, const normalizer_params *p, bool upper,
                               const string **s) {
    string *changed = string_create(memory, NULL, write_with_case(p, upper, view_of(*s), NULL));
    NEED(changed);
    write_with_case(p, upper, view_of(*s), changed->bytes);
    *s = changed;
    return NULL;
}

static bool is_language(const string *locale, const char *code) {
    return locale && strncmp(locale->bytes, code, 2) == 0 && strchr("_-.", locale->bytes[2]);
}

static linnet_status *prepare_normalizer(region *memory, const node *n) {
    normalizer_params *p = n->params;
    p->is_turkic = is_language(p->locale, "tr") || is_language(p->locale, "az");
    TRY(lookup_create(memory, p->stopwords.count, &p->stops));
    for (size_t i = 0; i < p->stopwords.count; i++) {
        const string *word = p->stopwords.at[i];
        if (utf8_valid_size(view_of(word)) < word->size)
            return BAD_MODEL("stop word %zu is not UTF-8", i);
        TRY(p->is_case_sensitive ? NULL : set_case(memory, p, false, &word));
        lookup_add(&p->stops, string_key(word));
    }
    return NULL;
}

static linnet_status *infer_normalizer(op_call *c) {
    const tensor *x = c->in[0];
    TRY(op_expect_rank(x, 1, 2));
    if (x->rank == 2 && dims_conflict(x->dims[0], 1))
        return INVALID("the input has shape %s, but must have one row", shape_text(x).text);
    tensor_copy_shape(c->out[0], x);
    dim *count = &c->out[0]->dims[x->rank - 1];
    *count = ((const normalizer_params *)c->params)->stops.count ? dim_symbol(c->dims)
                                                                 : dim_max(c->dims, *count, 1);
    return NULL;
}

static linnet_status *is_stop_word(const op_call *c, const string *word, bool *stops) {
    const normalizer_params *p = c->params;
    if (p->stops.count && !p->is_case_sensitive)
        TRY(set_case(&c->run->temporary, p, false, &word));
    *stops = p->stops.count && lookup_find(&p->stops, string_key(word)) != ABSENT;
    return NULL;
}

/* With nothing left, the result is one empty string. */
static linnet_status *run_normalizer(const op_call *c) {
    const normalizer_params *p = c->params;
    tensor *y = c->out[0];
    size_t count = tensor_count(c->in[0]), kept = 0;
    y->dims[y->rank - 1] = (int64_t)max_size(count, 1);
    TRY(op_make_output(c, 0));
    set_object(y, 0, NULL);
    for (size_t i = 0; i < count; i++) {
        const string *s = string_at(c->in[0], i);
        bool stops;
        TRY(expect_utf8(c, i));
        TRY(is_stop_word(c, s, &stops));
        if (stops)
            continue;
        if (p->case_change_action != CASE_KEPT)
            TRY(set_case(c->run->objects, p, p->case_change_action == CASE_UPPER, &s));
        set_object(y, kept++, s);
    }
    y->dims[y->rank - 1] = (int64_t)max_size(kept, 1);
    return NULL;
}

/* ---- RegexFullMatch ---- */

typedef struct {
    const string *pattern;
    const regex *re;
} match_params;

static linnet_status *prepare_match(region *memory, const node *n) {
    match_params *p = n->params;
    return p->pattern ? regex_compile(memory, view_of(p->pattern), &p->re)
                      : BAD_MODEL("attribute 'pattern' is missing");
}

static size_t match_scratch(const op_call *c) {
    return regex_scratch(((const match_params *)c->params)->re);
}

static linnet_status *run_match(const op_call *c) {
    const regex *re = ((const match_params *)c->params)->re;
    uint8_t *y = c->out[0]->data;
    for (size_t i = 0, count = tensor_count(c->in[0]); i < count && !stop_due(); i++)
        y[i] = regex_matches_all(re, view_of(string_at(c->in[0], i)), c->scratch);
    return NULL;
}

const op *const string_ops[] = {
    OP(RegexFullMatch, 20, "s>b", 0, infer_same_shape, run_match, .scratch_size = match_scratch,
       .prepare = prepare_match, PARAMS(match_params, TEXT(match_params, pattern))),
    OP(StringConcat, 20, "ss>s", 0, infer_concat, run_concat),
    OP(StringNormalizer, 10, "s>s", 0, infer_normalizer, run_normalizer, OP_MAKES_OUTPUTS,
       .prepare = prepare_normalizer,
       PARAMS(normalizer_params, CHOICE(normalizer_params, case_change_action, "NONE|LOWER|UPPER"),
              INT_OR(normalizer_params, is_case_sensitive, 0), TEXT(normalizer_params, locale),
              STRINGS(normalizer_params, stopwords))),
    OP(StringSplit, 20, "s>si", 0, infer_split, run_split, OP_MAKES_OUTPUTS,
       PARAMS(split_params, TEXT(split_params, delimiter), INT_OR(split_params, maxsplit, -1))),
    NULL,
};

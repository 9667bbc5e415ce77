/* TfIdfVectorizer. The pool's words get numbers, and its n-grams form a trie over those. */
#include "ops/ml/lookup.h"

#include <inttypes.h>
#include <string.h>

enum { MODE_TF, MODE_IDF, MODE_TFIDF };

/* The limit on the pool, so that two nodes fit in one key. */
enum { LARGEST_POOL = 1 << 30 };

typedef struct {
    int64_t min_gram_length, max_gram_length, max_skip_count;
    int mode;
    int_list ngram_counts, ngram_indexes;
    float_list weights;
    any_list pool_list;
    tensor pool;
    /* A word's place is its node. A longer prefix's node follows all those. */
    lookup words, edges;
    size_t *grams; /* for each node, its n-gram's place plus one, if it ends one that counts */
    size_t width;
} ngram_params;

static lookup_key edge_key(size_t node_number, size_t word) {
    return (lookup_key){(uint64_t)node_number << 32 | word};
}

static linnet_status *add_gram(ngram_params *p, range items, size_t place) {
    size_t at = lookup_find(&p->words, key_at(&p->pool, items.begin));
    for (size_t i = items.begin + 1; i < items.end; i++)
        at = p->words.count +
             lookup_add(&p->edges, edge_key(at, lookup_find(&p->words, key_at(&p->pool, i))));
    if (p->grams[at])
        return BAD_MODEL("n-grams %zu and %zu of the pool are equal", p->grams[at] - 1, place);
    p->grams[at] = place + 1;
    return NULL;
}

static linnet_status *add_grams(ngram_params *p) {
    int_list starts = p->ngram_counts;
    size_t place = 0;
    for (size_t length = 1; length <= starts.count; length++) {
        int64_t begin = starts.at[length - 1],
                end = length < starts.count ? starts.at[length] : p->pool.dims[0];
        if (begin < 0 || end < begin || end > p->pool.dims[0] || (size_t)(end - begin) % length)
            return BAD_MODEL("ngram_counts does not mark whole %zu-grams in the pool", length);
        bool counts =
            (int64_t)length >= p->min_gram_length && (int64_t)length <= p->max_gram_length;
        for (size_t at = (size_t)begin; at < (size_t)end; at += length, place++)
            TRY(counts ? add_gram(p, (range){at, at + length}, place) : NULL);
    }
    return place <= p->ngram_indexes.count
               ? NULL
               : BAD_MODEL("the pool has %zu n-grams, but ngram_indexes has %zu values", place,
                           p->ngram_indexes.count);
}

static linnet_status *check_ngrams(const node *n) {
    ngram_params *p = n->params;
    if (p->min_gram_length < 1 || p->max_gram_length < p->min_gram_length || p->max_skip_count < 0)
        return BAD_MODEL("gram lengths from %" PRId64 " to %" PRId64 " with up to %" PRId64
                         " skips are impossible",
                         p->min_gram_length, p->max_gram_length, p->max_skip_count);
    if (p->weights.count && p->weights.count != p->ngram_indexes.count)
        return BAD_MODEL("there are %zu weights, but %zu ngram_indexes", p->weights.count,
                         p->ngram_indexes.count);
    for (size_t i = 0; i < p->ngram_indexes.count; i++) {
        if ((uint64_t)p->ngram_indexes.at[i] >= SIZE_CEILING)
            return BAD_MODEL("ngram_indexes holds %" PRId64, p->ngram_indexes.at[i]);
        p->width = max_size(p->width, to_size((uint64_t)p->ngram_indexes.at[i]) + 1);
    }
    return NULL;
}

static linnet_status *prepare_ngrams(region *memory, const node *n) {
    ngram_params *p = n->params;
    TRY(pick_list(&p->pool_list, "pool", true, &p->pool));
    size_t size = tensor_count(&p->pool);
    if (size > LARGEST_POOL)
        return UNSUPPORTED("the pool has more than %d items", LARGEST_POOL);
    size_t singles = p->ngram_counts.count > 1
                         ? (size_t)clamp_int(p->ngram_counts.at[1], 0, (int64_t)size)
                         : size;
    TRY(lookup_create(memory, size, &p->words));
    TRY(lookup_create(memory, size - singles, &p->edges));
    for (size_t i = 0; i < size; i++)
        lookup_add(&p->words, key_at(&p->pool, i));
    NEED(p->grams = REGION_NEW(memory, size_t, p->words.count + size - singles));
    return add_grams(p);
}

static linnet_status *type_ngrams(const node *n) {
    linnet_type type = n->inputs[0]->t.type, pool = ((const ngram_params *)n->params)->pool.type;
    return (type == LINNET_STRING) == (pool == LINNET_STRING)
               ? NULL
               : BAD_MODEL("the input is %s, but the pool is %s", linnet_type_name(type),
                           linnet_type_name(pool));
}

static linnet_status *infer_ngrams(op_call *c) {
    TRY(op_expect_rank(c->in[0], 1, 2));
    tensor_copy_shape(c->out[0], c->in[0]);
    c->out[0]->dims[c->in[0]->rank - 1] = (dim)((const ngram_params *)c->params)->width;
    return NULL;
}

static size_t ngram_scratch(const op_call *c) {
    return size_product((size_t)c->in[0]->dims[c->in[0]->rank - 1], sizeof(size_t));
}

static void count_gram(const ngram_params *p, size_t node_number, float *y) {
    if (!p->grams[node_number])
        return;
    size_t place = p->grams[node_number] - 1;
    float weight = p->mode != MODE_TF && p->weights.count ? p->weights.at[place] : 1,
          *total = &y[p->ngram_indexes.at[place]];
    *total = p->mode == MODE_IDF ? weight : *total + weight;
}

/* Counts all that start with the first of these words. */
static void count_from(const ngram_params *p, const size_t *words, size_t count, float *y) {
    count_gram(p, words[0], y);
    for (size_t step = 1; p->edges.count && step < count && step - 1 <= (uint64_t)p->max_skip_count;
         step++)
        for (size_t i = step, at = words[0]; i < count && words[i] != ABSENT; i += step) {
            size_t edge = lookup_find(&p->edges, edge_key(at, words[i]));
            if (edge == ABSENT)
                break;
            at = p->words.count + edge;
            count_gram(p, at, y);
        }
}

static linnet_status *run_ngrams(const op_call *c) {
    const ngram_params *p = c->params;
    const tensor *x = c->in[0];
    size_t length = (size_t)x->dims[x->rank - 1], *words = c->scratch;
    for (size_t row = 0; row < tensor_span(x, 0, x->rank - 1) && !stop_due(); row++) {
        float *y = memset((float *)c->out[0]->data + row * p->width, 0, p->width * sizeof *y);
        for (size_t i = 0, at = row * length; i < length; i++, at++) {
            /* Padding is one string, many times over. */
            bool repeats =
                i && x->type == LINNET_STRING && string_at(x, at) == string_at(x, at - 1);
            words[i] = repeats ? words[i - 1] : lookup_find(&p->words, key_at(x, at));
        }
        for (size_t i = 0; i < length; i++)
            if (words[i] != ABSENT && !stop_due())
                count_from(p, words + i, length - i, y);
    }
    return NULL;
}

const op *const ngram_ops[] = {
    OP(TfIdfVectorizer, 9, "T>F", TYPES_INDEX | TYPES_STRING, infer_ngrams, run_ngrams,
       .check = check_ngrams, .scratch_size = ngram_scratch, .set_types = type_ngrams,
       .prepare = prepare_ngrams,
       PARAMS(ngram_params, INT_REQUIRED(ngram_params, min_gram_length),
              INT_REQUIRED(ngram_params, max_gram_length),
              INT_REQUIRED(ngram_params, max_skip_count),
              CHOICE(ngram_params, mode, "TF|IDF|TFIDF"), INTS(ngram_params, ngram_counts),
              INTS(ngram_params, ngram_indexes), FLOATS(ngram_params, weights),
              RENAMED(ngram_params, pool_list.ints, ATTRIBUTE_INTS, "pool_int64s"),
              RENAMED(ngram_params, pool_list.strings, ATTRIBUTE_STRINGS, "pool_strings"))),
    NULL,
};

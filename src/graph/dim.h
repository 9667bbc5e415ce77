/* Sizes that are numbers or expressions over symbols.
 *
 * A dim is one integer. A reserved range near INT64_MIN indexes the expressions of a pool, so the
 * same shape rules run at load time, on symbols, and at plan time, on numbers with no pool.
 * Expressions are interned, so equal ones are equal integers, but unequal integers may still be
 * equal sizes. Only one thread at a time may add to a pool. */
#ifndef LINNET_GRAPH_DIM_H
#define LINNET_GRAPH_DIM_H

#include "base/map.h"
#include "base/region.h"

typedef int64_t dim;
typedef struct dim_entry dim_entry;

/* Start from {0}. */
typedef struct {
    region memory;
    map by_form;
    dim_entry **entries;
    size_t count;
    bool out_of_memory; /* once set, results are meaningless but safe */
} dim_pool;

#define DIM_BAND_START (INT64_MIN + ((int64_t)1 << 32))
#define DIM_BAND_END (DIM_BAND_START + ((int64_t)1 << 32))

static inline bool dim_is_symbolic(dim d) {
    return d >= DIM_BAND_START && d < DIM_BAND_END;
}

/* Moves a model's number out of the reserved range. It is out of bounds as an index or a size
 * either way. */
static inline dim dim_from_number(int64_t x) {
    return dim_is_symbolic(x) ? INT64_MIN : x;
}

/* True only if the two can never be equal. */
static inline bool dims_conflict(dim a, dim b) {
    return a != b && !dim_is_symbolic(a) && !dim_is_symbolic(b);
}

/* Of two dims that must be equal, the number if there is one. */
static inline dim dim_merge(dim a, dim b) {
    return dim_is_symbolic(a) && !dim_is_symbolic(b) ? b : a;
}

/* A new size about which nothing is known. */
dim dim_symbol(dim_pool *pool);

/* Numbers saturate. Division rounds down, and gives 0 for a divisor of 0. */
dim dim_add(dim_pool *pool, dim a, dim b);
dim dim_sub(dim_pool *pool, dim a, dim b);
dim dim_mul(dim_pool *pool, dim a, dim b);
dim dim_div(dim_pool *pool, dim a, dim b);
dim dim_div_up(dim_pool *pool, dim a, dim b);
dim dim_min(dim_pool *pool, dim a, dim b);
dim dim_max(dim_pool *pool, dim a, dim b);
/* Assumes that the two do broadcast. */
dim dim_broadcast(dim_pool *pool, dim a, dim b);
/* `a`, or `b` where `a` is 0. */
dim dim_or_else(dim_pool *pool, dim a, dim b);
/* For a result of dim_or_else, its `a`. Any other `d` is returned as it is. */
dim dim_first_choice(const dim_pool *pool, dim d);
dim dim_product(dim_pool *pool, const dim *dims, int begin, int end);

/* Whether `d` is provably not negative. Marking records that it is some tensor's size. */
bool dim_is_size(const dim_pool *pool, dim d);
void dim_mark_size(dim_pool *pool, dim d);

/* Whether `b` is provably 0 whenever `a` is. */
bool dim_zero_implies(const dim_pool *pool, dim a, dim b);

static inline bool dim_is_nonzero(const dim_pool *pool, dim d) {
    return dim_zero_implies(pool, d, 1);
}

/* A number below `pool->count` for a symbolic dim. */
static inline size_t dim_index(dim d) {
    return (size_t)(d - DIM_BAND_START);
}

/* The value of `d`, asking `lookup` for each symbol that it holds. */
int64_t dim_evaluate(const dim_pool *pool, dim d, int64_t (*lookup)(void *context, dim symbol),
                     void *context);

void dim_pool_free(dim_pool *pool);

#endif

/* Weights that stay as the model holds them until they are on the device, where a kernel converts
 * and arranges them. The passes change only a recipe, so the host never holds a second copy. */
#ifndef LINNET_CUDA_WEIGHTS_H
#define LINNET_CUDA_WEIGHTS_H

#include "base/map.h"
#include "graph/graph.h"

enum { MOST_STACKED = 3 };

/* The steps are in this order. The last converts to the value's type. */
typedef struct recipe {
    struct recipe *earlier;
    value *result;
    /* Each is taken through the steps by itself, and the results lie end to end. */
    struct weight_source {
        tensor t;
        buffer *memory;
        const float *scale; /* element i is multiplied by scale[i / scale_run % scale_count] */
    } parts[MOST_STACKED];
    size_t part_count, scale_run, scale_count;
    size_t rows, columns;      /* each such matrix is transposed; both are 1 for none */
    size_t channels, aligned;  /* each run of `channels` is padded with zeros to `aligned` */
    const value *transpose_of; /* if it is just that, for others that share the weights */
} recipe;

/* A value with a recipe is not `known`, so no other pass reads or folds it. */
typedef struct {
    map by_value;
    recipe *latest;
} recipe_book;

/* Null if it has none. */
recipe *recipe_for(const recipe_book *book, const value *v);

static inline bool is_constant(const recipe_book *book, const value *v) {
    return v && (v->t.known || recipe_for(book, v));
}

/* Gives a known value a recipe in place of its elements. */
linnet_status *defer_constant(graph *g, recipe_book *book, value *v);
/* A new value of this type and shape, whose recipe starts as a copy of that of a constant. */
linnet_status *derive_constant(graph *g, recipe_book *book, const value *from, const tensor *like,
                               recipe **out);
/* Adds the parts of `other`, which is alike in all else, after those of `r`. */
void stack_recipe(recipe *r, const recipe *other);
/* Whether no finite element would overflow in float16. */
bool constant_fits_half(const recipe_book *book, const value *v);
void recipe_book_free(recipe_book *book);

#endif

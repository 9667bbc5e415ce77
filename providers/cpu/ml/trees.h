/* Trees laid out so that several can be walked at once, without a jump.
 *
 * The features that a row needs become keys: integers that order as they do, with NaN at whichever
 * end suits the tests. Every test is then "key > limit", or a few of them. */
#ifndef LINNET_CPU_ML_TREES_H
#define LINNET_CPU_ML_TREES_H

#include "cpu/ml/row_blocks.h"
#include "ops/ml/forest.h"

#include <string.h>

enum { TREE_LANES = 8 };

/* Siblings lie together in four words: their limits, and then their routes. A node's number is that
 * of its first word, so a step adds the test's outcome to `children`. */
typedef union {
    uint64_t limit;
    struct {
        uint32_t column, children;
    } route;
    /* A leaf reads column 0, whose key is 0, and is its own child. So any limit keeps it in place.
     */
    struct {
        float weight;
        uint32_t index;
    } leaf;
} tree_word;

enum { TO_ROUTE = 2 };

/* What a leaf's index means. The first two are for sums in float32. */
typedef enum {
    LEAVES_SINGLE, /* the target that its weight is for */
    LEAVES_DENSE,  /* the start of its row in `weights`, which has all targets */
    LEAVES_LISTED  /* its number in the forest */
} leaf_form;

typedef struct {
    uint32_t feature;
    int32_t nan_key; /* 0 or -1 */
} key_column;

typedef struct {
    uint32_t roots[TREE_LANES];
    uint32_t depth, count; /* spare lanes repeat the last tree */
} tree_group;

typedef struct {
    instruction_set isa;
    tree_word *words;
    tree_group *groups;
    key_column *columns;
    size_t group_count, column_count;
    size_t total_depth; /* of all trees */
    uint32_t deepest;
    leaf_form form;
    float *weights;
    size_t padded_targets; /* to whole fours */
} tree_layout;

/* For a number that is not NaN. Both zeros have one key. */
static inline uint64_t order_key(double x) {
    int64_t bits;
    x += 0.0;
    memcpy(&bits, &x, sizeof bits);
    return (uint64_t)(bits ^ (bits >> 63 | INT64_MIN));
}

linnet_status *lay_out_trees(region *memory, const predictor *p, bool wide, tree_layout *layout);

#endif

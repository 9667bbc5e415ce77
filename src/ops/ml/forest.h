/* Decision trees in one checked form, whichever operator gave them. Every index is in range, and
 * every path from a root ends at a leaf. Paths may meet. */
#ifndef LINNET_OPS_ML_FOREST_H
#define LINNET_OPS_ML_FOREST_H

#include "ops/ml/predictor.h"

/* The numbers of both are TreeEnsemble's. */
enum { TEST_LEQ, TEST_LT, TEST_GTE, TEST_GT, TEST_EQ, TEST_NEQ, TEST_MEMBER };
enum { COMBINE_AVERAGE, COMBINE_SUM, COMBINE_MIN, COMBINE_MAX };

/* The index of a branch, or that of a leaf with this bit. */
typedef uint32_t tree_link;
#define LEAF_BIT ((tree_link)1 << 31)

/* The limit on nodes, votes, members, features and targets, which keeps indices in 32 bits. */
enum { LARGEST_FOREST = 1 << 27 };

typedef struct {
    union {
        double threshold;
        struct {
            uint32_t first, count;
        } members; /* sorted, and none is NaN */
    };
    tree_link next[2]; /* if false, and if true */
    uint32_t feature;
    uint8_t test;
    bool nan_is_true;
} branch;

typedef struct {
    double weight;
    uint32_t target;
} vote;

typedef struct forest {
    size_t tree_count, branch_count, leaf_count;
    tree_link *roots;
    branch *branches;
    uint32_t *first_votes; /* of each leaf, and the end of the last one's */
    vote *votes;
    double *members;
    uint32_t *order; /* the branches that can be reached, each after its children */
    size_t order_count;
    int combine;
    const double *base; /* for each score */
} forest;

/* The attributes of the three operators. */
typedef struct {
    predictor predictor;
    int_list nodes_featureids, nodes_missing_value_tracks_true, nodes_truenodeids,
        nodes_falsenodeids;
    any_list splits, weights, base;
    int_list targets;
    int64_t n_targets;
    /* Of the two older ones, which name each node by its tree and a number. */
    int_list nodes_treeids, nodes_nodeids, vote_trees, vote_nodes;
    string_list mode_names;
    int combine_name;
    /* Of TreeEnsemble. */
    int_list tree_roots, nodes_trueleafs, nodes_falseleafs;
    const tensor *nodes_modes, *membership_values;
    int64_t aggregate_function, post_transform;
} tree_params;

/* These fill in the trees, for scores in this many columns, and set the number of features. */
linnet_status *read_named_nodes(region *memory, tree_params *p, size_t targets, forest *f);
linnet_status *read_indexed_nodes(region *memory, tree_params *p, size_t targets, forest *f);

/* Unless the input is `wide`, which is float64, every step rounds to float32. That decides ties
 * between classes as other runtimes do. */
void forest_begin(const predictor *p, double *scores);
void forest_add_leaf(const forest *f, size_t leaf, bool wide, double *scores);
void forest_end(const op_call *c, size_t row, double *scores);

#endif

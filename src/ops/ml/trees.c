/* TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor. */
#include "ops/ml/forest.h"

#include <inttypes.h>
#include <math.h>

static inline double rounded(double x, bool wide) {
    return wide ? x : (float)x;
}

static bool is_member(const double *members, size_t count, double x) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (members[middle] < x)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && members[low] == x;
}

static inline bool holds(const forest *f, const branch *b, double x) {
    if (isnan(x))
        return b->nan_is_true;
    switch (b->test) {
    case TEST_LEQ:
        return x <= b->threshold;
    case TEST_LT:
        return x < b->threshold;
    case TEST_GTE:
        return x >= b->threshold;
    case TEST_GT:
        return x > b->threshold;
    case TEST_MEMBER:
        return is_member(f->members + b->members.first, b->members.count, x);
    default:
        return (x == b->threshold) == (b->test == TEST_EQ);
    }
}

/* An extreme starts as NaN, and is 0 if it gets no vote. */
void forest_begin(const predictor *p, double *scores) {
    for (size_t i = 0; i < p->scores; i++)
        scores[i] = p->forest->combine >= COMBINE_MIN ? NAN : 0;
}

void forest_add_leaf(const forest *f, size_t leaf, bool wide, double *scores) {
    for (size_t i = f->first_votes[leaf]; i < f->first_votes[leaf + 1]; i++) {
        double weight = rounded(f->votes[i].weight, wide), *score = &scores[f->votes[i].target];
        if (f->combine < COMBINE_MIN)
            *score = rounded(*score + weight, wide);
        else
            *score = f->combine == COMBINE_MIN ? fmin(*score, weight) : fmax(*score, weight);
    }
}

void forest_end(const op_call *c, size_t row, double *scores) {
    const predictor *p = c->params;
    const forest *f = p->forest;
    bool wide = c->in[0]->type == LINNET_FLOAT64;
    for (size_t i = 0; i < p->scores; i++) {
        if (f->combine == COMBINE_AVERAGE && f->tree_count)
            scores[i] = rounded(scores[i] / (double)f->tree_count, wide);
        if (f->combine >= COMBINE_MIN && isnan(scores[i]))
            scores[i] = 0;
        scores[i] = rounded(scores[i] + f->base[i], wide);
    }
    write_prediction(c, row, best_class(p, scores), scores);
}

static void predict_row(const op_call *c, size_t row, double *scores) {
    const predictor *p = c->params;
    const forest *f = p->forest;
    const tensor *x = c->in[0];
    size_t first = row * row_width(c);
    bool wide = x->type == LINNET_FLOAT64;
    forest_begin(p, scores);
    for (size_t tree = 0; tree < f->tree_count; tree++) {
        tree_link at = f->roots[tree];
        while (!(at & LEAF_BIT)) {
            const branch *b = &f->branches[at];
            at = b->next[holds(f, b, rounded(real_at(x, first + b->feature), wide))];
        }
        forest_add_leaf(f, at ^ LEAF_BIT, wide, scores);
    }
    forest_end(c, row, scores);
}

static linnet_status *run_trees(const op_call *c) {
    for (size_t row = 0; row < row_count(c) && !stop_due(); row++)
        predict_row(c, row, c->scratch);
    return NULL;
}

static linnet_status *keep_forest(region *memory, tree_params *p, forest *f) {
    tensor base;
    TRY(pick_list(&p->base, "base values", false, &base));
    TRY(read_offsets(memory, &p->predictor, &base, "base_values", &f->base));
    NEED(p->predictor.forest = region_copy(memory, f, 1, sizeof *f));
    return NULL;
}

static linnet_status *set_targets(tree_params *p) {
    if (p->n_targets < 1 || p->n_targets > LARGEST_FOREST)
        return BAD_MODEL("n_targets is %" PRId64 ", but must be from 1 to %d", p->n_targets,
                         LARGEST_FOREST);
    set_scores(&p->predictor, (size_t)p->n_targets);
    return NULL;
}

static linnet_status *prepare_regressor(region *memory, const node *n) {
    static const int combines[] = {COMBINE_SUM, COMBINE_AVERAGE, COMBINE_MIN, COMBINE_MAX};
    tree_params *p = n->params;
    forest f = {.combine = combines[p->combine_name]};
    TRY(set_targets(p));
    TRY(read_named_nodes(memory, p, p->predictor.scores, &f));
    return keep_forest(memory, p, &f);
}

/* For two classes, converters give the second one's score, as votes for the first. It is a
 * probability if no weight is negative and nothing turns it into one, and else a margin. */
static void settle_two_classes(predictor *p, const forest *f) {
    bool is_margin = p->transform == POST_LOGISTIC;
    for (size_t i = 0; i < f->first_votes[f->leaf_count]; i++) {
        if (f->votes[i].target)
            return;
        is_margin |= f->votes[i].weight < 0;
    }
    p->cutoff = is_margin ? 0 : 0.5;
    pair_score(p, is_margin ? PAIRED_NEGATIVE : PAIRED_COMPLEMENT);
}

static linnet_status *prepare_classifier(region *memory, const node *n) {
    tree_params *p = n->params;
    forest f = {.combine = COMBINE_SUM};
    size_t classes;
    TRY(read_labels(&p->predictor, &classes));
    TRY(read_named_nodes(memory, p, min_size(classes, LARGEST_FOREST), &f));
    set_scores(&p->predictor, classes);
    if (classes == 2)
        settle_two_classes(&p->predictor, &f);
    return keep_forest(memory, p, &f);
}

static linnet_status *prepare_ensemble(region *memory, const node *n) {
    tree_params *p = n->params;
    if ((uint64_t)p->aggregate_function > COMBINE_MAX)
        return UNSUPPORTED("aggregate_function %" PRId64 " is not supported",
                           p->aggregate_function);
    if ((uint64_t)p->post_transform > POST_PROBIT)
        return UNSUPPORTED("post_transform %" PRId64 " is not supported", p->post_transform);
    forest f = {.combine = (int)p->aggregate_function};
    p->predictor.transform = (int)p->post_transform;
    TRY(set_targets(p));
    TRY(read_indexed_nodes(memory, p, p->predictor.scores, &f));
    return keep_forest(memory, p, &f);
}

#define LIST(field, kind, name) RENAMED(tree_params, field, ATTRIBUTE_##kind, name)
#define BRANCHES                                                                                   \
    INTS(tree_params, nodes_featureids), INTS(tree_params, nodes_missing_value_tracks_true),       \
        INTS(tree_params, nodes_truenodeids), INTS(tree_params, nodes_falsenodeids),               \
        IGNORED(nodes_hitrates)
#define REALS(list, tensor, name) LIST(list, FLOATS, name), LIST(tensor, TENSOR, name "_as_tensor")
#define NAMED_NODES(votes)                                                                         \
    BRANCHES, INTS(tree_params, nodes_treeids), INTS(tree_params, nodes_nodeids),                  \
        LIST(mode_names, STRINGS, "nodes_modes"),                                                  \
        REALS(splits.floats, splits.other, "nodes_values"),                                        \
        REALS(base.floats, base.other, "base_values"),                                             \
        REALS(weights.floats, weights.other, votes "_weights"), LIST(targets, INTS, votes "_ids"), \
        LIST(vote_trees, INTS, votes "_treeids"), LIST(vote_nodes, INTS, votes "_nodeids"),        \
        IGNORED(nodes_hitrates_as_tensor), POST_TRANSFORM

const op *const tree_ops[] = {
    OP(TreeEnsemble, 5, "T>T", TYPES_FLOAT, infer_prediction, run_trees,
       .scratch_size = prediction_scratch, CLASSICAL, .prepare = prepare_ensemble,
       PARAMS(
           tree_params, BRANCHES, INTS(tree_params, tree_roots), INTS(tree_params, nodes_trueleafs),
           INTS(tree_params, nodes_falseleafs), TENSOR(tree_params, nodes_modes),
           TENSOR(tree_params, membership_values), LIST(splits.other, TENSOR, "nodes_splits"),
           LIST(weights.other, TENSOR, "leaf_weights"), LIST(targets, INTS, "leaf_targetids"),
           INT_OR(tree_params, n_targets, 1), INT_OR(tree_params, aggregate_function, COMBINE_SUM),
           INT_OR(tree_params, post_transform, POST_NONE))),
    OP(TreeEnsembleClassifier, 1, CLASSIFIER(run_trees, prediction_scratch),
       .prepare = prepare_classifier,
       PARAMS(tree_params, NAMED_NODES("class"), CLASS_LABELS("classlabels_int64s"))),
    OP(TreeEnsembleRegressor, 1, REGRESSOR(run_trees, prediction_scratch),
       .prepare = prepare_regressor,
       PARAMS(tree_params, NAMED_NODES("target"), INT_OR(tree_params, n_targets, 1),
              {"aggregate_function", ATTRIBUTE_STRING, offsetof(tree_params, combine_name),
               .choices = "SUM|AVERAGE|MIN|MAX"})),
    NULL,
};

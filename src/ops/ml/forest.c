/* Reads trees from attributes, and checks them. */
#include "ops/ml/forest.h"

#include "ops/ml/lookup.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    region *memory, temporary;
    tree_params *p;
    forest *f;
    size_t node_count, target_count;
    tensor splits, weights;
    /* For nodes that are named by a tree and a number. */
    tree_link *links;
    uint32_t *names; /* a hash table of places, plus one */
    size_t name_mask;
} reading;

static linnet_status *expect_length(const char *name, size_t length, size_t expected) {
    if (expected > LARGEST_FOREST)
        return UNSUPPORTED("%s has more than %d values", name, LARGEST_FOREST);
    return length == expected
               ? NULL
               : BAD_MODEL("%s has %zu values, but %zu were expected", name, length, expected);
}

#define EXPECT_PER_NODE(r, field) expect_length(#field, (r)->p->field.count, (r)->node_count)

static linnet_status *expect_index(const char *what, int64_t index, size_t count) {
    return (uint64_t)index < count
               ? NULL
               : BAD_MODEL("%s %" PRId64 " is out of range: there are %zu", what, index, count);
}

static linnet_status *read_reals(const any_list *list, const char *what, size_t count, tensor *t) {
    TRY(pick_list(list, what, false, t));
    if (!type_in(t->type, TYPES_FLOAT))
        return BAD_MODEL("the %s are %s, but must be floats", what, linnet_type_name(t->type));
    return tensor_count(t) == count
               ? NULL
               : BAD_MODEL("there are %zu %s, but %zu were expected", tensor_count(t), what, count);
}

static linnet_status *read_common(reading *r) {
    const tree_params *p = r->p;
    r->node_count = p->nodes_featureids.count;
    TRY(EXPECT_PER_NODE(r, nodes_truenodeids));
    TRY(EXPECT_PER_NODE(r, nodes_falsenodeids));
    if (p->nodes_missing_value_tracks_true.count)
        TRY(EXPECT_PER_NODE(r, nodes_missing_value_tracks_true));
    TRY(read_reals(&p->splits, "thresholds", r->node_count, &r->splits));
    TRY(read_reals(&p->weights, "leaf weights", p->targets.count, &r->weights));
    if (p->targets.count > LARGEST_FOREST)
        return UNSUPPORTED("there are more than %d leaf weights", LARGEST_FOREST);
    NEED(r->f->votes = REGION_NEW(r->memory, vote, p->targets.count));
    return NULL;
}

static linnet_status *read_branch(const reading *r, size_t at, branch *b) {
    int_list missing = r->p->nodes_missing_value_tracks_true;
    int64_t feature = r->p->nodes_featureids.at[at];
    if ((uint64_t)feature >= LARGEST_FOREST)
        return BAD_MODEL("a node reads feature %" PRId64, feature);
    b->feature = (uint32_t)feature;
    b->threshold = real_at(&r->splits, at);
    b->nan_is_true = missing.count && missing.at[at];
    r->p->predictor.features = max_size(r->p->predictor.features, (size_t)feature + 1);
    return NULL;
}

static linnet_status *read_vote(const reading *r, size_t at, vote *v) {
    TRY(expect_index("target", r->p->targets.at[at], r->target_count));
    *v = (vote){real_at(&r->weights, at), (uint32_t)r->p->targets.at[at]};
    return NULL;
}

/* A depth-first walk with a stack of its own, since a tree may be as deep as it is large. */
static linnet_status *order_branches(reading *r) {
    enum { UNSEEN, ON_PATH, DONE };
    forest *f = r->f;
    uint8_t *state = REGION_NEW(&r->temporary, uint8_t, f->branch_count);
    uint32_t *path = REGION_NEW(&r->temporary, uint32_t, f->branch_count);
    NEED(state && path && (f->order = REGION_NEW(r->memory, uint32_t, f->branch_count)));
    for (size_t tree = 0; tree < f->tree_count; tree++) {
        size_t depth = 0;
        if (!(f->roots[tree] & LEAF_BIT) && state[f->roots[tree]] == UNSEEN)
            path[depth++] = f->roots[tree];
        while (depth) {
            uint32_t at = path[depth - 1];
            const tree_link *next = f->branches[at].next;
            state[at] = ON_PATH;
            size_t side = 0;
            while (side < 2 && (next[side] & LEAF_BIT || state[next[side]] == DONE))
                side++;
            if (side == 2) {
                state[at] = DONE;
                f->order[f->order_count++] = path[--depth];
            } else if (state[next[side]] == ON_PATH) {
                return BAD_MODEL("tree %zu has a cycle", tree);
            } else {
                path[depth++] = next[side];
            }
        }
    }
    return NULL;
}

/* ---- Nodes that are named by a tree and a number ---- */

/* Near numbers start in one cache line, which makes large ensembles load much faster. */
static uint32_t *name_entry(const reading *r, int64_t tree, int64_t number) {
    uint64_t hash = scramble(scramble((uint64_t)tree) + (uint64_t)number / 16);
    for (size_t at = (size_t)(hash * 16 + (uint64_t)number % 16);; at += (size_t)(hash >> 32 | 1)) {
        uint32_t *entry = &r->names[at & r->name_mask];
        if (!*entry || (r->p->nodes_nodeids.at[*entry - 1] == number &&
                        r->p->nodes_treeids.at[*entry - 1] == tree))
            return entry;
    }
}

static linnet_status *find_node(const reading *r, int64_t tree, int64_t number, tree_link *link) {
    uint32_t entry = *name_entry(r, tree, number);
    if (!entry)
        return BAD_MODEL("tree %" PRId64 " has no node %" PRId64, tree, number);
    *link = r->links[entry - 1];
    return NULL;
}

static bool is_text(const string *s, const char *text) {
    return s->size == strlen(text) && memcmp(s->bytes, text, s->size) == 0;
}

static linnet_status *name_nodes(reading *r) {
    const tree_params *p = r->p;
    forest *f = r->f;
    for (r->name_mask = 1; r->name_mask < 2 * r->node_count;)
        r->name_mask = 2 * r->name_mask + 1;
    NEED(r->names = REGION_NEW(&r->temporary, uint32_t, r->name_mask + 1));
    NEED(r->links = REGION_NEW(&r->temporary, tree_link, r->node_count));
    for (size_t i = 0; i < r->node_count; i++) {
        TRY(check_stop());
        uint32_t *entry = name_entry(r, p->nodes_treeids.at[i], p->nodes_nodeids.at[i]);
        if (*entry)
            return BAD_MODEL("tree %" PRId64 " has node %" PRId64 " twice", p->nodes_treeids.at[i],
                             p->nodes_nodeids.at[i]);
        *entry = (uint32_t)i + 1;
        r->links[i] = is_text(p->mode_names.at[i], "LEAF") ? LEAF_BIT | (tree_link)f->leaf_count++
                                                           : (tree_link)f->branch_count++;
    }
    return NULL;
}

/* A tree's root is the first of its nodes. */
static linnet_status *find_roots(reading *r) {
    const int64_t *trees = r->p->nodes_treeids.at;
    forest *f = r->f;
    size_t runs = 0;
    for (size_t i = 0; i < r->node_count; i++)
        runs += !i || trees[i] != trees[i - 1];
    lookup seen;
    TRY(lookup_create(&r->temporary, runs, &seen));
    NEED(f->roots = REGION_NEW(r->memory, tree_link, runs));
    for (size_t i = 0; i < r->node_count; i++)
        if ((!i || trees[i] != trees[i - 1]) &&
            lookup_add(&seen, (lookup_key){(uint64_t)trees[i]}) == f->tree_count)
            f->roots[f->tree_count++] = r->links[i];
    return NULL;
}

static linnet_status *read_named_branch(const reading *r, size_t at, branch *b) {
    static const char *const tests[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    const tree_params *p = r->p;
    TRY(check_stop());
    while (!is_text(p->mode_names.at[at], tests[b->test]))
        if (++b->test == COUNT_OF(tests))
            return UNSUPPORTED("node mode '%s' is not supported", p->mode_names.at[at]->bytes);
    TRY(find_node(r, p->nodes_treeids.at[at], p->nodes_falsenodeids.at[at], &b->next[0]));
    TRY(find_node(r, p->nodes_treeids.at[at], p->nodes_truenodeids.at[at], &b->next[1]));
    return read_branch(r, at, b);
}

/* Sorts the votes by leaf. Some converters give branches votes too, which never count. */
static linnet_status *read_named_votes(reading *r) {
    const tree_params *p = r->p;
    forest *f = r->f;
    size_t count = p->targets.count;
    TRY(expect_length("the list of the weights' trees", p->vote_trees.count, count));
    TRY(expect_length("the list of the weights' nodes", p->vote_nodes.count, count));
    tree_link *owners = REGION_NEW(&r->temporary, tree_link, count);
    NEED(owners && (f->first_votes = REGION_NEW(r->memory, uint32_t, f->leaf_count + 1)));
    for (size_t i = 0; i < count; i++) {
        if (i && p->vote_nodes.at[i] == p->vote_nodes.at[i - 1] &&
            p->vote_trees.at[i] == p->vote_trees.at[i - 1])
            owners[i] = owners[i - 1];
        else
            TRY(find_node(r, p->vote_trees.at[i], p->vote_nodes.at[i], &owners[i]));
        if (owners[i] & LEAF_BIT)
            f->first_votes[owners[i] ^ LEAF_BIT]++;
    }
    for (size_t leaf = 0; leaf < f->leaf_count; leaf++)
        f->first_votes[leaf + 1] += f->first_votes[leaf];
    for (size_t i = count; i--;)
        if (owners[i] & LEAF_BIT)
            TRY(read_vote(r, i, &f->votes[--f->first_votes[owners[i] ^ LEAF_BIT]]));
    return NULL;
}

static linnet_status *read_named(reading *r) {
    TRY(EXPECT_PER_NODE(r, nodes_treeids));
    TRY(EXPECT_PER_NODE(r, nodes_nodeids));
    TRY(expect_length("nodes_modes", r->p->mode_names.count, r->node_count));
    TRY(name_nodes(r));
    TRY(find_roots(r));
    NEED(r->f->branches = REGION_NEW(r->memory, branch, r->f->branch_count));
    for (size_t i = 0; i < r->node_count; i++)
        if (!(r->links[i] & LEAF_BIT))
            TRY(read_named_branch(r, i, &r->f->branches[r->links[i]]));
    return read_named_votes(r);
}

/* ---- Nodes that refer to each other by place ---- */

static linnet_status *make_link(const forest *f, int64_t index, bool is_leaf, tree_link *link) {
    *link = (tree_link)index | (is_leaf ? LEAF_BIT : 0);
    return is_leaf ? expect_index("leaf", index, f->leaf_count)
                   : expect_index("node", index, f->branch_count);
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The sets come in the order of their nodes, and a NaN ends each. */
static linnet_status *read_members(reading *r) {
    const tensor *given = r->p->membership_values;
    forest *f = r->f;
    size_t count = given ? tensor_count(given) : 0, at = 0;
    if (count && (!type_in(given->type, TYPES_FLOAT) || count > LARGEST_FOREST))
        return BAD_MODEL("membership_values must be at most %d floats", LARGEST_FOREST);
    NEED(f->members = REGION_NEW(r->memory, double, count));
    if (count)
        load_reals(f->members, given->type, given->data, 0, 1, count);
    for (branch *b = f->branches; b < f->branches + f->branch_count; b++) {
        if (b->test != TEST_MEMBER)
            continue;
        if (at >= count)
            return BAD_MODEL("membership_values has too few sets");
        b->members.first = (uint32_t)at;
        while (at < count && !isnan(f->members[at]))
            at++;
        b->members.count = (uint32_t)at++ - b->members.first;
        qsort(f->members + b->members.first, b->members.count, sizeof(double), ascending);
    }
    return at < count ? BAD_MODEL("membership_values has too many sets") : NULL;
}

static linnet_status *read_indexed_branch(const reading *r, size_t at, branch *b) {
    const tree_params *p = r->p;
    int64_t test = int_at(p->nodes_modes, at);
    if ((uint64_t)test > TEST_MEMBER)
        return UNSUPPORTED("node mode %" PRId64 " is not supported", test);
    b->test = (uint8_t)test;
    TRY(make_link(r->f, p->nodes_falsenodeids.at[at], p->nodes_falseleafs.at[at], &b->next[0]));
    TRY(make_link(r->f, p->nodes_truenodeids.at[at], p->nodes_trueleafs.at[at], &b->next[1]));
    return read_branch(r, at, b);
}

static linnet_status *read_indexed(reading *r) {
    const tree_params *p = r->p;
    forest *f = r->f;
    TRY(EXPECT_PER_NODE(r, nodes_trueleafs));
    TRY(EXPECT_PER_NODE(r, nodes_falseleafs));
    if (!p->nodes_modes || !type_in(p->nodes_modes->type, TYPES_INTEGER))
        return BAD_MODEL("nodes_modes must be a tensor of integers");
    TRY(expect_length("nodes_modes", tensor_count(p->nodes_modes), r->node_count));
    f->tree_count = p->tree_roots.count;
    f->branch_count = r->node_count;
    f->leaf_count = p->targets.count;
    NEED(f->roots = REGION_NEW(r->memory, tree_link, f->tree_count));
    NEED(f->branches = REGION_NEW(r->memory, branch, f->branch_count));
    NEED(f->first_votes = REGION_NEW(r->memory, uint32_t, f->leaf_count + 1));
    for (size_t i = 0; i < f->tree_count; i++)
        TRY(make_link(f, p->tree_roots.at[i], false, &f->roots[i]));
    for (size_t i = 0; i < f->branch_count; i++)
        TRY(read_indexed_branch(r, i, &f->branches[i]));
    for (size_t i = 0; i < f->leaf_count; i++) {
        f->first_votes[i + 1] = (uint32_t)i + 1;
        TRY(read_vote(r, i, &f->votes[i]));
    }
    return read_members(r);
}

static linnet_status *read_with(linnet_status *(*read)(reading *r), reading *r) {
    r->p->predictor.ignores_later_features = true;
    linnet_status *status = read_common(r);
    if (!status)
        status = read(r);
    if (!status)
        status = order_branches(r);
    region_free(&r->temporary);
    return status;
}

linnet_status *read_named_nodes(region *memory, tree_params *p, size_t targets, forest *f) {
    return read_with(read_named, &(reading){memory, .p = p, f, .target_count = targets});
}

linnet_status *read_indexed_nodes(region *memory, tree_params *p, size_t targets, forest *f) {
    return read_with(read_indexed, &(reading){memory, .p = p, f, .target_count = targets});
}

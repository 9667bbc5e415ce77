#include "cpu/ml/trees.h"

#include "ops/ml/lookup.h"

#include <math.h>

/* A node that is not placed yet. One with several parents is placed once for each. */
typedef struct {
    tree_word first;
    uint32_t column, children, depth;
} loose_node;

typedef struct {
    region temporary;
    const forest *f;
    tree_layout *layout;
    size_t word_count;
    loose_node *branches;
    lookup columns;
    uint64_t *limits;
} builder;

/* A test's outcome flips after each of its limits, from what it is for the lowest key. */
typedef struct {
    const uint64_t *limits;
    size_t count;
    bool lowest;
    uint32_t column;
    loose_node outcomes[2];
} flips;

static size_t most_limits(const branch *b) {
    return b->test == TEST_MEMBER ? 2 * (size_t)b->members.count + 1 : b->test >= TEST_EQ ? 3 : 1;
}

static size_t list_members(const double *members, size_t count, uint64_t *limits) {
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = order_key(members[i]);
        if (at && limits[at - 1] == key)
            continue;
        limits[at++] = key - 1;
        limits[at++] = key;
    }
    return at;
}

static flips flips_of(const forest *f, const branch *b, uint64_t *limits) {
    if (b->test == TEST_MEMBER)
        return (flips){limits,
                       list_members(f->members + b->members.first, b->members.count, limits)};
    if (isnan(b->threshold))
        return (flips){limits, 0, b->test == TEST_NEQ};
    if (b->test >= TEST_EQ)
        return (flips){limits, list_members(&b->threshold, 1, limits), b->test == TEST_NEQ};
    limits[0] = order_key(b->threshold) - (b->test == TEST_LT || b->test == TEST_GTE);
    return (flips){limits, 1, b->test <= TEST_LT};
}

static uint32_t place_pair(builder *b, loose_node low, loose_node high) {
    uint32_t first = (uint32_t)b->word_count;
    b->word_count += 4;
    for (uint32_t at = first; at < first + 2; at++) {
        const loose_node *n = at == first ? &low : &high;
        b->layout->words[at] = n->first;
        b->layout->words[at + TO_ROUTE] =
            (tree_word){.route = {n->column, n->column ? n->children : at}};
    }
    return first;
}

/* A binary search among these limits. */
static loose_node search_limits(builder *b, const flips *test, range some) {
    if (some.begin == some.end)
        return test->outcomes[test->lowest ^ (some.begin & 1)];
    size_t middle = (some.begin + some.end) / 2;
    loose_node low = search_limits(b, test, (range){some.begin, middle}),
               high = search_limits(b, test, (range){middle + 1, some.end});
    return (loose_node){{test->limits[middle]},
                        test->column,
                        place_pair(b, low, high),
                        1 + (low.depth > high.depth ? low.depth : high.depth)};
}

static loose_node node_at(const builder *b, tree_link link) {
    if (!(link & LEAF_BIT))
        return b->branches[link];
    const forest *f = b->f;
    uint32_t leaf = link ^ LEAF_BIT;
    if (b->layout->form != LEAVES_SINGLE)
        return (loose_node){{.leaf.index = b->layout->form == LEAVES_DENSE
                                               ? leaf * (uint32_t)b->layout->padded_targets
                                               : leaf}};
    for (const vote *v = f->votes + f->first_votes[leaf]; v < f->votes + f->first_votes[leaf + 1];
         v++)
        if (v->weight != 0)
            return (loose_node){{.leaf = {(float)v->weight, v->target}}};
    return (loose_node){{0}};
}

static loose_node convert_branch(builder *b, const branch *from) {
    flips test = flips_of(b->f, from, b->limits);
    bool highest = test.lowest ^ (test.count & 1),
         nan_is_low = highest != from->nan_is_true && test.lowest == from->nan_is_true;
    if (highest != from->nan_is_true && !nan_is_low)
        b->limits[test.count++] = order_key(INFINITY);
    size_t column = lookup_add(&b->columns, (lookup_key){2 * (uint64_t)from->feature + nan_is_low});
    b->layout->columns[column] = (key_column){from->feature, nan_is_low - 1};
    test.column = (uint32_t)column;
    for (size_t side = 0; side < 2; side++)
        test.outcomes[side] = node_at(b, from->next[side]);
    return search_limits(b, &test, (range){0, test.count});
}

static leaf_form choose_form(const forest *f, bool wide, size_t padded_targets) {
    size_t most = 0, total = 0;
    for (size_t leaf = 0; leaf < f->leaf_count; leaf++) {
        size_t count = 0;
        for (size_t i = f->first_votes[leaf]; i < f->first_votes[leaf + 1]; i++)
            count += f->votes[i].weight != 0;
        most = max_size(most, count);
        total += count;
    }
    if (wide || f->combine >= COMBINE_MIN)
        return LEAVES_LISTED;
    if (most <= 1)
        return LEAVES_SINGLE;
    /* A list's loop is hard to predict, so rows pay even when they are mostly zeros. */
    size_t floats = size_product(f->leaf_count, padded_targets);
    return floats <= min_size(32 * total, UINT32_MAX) ? LEAVES_DENSE : LEAVES_LISTED;
}

static linnet_status *spread_weights(region *memory, const forest *f, tree_layout *l) {
    NEED(l->weights = REGION_NEW(memory, float, f->leaf_count * l->padded_targets));
    for (size_t leaf = 0; leaf < f->leaf_count; leaf++)
        for (size_t i = f->first_votes[leaf]; i < f->first_votes[leaf + 1]; i++)
            l->weights[leaf * l->padded_targets + f->votes[i].target] += (float)f->votes[i].weight;
    return NULL;
}

static void group_trees(builder *b) {
    tree_layout *l = b->layout;
    for (size_t tree = 0; tree < b->f->tree_count; tree++) {
        tree_group *g = &l->groups[tree / TREE_LANES];
        loose_node root = node_at(b, b->f->roots[tree]);
        uint32_t at = place_pair(b, root, root);
        for (size_t lane = g->count++; lane < TREE_LANES; lane++)
            g->roots[lane] = at;
        g->depth = root.depth > g->depth ? root.depth : g->depth;
        l->deepest = root.depth > l->deepest ? root.depth : l->deepest;
        l->total_depth += root.depth;
    }
}

static linnet_status *build(region *memory, builder *b, size_t features) {
    const forest *f = b->f;
    tree_layout *l = b->layout;
    size_t pairs = f->tree_count, longest = 1, columns = 1 + min_size(2 * features, f->order_count);
    for (size_t i = 0; i < f->order_count; i++) {
        pairs += most_limits(&f->branches[f->order[i]]);
        longest = max_size(longest, most_limits(&f->branches[f->order[i]]));
    }
    if (pairs > UINT32_MAX / 4)
        return UNSUPPORTED("the trees have too many nodes");
    char *room =
        region_alloc(memory, 4 * pairs + CACHE_LINE / sizeof(tree_word), sizeof(tree_word));
    l->group_count = divide_up(f->tree_count, TREE_LANES);
    NEED(room && (l->groups = REGION_NEW(memory, tree_group, l->group_count)));
    l->words = (tree_word *)(room + -(uintptr_t)room % CACHE_LINE);
    NEED(l->columns = REGION_NEW(memory, key_column, columns));
    NEED(b->branches = REGION_NEW(&b->temporary, loose_node, f->branch_count));
    NEED(b->limits = REGION_NEW(&b->temporary, uint64_t, longest));
    TRY(lookup_create(&b->temporary, columns, &b->columns));
    lookup_add(&b->columns, (lookup_key){UINT64_MAX}); /* the leaves' */
    for (size_t i = 0; i < f->order_count; i++)
        b->branches[f->order[i]] = convert_branch(b, &f->branches[f->order[i]]);
    l->column_count = b->columns.count;
    group_trees(b);
    return l->form == LEAVES_DENSE ? spread_weights(memory, f, l) : NULL;
}

linnet_status *lay_out_trees(region *memory, const predictor *p, bool wide, tree_layout *layout) {
    builder b = {.f = p->forest, layout};
    layout->padded_targets = round_up(p->scores, 4);
    layout->form = choose_form(p->forest, wide, layout->padded_targets);
    linnet_status *status = build(memory, &b, p->features);
    region_free(&b.temporary);
    return status;
}

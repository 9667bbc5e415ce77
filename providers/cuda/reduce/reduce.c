/* Searches, running sums and reductions. */
#include "steps.h"

static linnet_status *lanes_along(const call *c, int64_t given, lane_args *a) {
    int axis;
    TRY(op_axis(&c->op, given, c->op.in[0]->rank, &axis));
    *a = args_for_lanes(c, lanes_of(c->op.in[0], axis, axis + 1));
    return NULL;
}

static linnet_status *launch_extreme(const call *c) {
    lane_args a;
    TRY(lanes_along(c, int_attribute(c->op.node, "axis", 0), &a));
    if (!a.size)
        return INVALID("the axis is empty");
    a.smallest = node_is(c->op.node, "ArgMin");
    a.last_of_ties = int_attribute(c->op.node, "select_last_index", 0) != 0;
    return launch_each(c, KERNEL_find_extreme, (size_t)a.count * WARP, &a);
}

const method extreme_method = {launch_extreme};

static linnet_status *describe_top_k(const call *c, top_k_args *a) {
    const search_params *p = c->op.params;
    TRY(lanes_along(c, p->axis, &a->lanes));
    a->lanes.smallest = !p->largest;
    a->k = (uint32_t)tensor_count(c->op.out[0]) / a->lanes.count;
    for (a->room = 1; a->room < a->k;)
        a->room *= 2;
    return NULL;
}

static linnet_status *prepare_top_k(call *c) {
    /* Rounding k up to a power of two less than doubles it. */
    c->scratch = 2 * tensor_count(c->op.out[0]) * sizeof(uint64_t);
    return NULL;
}

static linnet_status *launch_top_k(const call *c) {
    top_k_args a = {.indices = output_at(c, 1), .keys = (uint64_t *)scratch_at(c)};
    TRY(describe_top_k(c, &a));
    return launch(c, KERNEL_top_k, a.lanes.count, BLOCK_THREADS, &a);
}

const method top_k_method = {launch_top_k, prepare_top_k};

static linnet_status *launch_running_sum(const call *c) {
    lane_args a;
    TRY(lanes_along(c, int_at(c->op.in[1], 0), &a));
    a.exclusive = int_attribute(c->op.node, "exclusive", 0) != 0;
    a.reverse = int_attribute(c->op.node, "reverse", 0) != 0;
    return launch_each(c, KERNEL_running_sum, a.count, &a);
}

const method running_sum_method = {launch_running_sum};

static void describe_reduction(const node *n, reduce_args *a) {
    static const struct {
        const char *name;
        fold_kind fold;
        take_kind take;
        end_kind end;
    } kinds[] = {
        {"GlobalAveragePool", .end = END_MEAN}, {"GlobalMaxPool", FOLD_MAX},
        {"ReduceL1", .take = TAKE_SIZE},        {"ReduceL2", FOLD_SUM, TAKE_SQUARE, END_ROOT},
        {"ReduceLogSum", .end = END_LOG},       {"ReduceMax", FOLD_MAX},
        {"ReduceMean", .end = END_MEAN},        {"ReduceMin", FOLD_MIN},
        {"ReduceProd", FOLD_PRODUCT},           {"ReduceSumSquare", .take = TAKE_SQUARE}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!node_is(n, kinds[i].name))
            continue;
        a->fold = (int)kinds[i].fold;
        a->take = (int)kinds[i].take;
        a->end = (int)kinds[i].end;
    }
}

/* Adjacent threads read adjacent elements: those of one result, or one each of several results. */
static void choose_team(reduce_args *a, const nest *folded) {
    a->team_is_adjacent = folded->rank && folded->strides[0][0] == 1;
    size_t side_by_side = a->team_is_adjacent ? 1 : min_size(a->count, WARP);
    for (a->team = 1;
         4 * (size_t)a->team <= a->size && 2 * a->team * side_by_side <= BLOCK_THREADS;)
        a->team *= 2;
}

static linnet_status *launch_reduce(const call *c) {
    const tensor *x = c->op.in[0];
    reduce_args a = {output_at(c, 0), input_at(c, 0), (int)x->type,
                     .count = (uint32_t)tensor_count(c->op.out[0])};
    nest kept = {1}, folded = {1};
    unsigned bits;
    TRY(reduced_axes(&c->op, &bits));
    for (int64_t axis = x->rank - 1, span = 1; axis >= 0; span *= x->dims[axis--])
        nest_add(bits >> axis & 1 ? &folded : &kept, (size_t)x->dims[axis], &span);
    a.size = (uint32_t)(tensor_count(x) / a.count);
    describe_reduction(c->op.node, &a);
    choose_team(&a, &folded);
    TRY(nest_box(&kept, &a.kept));
    TRY(nest_box(&folded, &a.folded));
    nest_strides(&kept, 0, a.kept_strides);
    nest_strides(&folded, 0, a.folded_strides);
    return launch_each(c,
                       type_in(x->type, GPU_REALS) ? KERNEL_reduce_reals : KERNEL_reduce_integers,
                       (size_t)a.count * a.team, &a);
}

const method reduce_method = {launch_reduce};

/* Reductions, searches and running sums. */
#include "ir/rule.h"

static unsigned reduced_axes(translator *t, int rank) {
    numbers axes = list_input(t, 1, "axes");
    bool none_means_none = int_attribute(t, "noop_with_empty_axes", 0);
    unsigned bits = axes.count || none_means_none ? 0 : axes_between(0, rank);
    for (int i = 0; i < axes.count; i++)
        bits |= 1u << from_front(axes.at[i], rank);
    return bits;
}

static void finish_reduction(translator *t, wire y) {
    find_attribute(t, "keepdims");
    set_output(t, 0, reshape(t, y, output_form(t, 0)));
}

static void reduction(translator *t) {
    wire x = input(t, 0);
    finish_reduction(t, reduce(t, t->rule->layer, x, reduced_axes(t, x.t.rank)));
}

static void sum_of_squares(translator *t) {
    wire x = input(t, 0), squares = binary(t, "Multiply", x, x);
    finish_reduction(t, reduce(t, "ReduceSum", squares, reduced_axes(t, x.t.rank)));
}

static void log_of_sum(translator *t) {
    wire x = input(t, 0);
    finish_reduction(t, unary(t, "Log", reduce(t, "ReduceSum", x, reduced_axes(t, x.t.rank))));
}

static void global_pool(translator *t) {
    wire x = input(t, 0);
    set_output(t, 0, reduce(t, t->rule->layer, x, axes_between(2, x.t.rank)));
}

/* Gives the indices. */
static wire search(translator *t, wire x, int axis, int64_t count, bool largest, wire *values) {
    tensor found = x.t;
    found.dims[axis] = count;
    tensor places = found;
    places.type = LINNET_INT32;
    ir_operation what = {"TopK", 11,
                         ir_format(t->m,
                                   "axis=\"%d\" mode=\"%s\" sort=\"value\" "
                                   "index_element_type=\"i32\" stable=\"true\"",
                                   axis, largest ? "max" : "min"),
                         &places};
    *values = ir_add(t->m, what, found, WIRES(x, integer(t, count)));
    places.known = false;
    return convert(t, (wire){places, values->layer, values->port + 1}, LINNET_INT64);
}

static void arg_extreme(translator *t) {
    wire x = input(t, 0), values;
    if (int_attribute(t, "select_last_index", 0))
        DECLINE(t, "select_last_index is not supported");
    bool largest = same_text(t->rule->layer, "max");
    finish_reduction(t, search(t, x, axis_attribute(t, 0, x.t.rank), 1, largest, &values));
}

static void top_k(translator *t) {
    wire x = input(t, 0), values;
    int axis = axis_attribute(t, -1, x.t.rank);
    find_attribute(t, "k"), find_attribute(t, "sorted"), expect_constant(t, 1);
    int64_t count = output_form(t, 0).dims[axis];
    set_output(t, 1, search(t, x, axis, count, int_attribute(t, "largest", 1), &values));
    set_output(t, 0, values);
}

static void running_sum(translator *t) {
    wire x = input(t, 0);
    const char *attributes = ir_format(t->m, "exclusive=\"%s\" reverse=\"%s\"",
                                       int_attribute(t, "exclusive", 0) ? "true" : "false",
                                       int_attribute(t, "reverse", 0) ? "true" : "false");
    wire axis = integer(t, from_front(list_input(t, 1, NULL).at[0], x.t.rank));
    set_output(t, 0, LAYER(t, "CumSum", 3, attributes, x.t, x, axis));
}

const rule reduce_rules[] = {
    {"ArgMax", arg_extreme, NUMBERS, "max"},
    {"ArgMin", arg_extreme, NUMBERS, "min"},
    {"CumSum", running_sum, NUMBERS},
    {"GlobalAveragePool", global_pool, REALS, "ReduceMean"},
    {"GlobalMaxPool", global_pool, REALS, "ReduceMax"},
    {"ReduceL1", reduction, REALS, "ReduceL1"},
    {"ReduceL2", reduction, REALS, "ReduceL2"},
    {"ReduceLogSum", log_of_sum, REALS},
    {"ReduceMax", reduction, NUMBERS, "ReduceMax"},
    {"ReduceMean", reduction, REALS, "ReduceMean"},
    {"ReduceMin", reduction, NUMBERS, "ReduceMin"},
    {"ReduceProd", reduction, REALS, "ReduceProd"},
    {"ReduceSum", reduction, NUMBERS, "ReduceSum"},
    {"ReduceSumSquare", sum_of_squares, REALS},
    {"TopK", top_k, NUMBERS},
    {0},
};

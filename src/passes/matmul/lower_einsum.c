/* Einsum becomes products of two operands at a time, with transposes and sums between them. */
#include "ops/matmul/einsum.h"
#include "passes/build.h"

/* Choosing the order looks at every pair, again and again. */
enum { MOST_OPERANDS = 32, GUESSED_SIZE = 64 };

typedef struct {
    value *v;
    label_list labels;
} operand;

typedef struct {
    graph *g;
    node *at;
    operand operands[MOST_OPERANDS];
    size_t count;
    label_list result;
} contraction;

static bool has_label(label_set set, int label) {
    return set >> label & 1;
}

static int axis_of(const label_list *list, int label) {
    int axis = 0;
    while (axis < list->count && list->at[axis] != label)
        axis++;
    return axis;
}

/* Appends those labels of `from` that are in the set, in their order. */
static void append_labels(label_list *to, const label_list *from, label_set set) {
    for (int i = 0; i < from->count; i++)
        if (has_label(set, from->at[i]) && axis_of(to, from->at[i]) == to->count)
            to->at[to->count++] = from->at[i];
}

/* Those of the result and of all operands but two. */
static label_set needed_elsewhere(const contraction *c, size_t first, size_t second) {
    label_set set = set_of_labels(&c->result);
    for (size_t i = 0; i < c->count; i++)
        if (i != first && i != second)
            set |= set_of_labels(&c->operands[i].labels);
    return set;
}

/* ---- One operand ---- */

/* A diagonal is left to the plain kernel, which reads only the elements that it keeps. */
static linnet_status *take_diagonals(const contraction *c, operand *x) {
    label_list kept = {0};
    append_labels(&kept, &x->labels, ~(label_set)0);
    if (kept.count == x->labels.count)
        return NULL;
    strbuf equation = {0};
    for (int axis = 0; axis < x->labels.count; axis++)
        strbuf_printf(&equation, "%c", 'a' + axis_of(&kept, x->labels.at[axis]));
    strbuf_printf(&equation, "->%.*s", kept.count, "abcdefghijklmnopqrstuvwxyz");
    node *n = graph_new_node(c->g, 1, 1);
    NEED(n && (n->attributes = REGION_NEW(&c->g->memory, attribute, 1)));
    NEED(attribute_copy(&c->g->memory, n->attributes,
                        &(attribute){"equation", ATTRIBUTE_STRING, LINNET_UINT8,
                                     equation.length + 1, equation.text}));
    n->attribute_count = 1;
    node_set_input(n, 0, x->v);
    x->labels = kept;
    TRY(place_node(c->g, c->at, c->at->op, n));
    return finish_node(c->g, n, &x->v);
}

static linnet_status *sum_all_but(const contraction *c, operand *x, label_set keep) {
    int64_t axes[MAX_RANK];
    label_list kept = {0};
    dim count = 0;
    for (int axis = 0; axis < x->labels.count; axis++)
        if (!has_label(keep, x->labels.at[axis]))
            axes[count++] = axis;
    if (!count)
        return NULL;
    append_labels(&kept, &x->labels, keep);
    x->labels = kept;
    value *list;
    TRY(graph_add_constant(c->g, &(tensor){LINNET_INT64, 1, .dims = {count}}, axes, &list));
    return add_with_settings(c->g, c->at, "ReduceSum", (value *[]){x->v, list}, 2,
                             (setting[]){{"keepdims", 0}, {0}}, &x->v);
}

/* Puts the axes in this order, with one of size 1 for each label that the operand lacks. */
static linnet_status *arrange(const contraction *c, operand *x, const label_list *wanted) {
    int order[MAX_RANK], rank = 0, added = 0;
    int64_t new_axes[MAX_RANK];
    for (int i = 0; i < wanted->count; i++) {
        int axis = axis_of(&x->labels, wanted->at[i]);
        if (axis < x->labels.count)
            order[rank++] = axis;
        else
            new_axes[added++] = i;
    }
    x->labels = *wanted;
    TRY(add_reordered(c->g, c->at, x->v, order, &x->v));
    return added ? add_view(c->g, c->at, "Unsqueeze", x->v, new_axes, added, &x->v) : NULL;
}

/* The product of the sizes of some labels that the operand has, as a vector of one element. */
static linnet_status *add_size(const contraction *c, const operand *x, label_set set,
                               value **size) {
    const tensor *t = &x->v->t;
    dim fixed = 1;
    for (int axis = 0; axis < t->rank; axis++)
        if (has_label(set, x->labels.at[axis]) && !dim_is_symbolic(t->dims[axis]))
            fixed = dim_mul(NULL, fixed, t->dims[axis]);
    TRY(graph_add_constant(c->g, &(tensor){LINNET_INT64, 1, .dims = {1}}, &fixed, size));
    for (int axis = 0; axis < t->rank; axis++) {
        value *factor;
        if (!has_label(set, x->labels.at[axis]) || !dim_is_symbolic(t->dims[axis]))
            continue;
        TRY(add_with_settings(c->g, c->at, "Shape", &x->v, 1,
                              (setting[]){{"start", axis}, {"end", axis + 1}, {0}}, &factor));
        TRY(add_binary(c->g, c->at, "Mul", *size, factor, size));
    }
    return NULL;
}

/* A shape in the making. Each size is the product of some labels of an operand. */
typedef struct {
    size_t rank;
    value *sizes[MAX_RANK];
} new_shape;

static linnet_status *append_size(const contraction *c, new_shape *shape, const operand *x,
                                  label_set set) {
    return add_size(c, x, set, &shape->sizes[shape->rank++]);
}

/* Reshape or Expand. */
static linnet_status *give_new_shape(const contraction *c, const char *op_type,
                                     const new_shape *shape, value **x) {
    value *list;
    if (shape->rank)
        TRY(add_with_settings(c->g, c->at, "Concat", shape->sizes, shape->rank,
                              (setting[]){{"axis", 0}, {0}}, &list));
    else
        TRY(graph_add_constant(c->g, &(tensor){LINNET_INT64, 1}, NULL, &list));
    return add_with_settings(c->g, c->at, op_type, (value *[]){*x, list}, 2,
                             (setting[]){{op_type[0] == 'R' ? "allowzero" : NULL, 1}, {0}}, x);
}

/* ---- Two operands ---- */

/* MatMul does not broadcast what it sums over, so sizes that may be 1 are stretched first. */
static linnet_status *stretch(const contraction *c, operand *x, const operand *other,
                              label_set summed) {
    label_set doubtful = 0;
    for (int axis = 0; axis < x->labels.count; axis++) {
        int label = x->labels.at[axis];
        dim size = x->v->t.dims[axis];
        if (has_label(summed, label) && (size == 1 || dim_is_symbolic(size)) &&
            size != other->v->t.dims[axis_of(&other->labels, label)])
            doubtful |= (label_set)1 << label;
    }
    new_shape shape = {0};
    for (int axis = 0; doubtful && axis < x->labels.count; axis++)
        TRY(append_size(c, &shape, other, doubtful & (label_set)1 << x->labels.at[axis]));
    return doubtful ? give_new_shape(c, "Expand", &shape, &x->v) : NULL;
}

/* Arranges an operand as its batch axes and a matrix, and gives that with each side merged. */
static linnet_status *as_matrices(const contraction *c, operand *x, const label_list *batch,
                                  const label_list *rows, const label_list *columns,
                                  value **merged) {
    label_list all = *batch;
    append_labels(&all, rows, ~(label_set)0);
    append_labels(&all, columns, ~(label_set)0);
    TRY(arrange(c, x, &all));
    *merged = x->v;
    if (rows->count == 1 && columns->count == 1)
        return NULL;
    new_shape shape = {0};
    for (int i = 0; i < batch->count; i++)
        TRY(append_size(c, &shape, x, (label_set)1 << batch->at[i]));
    TRY(append_size(c, &shape, x, set_of_labels(rows)));
    TRY(append_size(c, &shape, x, set_of_labels(columns)));
    return give_new_shape(c, "Reshape", &shape, merged);
}

static linnet_status *multiply_matrices(const contraction *c, operand *a, operand *b,
                                        label_set summed, operand *y) {
    label_set shared = set_of_labels(&a->labels) & set_of_labels(&b->labels);
    label_list batch = {0}, rows = {0}, depth = {0}, columns = {0};
    append_labels(&batch, &a->labels, shared & ~summed);
    append_labels(&rows, &a->labels, ~shared);
    append_labels(&depth, &a->labels, summed);
    append_labels(&columns, &b->labels, ~shared);
    TRY(stretch(c, a, b, summed));
    TRY(stretch(c, b, a, summed));
    value *left, *right;
    TRY(as_matrices(c, a, &batch, &rows, &depth, &left));
    TRY(as_matrices(c, b, &batch, &depth, &columns, &right));
    TRY(add_binary(c->g, c->at, "MatMul", left, right, &y->v));
    y->labels = batch;
    append_labels(&y->labels, &rows, ~shared);
    append_labels(&y->labels, &columns, ~shared);
    if (rows.count == 1 && columns.count == 1)
        return NULL;
    /* The product's two last axes are merged, so it can tell only the sizes of its batch. */
    operand product = {y->v, batch};
    product.labels.at[batch.count] = product.labels.at[batch.count + 1] = depth.at[0];
    new_shape shape = {0};
    for (int i = 0; i < y->labels.count; i++)
        TRY(append_size(c, &shape,
                        i < batch.count                ? &product
                        : i < batch.count + rows.count ? a
                                                       : b,
                        (label_set)1 << y->labels.at[i]));
    return give_new_shape(c, "Reshape", &shape, &y->v);
}

static linnet_status *multiply_elements(const contraction *c, operand *a, operand *b, operand *y) {
    y->labels = a->labels;
    append_labels(&y->labels, &b->labels, ~(label_set)0);
    TRY(arrange(c, a, &y->labels));
    TRY(arrange(c, b, &y->labels));
    return add_binary(c->g, c->at, "Mul", a->v, b->v, &y->v);
}

/* How many elements the product of a pair would have, at a guess. */
static double size_of_product(const contraction *c, size_t first, size_t second) {
    label_set left = needed_elsewhere(c, first, second);
    double size = 1;
    for (size_t side = 0; side < 2; side++) {
        const operand *x = &c->operands[side ? second : first];
        for (int axis = 0; axis < x->labels.count; axis++) {
            dim length = x->v->t.dims[axis];
            if (has_label(left, x->labels.at[axis]))
                size *= (double)(dim_is_symbolic(length) ? GUESSED_SIZE : length);
            left &= ~((label_set)1 << x->labels.at[axis]);
        }
    }
    return size;
}

static range smallest_product(const contraction *c) {
    range best = {0, 1};
    for (size_t first = 0; first < c->count; first++)
        for (size_t second = first + 1; second < c->count; second++)
            if (size_of_product(c, first, second) < size_of_product(c, best.begin, best.end))
                best = (range){first, second};
    return best;
}

/* Replaces two operands with their product, unless that would have too many axes. */
static linnet_status *contract_pair(contraction *c, bool *fits) {
    range pair = smallest_product(c);
    operand a = c->operands[pair.begin], b = c->operands[pair.end], y;
    label_set in_a = set_of_labels(&a.labels), in_b = set_of_labels(&b.labels),
              kept = needed_elsewhere(c, pair.begin, pair.end), summed = in_a & in_b & ~kept;
    /* Dot products alone would leave a matrix kernel idle. */
    bool has_matrices = summed && in_a != in_b;
    *fits = has_matrices ? __builtin_popcountll((in_a | in_b) & kept) <= MAX_RANK &&
                               __builtin_popcountll(in_a & in_b & kept) + 2 <= MAX_RANK
                         : __builtin_popcountll(in_a | in_b) <= MAX_RANK;
    if (!*fits)
        return NULL;
    /* Only the second is packed ahead of time. */
    if (has_matrices && a.v->t.known && !b.v->t.known)
        TRY(multiply_matrices(c, &b, &a, summed, &y));
    else
        TRY(has_matrices ? multiply_matrices(c, &a, &b, summed, &y)
                         : multiply_elements(c, &a, &b, &y));
    TRY(sum_all_but(c, &y, kept));
    c->operands[pair.begin] = y;
    c->operands[pair.end] = c->operands[--c->count];
    return NULL;
}

static linnet_status *lower_einsum(graph *g, node *n) {
    int rank = n->outputs[0]->t.rank;
    if (rank == UNKNOWN_RANK || n->input_count > MOST_OPERANDS)
        return NULL;
    contraction c = {g, n, .count = n->input_count, einsum_labels(n, n->input_count, rank)};
    for (size_t i = 0; i < c.count; i++)
        c.operands[i] = (operand){n->inputs[i], einsum_labels(n, i, n->inputs[i]->t.rank)};
    for (size_t i = 0; i < c.count; i++) {
        TRY(take_diagonals(&c, &c.operands[i]));
        TRY(sum_all_but(&c, &c.operands[i], needed_elsewhere(&c, i, i)));
    }
    bool fits = true;
    while (fits && c.count > 1)
        TRY(contract_pair(&c, &fits));
    if (fits) {
        TRY(arrange(&c, &c.operands[0], &c.result));
        replace_result(g, n, c.operands[0].v);
    }
    for (size_t i = 0; !fits && i < c.count; i++)
        graph_prune(g, c.operands[i].v);
    return NULL;
}

linnet_status *lower_einsums(graph *g) {
    FOR_EACH_NODE (n, g) {
        if (!node_is(n, "Einsum"))
            continue;
        TRY(widen_node(g, n));
        TRY(lower_einsum(g, n));
    }
    return NULL;
}

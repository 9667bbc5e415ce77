/* Views, strided copies, joins, and tensors that are made from a few numbers. */
#include "steps.h"

#include "claim.h"
#include "lower.h"

static size_t element_size(const call *c) {
    return linnet_type_size(c->op.out[0]->type);
}

static linnet_status *prepare_view(call *c) {
    c->is_view = true;
    return NULL;
}

const method view_method = {NULL, prepare_view};

/* The output's strides, and then the input's. `first` is in bytes. */
static linnet_status *nest_strided(const call *c, nest *n, size_t *first) {
    const strided_detail *detail = c->op.node->op->detail;
    walk w;
    walk_begin(&w);
    *first = 0;
    TRY(detail->view(&c->op, &w, first));
    *first *= element_size(c);
    *n = (nest){2};
    for (int64_t axis = w.rank - 1, span = 1; axis >= 0; span *= (int64_t)w.axes[axis--].size)
        nest_add(n, w.axes[axis].size, (int64_t[]){span, w.axes[axis].stride[0]});
    return NULL;
}

static linnet_status *prepare_strided(call *c) {
    nest n;
    size_t first;
    TRY(nest_strided(c, &n, &first));
    /* A start that varies would be aligned in some revisions and not in others. */
    c->is_view = n.rank <= 1 && (!n.rank || n.strides[1][0] == 1) &&
                 (c->kept.varies ? !first : first % TENSOR_ALIGNMENT == 0);
    c->view_offset = c->is_view ? first : 0;
    return NULL;
}

/* Narrow matrices would leave most of a tile idle. */
static bool swaps_wide_matrices(const nest *n) {
    const int64_t *from = n->strides[1];
    return (n->rank == 2 || (n->rank == 3 && from[2] == n->strides[0][2])) && from[1] == 1 &&
           from[0] == (int64_t)n->sizes[1] && min_size(n->sizes[0], n->sizes[1]) >= TILE / 4;
}

static linnet_status *launch_strided(const call *c) {
    nest n;
    size_t first;
    TRY(nest_strided(c, &n, &first));
    const char *from = (const char *)input_at(c, 0) + first;
    if (!swaps_wide_matrices(&n))
        return launch_copy(c, &n, output_at(c, 0), from, element_size(c));
    transpose_args a = {output_at(c, 0), from, (uint32_t)element_size(c), (uint32_t)n.sizes[0],
                        (uint32_t)n.sizes[1]};
    size_t tiles = divide_up(a.rows, TILE) * divide_up(a.columns, TILE);
    return launch(c, KERNEL_transpose, tiles * (n.rank == 3 ? n.sizes[2] : 1), BLOCK_THREADS, &a);
}

const method strided_method = {launch_strided, prepare_strided};

static linnet_status *launch_join(const call *c) {
    const node *n = c->op.node;
    bool joins = node_is(n, "Concat");
    const slot *whole = joins ? c->out[0] : c->in[0];
    int axis;
    TRY(op_axis(&c->op, int_attribute(n, "axis", 0), whole->t.rank, &axis));
    size_t size = linnet_type_size(whole->t.type);
    int64_t row = (int64_t)tensor_span(&whole->t, axis, whole->t.rank);
    char *at = slot_address(c->e, whole);
    for (size_t i = 0; i < (joins ? n->input_count : n->output_count); i++) {
        const slot *part = joins ? c->in[i] : c->out[i];
        if (!tensor_count(&part->t))
            continue;
        size_t length = tensor_span(&part->t, axis, part->t.rank);
        char *own = slot_address(c->e, part);
        nest rows = {2};
        nest_add(&rows, length, (int64_t[]){1, 1});
        nest_add(&rows, tensor_span(&part->t, 0, axis),
                 (int64_t[]){joins ? row : (int64_t)length, joins ? (int64_t)length : row});
        TRY(launch_copy(c, &rows, joins ? at : own, joins ? own : at, size));
        at += length * size;
    }
    return NULL;
}

const method join_method = {launch_join};

static linnet_status *launch_fill(const call *c) {
    const attribute *filler = attribute_named(c->op.node, "value");
    size_t count = tensor_count(c->op.out[0]);
    copy_args a = {output_at(c, 0), .unit = (uint32_t)element_size(c), .count = (uint32_t)count,
                   .shape = {1, {divisor_of(count)}}, .to_strides = {1}};
    if (filler)
        memcpy(&a.filler, filler->items, a.unit);
    return launch_each(c, KERNEL_copy, count, &a);
}

const method fill_method = {launch_fill};

static linnet_status *launch_range(const call *c) {
    const tensor *y = c->op.out[0], *start = c->op.in[0], *delta = c->op.in[2];
    count_args a = {output_at(c, 0),   (int)y->type,      (uint32_t)tensor_count(y),
                    real_at(start, 0), real_at(delta, 0), int_at(start, 0),
                    int_at(delta, 0)};
    return launch_each(c, KERNEL_count_up, a.count, &a);
}

const method range_method = {launch_range};

static linnet_status *launch_triangle(const call *c) {
    const tensor *y = c->op.out[0];
    triangle_args a = {output_at(c, 0),
                       input_at(c, 0),
                       (uint32_t)element_size(c),
                       (uint32_t)tensor_count(y),
                       int_attribute(c->op.node, "upper", 1) != 0,
                       divisor_of((size_t)y->dims[y->rank - 2]),
                       divisor_of((size_t)y->dims[y->rank - 1]),
                       c->op.in[1] ? int_at(c->op.in[1], 0) : 0};
    return launch_each(c, KERNEL_triangle, a.count, &a);
}

const method triangle_method = {launch_triangle};

const char *tile_objection(const linnet_node *n) {
    return 2 * n->inputs[0]->rank > BOX_RANK ? "its rank is above 4" : NULL;
}

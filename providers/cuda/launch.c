#include "steps.h"

#include "lower.h"

linnet_status *launch(const call *c, kernel_id kernel, size_t blocks, size_t threads,
                      const void *args) {
    return blocks ? queue_kernel(c->e, kernel, (launch_shape){blocks, threads}, args) : NULL;
}

linnet_status *launch_each(const call *c, kernel_id kernel, size_t count, const void *args) {
    return launch(c, kernel, divide_up(count, BLOCK_THREADS), BLOCK_THREADS, args);
}

/* Granlund and Montgomery's method. A size of 0 is taken as 1, as no kernel runs on an empty axis.
 */
divisor divisor_of(size_t size) {
    uint32_t shift = 0;
    size = max_size(size, 1);
    while (((uint64_t)1 << shift) < size)
        shift++;
    uint64_t excess = ((uint64_t)1 << shift) - size;
    return (divisor){(uint32_t)size, (uint32_t)((excess << 32) / size + 1), shift};
}

mma_format format_of(const call *c) {
    linnet_type type = c->op.out[0]->type;
    if (type == LINNET_FLOAT32)
        return c->e->settings.tf32 ? FORMAT_tf32 : FORMAT_float;
    return type == LINNET_FLOAT16 ? FORMAT_half : FORMAT_bfloat;
}

int64_t int_attribute(const node *n, const char *name, int64_t fallback) {
    const attribute *a = attribute_named(n, name);
    return a ? *(const int64_t *)a->items : fallback;
}

size_t widest_unit(size_t bytes) {
    bytes |= TENSOR_ALIGNMENT;
    return bytes & -bytes;
}

void nest_add(nest *n, size_t size, const int64_t *strides) {
    if (size == 1)
        return;
    bool merges = n->rank > 0;
    for (int i = 0; merges && i < n->operands; i++)
        merges = strides[i] == n->strides[i][n->rank - 1] * (int64_t)n->sizes[n->rank - 1];
    if (merges) {
        n->sizes[n->rank - 1] *= size;
        return;
    }
    for (int i = 0; i < n->operands; i++)
        n->strides[i][n->rank] = strides[i];
    n->sizes[n->rank++] = size;
}

linnet_status *nest_box(const nest *n, box *shape) {
    if (n->rank > BOX_RANK)
        return UNSUPPORTED("it needs more than %d axes", BOX_RANK);
    for (shape->rank = 0; shape->rank < n->rank; shape->rank++)
        shape->sizes[shape->rank] = divisor_of(n->sizes[shape->rank]);
    return NULL;
}

void nest_strides(const nest *n, int operand, int32_t *strides) {
    for (int axis = 0; axis < n->rank && axis < BOX_RANK; axis++)
        strides[axis] = (int32_t)n->strides[operand][axis];
}

/* Moves adjacent elements together, as far as every address stays aligned. */
static size_t widen_units(nest *n, uintptr_t addresses, size_t size) {
    if (!n->rank || n->strides[0][0] != 1 || n->strides[1][0] != 1)
        return size;
    size_t starts = addresses | n->sizes[0] * size;
    for (int axis = 1; axis < n->rank; axis++)
        starts |= (size_t)(n->strides[0][axis] | n->strides[1][axis]) * size;
    size_t unit = widest_unit(starts), together = unit / size;
    n->sizes[0] /= together;
    for (int axis = 1; axis < n->rank; axis++)
        for (int side = 0; side < 2; side++)
            n->strides[side][axis] /= (int64_t)together;
    return unit;
}

linnet_status *launch_copy(const call *c, nest *n, void *to, const void *from, size_t size) {
    copy_args a = {to, from, .count = 1};
    a.unit = (uint32_t)widen_units(n, (uintptr_t)to | (uintptr_t)from, size);
    for (int axis = 0; axis < n->rank; axis++)
        a.count *= (uint32_t)n->sizes[axis];
    TRY(nest_box(n, &a.shape));
    nest_strides(n, 0, a.to_strides);
    nest_strides(n, 1, a.from_strides);
    return launch_each(c, KERNEL_copy, a.count, &a);
}

lane_args args_for_lanes(const call *c, lanes l) {
    return (lane_args){output_at(c, 0),        input_at(c, 0),
                       (int)c->op.in[0]->type, (uint32_t)(l.outer * l.inner),
                       (uint32_t)l.size,       divisor_of(l.inner)};
}

/* TensorScatter. */
#include "ops/expect_shape.h"
#include "ops/params.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    int64_t axis;
    int mode; /* circular, unless it is 0 */
} scatter_params;

static linnet_status *infer_tensor_scatter(op_call *c) {
    const tensor *cache = c->in[0], *update = c->in[1];
    int axis;
    TRY(op_axis(c, ((const scatter_params *)c->params)->axis, cache->rank, &axis));
    if (axis == 0)
        return INVALID("its axis cannot be the first, which is the batch");
    TRY(op_expect_rank(update, cache->rank, cache->rank));
    tensor like = *cache;
    if (!dims_conflict(update->dims[axis], like.dims[axis]) || update->dims[axis] < like.dims[axis])
        like.dims[axis] = update->dims[axis];
    TRY(require_shape(update, "update", like));
    TRY(op_expect_vector(c, 2, cache->dims[0]));
    return infer_same_shape(c);
}

static linnet_status *run_tensor_scatter(const op_call *c) {
    const scatter_params *p = c->params;
    const tensor *y = c->out[0];
    int axis;
    TRY(op_axis(c, p->axis, y->rank, &axis));
    lanes l = lanes_of(y, axis, axis + 1);
    int64_t room = (int64_t)l.size, count = c->in[1]->dims[axis];
    size_t bytes = l.inner * linnet_type_size(y->type), each = l.outer / (size_t)y->dims[0];
    TRY(y->data == c->in[0]->data ? NULL : run_copy(c));
    for (size_t lane = 0; count && lane < l.outer; lane++) {
        int64_t start = c->in[2] ? int_at(c->in[2], lane / each) : 0;
        if (p->mode)
            start = (start % room + room) % room;
        else if (start < 0 || start > room - count)
            return INVALID("%" PRId64 " rows from index %" PRId64 " do not fit a cache of %" PRId64,
                           count, start, room);
        size_t first = (size_t)min_int(count, room - start) * bytes;
        char *to = (char *)y->data + lane * l.size * bytes;
        const char *from = (const char *)c->in[1]->data + lane * (size_t)count * bytes;
        memcpy(to + (size_t)start * bytes, from, first);
        memcpy(to, from + first, (size_t)count * bytes - first);
    }
    return NULL;
}

const op *const tensor_scatter_ops[] = {
    OP(TensorScatter, 24, "TT?i>T", TYPES_TENSOR, infer_tensor_scatter, run_tensor_scatter,
       OP_MOVES,
       PARAMS(scatter_params, INT_OR(scatter_params, axis, -2),
              CHOICE(scatter_params, mode, "linear|circular"))),
    NULL,
};

/* Transpose, Slice and the other strided copies. One that keeps the order is no copy at all. */

#include "cpu/registry.h"
#include "ops/built.h"
#include "ops/params.h"

#include <string.h>

typedef struct {
    walk walk;
    size_t first, items, tasks;
    /* If not 0, the output's rows have this length, and are the source's columns. The walk is then
     * over the other axes, ends with the one along the source's rows, and has both sides' strides.
     */
    size_t length, source_stride;
    bool shares_length; /* threads take parts of every row, in whole cache lines */
} copy_plan;

/* Smaller ones are not worth a call each. */
enum { SMALLEST_MATRIX = 64 };

#define TRANSPOSES_NARROW (IS_BUILT(Cast_tuned) || IS_BUILT(QuantizeLinear))

/* Elements of 8 bytes gain only where they can be interleaved. */
static bool has_transposing_loop(size_t size, size_t shorter_side) {
    return size == sizeof(float) ||
           (TRANSPOSES_NARROW &&
            (size < sizeof(float) || (size == sizeof(double) && shorter_side <= MOST_INTERLEAVED)));
}

static void plan_transposing(copy_plan *p, size_t size) {
    const walk whole = p->walk;
    int last = whole.rank - 1, along = last - 1;
    while (along >= 0 && whole.axes[along].stride[0] != 1)
        along--;
    p->length = 0;
    if (along < 0 ||
        !has_transposing_loop(size, min_size(whole.axes[along].size, walk_row(&whole))) ||
        walk_step(&whole, 0) < 2 || whole.axes[along].size * walk_row(&whole) < SMALLEST_MATRIX)
        return;
    ptrdiff_t out_strides[WALK_RANK] = {0};
    out_strides[last] = 1;
    for (int axis = last; axis > 0; axis--)
        out_strides[axis - 1] = out_strides[axis] * (ptrdiff_t)whole.axes[axis].size;
    walk_begin(&p->walk);
    for (int axis = 0; axis < last; axis++)
        if (axis != along)
            walk_add_axis(&p->walk, whole.axes[axis].size, whole.axes[axis].stride[0],
                          out_strides[axis], 0);
    walk_add_axis(&p->walk, whole.axes[along].size, 1, out_strides[along], 0);
    p->length = walk_row(&whole);
    p->source_stride = (size_t)walk_step(&whole, 0);
}

static linnet_status *plan_copy(const op_call *c, step_needs *needs) {
    const strided_detail *detail = c->node->op->detail;
    copy_plan *p = c->plan;
    const walk *w = &p->walk;
    size_t count = tensor_count(c->out[0]), size = linnet_type_size(c->out[0]->type);
    p->first = 0;
    walk_begin(&p->walk);
    TRY(detail->view(c, &p->walk, &p->first));
    needs->is_view = w->rank == 1 && (walk_step(w, 0) == 1 || count == 1);
    needs->view_offset = needs->is_view ? p->first * size : 0;
    plan_transposing(p, size);
    p->shares_length = p->length > walk_count(w);
    p->items = p->shares_length ? divide_up(p->length, CACHE_LINE) : walk_count(w);
    p->tasks = task_count(c->team, p->items, count, ELEMENTS_PER_TASK);
    return NULL;
}

static void copy_part(const op_call *c, range part, size_t thread) {
    const copy_plan *p = c->plan;
    size_t size = linnet_type_size(c->out[0]->type);
    walk_copy(&p->walk, part, (char *)c->out[0]->data + part.begin * size,
              (const char *)c->in[0]->data + p->first * size, size);
    (void)thread;
}

static void transpose_part(const op_call *c, range rows, size_t thread) {
    const copy_plan *p = c->plan;
    range part = {0, p->length};
    if (p->shares_length) {
        part = (range){rows.begin * CACHE_LINE, min_size(rows.end * CACHE_LINE, p->length)};
        rows = (range){0, walk_count(&p->walk)};
    }
    size_t length = part.end - part.begin, stride = p->source_stride,
           y_stride = (size_t)walk_step(&p->walk, 1), size = linnet_type_size(c->out[0]->type);
    walk_cursor at;
    for (walk_seek(&p->walk, rows, &at); walk_next(&p->walk, &at, SIZE_MAX);) {
        void *y = (char *)c->out[0]->data + (at.offset[1] + part.begin) * size;
        const char *x =
            (const char *)c->in[0]->data + (p->first + at.offset[0] + part.begin * stride) * size;
        if (size == sizeof(float) || !TRANSPOSES_NARROW)
            transpose_floats(isa_of(c), y, y_stride, x, stride, length, at.count);
        else if (!interleave_config_for(isa_of(c))->transpose(y, y_stride, x, stride, length,
                                                              at.count, size))
            transpose_narrow(y, y_stride, x, stride, length, at.count, size);
    }
    (void)thread;
}

static linnet_status *run_strided(const op_call *c) {
    const copy_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, p->length ? transpose_part : copy_part);
    return NULL;
}

static linnet_status *plan_join(const op_call *c, step_needs *needs) {
    size_t count = max_size(tensor_count(c->in[0]), tensor_count(c->out[0]));
    *(size_t *)c->plan = task_count(c->team, joined_rows(c), count, ELEMENTS_PER_TASK);
    (void)needs;
    return NULL;
}

static void join_part(const op_call *c, range rows, size_t thread) {
    copy_joined_rows(c, rows);
    (void)thread;
}

static linnet_status *run_join(const op_call *c) {
    run_in_parts(c, joined_rows(c), *(const size_t *)c->plan, join_part);
    return NULL;
}

static bool accepts_whole_bytes(const cpu_target *target, const node *n) {
    (void)target;
    return !type_in(n->outputs[0]->t.type, TYPES_PACKED);
}

const kernel_candidate strided_copy_candidate = {
    "strided_copy", "elements of whole bytes", accepts_whole_bytes,
    .kernel = &(const kernel){NULL, sizeof(copy_plan), plan_copy, run_strided}};

const kernel_candidate concat_split_candidate = {
    "concat_split", "elements of whole bytes", accepts_whole_bytes,
    .kernel = &(const kernel){NULL, sizeof(size_t), plan_join, run_join}};

/* Transpose, Slice and the other strided copies. One that keeps the order is no copy at all. */
#include "cpu/cpu.h"

#include "ops/params.h"

typedef struct {
    walk walk;
    size_t first, items, tasks;
    bool transposes; /* the last two axes are a matrix that the source holds the other way round */
} copy_plan;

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
    p->transposes = c->out[0]->type == LINNET_FLOAT32 && w->rank > 1 && walk_step(w, 0) > 1 &&
                    w->axes[w->rank - 2].stride[0] == 1;
    p->items = p->transposes ? count / walk_row(w) : count;
    p->tasks = task_count(c->team, p->items, count, ELEMENTS_PER_TASK);
    return NULL;
}

static void copy_part(const op_call *c, range part, size_t thread) {
    const copy_plan *p = c->plan;
    size_t size = linnet_type_size(c->out[0]->type);
    walk_copy(&p->walk, part, c->out[0]->data, (const char *)c->in[0]->data + p->first * size,
              size);
    (void)thread;
}

static void transpose_part(const op_call *c, range rows, size_t thread) {
    const kernel_set *kernels = c->state;
    const copy_plan *p = c->plan;
    size_t length = walk_row(&p->walk), stride = (size_t)walk_step(&p->walk, 0);
    walk outer = p->walk;
    outer.rank--;
    walk_cursor at;
    for (walk_seek(&outer, rows, &at); walk_next(&outer, &at, SIZE_MAX);)
        kernels->transpose((float *)c->out[0]->data + at.position * length, length,
                           (const char *)c->in[0]->data + (p->first + at.offset[0]) * sizeof(float),
                           stride, length, at.count);
    (void)thread;
}

static linnet_status *run_strided(const op_call *c) {
    const copy_plan *p = c->plan;
    run_in_parts(c, p->items, p->tasks, p->transposes ? transpose_part : copy_part);
    return NULL;
}

linnet_status *choose_copy(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel copy = {NULL, sizeof(copy_plan), plan_copy, run_strided};
    if (!op_is_strided_copy(n->op) || type_in(n->outputs[0]->t.type, TYPES_PACKED))
        return NULL;
    *chosen = &copy;
    *state = cc->target.kernels;
    return NULL;
}

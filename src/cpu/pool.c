/* Channels-last pools. */
#include "cpu/cpu.h"

typedef struct {
    window window;
    window_volumes volumes;
    size_t pixels, tasks;
} pool_plan;

static linnet_status *plan_pool(const op_call *c, step_needs *needs) {
    pool_plan *p = c->plan;
    TRY(window_of(c, NULL, &p->window));
    p->volumes = window_volumes_of(&p->window);
    p->pixels = (size_t)p->window.batch * p->volumes.out;
    p->tasks = task_count(c->team, p->pixels, tensor_count(c->in[0]), ELEMENTS_PER_TASK);
    (void)needs;
    return NULL;
}

static void pool_pixels(const op_call *c, range pixels, size_t thread) {
    const kernel_set *kernels = c->state;
    const pool_plan *p = c->plan;
    const window *w = &p->window;
    const window_axis *width = &w->axes[WINDOW_AXES - 1];
    pixel_box box = {.channels = (size_t)w->channels, .largest = c->node->op == &fused_max_pool_op};
    for (size_t axis = WINDOW_AXES, stride = box.channels; axis--;
         stride *= (size_t)w->axes[axis].in)
        box.strides[axis] = stride * (size_t)w->axes[axis].dilation;
    for (size_t pixel = pixels.begin; pixel < pixels.end; pixel += box.count) {
        box.count = min_size(pixels.end - pixel, window_run_at(width, (int64_t)pixel % width->out));
        window_cursor at;
        window_seek(w, pixel % p->volumes.out, &at);
        bool any = window_next(w, &at);
        box.spacing = any ? (size_t)width->stride * box.channels : 0;
        box.first = floats_of(c->in[0]) +
                    (any ? (pixel / p->volumes.out * p->volumes.in + at.input) * box.channels : 0);
        for (int axis = 0; axis < WINDOW_AXES; axis++)
            box.counts[axis] = (size_t)(at.taps[axis].end - at.taps[axis].begin);
        if (!box.largest)
            box.scale = 1 / (float)window_divisor(
                                w, &at, ((const window_params *)c->params)->count_include_pad);
        kernels->pool(&box, (float *)c->out[0]->data + pixel * box.channels);
    }
    (void)thread;
}

static linnet_status *run_pool(const op_call *c) {
    const pool_plan *p = c->plan;
    run_in_parts(c, p->pixels, p->tasks, pool_pixels);
    return NULL;
}

linnet_status *choose_pool(compiler *cc, node *n, const kernel **chosen, const void **state) {
    static const kernel pool = {NULL, sizeof(pool_plan), plan_pool, run_pool};
    if (n->op != &fused_max_pool_op && n->op != &fused_average_pool_op)
        return NULL;
    *chosen = &pool;
    *state = cc->target.kernels;
    return NULL;
}

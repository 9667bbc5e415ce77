/* Channels-last pools. */
#include "cpu/microkernels/pool/pool.h"
#include "cpu/registry.h"
#include "ops/rows.h"

typedef struct {
    window window;
    window_volumes volumes;
    size_t pixels, tasks;
    size_t longest_run; /* of pixels between two looks for a stop */
    bool is_separate;   /* the rows under an output row are reduced to one first */
} pool_plan;

enum { READS_IN_A_RUN = 1 << 24 };

/* Then it is quicker to pool at every pixel, with full vectors, and to keep those that are wanted.
 */
static bool is_thin(const window *w) {
    return w->axes[2].stride > 1 && w->channels * w->axes[2].stride <= LINE_FLOATS;
}

static linnet_status *plan_pool(const op_call *c, step_needs *needs) {
    pool_plan *p = c->plan;
    TRY(window_of(c, NULL, &p->window));
    p->volumes = window_volumes_of(&p->window);
    p->pixels = (size_t)p->window.batch * p->volumes.out;
    p->tasks = long_task_count(c->team, p->pixels, tensor_count(c->in[0]), ELEMENTS_PER_TASK);
    p->longest_run =
        1 + READS_IN_A_RUN / (size_product(p->volumes.kernel, (size_t)p->window.channels) + 1);
    const window_axis *a = p->window.axes;
    double rows = (double)a[0].kernel * (double)a[1].kernel, columns = (double)a[2].kernel;
    p->is_separate = a[2].in && (rows * columns > (rows + 2) * (double)a[2].stride + columns ||
                                 (is_thin(&p->window) && rows > 1));
    if (p->is_separate)
        needs->own_scratch = size_product((size_t)(a[2].in * p->window.channels), sizeof(float));
    return NULL;
}

/* Boxes whose pixels lie side by side are one wide box, which fills more vectors. */
static void pool_boxes(const pool_config *kernels, pixel_box box, float *y) {
    if (box.spacing == box.channels) {
        box.channels *= box.count;
        box.count = 1;
    }
    kernels->pool(&box, y);
}

static void pool_thin_boxes(const pool_config *kernels, pixel_box box, float *y) {
    float all[1024];
    size_t most = COUNT_OF(all) / box.spacing, channels = box.channels;
    for (size_t done = 0, total = box.count; done < total; done += most) {
        size_t count = min_size(most, total - done);
        pixel_box wide = box;
        wide.first += done * box.spacing;
        wide.channels += (count - 1) * box.spacing;
        wide.count = 1;
        kernels->pool(&wide, all);
        copy_rows((row_set){y + done * channels, channels * sizeof(float), count}, all,
                  box.spacing * sizeof(float), channels * sizeof(float));
    }
}

/* The box of all the input rows under an output row, at their first pixel. */
static pixel_box rows_under(const op_call *c, const window *w, size_t row) {
    pixel_box box = {floats_of(c->in[0]), .channels = (size_t)w->channels,
                     .largest = c->node->op == &fused_max_pool_op, .scale = 1};
    size_t stride = box.channels * (size_t)w->axes[2].in, first = 0;
    for (size_t axis = WINDOW_AXES - 1; axis--;
         row /= (size_t)w->axes[axis].out, stride *= (size_t)w->axes[axis].in) {
        const window_axis *a = &w->axes[axis];
        window_taps taps = window_taps_at(a, (int64_t)(row % (size_t)a->out));
        box.counts[axis] = (size_t)(taps.end - taps.begin);
        box.strides[axis] = stride * (size_t)a->dilation;
        first += stride * (size_t)(taps.origin + taps.begin * a->dilation);
    }
    if (box.counts[0] && box.counts[1])
        box.first += row * stride + first;
    box.strides[2] = box.channels * (size_t)w->axes[2].dilation;
    return box;
}

static void reduce_rows(const pool_config *kernels, pixel_box *rows, size_t width, float *out) {
    pixel_box all = *rows;
    all.counts[2] = all.count = 1;
    all.channels *= width;
    kernels->pool(&all, out);
    rows->first = out;
    rows->counts[0] = rows->counts[1] = 1;
}

static float scale_at(const op_call *c, size_t pixel) {
    const pool_plan *p = c->plan;
    window_cursor at;
    window_seek(&p->window, pixel % p->volumes.out, &at);
    return 1 / (float)window_divisor(&p->window, &at,
                                     ((const window_params *)c->params)->count_include_pad);
}

/* Some pixels of one output row. */
static void pool_row(const op_call *c, range pixels, size_t thread) {
    const pool_plan *p = c->plan;
    const window_axis *width = &p->window.axes[2];
    size_t row = pixels.begin / (size_t)width->out;
    pixel_box rows = rows_under(c, &p->window, row);
    if (p->is_separate)
        reduce_rows(c->state, &rows, (size_t)width->in, scratch_of(c, thread));
    for (size_t pixel = pixels.begin;
         pixel < pixels.end &&
         !stop_due_at(pixel - pixels.begin, p->volumes.kernel * rows.channels / 16);) {
        int64_t x = (int64_t)(pixel - row * (size_t)width->out);
        window_taps taps = window_taps_at(width, x);
        pixel_box box = rows;
        box.count = min_size(min_size(pixels.end - pixel, window_run_at(width, x)), p->longest_run);
        box.counts[2] = (size_t)(taps.end - taps.begin);
        if (box.counts[0] && box.counts[1] && box.counts[2]) {
            box.first += (size_t)(taps.origin + taps.begin * width->dilation) * box.channels;
            box.spacing = (size_t)width->stride * box.channels;
        }
        box.scale = box.largest ? 1 : scale_at(c, pixel);
        float *y = (float *)c->out[0]->data + pixel * box.channels;
        if (box.count > 1 && box.spacing && is_thin(&p->window))
            pool_thin_boxes(c->state, box, y);
        else
            pool_boxes(c->state, box, y);
        pixel += box.count;
        if (box.count == p->longest_run && stop_due())
            return;
    }
}

static void pool_pixels(const op_call *c, range pixels, size_t thread) {
    size_t width = (size_t)((const pool_plan *)c->plan)->window.axes[2].out;
    for (size_t pixel = pixels.begin, end; pixel < pixels.end && !stop_due(); pixel = end) {
        end = min_size((pixel / width + 1) * width, pixels.end);
        pool_row(c, (range){pixel, end}, thread);
    }
}

static linnet_status *run_pool(const op_call *c) {
    const pool_plan *p = c->plan;
    run_in_parts(c, p->pixels, p->tasks, pool_pixels);
    return NULL;
}

static linnet_status *prepare_pool(compiler *cc, node *n, const kernel **chosen,
                                   const void **state) {
    static const kernel pool = {NULL, sizeof(pool_plan), plan_pool, run_pool};
    (void)n;
    *chosen = &pool;
    *state = pool_config_for(cc->target.isa);
    return NULL;
}

const kernel_candidate pool_candidate = {"pool", "", NULL, prepare_pool};

/* Pools of channels-last pixels. With channels first, each plane is an image of one channel. */
#include "cpu/microkernels/pool/pool.h"
#include "cpu/registry.h"
#include "ops/rows.h"

#include <math.h>
#include <string.h>

typedef struct {
    window window;
    window_volumes volumes;
    size_t pixels, tasks;
    size_t longest_run; /* of pixels between two looks for a stop */
    bool is_separate;   /* the rows under an output row are reduced to one first */
    /* The output rows and columns of a thin image that go together, or 0. */
    size_t band_height, band_width;
    size_t pitch; /* pixels between the band's rows, once they are reduced and padded */
} pool_plan;

enum { READS_IN_A_RUN = 1 << 24, BAND_FLOATS = 3072, LARGEST_THIN_WINDOW = 1024 };

/* Then it is quicker to pool at every pixel, with full vectors, and to keep those that are wanted.
 */
static bool is_thin(const pool_plan *p) {
    const window_axis *a = &p->window.axes[2];
    return a->out && p->window.channels &&
           size_product((size_t)p->window.channels, (size_t)a->stride) <= LINE_FLOATS &&
           p->volumes.kernel <= LARGEST_THIN_WINDOW && window_reach(a) <= BAND_FLOATS;
}

static void plan_bands(pool_plan *p, step_needs *needs) {
    const window_axis *a = &p->window.axes[2];
    size_t channels = (size_t)p->window.channels, stride = (size_t)a->stride;
    p->band_width = min_size((size_t)a->out, BAND_FLOATS / (channels * stride));
    p->pitch = round_up((p->band_width - 1) * stride + window_reach(a) + 1, stride);
    p->band_height = max_size(BAND_FLOATS / (p->pitch * channels), 1);
    needs->own_scratch = 2 * p->band_height * p->pitch * channels * sizeof(float);
}

static linnet_status *plan_pool(const op_call *c, step_needs *needs) {
    pool_plan *p = c->plan;
    TRY(window_of(c, NULL, &p->window));
    if (!c->node->channels_last) {
        p->window.batch *= p->window.channels;
        p->window.channels = 1;
    }
    p->volumes = window_volumes_of(&p->window);
    p->pixels = (size_t)p->window.batch * p->volumes.out;
    p->tasks = long_task_count(c->team, p->pixels, tensor_count(c->in[0]), ELEMENTS_PER_TASK);
    p->longest_run =
        1 + READS_IN_A_RUN / (size_product(p->volumes.kernel, (size_t)p->window.channels) + 1);
    const window_axis *a = p->window.axes;
    double rows = (double)a[0].kernel * (double)a[1].kernel, columns = (double)a[2].kernel;
    p->is_separate = a[2].in && rows * columns > (rows + 2) * (double)a[2].stride + columns;
    p->band_height = 0;
    if (is_thin(p))
        plan_bands(p, needs);
    else if (p->is_separate)
        needs->own_scratch = size_product((size_t)(a[2].in * p->window.channels), sizeof(float));
    return NULL;
}

/* Boxes whose pixels lie side by side are one wide box, which fills more vectors. */
static void pool_boxes(const pool_config *kernels, pixel_box box, float *y) {
    box.y_spacing = box.channels;
    if (box.spacing == box.channels) {
        box.channels *= box.count;
        box.count = 1;
    }
    kernels->pool(&box, y);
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

static size_t taps_averaged(const op_call *c, size_t axis, size_t position) {
    const window_axis *a = &((const pool_plan *)c->plan)->window.axes[axis];
    window_taps taps = window_taps_at(a, (int64_t)position);
    return ((const window_params *)c->params)->count_include_pad
               ? window_padded_taps(a, taps.origin)
               : (size_t)(taps.end - taps.begin);
}

/* How many input rows the averages of an output row count. */
static size_t rows_averaged(const op_call *c, size_t row) {
    const window_axis *axes = ((const pool_plan *)c->plan)->window.axes;
    size_t height = (size_t)axes[1].out;
    return taps_averaged(c, 0, row / height % (size_t)axes[0].out) *
           taps_averaged(c, 1, row % height);
}

/* Some pixels of one output row. */
static void pool_row(const op_call *c, range pixels, size_t thread) {
    const pool_plan *p = c->plan;
    const window_axis *width = &p->window.axes[2];
    size_t row = pixels.begin / (size_t)width->out, rows_counted = rows_averaged(c, row);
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
        box.scale = box.largest ? 1 : 1 / (float)(rows_counted * taps_averaged(c, 2, (size_t)x));
        pool_boxes(c->state, box, (float *)c->out[0]->data + pixel * box.channels);
        pixel += box.count;
        if (box.count == p->longest_run && stop_due())
            return;
    }
}

/* Some columns of some output rows, which are counted over all images. The rows' windows are alike.
 */
typedef struct {
    range rows, columns;
} band;

/* Reduces the input rows under each output row to one, and pads that. */
static void reduce_band(const op_call *c, band b, float *out) {
    const pool_plan *p = c->plan;
    const window_axis *h = &p->window.axes[1], *a = &p->window.axes[2];
    size_t channels = (size_t)p->window.channels, pitch = p->pitch * channels;
    int64_t left = (int64_t)b.columns.begin * a->stride - a->before, begin = max_int(left, 0),
            end = min_int(left + (int64_t)p->pitch, a->in);
    size_t before = begin < end ? (size_t)(begin - left) * channels : pitch,
           inside = begin < end ? (size_t)(end - begin) * channels : 0;
    pixel_box box = rows_under(c, &p->window, b.rows.begin);
    float padding = box.largest ? -INFINITY : 0;
    box.count = b.rows.end - b.rows.begin;
    fill_rows((row_set){out, pitch * sizeof *out, box.count}, &padding, sizeof padding, before);
    fill_rows((row_set){out + before + inside, pitch * sizeof *out, box.count}, &padding,
              sizeof padding, pitch - before - inside);
    if (!inside)
        return;
    /* The microkernel's last axis is its quickest. */
    box.counts[2] = box.counts[1];
    box.strides[2] = box.strides[1];
    box.counts[1] = 1;
    box.first += (size_t)begin * channels;
    box.spacing = box.count > 1 && box.counts[0] ? (size_t)(h->stride * a->in) * channels : 0;
    box.channels = inside;
    box.y_spacing = pitch;
    ((const pool_config *)c->state)->pool(&box, out + before);
}

/* Takes again the columns whose averages count fewer than all their taps. */
static void average_edges(const op_call *c, band b, const float *reduced, size_t rows) {
    const pool_plan *p = c->plan;
    const window_axis a = p->window.axes[2];
    size_t channels = (size_t)p->window.channels, step = (size_t)a.dilation * channels;
    for (size_t x = b.columns.begin; x < b.columns.end; x += window_run_at(&a, (int64_t)x)) {
        size_t columns = taps_averaged(c, 2, x);
        float scale = 1 / (float)(rows * columns);
        for (size_t i = 0; columns < (size_t)a.kernel && i < channels; i++) {
            const float *in = reduced + (x - b.columns.begin) * (size_t)a.stride * channels + i;
            for (size_t row = b.rows.begin; row < b.rows.end; row++, in += p->pitch * channels) {
                float sum = 0;
                for (size_t tap = 0; tap < (size_t)a.kernel; tap++)
                    sum += in[tap * step];
                ((float *)c->out[0]->data)[(row * (size_t)a.out + x) * channels + i] = sum * scale;
            }
        }
    }
}

/* The reduced rows are pooled as one long row. */
static void pool_band(const op_call *c, band b, float *scratch) {
    const pool_plan *p = c->plan;
    const window_axis *a = &p->window.axes[2];
    size_t channels = (size_t)p->window.channels, bytes = channels * sizeof(float),
           pitch = p->pitch * channels, width = b.columns.end - b.columns.begin;
    bool largest = c->node->op == &fused_max_pool_op;
    size_t rows = largest ? 1 : rows_averaged(c, b.rows.begin);
    float *pooled = scratch + p->band_height * pitch;
    const pixel_box box = {scratch,
                           {1, 1, (size_t)a->kernel},
                           {0, 0, (size_t)a->dilation * channels},
                           (b.rows.end - b.rows.begin) * pitch - window_reach(a) * channels,
                           largest,
                           1 / (float)(rows * (size_t)a->kernel),
                           1};
    reduce_band(c, b, scratch);
    ((const pool_config *)c->state)->pool(&box, pooled);
    for (size_t row = b.rows.begin; row < b.rows.end; row++, pooled += pitch) {
        float *y = (float *)c->out[0]->data + (row * (size_t)a->out + b.columns.begin) * channels;
        if (a->stride == 1)
            memcpy(y, pooled, width * bytes);
        else
            copy_rows((row_set){y, bytes, width}, pooled, (size_t)a->stride * bytes, bytes);
    }
    if (!largest)
        average_edges(c, b, scratch, rows);
}

static void pool_pixels(const op_call *c, range pixels, size_t thread) {
    const pool_plan *p = c->plan;
    const window_axis *h = &p->window.axes[1];
    size_t width = (size_t)p->window.axes[2].out;
    for (size_t pixel = pixels.begin, count; pixel < pixels.end && !stop_due(); pixel += count) {
        size_t row = pixel / width, x = pixel % width, rows = 1;
        count = min_size(width - x, pixels.end - pixel);
        if (!p->band_height) {
            pool_row(c, (range){pixel, pixel + count}, thread);
            continue;
        }
        count = min_size(count, p->band_width);
        if (count == width)
            rows = min_size(min_size(p->band_height, (pixels.end - pixel) / width),
                            window_run_at(h, (int64_t)(row % (size_t)h->out)));
        pool_band(c, (band){{row, row + rows}, {x, x + count}}, scratch_of(c, thread));
        count *= rows;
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

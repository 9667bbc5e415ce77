/* IntegerConv as a product for each group, with pixels as rows. Padding holds the zero point. */
#include "cpu/quantize/gemm.h"
#include "cpu/registry.h"
#include "ops/rows.h"

#include <string.h>

typedef struct {
    product_shape shape;
    integer_source source;
    window window;
} conv_plan;

/* Narrow groups share a panel, at the price of multiplying by the zeros between them. */
static size_t groups_to_merge(size_t groups, size_t filters) {
    enum { MERGED_COLUMNS = 16 };
    size_t merged = max_size(MERGED_COLUMNS / filters, 1);
    while (groups % merged)
        merged--;
    return merged;
}

integer_source describe_filters(const node *n, const tensor *w) {
    size_t groups = (size_t)((const window_params *)n->params)->group,
           filters = (size_t)w->dims[0] / groups, depth = (size_t)w->dims[1],
           taps = tensor_span(w, 2, w->rank), merged = groups_to_merge(groups, filters);
    return (integer_source){w,    NULL,         groups / merged, merged,
                            taps, depth,        filters,         filters * depth * taps,
                            taps, depth * taps, filters};
}

bool has_exact_float_sums(const node *n) {
    enum { DEEPEST = 256 }; /* 255 * 255 * 256 is below 2^24 */
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    const value *zero_points = n->inputs[INTEGER_WEIGHT_ZERO_POINT];
    return w->known && (!zero_points || zero_points->t.known) &&
           tensor_span(w, 1, w->rank) <= DEEPEST;
}

void pack_as_floats(const node *n, float *packed, int32_t *totals) {
    const tensor *w = &n->inputs[LINEAR_WEIGHTS]->t;
    const value *zero_points = n->inputs[INTEGER_WEIGHT_ZERO_POINT];
    size_t filters = (size_t)w->dims[0], depth = tensor_span(w, 1, w->rank);
    for (size_t filter = 0; filter < filters; filter++) {
        int64_t zero_point = zero_points
                                 ? int_at(&zero_points->t, filter % tensor_count(&zero_points->t))
                                 : 0,
                total = 0;
        for (size_t k = 0; k < depth; k++) {
            int64_t weight = int_at(w, filter * depth + k) - zero_point;
            packed[k * filters + filter] = (float)weight;
            total += weight;
        }
        if (totals)
            totals[filter] = (int32_t)total;
    }
}

static linnet_status *plan_conv(const op_call *c, step_needs *needs) {
    conv_plan *p = c->plan;
    TRY(window_of(c, c->in[LINEAR_WEIGHTS], &p->window));
    p->source = describe_filters(c->node, c->in[LINEAR_WEIGHTS]);
    p->source.zero_points = c->in[INTEGER_WEIGHT_ZERO_POINT];
    p->shape = (product_shape){p->source.matrices, tensor_span(c->out[0], 0, c->out[0]->rank - 1),
                               source_columns(&p->source), source_depth(&p->source),
                               .is_signed = c->in[LINEAR_INPUT]->type == LINNET_INT8};
    for (const window_axis *a = p->window.axes; a < p->window.axes + WINDOW_AXES; a++)
        p->shape.gathers |= a->kernel > 1 || a->stride > 1 || a->before || a->after;
    plan_product(c->state, &p->source, c->team->size, &p->shape);
    product_needs(c, p->shape.scratch, p->shape.depth, needs);
    return NULL;
}

static void locate_group(const product_job *job, size_t group, product_operands *o) {
    const conv_plan *p = job->call->plan;
    size_t first = group * p->shape.columns;
    *o = (product_operands){(const uint8_t *)job->call->in[LINEAR_INPUT]->data +
                                group * p->source.merged * p->source.depth,
                            (size_t)p->window.channels, group, first, first};
}

/* One row of the kernel, over one row of the input. */
typedef struct {
    const window_axis *axis;
    size_t channels, depth;
    bool adjacent; /* its taps are one stretch of the input */
    uint8_t padding;
    const uint8_t *end; /* of the input */
} row_gather;

/* Short pieces take one move of a fixed size, which later pieces overwrite. */
static inline void copy_piece(const row_gather *g, uint8_t *out, const uint8_t *in, size_t count) {
    if (count <= GATHER_SLACK && g->end - in >= GATHER_SLACK)
        memcpy(out, in, GATHER_SLACK);
    else
        memcpy(out, in, count);
}

static void copy_pieces(const row_gather *g, row_set out, const uint8_t *in, size_t step,
                        size_t count) {
    enum { MOVE = GATHER_SLACK / 2 };
    size_t whole = count <= MOVE ? MOVE : max_size(count, GATHER_SLACK);
    copy_rows(out, in, step,
              (size_t)(g->end - in) >= (out.count - 1) * step + whole ? whole : count);
}

static void gather_row(const row_gather *g, const uint8_t *row, range pixels, uint8_t *out,
                       size_t stride) {
    const window_axis a = *g->axis;
    size_t size = (size_t)a.kernel * g->depth;
    for (size_t x = pixels.begin; x < pixels.end; x++, out += stride) {
        int64_t origin = (int64_t)x * a.stride - a.before;
        if (row && g->adjacent && origin >= 0 && origin + a.kernel <= a.in) {
            size_t more = min_size(window_run_at(&a, (int64_t)x), pixels.end - x) - 1;
            copy_pieces(g, (row_set){out, stride, more + 1}, row + (size_t)origin * g->channels,
                        (size_t)a.stride * g->channels, size);
            x += more;
            out += more * stride;
            continue;
        }
        for (int64_t tap = 0; tap < a.kernel; tap++, origin += a.dilation) {
            uint8_t *to = out + (size_t)tap * g->depth;
            if (row && origin >= 0 && origin < a.in)
                copy_piece(g, to, row + (size_t)origin * g->channels, g->depth);
            else
                memset(to, g->padding, g->depth);
        }
    }
}

/* The windows of some pixels of one output row. */
static void gather_line(const window *w, const row_gather *g, const uint8_t *input, int64_t line,
                        range pixels, uint8_t *out, size_t stride) {
    const window_axis *d = &w->axes[0], *h = &w->axes[1];
    int64_t plane = line / h->out, image = plane / d->out, row_size = g->axis->in * w->channels;
    for (int64_t i = 0, z = plane % d->out * d->stride - d->before; i < d->kernel;
         i++, z += d->dilation) {
        for (int64_t j = 0, y = line % h->out * h->stride - h->before; j < h->kernel;
             j++, y += h->dilation, out += (size_t)g->axis->kernel * g->depth) {
            bool inside = z >= 0 && z < d->in && y >= 0 && y < h->in;
            gather_row(g, inside ? input + ((image * d->in + z) * h->in + y) * row_size : NULL,
                       pixels, out, stride);
        }
    }
}

static void gather_windows(const product_job *job, const uint8_t *input, range pixels, uint8_t *out,
                           size_t stride) {
    const conv_plan *p = job->call->plan;
    const tensor *x = job->call->in[LINEAR_INPUT];
    const window_axis *width = &p->window.axes[2];
    row_gather g = {width,
                    (size_t)p->window.channels,
                    p->source.merged * p->source.depth,
                    width->dilation == 1 && p->shape.batches == 1,
                    (uint8_t)(job->whole.input_zero_point ^ (p->shape.is_signed ? 0x80 : 0)),
                    (const uint8_t *)x->data + tensor_count(x)};
    for (size_t pixel = pixels.begin, count; pixel < pixels.end; pixel += count) {
        size_t first = pixel % (size_t)width->out;
        count = min_size((size_t)width->out - first, pixels.end - pixel);
        gather_line(&p->window, &g, input, (int64_t)pixel / width->out,
                    (range){first, first + count}, out + (pixel - pixels.begin) * stride, stride);
    }
}

static linnet_status *run_conv(const op_call *c) {
    const conv_plan *p = c->plan;
    product_job job = {c, c->state, &p->source, &p->shape, locate_group, gather_windows};
    set_job_outputs(&job);
    run_product_job(&job);
    return NULL;
}

static linnet_status *prepare_integer_igemm(compiler *cc, node *n, const kernel **chosen,
                                            const void **state) {
    static const kernel conv = {"integer", sizeof(conv_plan), plan_conv, run_conv};
    *chosen = &conv;
    return make_integer_weights(cc, n, describe_filters, state);
}

const kernel_candidate integer_igemm_candidate = {"integer_igemm", "", NULL, prepare_integer_igemm};

/* AffineGrid and GridSample. A grid lists each point's coordinates from the last axis to the first,
 * from -1 to 1. */
#include "ops/resample/taps.h"

static linnet_status *infer_affine(op_call *c) {
    const tensor *theta = c->in[0];
    tensor *y = c->out[0];
    TRY(op_expect_rank(theta, 3, 3));
    int64_t length = op_length(c, 1);
    if (length < 0)
        return NULL;
    if (length != 4 && length != 5)
        return INVALID("its size must have 4 or 5 values, and has %" PRId64, length);
    TRY(op_unknown_dims(c, y, length));
    for (int axis = 0; op_has_sizes(c, 1) && axis < length - 1; axis++)
        y->dims[axis] = op_size_at(c, 1, (size_t)(axis ? axis + 1 : 0));
    y->dims[length - 1] = length - 2;
    return expect_shape(theta, &(tensor){.rank = 3, .dims = {y->dims[0], length - 2, length - 1}},
                        "theta");
}

/* Pixel i's centre is at `first + i * step`. */
typedef struct {
    double first, step;
} centres;

static centres centres_of(int64_t size, bool aligned) {
    if (aligned)
        return (centres){-1, size > 1 ? 2 / (double)(size - 1) : 0};
    return (centres){1 / (double)size - 1, 2 / (double)size};
}

/* Some columns of a plane. Each coordinate is a base, plus a slope times its row's place. */
typedef struct {
    size_t first, count, row_size, rows;
    double bases[CHUNK], slopes[CHUNK];
} grid_band;

static void write_band(tensor y, const grid_band *b, centres down) {
    enum { STEP = 4 }; /* a fixed length lets the compiler use vectors */
    for (size_t row = 0, to = b->first; row < b->rows && !stop_due_at(row, b->count);
         row++, to += b->row_size) {
        double place = down.first + (double)(int64_t)row * down.step;
        size_t at = 0;
        for (; at + STEP <= b->count; at += STEP) {
            double some[STEP];
            for (size_t i = 0; i < STEP; i++)
                some[i] = b->bases[at + i] + b->slopes[at + i] * place;
            if (y.type == LINNET_FLOAT32)
                for (size_t i = 0; i < STEP; i++)
                    ((float *)y.data)[to + at + i] = (float)some[i];
            else if (y.type == LINNET_FLOAT64)
                memcpy((double *)y.data + to + at, some, sizeof some);
            else
                break;
        }
        for (; at < b->count; at++)
            set_number(&y, to + at, b->bases[at] + b->slopes[at] * place);
    }
}

static linnet_status *run_affine(const op_call *c) {
    const tensor y = *c->out[0];
    bool aligned = ((const grid_params *)c->params)->align_corners;
    size_t axes = (size_t)y.rank - 2, width = (size_t)y.dims[axes],
           depth = axes == 3 ? (size_t)y.dims[1] : 1;
    centres across = centres_of(y.dims[axes], aligned),
            down = centres_of(y.dims[axes - 1], aligned),
            deep = centres_of((int64_t)depth, aligned);
    grid_band b;
    b.row_size = width * axes;
    b.rows = (size_t)y.dims[axes - 1];
    for (size_t plane = 0; plane < (size_t)y.dims[0] * depth && !stop_due(); plane++) {
        double theta[12], z = deep.first + (double)(plane % depth) * deep.step;
        load_reals(theta, y.type, c->in[0]->data, plane / depth * axes * (axes + 1), 1,
                   axes * (axes + 1));
        for (size_t x = 0; x < width && !stop_due();) {
            b.first = plane * b.rows * b.row_size + x * axes;
            for (b.count = 0; x < width && b.count + axes <= CHUNK; x++)
                for (const double *t = theta; t < theta + axes * (axes + 1); t += axes + 1) {
                    b.bases[b.count] = t[0] * (across.first + (double)x * across.step) + t[axes] +
                                       (axes == 3 ? t[2] * z : 0);
                    b.slopes[b.count++] = t[1];
                }
            write_band(y, &b, down);
        }
    }
    return NULL;
}

static linnet_status *infer_sample(op_call *c) {
    const tensor *x = c->in[0], *grid = c->in[1];
    TRY(op_expect_rank(x, 3, MAX_RANK));
    TRY(op_expect_rank(grid, x->rank, x->rank));
    if (dims_conflict(grid->dims[0], x->dims[0]) ||
        dims_conflict(grid->dims[x->rank - 1], x->rank - 2))
        return INVALID("a grid of shape %s does not fit an input of shape %s",
                       shape_text(grid).text, shape_text(x).text);
    set_shape(c->out[0], 2, x->dims);
    return op_append_dims(c->out[0], grid, 1, grid->rank - 1);
}

/* Folds a position back and forth between the two limits. */
static double reflect(double at, double low, double high) {
    double span = high - low;
    if (at >= low && at <= high)
        return at;
    if (span == 0 || isinf(at))
        return low;
    double rest = fabs(at - low);
    rest = rest < 2 * span ? rest : fmod(rest, 2 * span);
    return low + (rest > span ? 2 * span - rest : rest);
}

/* The position whose value shows at `at`. With zeros outside, it stays where it is. */
static inline double bring_inside(const grid_params *p, double at, double size) {
    if (p->padding_mode == OUTSIDE_ZEROS)
        return at;
    if (p->padding_mode == OUTSIDE_REFLECTION)
        at = p->align_corners ? reflect(at, 0, size - 1) : reflect(at, -0.5, size - 0.5);
    at = at > 0 ? at : 0;
    return at < size - 1 ? at : size - 1;
}

static inline double pixel_place(const grid_params *p, double coordinate, double size) {
    return p->align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
}

static inline size_t axis_taps(const grid_params *p, double coordinate, int64_t length,
                               pixel_tap taps[4]) {
    double size = (double)length, at = pixel_place(p, coordinate, size);
    if (p->mode == GRID_LINEAR)
        return linear_taps(taps, bring_inside(p, at, size), length);
    /* Far enough out, there is no fraction left to weigh by. */
    at = fabs(at) < 0x1p50 ? at : copysign(0x1p50, isnan(at) ? -1 : at);
    size_t count = 0;
    if (p->mode == GRID_NEAREST) {
        at = bring_inside(p, at, size) + 0x1.8p52 - 0x1.8p52;
        if (at >= 0 && at < size)
            taps[count++] = (pixel_tap){(size_t)(int64_t)at, 1};
        return count;
    }
    for (int64_t first = whole_below(at) - 1, i = first; i < first + 4; i++) {
        double place = bring_inside(p, (double)i, size);
        if (place >= 0 && place < size)
            taps[count++] =
                (pixel_tap){(size_t)(int64_t)place, cubic_weight(-0.75, (double)i - at)};
    }
    return count;
}

typedef struct {
    const op_call *call;
    size_t points;        /* of one image */
    size_t most, block;   /* taps for a point, and points that are taken together */
    size_t blocks, tasks; /* the blocks are of one image */
} grid_job;

static grid_job describe_sampling(const op_call *c) {
    enum { BLOCK_TAPS = 1024 };
    static const size_t widths[] = {2, 1, 4};
    grid_job job = {c, tensor_span(c->out[0], 2, c->out[0]->rank), 1};
    for (int axis = 2; axis < c->in[0]->rank; axis++)
        job.most *= widths[((const grid_params *)c->params)->mode];
    job.block = min_size(divide_up(BLOCK_TAPS, job.most), CHUNK);
    job.blocks = divide_up(job.points, job.block);
    job.tasks = op_tasks(c, (size_t)c->out[0]->dims[0] * job.blocks,
                         size_product(tensor_count(c->out[0]), job.most));
    return job;
}

static size_t sample_scratch(const op_call *c) {
    grid_job job = describe_sampling(c);
    return job.tasks * job.block * job.most * sizeof(pixel_tap);
}

static size_t point_taps(const op_call *c, size_t point, pixel_tap *taps) {
    const tensor *x = c->in[0];
    size_t axes = (size_t)x->rank - 2, count = 1;
    taps[0] = (pixel_tap){0, 1};
    for (size_t axis = 0; axis < axes; axis++) {
        pixel_tap more[4];
        int64_t size = x->dims[2 + axis];
        size_t added =
            axis_taps(c->params, number_at(c->in[1], (point + 1) * axes - 1 - axis), size, more);
        count = multiply_taps(taps, count, more, added, (size_t)size);
    }
    return count;
}

static void find_bilinear_taps(const op_call *c, range points, pixel_tap *taps, size_t *counts) {
    const grid_params p = *(const grid_params *)c->params;
    const tensor grid = *c->in[1];
    int64_t height = c->in[0]->dims[2], width = c->in[0]->dims[3];
    for (size_t point = points.begin; point < points.end; point++, taps += 4) {
        double y = pixel_place(&p, number_at(&grid, 2 * point + 1), (double)height),
               x = pixel_place(&p, number_at(&grid, 2 * point), (double)width);
        *counts++ = bilinear_taps(taps, bring_inside(&p, y, (double)height),
                                  bring_inside(&p, x, (double)width), height, width, 1);
    }
}

/* Picking copies bytes, so it is exact for every type. */
static void pick_points(const grid_job *job, size_t image, range points, const pixel_tap *taps,
                        const size_t *counts) {
    static const char zero[8];
    const tensor x = *job->call->in[0];
    size_t channels = (size_t)x.dims[1], plane = tensor_span(&x, 2, x.rank),
           size = linnet_type_size(x.type);
    for (size_t at = image * channels; at < (image + 1) * channels; at++) {
        char *out = (char *)job->call->out[0]->data + (at * job->points + points.begin) * size;
        for (size_t i = 0; i < points.end - points.begin; i++)
            copy_bytes(out + i * size,
                       counts[i] ? (const char *)x.data + (at * plane + taps[i].offset) * size
                                 : zero,
                       size);
    }
}

/* A square's corners are two pairs of neighbours. */
static inline void blend_square(const double *x, size_t plane, size_t channels,
                                const pixel_tap *taps, double *y, size_t y_stride) {
    typedef double pair __attribute__((vector_size(16), aligned(1), may_alias));
    const pair upper = {taps[0].weight, taps[1].weight}, lower = {taps[2].weight, taps[3].weight};
    const double *top = x + taps[0].offset, *bottom = x + taps[2].offset;
#pragma GCC unroll 4
    for (size_t i = 0; i < TAP_CHANNELS; i++) {
        if (i == channels)
            return;
        pair sums =
            upper * *(const pair *)(top + i * plane) + lower * *(const pair *)(bottom + i * plane);
        y[i * y_stride] = sums[0] + sums[1];
    }
}

static bool is_bilinear(const op_call *c) {
    return c->in[0]->rank == 4 && ((const grid_params *)c->params)->mode == GRID_LINEAR;
}

static void blend_points(const grid_job *job, size_t image, range points, const pixel_tap *taps,
                         const size_t *counts) {
    const tensor x = *job->call->in[0], y = *job->call->out[0];
    size_t channels = (size_t)x.dims[1], plane = tensor_span(&x, 2, x.rank),
           count = points.end - points.begin;
    bool has_squares = x.type == LINNET_FLOAT64 && is_bilinear(job->call);
    for (size_t at = image * channels, end = at + channels; at < end; at += TAP_CHANNELS) {
        size_t some = min_size(TAP_CHANNELS, end - at);
        for (size_t i = 0, to = at * job->points + points.begin; i < count; i++) {
            double sums[TAP_CHANNELS];
            if (has_squares && counts[i] == 4) {
                blend_square((const double *)x.data + at * plane, plane, some, taps + 4 * i,
                             (double *)y.data + to + i, job->points);
                continue;
            }
            sum_taps(&x, at * plane, plane, some, taps + i * job->most, counts[i], sums);
#pragma GCC unroll 4
            for (size_t j = 0; j < TAP_CHANNELS; j++)
                if (j < some)
                    set_number(&y, to + j * job->points + i, sums[j]);
        }
    }
}

static void sample_blocks(void *context, range part, size_t task) {
    const grid_job *job = context;
    pixel_tap *taps = (pixel_tap *)job->call->scratch + task * job->block * job->most;
    bool bilinear = is_bilinear(job->call);
    for (size_t block = part.begin; block < part.end && !stop_due(); block++) {
        size_t image = block / job->blocks, first = block % job->blocks * job->block, counts[CHUNK];
        range points = {first, min_size(first + job->block, job->points)};
        size_t start = image * job->points + first, count = points.end - points.begin;
        if (bilinear)
            find_bilinear_taps(job->call, (range){start, start + count}, taps, counts);
        for (size_t i = 0; !bilinear && i < count; i++)
            counts[i] = point_taps(job->call, start + i, taps + i * job->most);
        (job->most == 1 ? pick_points : blend_points)(job, image, points, taps, counts);
    }
}

static linnet_status *run_sample(const op_call *c) {
    grid_job job = describe_sampling(c);
    op_share(c, job.tasks, (size_t)c->out[0]->dims[0] * job.blocks, sample_blocks, &job);
    return NULL;
}

static linnet_status *check_sampled_type(const node *n) {
    return ((const grid_params *)n->params)->mode == GRID_NEAREST
               ? NULL
               : expect_result_type(n, TYPES_BASIC);
}

/* Opset 20 renamed bilinear and bicubic. */
static linnet_status *merge_mode_names(const node *n) {
    grid_params *p = n->params;
    p->mode = p->mode > GRID_CUBIC ? (p->mode - GRID_CUBIC - 1) * GRID_CUBIC : p->mode;
    return NULL;
}

#define SAMPLE                                                                                     \
    "Tf>T", TYPES_BASIC | TYPES_STRING, infer_sample, run_sample,                                  \
        .check = merge_mode_names, .scratch_size = sample_scratch,                                 \
        .set_types = check_sampled_type,                                                           \
        PARAMS(grid_params, INT_OR(grid_params, align_corners, 0),                                 \
               CHOICE(grid_params, mode, "linear|nearest|cubic|bilinear|bicubic"),                 \
               CHOICE(grid_params, padding_mode, "zeros|border|reflection"))

const op *const grid_ops[] = {
    OP(AffineGrid, 20, "Ti>T", TYPES_FLOAT, infer_affine, run_affine,
       PARAMS(grid_params, INT_OR(grid_params, align_corners, 0))),
    OP(GridSample, 16, SAMPLE),
    OP(GridSample, 1, SAMPLE, MICROSOFT),
    NULL,
};

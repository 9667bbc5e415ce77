/* Pools over regions of interest. */
#include "ops/resample/taps.h"

enum { IMAGES, REGIONS, IMAGE_NUMBERS, CROP_SIZE };
enum { MOST_SAMPLES = 1 << 16 };

typedef struct {
    int64_t output_height, output_width, sampling_ratio;
    float spatial_scale;
    int mode, coordinate_transformation_mode;
    int_list pooled_shape;
} region_params;

static linnet_status *infer_regions(op_call *c, int64_t columns, int64_t height, int64_t width) {
    const tensor *regions = c->in[REGIONS];
    TRY(op_expect_rank(c->in[IMAGES], 4, 4));
    TRY(op_expect_rank(regions, 2, 2));
    TRY(expect_shape(regions, &(tensor){.rank = 2, .dims = {regions->dims[0], columns}},
                     "the regions"));
    TRY(expect_at_least(min_int(height, width), 1, "a pooled size"));
    set_shape(c->out[0], 4, (dim[]){regions->dims[0], c->in[IMAGES]->dims[1], height, width});
    return NULL;
}

static linnet_status *expect_image(const op_call *c, int64_t image) {
    int64_t count = c->in[IMAGES]->dims[0];
    return image >= 0 && image < count
               ? NULL
               : INVALID("batch index %" PRId64 " is out of range for a batch of %" PRId64, image,
                         count);
}

static linnet_status *infer_align(op_call *c) {
    const region_params *p = c->params;
    if (p->sampling_ratio < 0 || p->sampling_ratio > MOST_SAMPLES)
        return INVALID("sampling_ratio must be from 0 to %d", MOST_SAMPLES);
    TRY(infer_regions(c, 4, p->output_height, p->output_width));
    return op_expect_vector(c, IMAGE_NUMBERS, c->out[0]->dims[0]);
}

/* What the samples of one bin take from each pixel of an axis. For an average that is the sum of
 * their weights. For a maximum it is the largest, and `least` has the smallest. */
typedef struct {
    size_t count;
    bool has_outside;
    pixel_tap *taps, *least;
} bin_axis;

static void add_weight(bin_axis *bin, bool largest, pixel_tap t) {
    size_t i = bin->count;
    while (i && bin->taps[i - 1].offset >= t.offset)
        i--;
    if (i == bin->count) {
        bin->taps[bin->count] = bin->least[bin->count] = t;
        bin->count++;
        return;
    }
    bin->taps[i].weight =
        largest ? fmax(bin->taps[i].weight, t.weight) : bin->taps[i].weight + t.weight;
    bin->least[i].weight = fmin(bin->least[i].weight, t.weight);
}

/* Only samples from -1 to the size are visited, so a huge region costs no more than the image. */
static void sample_bin(const region_params *p, double start, double length, int64_t size,
                       bin_axis *bin) {
    double samples = p->sampling_ratio ? (double)p->sampling_ratio : ceilf((float)length),
           step = fabs(length) / samples, first = fmin(start, start + length) + step / 2,
           skipped = first < -1 ? floor((-1 - first) / step) : 0;
    int64_t visits = size && skipped < samples
                         ? real_to_int(fmin(samples - skipped,
                                            p->sampling_ratio ? samples : 2 * (double)size + 8))
                         : 0;
    bin->count = 0;
    bin->has_outside = !((double)visits == samples && visits);
    for (int64_t i = 0; i < visits && !stop_due_at((size_t)i, 8); i++) {
        double at = first + (skipped + (double)i) * step;
        if (!(at >= -1 && at <= (double)size)) {
            bin->has_outside = true;
            continue;
        }
        at = at < 0 ? 0 : fmin(at, (double)(size - 1));
        int64_t low = (int64_t)at;
        double share = p->mode ? 1 : 1 / samples, fraction = at - (double)low;
        add_weight(bin, p->mode, (pixel_tap){(size_t)low, (1 - fraction) * share});
        add_weight(bin, p->mode, (pixel_tap){(size_t)min_int(low + 1, size - 1), fraction * share});
    }
}

typedef struct {
    const op_call *call;
    size_t reach[2];    /* the most pixels that a bin touches along each axis */
    size_t tasks, room; /* bytes of scratch for each task */
} align_job;

static align_job describe_alignment(const op_call *c) {
    const tensor *y = c->out[0];
    int64_t ratio = ((const region_params *)c->params)->sampling_ratio;
    align_job job = {c, .tasks = op_tasks(c, (size_t)y->dims[0], size_product(tensor_count(y), 8))};
    for (int axis = 0; axis < 2; axis++) {
        job.reach[axis] =
            (size_t)min_int(c->in[IMAGES]->dims[2 + axis], ratio ? 2 * ratio : INT64_MAX);
        job.room +=
            size_product((size_t)y->dims[2 + axis],
                         sizeof(bin_axis) + size_product(job.reach[axis], 2 * sizeof(pixel_tap)));
    }
    job.room = round_up(job.room, CACHE_LINE);
    return job;
}

static size_t align_scratch(const op_call *c) {
    align_job job = describe_alignment(c);
    return size_product(job.tasks, job.room);
}

/* Fills in the rows of bins, and then the columns. */
static void sample_region(const align_job *job, size_t roi, bin_axis *bins) {
    const op_call *c = job->call;
    const region_params *p = c->params;
    const int64_t *counts = c->out[0]->dims + 2;
    bool centred = p->coordinate_transformation_mode == (c->node->op->since < 16);
    pixel_tap *taps = (pixel_tap *)(bins + counts[0] + counts[1]);
    for (size_t axis = 0; axis < 2; axis++) {
        double start = number_at(c->in[REGIONS], 4 * roi + 1 - axis) * p->spatial_scale,
               end = number_at(c->in[REGIONS], 4 * roi + 3 - axis) * p->spatial_scale,
               length = (centred ? end - start : fmax(end - start, 1)) / (double)counts[axis];
        for (int64_t i = 0; i < counts[axis]; i++, bins++, taps += 2 * job->reach[axis]) {
            *bins = (bin_axis){.taps = taps, .least = taps + job->reach[axis]};
            sample_bin(p, start - (centred ? 0.5 : 0) + (double)i * length, length,
                       c->in[IMAGES]->dims[2 + axis], bins);
        }
    }
}

/* As in ONNX's reference and ONNX Runtime, the largest of the weighted corners of any sample. */
static double largest_term(const tensor *x, size_t first, const bin_axis *rows,
                           const bin_axis *columns) {
    double best = rows->has_outside || columns->has_outside ? 0 : -INFINITY;
    for (size_t i = 0; i < rows->count; i++) {
        for (size_t j = 0; j < columns->count; j++) {
            double v = number_at(x, first + rows->taps[i].offset * (size_t)x->dims[3] +
                                        columns->taps[j].offset),
                   high = v * rows->taps[i].weight * columns->taps[j].weight,
                   low = v * rows->least[i].weight * columns->least[j].weight;
            best = high > best ? high : best;
            best = low > best ? low : best;
        }
    }
    return best;
}

static inline void pool_bin(const tensor *x, size_t first, size_t channels, bool largest,
                            const bin_axis *rows, const bin_axis *columns, double *totals) {
    size_t width = (size_t)x->dims[3], plane = (size_t)x->dims[2] * width;
    for (size_t j = 0; largest && j < channels; j++)
        totals[j] = largest_term(x, first + j * plane, rows, columns);
    for (size_t i = 0; !largest && i < rows->count; i++) {
        double sums[TAP_CHANNELS] = {0};
        sum_taps(x, first + rows->taps[i].offset * width, plane, channels, columns->taps,
                 columns->count, sums);
        for (size_t j = 0; j < TAP_CHANNELS; j++)
            totals[j] += rows->taps[i].weight * sums[j];
    }
}

static void align_regions(void *context, range part, size_t task) {
    const align_job *job = context;
    const op_call *c = job->call;
    const tensor x = *c->in[IMAGES], y = *c->out[0];
    bool largest = ((const region_params *)c->params)->mode;
    size_t channels = (size_t)y.dims[1], height = (size_t)y.dims[2], width = (size_t)y.dims[3],
           plane = tensor_span(&x, 2, 4);
    bin_axis *bins = (bin_axis *)((char *)c->scratch + task * job->room);
    for (size_t roi = part.begin; roi < part.end && !stop_due(); roi++) {
        size_t image = (size_t)index_at(c->in[IMAGE_NUMBERS], roi);
        sample_region(job, roi, bins);
        for (size_t channel = 0; channel < channels && !stop_due(); channel += TAP_CHANNELS) {
            size_t some = min_size(TAP_CHANNELS, channels - channel),
                   to = (roi * channels + channel) * height * width;
            for (size_t row = 0; row < height && !stop_due_at(row, plane + width); row++) {
                for (size_t column = 0; column < width; column++, to++) {
                    double totals[TAP_CHANNELS] = {0};
                    pool_bin(&x, (image * channels + channel) * plane, some, largest, &bins[row],
                             &bins[height + column], totals);
                    for (size_t j = 0; j < some; j++)
                        set_number(&y, to + j * height * width, totals[j]);
                }
            }
        }
    }
}

static linnet_status *run_align(const op_call *c) {
    align_job job = describe_alignment(c);
    size_t count = (size_t)c->out[0]->dims[0];
    for (size_t i = 0; i < count; i++)
        TRY(expect_image(c, index_at(c->in[IMAGE_NUMBERS], i)));
    op_share(c, job.tasks, count, align_regions, &job);
    return NULL;
}

static linnet_status *infer_region_max(op_call *c) {
    int_list shape = ((const region_params *)c->params)->pooled_shape;
    if (shape.count != 2)
        return INVALID("pooled_shape must have 2 values");
    return infer_regions(c, 5, dim_from_number(shape.at[0]), dim_from_number(shape.at[1]));
}

/* The pixels of one bin along an axis. Float32 rounding decides the edges, as it did in Caffe. */
static range bin_pixels(const op_call *c, size_t roi, size_t axis, size_t bin) {
    float scale = ((const region_params *)c->params)->spatial_scale,
          start = roundf((float)number_at(c->in[REGIONS], 5 * roi + 2 - axis) * scale),
          end = roundf((float)number_at(c->in[REGIONS], 5 * roi + 4 - axis) * scale),
          length = fmaxf(end - start + 1, 1) / (float)c->out[0]->dims[2 + axis];
    int64_t size = c->in[IMAGES]->dims[2 + axis];
    return (range){
        (size_t)clamp_int(real_to_int(start + floorf((float)bin * length)), 0, size),
        (size_t)clamp_int(real_to_int(start + ceilf((float)(bin + 1) * length)), 0, size)};
}

static double largest_pixel(const tensor *x, size_t first, range rows, range columns) {
    double best = rows.begin < rows.end && columns.begin < columns.end ? -INFINITY : 0;
    for (size_t row = rows.begin; row < rows.end; row++) {
        for (size_t column = columns.begin; column < columns.end; column++) {
            double next = number_at(x, first + row * (size_t)x->dims[3] + column);
            best = next > best ? next : best;
        }
    }
    return best;
}

static size_t region_max_scratch(const op_call *c) {
    return size_product((size_t)(c->out[0]->dims[2] + c->out[0]->dims[3]), sizeof(range));
}

static linnet_status *run_region_max(const op_call *c) {
    const tensor x = *c->in[IMAGES], y = *c->out[0];
    size_t channels = (size_t)y.dims[1], height = (size_t)y.dims[2], width = (size_t)y.dims[3],
           plane = tensor_span(&x, 2, 4);
    range *bins = c->scratch;
    for (size_t roi = 0, to = 0; roi < (size_t)y.dims[0] && !stop_due(); roi++) {
        int64_t image = int_at(c->in[REGIONS], 5 * roi);
        TRY(expect_image(c, image));
        for (size_t i = 0; i < height + width; i++)
            bins[i] = bin_pixels(c, roi, i >= height, i < height ? i : i - height);
        for (size_t at = (size_t)image * channels, end = at + channels; at < end && !stop_due();
             at++)
            for (size_t row = 0; row < height && !stop_due_at(row, plane + width); row++)
                for (size_t column = 0; column < width; column++)
                    set_number(&y, to++,
                               largest_pixel(&x, at * plane, bins[row], bins[height + column]));
    }
    return NULL;
}

typedef struct {
    float extrapolation_value;
    int mode; /* 1 for the nearest pixel */
} crop_params;

static linnet_status *infer_crops(op_call *c) {
    TRY(op_expect_vector(c, CROP_SIZE, 2));
    bool known = op_has_numbers(c, CROP_SIZE);
    TRY(infer_regions(c, 4, known ? int_at(c->in[CROP_SIZE], 0) : 1,
                      known ? int_at(c->in[CROP_SIZE], 1) : 1));
    for (int axis = 2; !known && axis < 4; axis++)
        c->out[0]->dims[axis] = dim_symbol(c->dims);
    return op_expect_vector(c, IMAGE_NUMBERS, c->out[0]->dims[0]);
}

/* Between two pixels of an axis. */
typedef struct {
    size_t low, high;
    float fraction;
    bool is_inside;
} crop_point;

/* Float32 rounding decides which points are inside, as it does in TensorFlow. */
static crop_point crop_point_at(const op_call *c, size_t roi, size_t axis, size_t index) {
    float start = (float)number_at(c->in[REGIONS], 4 * roi + axis),
          end = (float)number_at(c->in[REGIONS], 4 * roi + 2 + axis),
          last = (float)(c->in[IMAGES]->dims[2 + axis] - 1);
    size_t steps = (size_t)c->out[0]->dims[2 + axis] - 1;
    float at = steps ? end * last : (float)(0.5 * (start + end) * last);
    if (index < steps)
        at = start * last + (index ? (float)index * ((end - start) * last / (float)steps) : 0);
    if (!(at >= 0 && at <= last))
        return (crop_point){0};
    if (((const crop_params *)c->params)->mode)
        at = roundf(at);
    size_t limit = (size_t)c->in[IMAGES]->dims[2 + axis] - 1;
    return (crop_point){min_size((size_t)at, limit), min_size((size_t)ceilf(at), limit),
                        at - floorf(at), true};
}

static double blend(double low, double high, float fraction) {
    return fraction != 0 ? low + (high - low) * fraction : low;
}

static double sample_row(const tensor *x, size_t first, crop_point column) {
    return blend(number_at(x, first + column.low), number_at(x, first + column.high),
                 column.fraction);
}

static size_t crop_tasks(const op_call *c) {
    return op_tasks(c, (size_t)c->out[0]->dims[0], size_product(tensor_count(c->out[0]), 4));
}

static size_t crop_scratch(const op_call *c) {
    return size_product(crop_tasks(c) * sizeof(crop_point), (size_t)c->out[0]->dims[3]);
}

static void crop_row(const op_call *c, size_t roi, size_t index, const crop_point *columns) {
    const tensor x = *c->in[IMAGES], y = *c->out[0];
    size_t channels = (size_t)y.dims[1], width = (size_t)y.dims[3], stride = (size_t)x.dims[3],
           plane = tensor_span(&x, 2, 4), image = (size_t)index_at(c->in[IMAGE_NUMBERS], roi);
    float outside = ((const crop_params *)c->params)->extrapolation_value;
    crop_point row = crop_point_at(c, roi, 0, index);
    for (size_t channel = 0; channel < channels && !stop_due_at(channel, 4 * width); channel++) {
        size_t first = (image * channels + channel) * plane,
               to = ((roi * channels + channel) * (size_t)y.dims[2] + index) * width;
        for (size_t i = 0; i < width; i++)
            set_number(&y, to + i,
                       row.is_inside && columns[i].is_inside
                           ? blend(sample_row(&x, first + row.low * stride, columns[i]),
                                   sample_row(&x, first + row.high * stride, columns[i]),
                                   row.fraction)
                           : outside);
    }
}

static void crop_regions(void *context, range part, size_t task) {
    const op_call *c = context;
    size_t width = (size_t)c->out[0]->dims[3];
    crop_point *columns = (crop_point *)c->scratch + task * width;
    for (size_t roi = part.begin; roi < part.end && !stop_due(); roi++) {
        for (size_t i = 0; i < width; i++)
            columns[i] = crop_point_at(c, roi, 1, i);
        for (size_t row = 0; row < (size_t)c->out[0]->dims[2] && !stop_due(); row++)
            crop_row(c, roi, row, columns);
    }
}

static linnet_status *run_crops(const op_call *c) {
    size_t count = (size_t)c->out[0]->dims[0];
    for (size_t i = 0; i < count; i++)
        TRY(expect_image(c, index_at(c->in[IMAGE_NUMBERS], i)));
    op_share(c, crop_tasks(c), count, crop_regions, (void *)c);
    return NULL;
}

/* The first of the transformations is the default. */
#define ALIGN(transformations)                                                                     \
    "TTi>T", TYPES_FLOAT, infer_align, run_align,                                                  \
        .scratch_size = align_scratch,                                                             \
        PARAMS(region_params, INT_OR(region_params, output_height, 1),                             \
               INT_OR(region_params, output_width, 1), INT_OR(region_params, sampling_ratio, 0),   \
               FLOAT_OR(region_params, spatial_scale, 1), CHOICE(region_params, mode, "avg|max"),  \
               CHOICE(region_params, coordinate_transformation_mode, transformations))

const op *const region_ops[] = {
    OP(CropAndResize, 1, "TTII>T", TYPES_FLOAT, infer_crops, run_crops,
       .scratch_size = crop_scratch, MICROSOFT,
       PARAMS(crop_params, FLOAT_OR(crop_params, extrapolation_value, 0),
              CHOICE(crop_params, mode, "bilinear|nearest"))),
    OP(MaxRoiPool, 1, "TT>T", TYPES_FLOAT, infer_region_max, run_region_max,
       .scratch_size = region_max_scratch,
       PARAMS(region_params, INTS(region_params, pooled_shape),
              FLOAT_OR(region_params, spatial_scale, 1))),
    OP(RoiAlign, 10, ALIGN("output_half_pixel|half_pixel")),
    OP(RoiAlign, 16, ALIGN("half_pixel|output_half_pixel")),
    NULL,
};

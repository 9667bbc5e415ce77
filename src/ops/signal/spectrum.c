/* DFT and STFT. */
#include "ops/common.h"
#include "ops/signal/fft.h"

typedef struct {
    int64_t axis, inverse, onesided;
} spectrum_params;

/* Transforms of one length. Sizes count samples, each of which is `parts` elements. */
typedef struct {
    const op_call *call;
    fft f;
    lanes in, out;
    size_t parts, frames, hop, tasks;
    bool inverse, to_real;
    const double *window;
    complex_pair *work;
} spectrum_job;

static linnet_status *expect_signal(const tensor *x, int lowest, int highest) {
    TRY(op_expect_rank(x, lowest, highest));
    dim parts = x->dims[x->rank - 1];
    return dims_conflict(parts, 1) && dims_conflict(parts, 2)
               ? INVALID("the signal has shape %s, but its last size must be 1 or 2",
                         shape_text(x).text)
               : NULL;
}

static dim one_side(const op_call *c, dim length) {
    return dim_add(c->dims, dim_div(c->dims, length, 2), 1);
}

static linnet_status *dft_axis(const op_call *c, int *axis) {
    int64_t given = c->in[2] ? int_at(c->in[2], 0) : ((const spectrum_params *)c->params)->axis;
    TRY(op_axis(c, given, c->in[0]->rank, axis));
    return *axis < c->in[0]->rank - 1
               ? NULL
               : INVALID("the last axis holds real and imaginary parts, and is no signal");
}

static dim default_length(const op_call *c, int axis) {
    const spectrum_params *p = c->params;
    dim size = c->in[0]->dims[axis];
    return p->inverse && p->onesided ? dim_mul(c->dims, 2, dim_sub(c->dims, size, 1)) : size;
}

static linnet_status *infer_dft(op_call *c) {
    const spectrum_params *p = c->params;
    tensor *y = c->out[0];
    int axis;
    dim length;
    TRY(expect_signal(c->in[0], 2, MAX_RANK));
    TRY(op_expect_scalar(c, 2));
    if (!op_has_numbers(c, 2))
        return op_unknown_dims(c, y, c->in[0]->rank);
    TRY(dft_axis(c, &axis));
    TRY(scalar_size(c, 1, default_length(c, axis), &length));
    TRY(expect_at_least(length, 1, "the transform's length"));
    tensor_copy_shape(y, c->in[0]);
    y->dims[axis] = p->onesided && !p->inverse ? one_side(c, length) : length;
    y->dims[y->rank - 1] = p->onesided && p->inverse ? 1 : 2;
    return NULL;
}

static linnet_status *infer_stft(op_call *c) {
    const tensor *x = c->in[0], *window = c->in[2];
    dim hop, length;
    /* PyTorch leaves out the last axis of a real signal. */
    if (x->rank != 2)
        TRY(expect_signal(x, 3, 3));
    if (window)
        TRY(op_expect_rank(window, 1, 1));
    TRY(scalar_size(c, 1, 1, &hop));
    TRY(scalar_size(c, 3, window ? window->dims[0] : x->dims[1], &length));
    TRY(op_expect_vector(c, 2, length));
    TRY(expect_at_least(hop, 1, "frame_step"));
    TRY(expect_at_least(length, 1, "frame_length"));
    if (!dim_is_symbolic(length))
        TRY(expect_at_least(x->dims[1], length, "the signal's length"));
    dim frames = dim_add(c->dims, dim_div(c->dims, dim_sub(c->dims, x->dims[1], length), hop), 1);
    bool onesided = ((const spectrum_params *)c->params)->onesided;
    set_shape(c->out[0], 4,
              (dim[]){x->dims[0], frames, onesided ? one_side(c, length) : length, 2});
    return NULL;
}

static size_t signal_count(const spectrum_job *job) {
    return job->out.outer * job->out.inner;
}

static spectrum_job finish_job(spectrum_job job, size_t length) {
    size_t count = signal_count(&job);
    job.f = fft_describe(length, job.parts == 1 && !job.inverse);
    job.tasks = op_tasks(job.call, count, size_product(count, 4 * length));
    return job;
}

static spectrum_job describe_dft(const op_call *c) {
    const spectrum_params *p = c->params;
    tensor x = *c->in[0], y = *c->out[0];
    int axis = 0;
    linnet_status_free(dft_axis(c, &axis));
    x.rank = --y.rank;
    return finish_job((spectrum_job){c, .in = lanes_of(&x, axis, axis + 1),
                                     .out = lanes_of(&y, axis, axis + 1),
                                     .parts = (size_t)x.dims[x.rank], .frames = 1,
                                     .inverse = p->inverse, .to_real = p->inverse && p->onesided},
                      (size_t)(c->in[1] ? int_at(c->in[1], 0) : default_length(c, axis)));
}

static spectrum_job describe_stft(const op_call *c) {
    const tensor *x = c->in[0], *y = c->out[0];
    int64_t length = c->in[2] ? c->in[2]->dims[0] : x->dims[1];
    return finish_job((spectrum_job){c, .in = {(size_t)x->dims[0], (size_t)x->dims[1], 1},
                                     .out = {tensor_span(y, 0, 2), (size_t)y->dims[2], 1},
                                     .parts = tensor_span(x, 2, x->rank),
                                     .frames = (size_t)y->dims[1],
                                     .hop = (size_t)int_at(c->in[1], 0)},
                      (size_t)(c->in[3] ? int_at(c->in[3], 0) : length));
}

/* The tables, each task's work, and then a window. */
static size_t scratch_for(spectrum_job job) {
    size_t work = size_product(job.tasks, fft_work_size(&job.f));
    return size_product(fft_table_size(&job.f) + work + job.f.length, sizeof(complex_pair));
}

static size_t dft_scratch(const op_call *c) {
    return scratch_for(describe_dft(c));
}
static size_t stft_scratch(const op_call *c) {
    return scratch_for(describe_stft(c));
}

static void load_signal(const spectrum_job *job, size_t index, double *out) {
    const tensor *x = job->call->in[0];
    size_t length = job->f.length, parts = job->parts, width = job->f.real ? 1 : 2,
           given = min_size(job->in.size, job->to_real ? length / 2 + 1 : length),
           start = lane_start(job->in, index / job->frames) + index % job->frames * job->hop;
    clear_until_stop(out, length * width * sizeof *out);
    if (job->in.inner == 1 && parts == width)
        load_reals(out, x->type, x->data, start * parts, 1, given * parts);
    else
        for (size_t i = 0; i < given && !stop_due_at(i, 1); i++)
            load_reals(out + i * width, x->type, x->data, (start + i * job->in.inner) * parts, 1,
                       parts);
    for (size_t i = 0; job->window && i < length * width; i++)
        out[i] *= job->window[i >> (width - 1)];
}

/* Completes the spectrum of a real signal, up to term `count`. */
static void mirror_terms(complex_pair *terms, size_t length, size_t count) {
    for (size_t k = length / 2 + 1; k < count; k++)
        terms[k] = (complex_pair){terms[length - k].re, -terms[length - k].im};
}

/* The inverse is the conjugate of the conjugate's transform. */
static void scale_conjugates(complex_pair *terms, size_t count, double factor) {
    for (size_t k = 0; k < count; k++)
        terms[k] = (complex_pair){terms[k].re * factor, -terms[k].im * factor};
}

static void transform_signal(const spectrum_job *job, size_t index, complex_pair *work) {
    const tensor *y = job->call->out[0];
    size_t length = job->f.length, count = job->out.size, parts = job->to_real ? 1 : 2;
    load_signal(job, index, (double *)work);
    if (job->to_real)
        mirror_terms(work, length, length);
    if (job->inverse)
        scale_conjugates(work, length, 1);
    complex_pair *terms = fft_run(&job->f, work);
    if (job->inverse)
        scale_conjugates(terms, length, 1 / (double)length);
    if (job->f.real && count > length / 2 + 1) {
        terms = memmove(work, terms, (length / 2 + 1) * sizeof *terms);
        mirror_terms(terms, length, count);
    }
    size_t start = lane_start(job->out, index);
    if (job->out.inner == 1 && parts == 2)
        store_reals(y->type, y->data, start * 2, (const double *)terms, count * 2);
    else
        for (size_t k = 0; k < count && !stop_due_at(k, 1); k++)
            store_reals(y->type, y->data, (start + k * job->out.inner) * parts,
                        (const double *)(terms + k), parts);
}

static void transform_share(void *context, range part, size_t task) {
    const spectrum_job *job = context;
    for (size_t i = part.begin; i < part.end && !stop_due(); i++)
        transform_signal(job, i, job->work + task * fft_work_size(&job->f));
}

static linnet_status *run_job(spectrum_job job, const tensor *window) {
    job.work = (complex_pair *)job.call->scratch + fft_table_size(&job.f);
    fft_prepare(&job.f, job.call->scratch, job.work);
    if (window) {
        double *weights = (double *)(job.work + job.tasks * fft_work_size(&job.f));
        load_reals(weights, window->type, window->data, 0, 1, job.f.length);
        job.window = weights;
    }
    op_share(job.call, job.tasks, signal_count(&job), transform_share, &job);
    return NULL;
}

static linnet_status *run_dft(const op_call *c) {
    return run_job(describe_dft(c), NULL);
}
static linnet_status *run_stft(const op_call *c) {
    return run_job(describe_stft(c), c->in[2]);
}

#define DFT(default_axis)                                                                          \
    "T?ii>T", TYPES_FLOAT, infer_dft, run_dft,                                                     \
        .scratch_size = dft_scratch,                                                               \
        PARAMS(spectrum_params, INT_OR(spectrum_params, axis, default_axis),                       \
               INT_OR(spectrum_params, inverse, 0), INT_OR(spectrum_params, onesided, 0))

const op *const spectrum_ops[] = {
    OP(DFT, 17, DFT(1)),
    OP(DFT, 20, DFT(-2)),
    OP(STFT, 17, "Ti?Ti>T", TYPES_FLOAT, infer_stft, run_stft, .scratch_size = stft_scratch,
       PARAMS(spectrum_params, INT_OR(spectrum_params, onesided, 1))),
    NULL,
};

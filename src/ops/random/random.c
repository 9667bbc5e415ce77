/* Random tensors. Each node has a SplitMix64 stream, of which a run claims the next stretch in one
 * atomic step. So a seed repeats a session's results, and concurrent runs never share numbers. */
#include "base/seed.h"
#include "ops/common.h"

#define STREAM_STEP 0x9e3779b97f4a7c15u

typedef struct {
    int_list shape;
    int64_t dtype, sample_size;
    float mean, scale, low, high;
    atomic_uint_least64_t position;
} random_params;

static inline uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

/* From 0 up to, but never, 1. */
static inline double next_fraction(uint64_t *stream) {
    return (double)(int64_t)(scramble(*stream += STREAM_STEP) >> 11) * 0x1p-53;
}

static uint64_t claim_stream(const op_call *c, size_t count) {
    return atomic_fetch_add_explicit(&((random_params *)c->node->params)->position,
                                     count * STREAM_STEP, memory_order_relaxed);
}

static linnet_status *start_stream(const node *n) {
    random_params *p = n->params;
    uint64_t seed = seed_for(n->output_count && n->outputs[0] ? n->outputs[0]->name : n->name);
    /* Dropout's seed is an integer, and the others' are floats. */
    for (const attribute *a = n->attributes; a < n->attributes + n->attribute_count; a++) {
        if (strcmp(a->name, "seed") != 0)
            continue;
        if (a->kind != ATTRIBUTE_INT && a->kind != ATTRIBUTE_FLOAT)
            return BAD_MODEL("attribute 'seed' has the wrong type");
        seed = 0;
        memcpy(&seed, a->items, linnet_type_size(a->type));
    }
    atomic_init(&p->position, scramble(seed));
    return NULL;
}

static linnet_type random_type(const node *n) {
    int64_t dtype = ((const random_params *)n->params)->dtype;
    return dtype == ABSENT ? n->inputs[0]->t.type : named_type(dtype);
}

static linnet_status *expect_floats(const node *n) {
    return expect_result_type(n, TYPES_FLOAT);
}
static linnet_status *expect_numbers(const node *n) {
    return expect_result_type(n, TYPES_BASIC);
}
static linnet_status *expect_indices(const node *n) {
    return expect_result_type(n, TYPES_INDEX);
}

static linnet_status *infer_given_shape(op_call *c) {
    int_list shape = ((const random_params *)c->params)->shape;
    c->out[0]->rank = 0;
    for (size_t i = 0; i < shape.count; i++)
        TRY(op_append_dim(c->out[0], dim_from_number(shape.at[i])));
    return NULL;
}

/* Writes `count` values, and may write one more if that is odd. */
typedef void sampler(const op_call *c, uint64_t *stream, size_t first, size_t count, double *out);

static linnet_status *fill_with(const op_call *c, sampler *sample) {
    const tensor *y = c->out[0];
    size_t count = tensor_count(y);
    uint64_t stream = claim_stream(c, 2 * count);
    for (size_t at = 0; at < count && !stop_due_at(at, 1); at += CHUNK) {
        double values[CHUNK];
        size_t n = min_size(CHUNK, count - at);
        sample(c, &stream, at, n, values);
        store_reals(y->type, y->data, at, values, n);
    }
    return NULL;
}

/* Box and Muller's transform, which takes a fixed amount of the stream. */
static void sample_normal(const op_call *c, uint64_t *stream, size_t first, size_t count,
                          double *out) {
    const random_params *p = c->params;
    (void)first;
    for (size_t i = 0; i < count; i += 2) {
        double radius = p->scale * sqrt(-2 * log(1 - next_fraction(stream)));
        float angle = (float)((next_fraction(stream) - 0.5) * 2 * M_PI);
        out[i] = p->mean + radius * cosf(angle);
        out[i + 1] = p->mean + radius * sinf(angle);
    }
}

/* A draw that would round up to `high` in the result's type wraps around to `low`. */
static void sample_uniform(const op_call *c, uint64_t *stream, size_t first, size_t count,
                           double *out) {
    const random_params *p = c->params;
    double low = p->low, high = p->high, rounded[CHUNK];
    (void)first;
    for (size_t i = 0; i < count; i++)
        out[i] = low + (high - low) * next_fraction(stream);
    store_reals(c->out[0]->type, rounded, 0, out, count);
    load_reals(out, c->out[0]->type, rounded, 0, 1, count);
    for (size_t i = 0; low < high && i < count; i++)
        out[i] = out[i] < high ? out[i] : low;
}

static void sample_bernoulli(const op_call *c, uint64_t *stream, size_t first, size_t count,
                             double *out) {
    load_reals(out, c->in[0]->type, c->in[0]->data, first, 1, count);
    for (size_t i = 0; i < count; i++)
        out[i] = next_fraction(stream) < out[i];
}

static linnet_status *run_normal(const op_call *c) {
    return fill_with(c, sample_normal);
}
static linnet_status *run_uniform(const op_call *c) {
    return fill_with(c, sample_uniform);
}
static linnet_status *run_bernoulli(const op_call *c) {
    return fill_with(c, sample_bernoulli);
}

static linnet_status *infer_multinomial(op_call *c) {
    int64_t samples = ((const random_params *)c->params)->sample_size;
    TRY(op_expect_rank(c->in[0], 2, 2));
    TRY(expect_at_least(c->in[0]->dims[1], 1, "the number of classes"));
    TRY(expect_at_least(samples, 0, "sample_size"));
    set_shape(c->out[0], 2, (dim[]){c->in[0]->dims[0], samples});
    return NULL;
}

static size_t multinomial_scratch(const op_call *c) {
    return size_product((size_t)c->in[0]->dims[1], sizeof(double));
}

/* Turns logarithms into running sums of weights. One that is not finite has no weight. */
static double accumulate_weights(double *x, size_t count) {
    double top = -INFINITY, sum = 0;
    for (size_t i = 0; i < count; i++)
        top = isfinite(x[i]) && x[i] > top ? x[i] : top;
    for (size_t i = 0; i < count; i++)
        x[i] = sum += isfinite(x[i]) ? exp(x[i] - top) : 0;
    return sum;
}

static linnet_status *run_multinomial(const op_call *c) {
    const tensor *x = c->in[0], *y = c->out[0];
    size_t classes = (size_t)x->dims[1], samples = (size_t)y->dims[1];
    uint64_t stream = claim_stream(c, tensor_count(y));
    double *sums = c->scratch;
    for (size_t row = 0; row < (size_t)x->dims[0] && !stop_due_at(row, classes + 16 * samples);
         row++) {
        load_reals(sums, x->type, x->data, row * classes, 1, classes);
        double total = accumulate_weights(sums, classes);
        if (total == 0)
            return INVALID("row %zu has no class with a finite log-probability", row);
        for (size_t i = 0; i < samples && !stop_due_at(i, 16); i++) {
            double drawn = next_fraction(&stream) * total;
            size_t low = 0;
            for (size_t high = classes - 1; low < high;) {
                size_t middle = low + (high - low) / 2;
                if (sums[middle] > drawn)
                    high = middle;
                else
                    low = middle + 1;
            }
            set_int(y, row * samples + i, (int64_t)low);
        }
    }
    return NULL;
}

static linnet_status *infer_dropout(op_call *c) {
    TRY(op_expect_scalar(c, 1));
    TRY(op_expect_scalar(c, 2));
    if (c->out[1])
        tensor_copy_shape(c->out[1], c->in[0]);
    return infer_same_shape(c);
}

static void drop_elements(const op_call *c, double ratio) {
    const tensor *x = c->in[0], *mask = c->out[1];
    size_t count = tensor_count(x);
    uint64_t stream = claim_stream(c, count);
    double scale = 1 / (1 - ratio);
    for (size_t at = 0; at < count && !stop_due_at(at, 1); at += CHUNK) {
        double values[CHUNK], kept[CHUNK];
        size_t n = min_size(CHUNK, count - at);
        load_reals(values, x->type, x->data, at, 1, n);
        for (size_t i = 0; i < n; i++) {
            kept[i] = next_fraction(&stream) >= ratio;
            values[i] *= kept[i] * scale;
        }
        store_reals(x->type, c->out[0]->data, at, values, n);
        if (mask)
            store_reals(mask->type, mask->data, at, kept, n);
    }
}

static linnet_status *run_dropout(const op_call *c) {
    const tensor *mask = c->out[1];
    double ratio = c->in[1] ? real_at(c->in[1], 0) : 0.5;
    if (c->in[2] && int_at(c->in[2], 0) && ratio != 0) {
        if (!(ratio > 0 && ratio < 1))
            return INVALID("the ratio is %g, but must be at least 0 and below 1", ratio);
        drop_elements(c, ratio);
        return NULL;
    }
    if (mask) {
        int64_t one;
        store_ints(mask->type, &one, 0, &(int64_t){1}, 1);
        fill_elements(mask->data, &one, linnet_type_size(mask->type), tensor_count(mask));
    }
    return run_copy(c);
}

#define RANDOM(types, ...)                                                                         \
    .check = start_stream, .result_type = random_type, .set_types = (types),                       \
    PARAMS(random_params, IGNORED(seed), __VA_ARGS__)
#define GIVEN                                                                                      \
    INT_OR(random_params, dtype, LINNET_FLOAT32), {                                                \
        ATTRIBUTE(random_params, shape, ATTRIBUTE_INTS), .required = true                          \
    }
#define LIKE INT_OR(random_params, dtype, ABSENT)
#define NORMAL FLOAT_OR(random_params, mean, 0), FLOAT_OR(random_params, scale, 1)
#define UNIFORM FLOAT_OR(random_params, low, 0), FLOAT_OR(random_params, high, 1)
#define DROPOUT(flags)                                                                             \
    TYPES_FLOAT | TYPES_FLOAT8, infer_dropout, run_dropout, flags,                                 \
        .check = start_stream,                                                                     \
        PARAMS(random_params, IGNORED(ratio), IGNORED(seed), IGNORED(is_test), OLD_HINT)

const op *const random_ops[] = {
    OP(Bernoulli, 15, "T>R", TYPES_FLOAT, infer_same_shape, run_bernoulli, OP_RANDOM,
       RANDOM(expect_numbers, LIKE)),
    OP(Dropout, 1, "T?fb>T?T", DROPOUT(0)),
    OP(Dropout, 10, "T?fb>T?b", DROPOUT(0)),
    OP(Dropout, 12, "T?*b>T?b", DROPOUT(OP_RANDOM)),
    OP(Multinomial, 7, "T>R", TYPES_FLOAT, infer_multinomial, run_multinomial, OP_RANDOM,
       .scratch_size = multinomial_scratch,
       RANDOM(expect_indices, INT_OR(random_params, dtype, LINNET_INT32),
              INT_OR(random_params, sample_size, 1))),
    OP(RandomNormal, 1, ">R", 0, infer_given_shape, run_normal, OP_RANDOM,
       RANDOM(expect_floats, GIVEN, NORMAL)),
    OP(RandomNormalLike, 1, "*>R", 0, infer_same_shape, run_normal, OP_RANDOM,
       RANDOM(expect_floats, LIKE, NORMAL)),
    OP(RandomUniform, 1, ">R", 0, infer_given_shape, run_uniform, OP_RANDOM,
       RANDOM(expect_floats, GIVEN, UNIFORM)),
    OP(RandomUniformLike, 1, "*>R", 0, infer_same_shape, run_uniform, OP_RANDOM,
       RANDOM(expect_floats, LIKE, UNIFORM)),
    NULL,
};

/* ONNX Runtime's normalisations: simplified, after a skip connection, and after embeddings. */
#include "ops/norm/contrib_norms.h"

#include "ops/expect_shape.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

static const op *standard_norm(bool centred) {
    return op_find("", centred ? "LayerNormalization" : "RMSNormalization", INT_MAX);
}

/* Of the shape of `x`, with one element for each row from `axis` on. */
static void shape_statistic(tensor *t, const tensor *x, int axis) {
    give_shape(t, *x);
    for (; t && axis < x->rank; axis++)
        t->dims[axis] = 1;
}

/* The mean is 0 unless the rows are `centred`. */
static void write_statistics(const op_call *c, const tensor *x, int axis, bool centred,
                             const tensor *means, const tensor *scales) {
    lanes l = lanes_of(x, axis, x->rank);
    for (size_t row = 0; (means || scales) && row < l.outer && !stop_due_at(row, l.size); row++) {
        double mean = 0, squares = 0;
        for (size_t i = 0; centred && i < l.size; i++)
            mean += real_at(x, row * l.size + i) / (double)l.size;
        for (size_t i = 0; i < l.size; i++)
            squares += pow(real_at(x, row * l.size + i) - mean, 2);
        if (means)
            set_real(means, row, mean);
        if (scales)
            set_real(
                scales, row,
                1 / sqrt(squares / (double)l.size + ((const norm_params *)c->params)->epsilon));
    }
}

static linnet_status *infer_simplified(op_call *c) {
    int axis;
    TRY(op_axis(c, ((const norm_params *)c->params)->axis, c->in[0]->rank, &axis));
    TRY(op_expect_broadcast(c->in[1], c->in[0]));
    shape_statistic(c->out[1], c->in[0], axis);
    return infer_same_shape(c);
}

static linnet_status *run_simplified(const op_call *c) {
    int axis;
    TRY(op_axis(c, ((const norm_params *)c->params)->axis, c->in[0]->rank, &axis));
    write_statistics(c, c->in[0], axis, false, NULL, c->out[1]);
    return run_as(c, standard_norm(false), c->params, c->in, c->out[0]);
}

/* ---- Those that normalise a sum, which is made in the scratch ---- */

static size_t sum_scratch(const op_call *c) {
    return size_product(tensor_count(c->out[0]), sizeof(double));
}

static tensor sum_in_scratch(const op_call *c) {
    tensor sum = *c->out[0];
    sum.type = LINNET_FLOAT64;
    sum.data = c->scratch;
    return sum;
}

static linnet_status *normalize_sum(const op_call *c, tensor *gamma, tensor *beta, bool centred,
                                    const tensor *copy) {
    tensor sum = sum_in_scratch(c);
    if (copy)
        store_reals(copy->type, copy->data, 0, sum.data, tensor_count(&sum));
    return run_as(c, standard_norm(centred), c->params, (tensor *[]){&sum, gamma, beta}, c->out[0]);
}

static linnet_status *along_last_axis(const node *n) {
    ((norm_params *)n->params)->axis = -1;
    return NULL;
}

static linnet_status *infer_skip_norm(op_call *c) {
    const tensor *x = c->in[SKIP_INPUT];
    TRY(op_expect_rank(x, 1, MAX_RANK));
    TRY(op_expect_broadcast(c->in[SKIP_ADDEND], x));
    for (size_t i = SKIP_GAMMA; i <= skip_bias_slot(c->node); i++)
        TRY(op_expect_vector(c, i, x->dims[x->rank - 1]));
    shape_statistic(c->out[SKIP_MEAN], x, x->rank - 1);
    shape_statistic(c->out[SKIP_SCALE], x, x->rank - 1);
    give_shape(c->out[SKIP_SUM], *x);
    return infer_same_shape(c);
}

static linnet_status *run_skip_norm(const op_call *c) {
    const tensor *addends[] = {c->in[SKIP_ADDEND], c->in[skip_bias_slot(c->node)]};
    bool centred = skip_norm_is_centred(c->node);
    tensor sum = sum_in_scratch(c);
    walk w;
    walk_cursor at;
    walk_broadcast(&w, &sum, sum.rank, addends, 2, 0);
    for (walk_seek(&w, (range){0, tensor_count(&sum)}, &at); walk_next(&w, &at, 1);)
        set_real(&sum, at.position,
                 real_at(c->in[SKIP_INPUT], at.position) + real_at(addends[0], at.offset[0]) +
                     (addends[1] ? real_at(addends[1], at.offset[1]) : 0));
    write_statistics(c, &sum, sum.rank - 1, centred, c->out[SKIP_MEAN], c->out[SKIP_SCALE]);
    return normalize_sum(c, c->in[SKIP_GAMMA], centred ? c->in[SKIP_BETA] : NULL, centred,
                         c->out[SKIP_SUM]);
}

/* ---- Embeddings ---- */

typedef struct {
    const tensor *words, *segments, *mask, *positions;
} tokens;

static linnet_status *check_tokens(tokens t) {
    TRY(op_expect_rank(t.words, 2, 2));
    TRY(require_shape(t.segments, "segment_ids", *t.words));
    TRY(require_shape(t.mask, "mask", *t.words));
    if (t.positions && shape_fits(t.positions, SHAPE(1, t.words->dims[1])))
        return NULL;
    return require_shape(t.positions, "position_ids", *t.words);
}

static int64_t position_of(tokens t, size_t token) {
    return t.positions ? int_at(t.positions, token % tensor_count(t.positions))
                       : (int64_t)token % t.words->dims[1];
}

/* Refuses negative ids, and counts each item's tokens. */
static linnet_status *survey_tokens(tokens t, const tensor *lengths) {
    for (size_t token = 0, count = tensor_count(t.words); token < count; token++) {
        int64_t lowest = min_int(int_at(t.words, token), position_of(t, token));
        if (t.segments)
            lowest = min_int(lowest, int_at(t.segments, token));
        if (lowest < 0)
            return INVALID("id %" PRId64 " is negative", lowest);
    }
    size_t length = (size_t)t.words->dims[1];
    for (size_t item = 0; lengths && item < tensor_count(lengths); item++) {
        int64_t count = 0;
        for (size_t i = 0; t.mask && i < length; i++)
            count += int_at(t.mask, item * length + i) == 1;
        set_int(lengths, item, count);
    }
    return NULL;
}

static linnet_status *infer_token_places(op_call *c) {
    TRY(check_tokens((tokens){c->in[0], c->in[1], c->in[2], c->in[3]}));
    give_shape(c->out[1], SHAPE(c->in[0]->dims[0]));
    return infer_same_shape(c);
}

static linnet_status *run_token_places(const op_call *c) {
    tokens t = {c->in[0], c->in[1], c->in[2], c->in[3]};
    for (size_t token = 0, count = tensor_count(t.words); token < count; token++)
        set_int(c->out[0], token, position_of(t, token));
    return survey_tokens(t, c->out[1]);
}

const op token_places_op = {"TokenPlaces", 1, "I?III>I?I", 0, infer_token_places, run_token_places};

static tokens tokens_of(const op_call *c) {
    return (tokens){c->in[EMBED_WORDS], c->in[EMBED_SEGMENTS], c->in[EMBED_MASK],
                    embedding_is_quantized(c->node) ? NULL : c->in[EMBED_POSITIONS]};
}

static linnet_status *check_embedding(const node *n) {
    value *const *in = n->inputs;
    if (!in[EMBED_WORD_TABLE] || !in[EMBED_POSITION_TABLE] || !in[EMBED_GAMMA] || !in[EMBED_BETA])
        return BAD_MODEL("it needs word_embedding, position_embedding, gamma and beta");
    if (!in[EMBED_SEGMENTS] != !in[EMBED_SEGMENT_TABLE])
        return BAD_MODEL("segment_ids and segment_embedding must be given together");
    for (size_t i = EMBED_WORD_TABLE; embedding_is_quantized(n) && i <= EMBED_BETA; i++)
        if (in[i] && (!in[embedding_scale_slot(i)] || !in[embedding_zero_point_slot(i)]))
            return BAD_MODEL("input %zu needs a scale and a zero point", i);
    return along_last_axis(n);
}

static tensor *sum_output(const op_call *c) {
    return embedding_is_quantized(c->node) ? NULL : c->out[EMBED_SUM];
}

static linnet_status *infer_embedding(op_call *c) {
    const tensor *words = c->in[EMBED_WORDS];
    TRY(check_tokens(tokens_of(c)));
    TRY(op_expect_rank(c->in[EMBED_GAMMA], 1, 1));
    dim width = c->in[EMBED_GAMMA]->dims[0];
    TRY(op_expect_vector(c, EMBED_BETA, width));
    for (size_t i = EMBED_WORD_TABLE; i <= EMBED_SEGMENT_TABLE && c->in[i]; i++) {
        TRY(op_expect_rank(c->in[i], 2, 2));
        TRY(require_shape(c->in[i], "a table", SHAPE(c->in[i]->dims[0], width)));
    }
    give_shape(c->out[EMBED_RESULT], SHAPE(words->dims[0], words->dims[1], width));
    give_shape(c->out[EMBED_LENGTHS], SHAPE(words->dims[0]));
    give_shape(sum_output(c), *c->out[EMBED_RESULT]);
    for (size_t i = EMBED_POSITIONS;
         embedding_is_quantized(c->node) && i <= embedding_zero_point_slot(EMBED_BETA); i++)
        TRY(op_expect_scalar(c, i));
    return NULL;
}

/* Adds a row of a table, or gamma or beta, as real numbers. */
static void add_row(const op_call *c, size_t slot, size_t row, size_t width, double *sum) {
    bool quantized = embedding_is_quantized(c->node);
    double scale = quantized ? real_at(c->in[embedding_scale_slot(slot)], 0) : 1,
           zero_point = quantized ? real_at(c->in[embedding_zero_point_slot(slot)], 0) : 0;
    for (size_t i = 0; i < width; i++)
        sum[i] += (real_at(c->in[slot], row * width + i) - zero_point) * scale;
}

/* Gamma and beta follow the sum. */
static size_t embedding_scratch(const op_call *c) {
    return sum_scratch(c) + size_product(tensor_count(c->in[EMBED_GAMMA]), 2 * sizeof(double));
}

static linnet_status *run_embedding(const op_call *c) {
    tokens t = tokens_of(c);
    size_t width = tensor_count(c->in[EMBED_GAMMA]);
    double *sum = clear_until_stop(c->scratch, embedding_scratch(c)),
           *vectors = sum + tensor_count(c->out[0]);
    TRY(survey_tokens(t, c->out[EMBED_LENGTHS]));
    for (size_t token = 0; token < tensor_count(t.words) && !stop_due_at(token, width);
         token++, sum += width) {
        const int64_t rows[] = {int_at(t.words, token), position_of(t, token),
                                t.segments ? int_at(t.segments, token) : 0};
        for (size_t k = 0; k < COUNT_OF(rows) && c->in[EMBED_WORD_TABLE + k]; k++) {
            const tensor *table = c->in[EMBED_WORD_TABLE + k];
            if (rows[k] >= table->dims[0])
                return INVALID("index %" PRId64 " is out of range for a table of %" PRId64 " rows",
                               rows[k], table->dims[0]);
            add_row(c, EMBED_WORD_TABLE + k, (size_t)rows[k], width, sum);
        }
    }
    tensor gamma = {LINNET_FLOAT64, 1, .data = vectors, .dims = {(dim)width}}, beta = gamma;
    beta.data = vectors + width;
    add_row(c, EMBED_GAMMA, 0, width, gamma.data);
    add_row(c, EMBED_BETA, 0, width, beta.data);
    return normalize_sum(c, &gamma, &beta, true, sum_output(c));
}

static linnet_type type_of_scale(const node *n) {
    return n->inputs[1]->t.type;
}

#define SMALL_EPSILON FLOAT_OR(norm_params, epsilon, 1e-12)
#define SKIP_NORM(signature)                                                                       \
    signature, TYPES_FLOAT, infer_skip_norm, run_skip_norm, MICROSOFT,                             \
        .check = along_last_axis, .scratch_size = sum_scratch, PARAMS(norm_params, SMALL_EPSILON)

const op *const layer_norm_ops[] = {
    /* ONNX Runtime's own, though it is in ONNX's domain. */
    OP(SimplifiedLayerNormalization, 1, "Tf>R?F", TYPES_FLOAT, infer_simplified, run_simplified,
       .result_type = type_of_scale,
       PARAMS(norm_params, INT_OR(norm_params, axis, -1), FLOAT_OR(norm_params, epsilon, 1e-5),
              IGNORED(stash_type))),
    OP(SkipLayerNormalization, 1, SKIP_NORM("TTT?TT>T?FFT")),
    OP(SkipSimplifiedLayerNormalization, 1, SKIP_NORM("TTT?T>T?FFT")),
    OP(EmbedLayerNormalization, 1, "I?ITTTTTII>T?IT", TYPES_FLOAT, infer_embedding, run_embedding,
       MICROSOFT, .check = check_embedding, .scratch_size = embedding_scratch,
       PARAMS(norm_params, SMALL_EPSILON, IGNORED(mask_index_type))),
    OP(QEmbedLayerNormalization, 1, "I?ITTTTTIFFFFFTTTTT>F?I", TYPES_BYTE, infer_embedding,
       run_embedding, MICROSOFT, .check = check_embedding, .scratch_size = embedding_scratch,
       PARAMS(norm_params, SMALL_EPSILON, IGNORED(mask_index_type))),
    NULL,
};

/* Operators that prepare numeric features, which lie along the last axis. */
#include "ops/ml/features.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static size_t width_of(const tensor *t) {
    return t->rank ? (size_t)t->dims[t->rank - 1] : 1;
}

static linnet_status *expect_per_feature(const tensor *x, size_t count, const char *name) {
    if (count == 1 || !dims_conflict(x->rank ? x->dims[x->rank - 1] : 1, (dim)count))
        return NULL;
    return INVALID("the input has shape %s, but %s has %zu values", shape_text(x).text, name,
                   count);
}

/* Walks a list that has one value for each feature, or one for all. */
static inline size_t next_feature(size_t at, size_t count) {
    return at + 1 < count ? at + 1 : 0;
}

static linnet_status *run_binarizer(const op_call *c) {
    double threshold = ((const feature_params *)c->params)->threshold, x[CHUNK];
    for (size_t at = 0, total = tensor_count(c->in[0]); at < total && !stop_due_at(at, 1);
         at += CHUNK) {
        size_t count = min_size(CHUNK, total - at);
        load_reals(x, c->in[0]->type, c->in[0]->data, at, 1, count);
        for (size_t i = 0; i < count; i++)
            x[i] = x[i] > threshold;
        store_reals(c->out[0]->type, c->out[0]->data, at, x, count);
    }
    return NULL;
}

static linnet_status *check_scaler(const node *n) {
    static const float zero = 0, one = 1;
    feature_params *p = n->params;
    if (!p->offset.count)
        p->offset = (float_list){&zero, 1};
    if (!p->scale.count)
        p->scale = (float_list){&one, 1};
    return NULL;
}

static linnet_status *infer_scaler(op_call *c) {
    const feature_params *p = c->params;
    TRY(expect_per_feature(c->in[0], p->offset.count, "offset"));
    TRY(expect_per_feature(c->in[0], p->scale.count, "scale"));
    return infer_same_shape(c);
}

/* Each step rounds as float32 does, since a tree that follows may split on the last bit. */
static linnet_status *run_scaler(const op_call *c) {
    const feature_params *p = c->params;
    bool wide = c->in[0]->type == LINNET_FLOAT64;
    float *y = c->out[0]->data;
    double x[CHUNK];
    for (size_t at = 0, o = 0, s = 0, total = tensor_count(c->in[0]);
         at < total && !stop_due_at(at, 1); at += CHUNK) {
        size_t count = min_size(CHUNK, total - at);
        load_reals(x, c->in[0]->type, c->in[0]->data, at, 1, count);
        for (size_t i = 0; i < count; i++) {
            float offset = p->offset.at[o], scale = p->scale.at[s];
            y[at + i] = wide ? (float)((x[i] - offset) * scale) : ((float)x[i] - offset) * scale;
            o = next_feature(o, p->offset.count);
            s = next_feature(s, p->scale.count);
        }
    }
    return NULL;
}

static size_t imputed_count(const feature_params *p, linnet_type type) {
    return type_in(type, TYPES_FLOAT) ? p->imputed_value_floats.count
                                      : p->imputed_value_int64s.count;
}

static linnet_status *type_imputer(const node *n) {
    linnet_type type = n->inputs[0]->t.type;
    return imputed_count(n->params, type)
               ? NULL
               : BAD_MODEL("no attribute gives the imputed values for %s", linnet_type_name(type));
}

static linnet_status *infer_imputer(op_call *c) {
    TRY(expect_per_feature(c->in[0], imputed_count(c->params, c->in[0]->type), "imputed_value"));
    return infer_same_shape(c);
}

static void impute_reals(const op_call *c, size_t at, size_t count) {
    const feature_params *p = c->params;
    float_list values = p->imputed_value_floats;
    double replaced = p->replaced_value_float, x[CHUNK];
    load_reals(x, c->in[0]->type, c->in[0]->data, at, 1, count);
    for (size_t i = 0, f = at % values.count; i < count; i++, f = next_feature(f, values.count))
        if (isnan(replaced) ? isnan(x[i]) : x[i] == replaced)
            x[i] = values.at[f];
    store_reals(c->out[0]->type, c->out[0]->data, at, x, count);
}

static void impute_ints(const op_call *c, size_t at, size_t count) {
    const feature_params *p = c->params;
    int_list values = p->imputed_value_int64s;
    int64_t x[CHUNK];
    load_ints(x, c->in[0]->type, c->in[0]->data, at, 1, count);
    for (size_t i = 0, f = at % values.count; i < count; i++, f = next_feature(f, values.count))
        if (x[i] == p->replaced_value_int64)
            x[i] = values.at[f];
    store_ints(c->out[0]->type, c->out[0]->data, at, x, count);
}

static linnet_status *run_imputer(const op_call *c) {
    bool real = type_in(c->in[0]->type, TYPES_FLOAT);
    for (size_t at = 0, total = tensor_count(c->in[0]); at < total && !stop_due_at(at, 1);
         at += CHUNK)
        (real ? impute_reals : impute_ints)(c, at, min_size(CHUNK, total - at));
    return NULL;
}

static linnet_status *infer_normalizer(op_call *c) {
    TRY(op_expect_rank(c->in[0], 1, 2));
    return infer_same_shape(c);
}

static double row_norm_of(int norm, const tensor *t, range row) {
    double total = norm == NORM_MAX ? -INFINITY : 0, x[CHUNK];
    for (size_t at = row.begin; at < row.end; at += CHUNK) {
        size_t count = min_size(CHUNK, row.end - at);
        load_reals(x, t->type, t->data, at, 1, count);
        for (size_t i = 0; i < count; i++)
            if (norm == NORM_MAX)
                total = x[i] > total ? x[i] : total;
            else
                total += norm == NORM_L1 ? fabs(x[i]) : x[i] * x[i];
    }
    return norm == NORM_L2 ? sqrt(total) : total;
}

void normalize_features(const op_call *c, size_t row) {
    const tensor *t = c->in[0];
    range all = {row * width_of(t), (row + 1) * width_of(t)};
    double norm = row_norm_of(((const feature_params *)c->params)->norm, t, all), x[CHUNK];
    for (size_t at = all.begin; at < all.end; at += CHUNK) {
        size_t count = min_size(CHUNK, all.end - at);
        load_reals(x, t->type, t->data, at, 1, count);
        for (size_t i = 0; norm != 0 && i < count; i++)
            x[i] /= norm;
        store_reals(LINNET_FLOAT32, c->out[0]->data, at, x, count);
    }
}

static linnet_status *run_normalizer(const op_call *c) {
    for (size_t row = 0; row < tensor_span(c->in[0], 0, c->in[0]->rank - 1) &&
                         !stop_due_at(row, width_of(c->in[0]));
         row++)
        normalize_features(c, row);
    return NULL;
}

static linnet_status *infer_extractor(op_call *c) {
    const tensor *x = c->in[0], *indices = c->in[1];
    tensor *y = c->out[0];
    TRY(op_expect_rank(x, 1, MAX_RANK));
    tensor_copy_shape(y, x);
    y->rank--;
    if (!y->rank)
        TRY(op_append_dim(y, 1));
    return op_append_dim(y, dim_product(c->dims, indices->dims, 0, indices->rank));
}

static linnet_status *run_extractor(const op_call *c) {
    const tensor *x = c->in[0], *y = c->out[0];
    size_t from = width_of(x), to = width_of(y), rows = tensor_span(y, 0, y->rank - 1);
    bool narrow = linnet_type_size(x->type) == 4;
    int64_t indices[CHUNK];
    for (size_t at = 0; at < to && !stop_due(); at += CHUNK) {
        size_t count = min_size(CHUNK, to - at);
        load_ints(indices, c->in[1]->type, c->in[1]->data, at, 1, count);
        for (size_t i = 0; i < count; i++)
            if ((uint64_t)indices[i] >= from)
                return INVALID("index %" PRId64 " is out of range for %zu features", indices[i],
                               from);
        for (size_t row = 0; row < rows && !stop_due_at(row, CHUNK); row++)
            for (size_t i = 0; i < count; i++) {
                size_t source = row * from + (size_t)indices[i], place = row * to + at + i;
                if (narrow)
                    memcpy((char *)y->data + 4 * place, (const char *)x->data + 4 * source, 4);
                else
                    copy_element(y, place, x, source);
            }
    }
    return NULL;
}

static linnet_status *check_joiner(const node *n) {
    int_list sizes = ((const feature_params *)n->params)->inputdimensions;
    if (sizes.count != n->input_count)
        return BAD_MODEL("it has %zu inputs, but %zu inputdimensions", n->input_count, sizes.count);
    for (size_t i = 0; i < sizes.count; i++)
        if (sizes.at[i] < 0)
            return BAD_MODEL("inputdimensions holds %" PRId64, sizes.at[i]);
    return NULL;
}

static linnet_status *infer_joiner(op_call *c) {
    int_list sizes = ((const feature_params *)c->params)->inputdimensions;
    tensor *y = c->out[0];
    y->rank = 2;
    y->dims[1] = 0;
    for (size_t i = 0; i < sizes.count; i++) {
        const tensor *x = c->in[i];
        TRY(op_expect_rank(x, 1, MAX_RANK));
        dim rows = x->rank > 1 ? x->dims[0] : 1;
        if (i && dims_conflict(rows, y->dims[0]))
            return INVALID("input %zu has %" PRId64 " rows, but an earlier one has %" PRId64, i,
                           rows, y->dims[0]);
        y->dims[0] = i ? dim_merge(y->dims[0], rows) : rows;
        y->dims[1] = dim_add(c->dims, y->dims[1], sizes.at[i]);
    }
    return NULL;
}

/* An input is cut, or padded with zeros, to its stated size. */
static linnet_status *run_joiner(const op_call *c) {
    int_list sizes = ((const feature_params *)c->params)->inputdimensions;
    float *y = clear_until_stop(c->out[0]->data, tensor_bytes(c->out[0]));
    for (size_t row = 0; row < (size_t)c->out[0]->dims[0] && !stop_due_at(row, width_of(c->out[0]));
         row++)
        for (size_t i = 0; i < sizes.count; y += sizes.at[i++]) {
            const tensor *x = c->in[i];
            size_t width = tensor_span(x, x->rank > 1, x->rank),
                   count = min_size(width, (size_t)sizes.at[i]);
            if (count)
                convert_elements(LINNET_FLOAT32, y, x->type,
                                 (const char *)x->data + type_bytes(x->type, row * width), count);
        }
    return NULL;
}

const op *const feature_ops[] = {
    OP(ArrayFeatureExtractor, 1, "Ti>T", TYPES_FEATURE | TYPES_STRING, infer_extractor,
       run_extractor, CLASSICAL),
    OP(Binarizer, 1, "T>T", TYPES_FEATURE, infer_same_shape, run_binarizer, CLASSICAL,
       PARAMS(feature_params, FLOAT_OR(feature_params, threshold, 0))),
    OP(FeatureVectorizer, 1, "n+>F", 0, infer_joiner, run_joiner, .check = check_joiner, CLASSICAL,
       PARAMS(feature_params, INTS(feature_params, inputdimensions))),
    OP(Imputer, 1, "T>T", TYPES_FEATURE, infer_imputer, run_imputer, .set_types = type_imputer,
       CLASSICAL,
       PARAMS(feature_params, FLOATS(feature_params, imputed_value_floats),
              INTS(feature_params, imputed_value_int64s),
              FLOAT_OR(feature_params, replaced_value_float, 0),
              INT_OR(feature_params, replaced_value_int64, 0))),
    OP(Normalizer, 1, "T>F", TYPES_FEATURE, infer_normalizer, run_normalizer, CLASSICAL,
       PARAMS(feature_params, CHOICE(feature_params, norm, "MAX|L1|L2"))),
    OP(Scaler, 1, "T>F", TYPES_FEATURE, infer_scaler, run_scaler, .check = check_scaler, CLASSICAL,
       PARAMS(feature_params, FLOATS(feature_params, offset), FLOATS(feature_params, scale))),
    NULL,
};

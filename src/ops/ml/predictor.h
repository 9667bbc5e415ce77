/* What classifiers and regressors share: rows of features in, and scores and labels out. */
#ifndef LINNET_OPS_ML_PREDICTOR_H
#define LINNET_OPS_ML_PREDICTOR_H

#include "ops/ml/lists.h"

/* The numbers are TreeEnsemble's. */
enum { POST_NONE, POST_SOFTMAX, POST_LOGISTIC, POST_SOFTMAX_ZERO, POST_PROBIT };

/* What a classifier of two classes with one score, s, gives for the first class. */
typedef enum { UNPAIRED, PAIRED_NEGATIVE /* -s */, PAIRED_COMPLEMENT /* 1 - s */ } pairing;

/* It comes first in the params of each such operator. */
typedef struct {
    any_list label_list;
    int transform;
    tensor labels; /* empty for a regressor */
    size_t features;
    bool ignores_later_features;
    size_t scores, columns; /* computed, and written: they differ if one score is paired */
    pairing pairing;
    double cutoff;                     /* a paired score above it means the second class */
    bool gives_sign;                   /* the result is 1 for a positive score, and else -1 */
    const struct linear_model *linear; /* at most one of these three is set */
    const struct support_vectors *machine;
    const struct forest *forest;
} predictor;

#define POST_TRANSFORM                                                                             \
    {                                                                                              \
        .name = "post_transform", .kind = ATTRIBUTE_STRING,                                        \
        .offset = offsetof(predictor, transform),                                                  \
        .choices = "NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT"                                     \
    }
#define CLASS_LABELS(ints_name)                                                                    \
    RENAMED(predictor, label_list.ints, ATTRIBUTE_INTS, ints_name),                                \
        RENAMED(predictor, label_list.strings, ATTRIBUTE_STRINGS, "classlabels_strings")

/* The middle of a row of the operator table. */
#define REGRESSOR(run, scratch)                                                                    \
    "T>F", TYPES_FEATURE, infer_prediction, run, .scratch_size = (scratch), CLASSICAL
#define CLASSIFIER(run, scratch)                                                                   \
    "T>RF", TYPES_FEATURE, infer_prediction, run, .scratch_size = (scratch),                       \
                                                  .result_type = label_type, CLASSICAL

linnet_type label_type(const node *n);
linnet_status *infer_prediction(op_call *c);
size_t prediction_scratch(const op_call *c);

/* Sets `labels`, and gives their number. */
linnet_status *read_labels(predictor *p, size_t *classes);
/* Sets the number of scores, each of which is written as it is. */
void set_scores(predictor *p, size_t scores);
/* Makes one score stand for two classes. Without a logistic transform it is paired as `usual`. */
void pair_score(predictor *p, pairing usual);
/* One offset for each score, from a list that has none, one for all, or one for each. */
linnet_status *read_offsets(region *memory, const predictor *p, const tensor *given,
                            const char *name, const double **offsets);

static inline size_t row_count(const op_call *c) {
    return c->in[0]->rank > 1 ? (size_t)c->in[0]->dims[0] : 1;
}
static inline size_t row_width(const op_call *c) {
    return (size_t)c->in[0]->dims[c->in[0]->rank - 1];
}
static inline const tensor *score_output(const op_call *c) {
    return c->out[((const predictor *)c->params)->labels.data != NULL];
}

/* The numbers that a row's scores need, with room to finish them. */
size_t score_room(const predictor *p);
/* The class that a row's scores stand for. Of equal scores, the first wins. */
size_t best_class(const predictor *p, const double *scores);
/* Writes a row's label, if there is one, and its scores, which it transforms in place. */
void write_prediction(const op_call *c, size_t row, size_t class, double *scores);

typedef struct linear_model {
    const float *weights; /* a row for each score */
    const double *offsets;
} linear_model;

/* Needs the number of scores, and sets that of the features. */
linnet_status *make_linear_model(region *memory, predictor *p, float_list coefficients,
                                 float_list offsets);
linnet_status *run_linear_model(const op_call *c);

#endif

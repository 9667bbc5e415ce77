/* LinearClassifier and LinearRegressor. */
#include "ops/ml/predictor.h"

#include <inttypes.h>

typedef struct {
    predictor predictor;
    float_list coefficients, intercepts;
    int64_t targets;
} linear_model_params;

linnet_status *make_linear_model(region *memory, predictor *p, float_list coefficients,
                                 float_list offsets) {
    if (!coefficients.count || coefficients.count % p->scores)
        return BAD_MODEL("%zu coefficients do not make %zu rows", coefficients.count, p->scores);
    linear_model *model = REGION_NEW(memory, linear_model, 1);
    NEED(p->linear = model);
    p->features = coefficients.count / p->scores;
    model->weights = coefficients.at;
    tensor given = vector_of(LINNET_FLOAT32, offsets.at, offsets.count);
    return read_offsets(memory, p, &given, "the list of intercepts", &model->offsets);
}

linnet_status *run_linear_model(const op_call *c) {
    const predictor *p = c->params;
    double *scores = c->scratch, *x = scores + score_room(p);
    for (size_t row = 0; row < row_count(c) && !stop_due_at(row, p->scores * p->features); row++) {
        load_reals(x, c->in[0]->type, c->in[0]->data, row * p->features, 1, p->features);
        for (size_t i = 0; i < p->scores; i++) {
            double sum = p->linear->offsets[i];
            for (size_t k = 0; k < p->features; k++)
                sum += x[k] * p->linear->weights[i * p->features + k];
            scores[i] = (float)sum;
        }
        write_prediction(c, row, best_class(p, scores), scores);
    }
    return NULL;
}

static linnet_status *prepare_classifier(region *memory, const node *n) {
    linear_model_params *p = n->params;
    size_t classes;
    TRY(read_labels(&p->predictor, &classes));
    if (classes == 2 && p->intercepts.count == 1)
        pair_score(&p->predictor, PAIRED_COMPLEMENT);
    else
        set_scores(&p->predictor, classes);
    return make_linear_model(memory, &p->predictor, p->coefficients, p->intercepts);
}

static linnet_status *prepare_regressor(region *memory, const node *n) {
    linear_model_params *p = n->params;
    if (p->targets < 1)
        return BAD_MODEL("targets is %" PRId64 ", but must be positive", p->targets);
    set_scores(&p->predictor, to_size((uint64_t)p->targets));
    return make_linear_model(memory, &p->predictor, p->coefficients, p->intercepts);
}

#define WEIGHTS                                                                                    \
    FLOATS(linear_model_params, coefficients), FLOATS(linear_model_params, intercepts),            \
        POST_TRANSFORM

const op *const linear_model_ops[] = {
    OP(LinearClassifier, 1, CLASSIFIER(run_linear_model, prediction_scratch),
       .prepare = prepare_classifier,
       PARAMS(linear_model_params, WEIGHTS, CLASS_LABELS("classlabels_ints"),
              IGNORED(multi_class))),
    OP(LinearRegressor, 1, REGRESSOR(run_linear_model, prediction_scratch),
       .prepare = prepare_regressor,
       PARAMS(linear_model_params, WEIGHTS, INT_OR(linear_model_params, targets, 1))),
    NULL,
};

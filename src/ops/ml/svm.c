/* SVMClassifier and SVMRegressor. Without support vectors they are linear models. */
#include "ops/ml/svm.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    predictor predictor;
    float_list coefficients, support_vectors, kernel_params, rho, prob_a, prob_b;
    int_list vectors_per_class;
    int64_t n_supports, one_class;
    int kernel_type;
} svm_params;

double svm_kernel(const support_vectors *m, double measure) {
    if (m->kernel == SVM_LINEAR)
        return measure;
    if (m->kernel == SVM_RBF)
        return exp(-m->gamma * measure);
    double scaled = m->gamma * measure + m->coef0;
    return m->kernel == SVM_POLY ? pow(scaled, m->degree) : tanh(scaled);
}

size_t svm_room(const predictor *p) {
    size_t classes = p->machine->classes;
    return score_room(p) + classes * (classes + 1);
}

static size_t most_voted(size_t classes, const double *decisions, double *votes) {
    memset(votes, 0, classes * sizeof *votes);
    size_t best = 0;
    for (size_t i = 0; i < classes; i++) {
        for (size_t j = i + 1; j < classes; j++)
            votes[*decisions++ > 0 ? i : j]++;
        best = votes[i] > votes[best] ? i : best;
    }
    return best;
}

/* The matrix whose quadratic form the class probabilities minimise, from Platt's sigmoids. */
static void fill_coupling(const support_vectors *m, const double *decisions, double *q) {
    size_t k = m->classes;
    memset(q, 0, k * k * sizeof *q);
    for (size_t i = 0, pair = 0; i < k; i++)
        for (size_t j = i + 1; j < k; j++, pair++) {
            double wins = 1 / (1 + exp(decisions[pair] * m->prob_a[pair] + m->prob_b[pair]));
            wins = wins < 1e-7 ? 1e-7 : wins > 1 - 1e-7 ? 1 - 1e-7 : wins;
            q[i * k + i] += (1 - wins) * (1 - wins);
            q[j * k + j] += wins * wins;
            q[i * k + j] = q[j * k + i] = -wins * (1 - wins);
        }
}

/* Sets qp to Q p, and gives p Q p. */
static double quadratic_form(size_t k, const double *q, const double *p, double *qp) {
    double form = 0;
    for (size_t i = 0; i < k; i++) {
        double sum = 0;
        for (size_t j = 0; j < k; j++)
            sum += q[i * k + j] * p[j];
        qp[i] = sum;
        form += p[i] * sum;
    }
    return form;
}

/* The second method of Wu, Lin and Weng (2004). It stops where LIBSVM does, to give its numbers. */
static void couple(size_t k, const double *q, double *p, double *qp) {
    for (size_t i = 0; i < k; i++)
        p[i] = 1 / (double)k;
    for (int round = 0; round < 100; round++) {
        double form = quadratic_form(k, q, p, qp);
        bool settled = true;
        for (size_t i = 0; i < k; i++)
            settled &= fabs(qp[i] - form) < 0.005 / (double)k;
        if (settled)
            return;
        for (size_t i = 0; i < k; i++) {
            const double *q_row = q + i * k;
            double step = (form - qp[i]) / q_row[i], shrink = 1 / (1 + step);
            form = (form + step * (step * q_row[i] + 2 * qp[i])) * shrink * shrink;
            p[i] += step;
            for (size_t j = 0; j < k; j++) {
                qp[j] = (qp[j] + step * q_row[j]) * shrink;
                p[j] *= shrink;
            }
        }
    }
}

void svm_finish(const op_call *c, size_t row, double *decisions) {
    const predictor *p = c->params;
    const support_vectors *m = p->machine;
    double *per_class = decisions + score_room(p), *q = per_class + m->classes;
    size_t class = most_voted(m->classes, decisions, per_class);
    if (m->prob_a) {
        fill_coupling(m, decisions, q);
        couple(m->classes, q, decisions, per_class);
    }
    write_prediction(c, row, class, decisions);
}

static size_t svm_scratch(const op_call *c) {
    const predictor *p = c->params;
    return p->machine ? (svm_room(p) + p->features + p->machine->count) * sizeof(double)
                      : prediction_scratch(c);
}

static double kernel_value(const predictor *p, const double *x, size_t index) {
    const float *vector = p->machine->vectors + index * p->features;
    double sum = 0;
    for (size_t k = 0; k < p->features; k++)
        sum += p->machine->kernel == SVM_RBF ? (x[k] - vector[k]) * (x[k] - vector[k])
                                             : x[k] * vector[k];
    return svm_kernel(p->machine, sum);
}

static linnet_status *run_svm(const op_call *c) {
    const predictor *p = c->params;
    const support_vectors *m = p->machine;
    if (!m)
        return run_linear_model(c);
    double *decisions = c->scratch, *x = decisions + svm_room(p), *values = x + p->features;
    for (size_t row = 0; row < row_count(c) && !stop_due(); row++) {
        load_reals(x, c->in[0]->type, c->in[0]->data, row * p->features, 1, p->features);
        for (size_t v = 0; v < m->count; v++)
            values[v] = kernel_value(p, x, v);
        for (size_t i = 0; i < p->scores; i++) {
            const decision_terms *t = &m->terms[i];
            decisions[i] = m->rho[i];
            for (size_t side = 0; side < 2; side++)
                for (size_t v = t->vectors[side].begin; v < t->vectors[side].end; v++)
                    decisions[i] += t->coefficients[side][v] * values[v];
        }
        svm_finish(c, row, decisions);
    }
    return NULL;
}

static linnet_status *expect_count(float_list list, const char *name, size_t count) {
    return list.count >= count
               ? NULL
               : BAD_MODEL("%s has %zu values, but %zu are needed", name, list.count, count);
}

static linnet_status *make_machine(region *memory, svm_params *p, size_t count, size_t classes,
                                   decision_terms **terms) {
    size_t decisions = p->predictor.scores;
    if (!count || !p->support_vectors.count || p->support_vectors.count % count)
        return BAD_MODEL("%zu numbers do not make %zu support vectors", p->support_vectors.count,
                         count);
    TRY(expect_count(p->rho, "rho", decisions));
    TRY(expect_count(p->coefficients, "coefficients",
                     size_product(count, classes ? classes - 1 : 1)));
    if (p->kernel_params.count)
        TRY(expect_count(p->kernel_params, "kernel_params", 3));
    const float none[3] = {0}, *given = p->kernel_params.count ? p->kernel_params.at : none;
    support_vectors *m = REGION_NEW(memory, support_vectors, 1);
    NEED(m && (*terms = REGION_NEW(memory, decision_terms, decisions)));
    *m = (support_vectors){p->kernel_type,        given[0],  given[1], given[2], count, classes,
                           p->support_vectors.at, p->rho.at, *terms};
    if (p->prob_a.count || p->prob_b.count) {
        TRY(expect_count(p->prob_a, "prob_a", decisions));
        TRY(expect_count(p->prob_b, "prob_b", decisions));
        m->prob_a = p->prob_a.at;
        m->prob_b = p->prob_b.at;
    }
    p->predictor.features = p->support_vectors.count / count;
    p->predictor.machine = m;
    return NULL;
}

static linnet_status *make_linear(region *memory, svm_params *p, size_t scores) {
    TRY(expect_count(p->rho, "rho", 1));
    set_scores(&p->predictor, scores);
    return make_linear_model(memory, &p->predictor, p->coefficients, (float_list){p->rho.at, 1});
}

static linnet_status *prepare_regressor(region *memory, const node *n) {
    svm_params *p = n->params;
    p->predictor.gives_sign = p->one_class;
    if (p->n_supports <= 0)
        return make_linear(memory, p, 1);
    decision_terms *terms;
    set_scores(&p->predictor, 1);
    TRY(make_machine(memory, p, to_size((uint64_t)p->n_supports), 0, &terms));
    *terms =
        (decision_terms){{{0, (size_t)p->n_supports}}, {p->coefficients.at, p->coefficients.at}};
    return NULL;
}

/* The vectors are sorted by class, and each has a coefficient against every other class. */
static void pair_classes(const svm_params *p, size_t count, decision_terms *terms) {
    int_list sizes = p->vectors_per_class;
    range first = {0};
    for (size_t i = 0; i < sizes.count; i++) {
        range second = first = (range){first.end, first.end + (size_t)sizes.at[i]};
        for (size_t j = i + 1; j < sizes.count; j++) {
            second = (range){second.end, second.end + (size_t)sizes.at[j]};
            *terms++ = (decision_terms){
                {first, second},
                {p->coefficients.at + (j - 1) * count, p->coefficients.at + i * count}};
        }
    }
}

static linnet_status *prepare_classifier(region *memory, const node *n) {
    svm_params *p = n->params;
    predictor *result = &p->predictor;
    size_t classes, count = 0;
    TRY(read_labels(result, &classes));
    for (size_t i = 0; i < p->vectors_per_class.count; i++) {
        int64_t size = p->vectors_per_class.at[i];
        if ((uint64_t)size > p->support_vectors.count)
            return BAD_MODEL("vectors_per_class holds %" PRId64, size);
        count += (size_t)size;
    }
    if (!count)
        return make_linear(memory, p, classes);
    if (classes < 2 || classes != p->vectors_per_class.count)
        return BAD_MODEL("there are %zu labels, and vectors for %zu classes; at least 2 are needed",
                         classes, p->vectors_per_class.count);
    result->scores = size_product(classes, classes - 1) / 2;
    result->columns = p->prob_a.count ? classes : result->scores;
    if (result->columns == 1)
        pair_score(result, result->transform == POST_NONE ? PAIRED_NEGATIVE : PAIRED_COMPLEMENT);
    decision_terms *terms;
    TRY(make_machine(memory, p, count, classes, &terms));
    pair_classes(p, count, terms);
    return NULL;
}

#define MACHINE                                                                                    \
    FLOATS(svm_params, coefficients), FLOATS(svm_params, support_vectors),                         \
        FLOATS(svm_params, kernel_params), FLOATS(svm_params, rho),                                \
        CHOICE(svm_params, kernel_type, "LINEAR|POLY|RBF|SIGMOID"), POST_TRANSFORM

const op *const svm_ops[] = {
    OP(SVMClassifier, 1, CLASSIFIER(run_svm, svm_scratch), .prepare = prepare_classifier,
       PARAMS(svm_params, MACHINE, CLASS_LABELS("classlabels_ints"), FLOATS(svm_params, prob_a),
              FLOATS(svm_params, prob_b), INTS(svm_params, vectors_per_class))),
    OP(SVMRegressor, 1, REGRESSOR(run_svm, svm_scratch), .prepare = prepare_regressor,
       PARAMS(svm_params, MACHINE, INT_OR(svm_params, n_supports, 0),
              INT_OR(svm_params, one_class, 0))),
    NULL,
};

/* The standard says little about a lone score, so these follow ONNX Runtime, which converters are
 * written against. */
#include "ops/ml/predictor.h"

#include <math.h>

linnet_type label_type(const node *n) {
    return ((const predictor *)n->params)->labels.type;
}

linnet_status *infer_prediction(op_call *c) {
    const predictor *p = c->params;
    const tensor *x = c->in[0];
    TRY(op_expect_rank(x, 1, 2));
    dim rows = x->rank > 1 ? x->dims[0] : 1, width = x->dims[x->rank - 1];
    if (dims_conflict(width, (dim)p->features) &&
        (width < (dim)p->features || !p->ignores_later_features))
        return INVALID("the input has shape %s, but the model reads %zu features",
                       shape_text(x).text, p->features);
    tensor *scores = c->out[p->labels.data != NULL];
    c->out[0]->rank = 1;
    c->out[0]->dims[0] = scores->dims[0] = rows;
    scores->rank = 2;
    scores->dims[1] = (dim)p->columns;
    return NULL;
}

size_t score_room(const predictor *p) {
    return max_size(p->scores, p->columns);
}

size_t prediction_scratch(const op_call *c) {
    return size_product(score_room(c->params) + row_width(c), sizeof(double));
}

linnet_status *read_labels(predictor *p, size_t *classes) {
    TRY(pick_list(&p->label_list, "class labels", true, &p->labels));
    *classes = tensor_count(&p->labels);
    return NULL;
}

void set_scores(predictor *p, size_t scores) {
    p->scores = p->columns = scores;
    if (scores == 1 && p->transform != POST_PROBIT)
        p->transform = POST_NONE;
}

void pair_score(predictor *p, pairing usual) {
    p->scores = 1;
    p->columns = 2;
    p->pairing = p->transform == POST_LOGISTIC ? PAIRED_NEGATIVE : usual;
    if (p->transform == POST_SOFTMAX || p->transform == POST_SOFTMAX_ZERO)
        p->transform = POST_NONE;
}

linnet_status *read_offsets(region *memory, const predictor *p, const tensor *given,
                            const char *name, const double **offsets) {
    size_t count = tensor_count(given);
    if (!type_in(given->type, TYPES_FLOAT) || (count > 1 && count != p->columns))
        return BAD_MODEL("%s has %zu values of type %s, but there are %zu scores", name, count,
                         linnet_type_name(given->type), p->columns);
    double *all = REGION_NEW(memory, double, p->scores);
    NEED(*offsets = all);
    if (count)
        load_reals(all, given->type, given->data, 0, count > 1, p->scores);
    return NULL;
}

size_t best_class(const predictor *p, const double *scores) {
    if (p->pairing)
        return scores[0] > p->cutoff;
    size_t best = 0;
    for (size_t i = 1; i < p->scores; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

/* Winitzki's approximation of the inverse error function, as in ONNX's reference. */
static double probit(double probability) {
    const double a = 0.147;
    double x = 2 * probability - 1, log_rest = log((1 - x) * (1 + x)),
           middle = 2 / (M_PI * a) + log_rest / 2;
    return copysign(M_SQRT2 * sqrt(sqrt(middle * middle - log_rest / a) - middle), x);
}

static void softmax(double *scores, size_t count, bool keeps_zeros) {
    double largest = -INFINITY, total = 0;
    for (size_t i = 0; i < count; i++)
        largest = scores[i] > largest ? scores[i] : largest;
    for (size_t i = 0; i < count; i++)
        total += scores[i] = keeps_zeros && fabs(scores[i]) <= 1e-7 ? 0 : exp(scores[i] - largest);
    for (size_t i = 0; i < count; i++)
        scores[i] = total == 0 ? 1 / (double)count : scores[i] / total;
}

static void transform(const predictor *p, double *scores) {
    if (p->transform == POST_SOFTMAX || p->transform == POST_SOFTMAX_ZERO)
        softmax(scores, p->columns, p->transform == POST_SOFTMAX_ZERO);
    else if (p->transform != POST_NONE)
        for (size_t i = 0; i < p->columns; i++)
            scores[i] = p->transform == POST_PROBIT ? probit(scores[i]) : 1 / (1 + exp(-scores[i]));
}

void write_prediction(const op_call *c, size_t row, size_t class, double *scores) {
    const predictor *p = c->params;
    if (p->labels.data)
        copy_element(c->out[0], row, &p->labels, class);
    if (p->pairing) {
        scores[1] = scores[0];
        scores[0] = (p->pairing == PAIRED_COMPLEMENT) - scores[1];
    }
    if (p->gives_sign)
        scores[0] = scores[0] > 0 ? 1 : -1;
    else
        transform(p, scores);
    const tensor *y = score_output(c);
    store_reals(y->type, y->data, row * p->columns, scores, p->columns);
}

/* The windows and the mel filter bank that go with a spectrum. */
#include "ops/common.h"

enum { MEL_BINS, MEL_LENGTH, MEL_RATE, MEL_LOWEST, MEL_HIGHEST };

typedef struct {
    int64_t output_datatype, periodic;
    float alpha, beta;
} filter_params;

static linnet_type filter_type(const node *n) {
    return named_type(((const filter_params *)n->params)->output_datatype);
}

static linnet_status *check_filter_type(const node *n) {
    return expect_result_type(n, TYPES_NUMBER);
}

static linnet_status *infer_cosine_sum(op_call *c) {
    c->out[0]->rank = 1;
    return scalar_size(c, 0, 0, c->out[0]->dims);
}

static linnet_status *run_cosine_sum(const op_call *c) {
    const filter_params *p = c->params;
    const double given[3] = {p->alpha, p->beta},
                 *terms = c->node->op->detail ? c->node->op->detail : given;
    size_t size = tensor_count(c->out[0]), period = size - !p->periodic;
    for (size_t i = 0; i < size && !stop_due_at(i, 1); i++) {
        double angle = 2 * M_PI * (double)i / (double)period;
        set_real(c->out[0], i, terms[0] - terms[1] * cos(angle) + terms[2] * cos(2 * angle));
    }
    return NULL;
}

static linnet_status *infer_mel(op_call *c) {
    dim bins, length;
    TRY(scalar_size(c, MEL_BINS, 0, &bins));
    TRY(scalar_size(c, MEL_LENGTH, 0, &length));
    TRY(expect_at_least(length, 0, "dft_length"));
    for (size_t i = MEL_RATE; i <= MEL_HIGHEST; i++)
        TRY(op_expect_scalar(c, i));
    set_shape(c->out[0], 2, (dim[]){dim_add(c->dims, dim_div(c->dims, length, 2), 1), bins});
    return NULL;
}

/* The spectrum's bin at one of the points that lie evenly on the mel scale. */
static double mel_point(const op_call *c, int64_t point) {
    double low = log1p(real_at(c->in[MEL_LOWEST], 0) / 700),
           high = log1p(real_at(c->in[MEL_HIGHEST], 0) / 700),
           step = (high - low) / (real_at(c->in[MEL_BINS], 0) + 2),
           hertz = point ? 700 * expm1(low + (double)point * step) : real_at(c->in[MEL_LOWEST], 0);
    return floor((real_at(c->in[MEL_LENGTH], 0) + 1) * hertz / real_at(c->in[MEL_RATE], 0));
}

static linnet_status *run_mel(const op_call *c) {
    const tensor *y = c->out[0];
    clear_until_stop(y->data, tensor_bytes(y));
    for (int64_t bin = 0; bin < y->dims[1] && !stop_due(); bin++) {
        double low = mel_point(c, bin), peak = mel_point(c, bin + 1), high = mel_point(c, bin + 2),
               end = fmax(high, peak + 1);
        if (!(low >= 0 && low <= peak && peak <= high && end <= (double)y->dims[0]))
            return INVALID("the edges must rise, and lie from 0 to half of the sample rate");
        for (int64_t row = (int64_t)low; row < (int64_t)end; row++) {
            double at = (double)row,
                   weight = at < peak ? (at - low) / (peak - low) : (high - at) / (high - peak);
            set_real(y, (size_t)(row * y->dims[1] + bin), at == peak ? 1 : weight);
        }
    }
    return NULL;
}

#define FILTER(...)                                                                                \
    .result_type = filter_type, .set_types = check_filter_type, PARAMS(filter_params, __VA_ARGS__)
#define DATATYPE INT_OR(filter_params, output_datatype, LINNET_FLOAT32)
#define COSINE_SUM(...)                                                                            \
    17, "i>R", 0, infer_cosine_sum, run_cosine_sum,                                                \
        .detail = (const double[3]){__VA_ARGS__},                                                  \
        FILTER(DATATYPE, INT_OR(filter_params, periodic, 1))

const op *const filter_ops[] = {
    OP(BlackmanWindow, COSINE_SUM(0.42, 0.5, 0.08)),
    OP(HammingWindow, COSINE_SUM(25.0 / 46, 21.0 / 46)),
    OP(HammingWindow, 29, "i>R", 0, infer_cosine_sum, run_cosine_sum,
       FILTER(DATATYPE, INT_OR(filter_params, periodic, 1), FLOAT_OR(filter_params, alpha, 0.54),
              FLOAT_OR(filter_params, beta, 0.46))),
    OP(HannWindow, COSINE_SUM(0.5, 0.5)),
    OP(MelWeightMatrix, 17, "iiiff>R", 0, infer_mel, run_mel, FILTER(DATATYPE)),
    NULL,
};

/* com.microsoft's MoE and QMoE. */
#include "ops/matmul/experts.h"

#include "ops/elementwise/logistic.h"
#include "ops/expect_shape.h"

enum { QUANT_INTEGER, QUANT_MXFP4, QUANT_NVFP4 };
/* Slots of QMoE. */
enum { ROUTER_WEIGHTS = 14 };

expert_slots expert_slots_of(const experts_params *p, size_t layer) {
    if (!p->expert_weight_bits)
        return (expert_slots){2 + 2 * layer, 3 + 2 * layer};
    return (expert_slots){2 + 3 * layer, 4 + 3 * layer, 3 + 3 * layer, 11 + layer, 15 + layer};
}

static bool is_known_input(const experts_params *p, size_t slot) {
    bool known = slot <= EXPERTS_ROUTER || slot == ROUTER_WEIGHTS;
    for (size_t layer = EXPERTS_UP; layer <= EXPERTS_DOWN; layer++) {
        expert_slots s = expert_slots_of(p, layer);
        known |= slot == s.weights || slot == s.bias || slot == s.scales ||
                 slot == (p->quant_type == QUANT_INTEGER ? s.zero_points : s.global_scales);
    }
    return known;
}

static linnet_status *check_experts(const node *n) {
    const experts_params *p = n->params;
    if (p->k < 1)
        return BAD_MODEL("k must be above 0");
    if (p->activation_type == EXPERT_SWIGLU && p->swiglu_fusion != 1)
        return UNSUPPORTED("swiglu needs swiglu_fusion 1, as on ONNX Runtime's CPU");
    if (p->swiglu_limit_after_activation)
        return UNSUPPORTED("swiglu_limit_after_activation is not supported");
    if (!n->inputs[expert_slots_of(p, EXPERTS_DOWN).weights])
        return BAD_MODEL("fc2_experts_weights is missing");
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !is_known_input(p, i))
            return UNSUPPORTED("input %zu is not supported: it belongs to fc3, or to another "
                               "quant_type",
                               i);
    return NULL;
}

static int64_t block_size_of(const experts_params *p) {
    if (p->quant_type != QUANT_INTEGER)
        return p->quant_type == QUANT_MXFP4 ? 32 : 16;
    return max_int(p->block_size, 0);
}

static linnet_status *check_quantized_experts(const node *n) {
    const experts_params *p = n->params;
    int64_t bits = p->expert_weight_bits, block = block_size_of(p);
    if (bits != 2 && bits != 3 && bits != 4 && bits != 8)
        return BAD_MODEL("expert_weight_bits is %" PRId64 ", but must be 2, 3, 4 or 8", bits);
    if ((p->fc1_expert_weight_bits && p->fc1_expert_weight_bits != bits) ||
        (p->fc2_expert_weight_bits && p->fc2_expert_weight_bits != bits))
        return UNSUPPORTED("layers of different widths in bits are not supported");
    if (block && (block < 16 || block > INT32_MAX || (block & (block - 1))))
        return BAD_MODEL("block_size is %" PRId64 ", but must be a power of two from 16 up", block);
    if (p->quant_type != QUANT_INTEGER &&
        (bits != 4 || p->weights_prepacked != 1 || (p->block_size > 0 && p->block_size != block)))
        return UNSUPPORTED("FP4 needs 4 bits, weights_prepacked 1 and a block_size of %" PRId64,
                           block);
    for (size_t layer = EXPERTS_UP; layer <= EXPERTS_DOWN; layer++)
        if (!n->inputs[expert_slots_of(p, layer).scales])
            return BAD_MODEL("fc%zu_scales is missing", layer + 1);
    return check_experts(n);
}

static linnet_status *check_quantized_types(const node *n) {
    expert_slots s = expert_slots_of(n->params, EXPERTS_UP);
    if (n->inputs[s.weights]->t.type != LINNET_UINT8)
        return BAD_MODEL("the weights must be uint8");
    return type_in(n->inputs[s.scales]->t.type, TYPES_FLOAT | TYPES_FLOAT8)
               ? NULL
               : BAD_MODEL("the scales must be floats");
}

static expert_coding coding_of(const experts_params *p) {
    if (p->quant_type != QUANT_INTEGER)
        return CODES_FP4;
    return p->weights_prepacked == 1 && (p->expert_weight_bits == 2 || p->expert_weight_bits == 4)
               ? CODES_INTERLEAVED
               : CODES_INTEGER;
}

/* The elements that hold `count` weights. */
static dim packed_length(const op_call *c, const expert_matrices *m, dim count) {
    return m->bits ? dim_div_up(c->dims, dim_mul(c->dims, count, (dim)m->bits), 8) : count;
}

static bool divides(int64_t unit, dim size) {
    return dim_is_symbolic(size) || size % unit == 0;
}

static bool fills_bytes(const expert_matrices *m, dim count) {
    return dim_is_symbolic(count) || count % 8 * (dim)m->bits % 8 == 0;
}

static linnet_status *check_quantization(const op_call *c, const expert_matrices *m, dim experts) {
    if (!fills_bytes(m, m->depth))
        return INVALID("a row of %" PRId64 " weights is not whole bytes", m->depth);
    if (m->coding == CODES_INTERLEAVED &&
        !(divides(64, m->depth) && divides(16 / (int64_t)m->bits, m->columns)))
        return INVALID("weights of shape %s are not whole tiles, as weights_prepacked 1 needs",
                       shape_text(m->weights).text);
    TRY(require_shape(m->global_scales, "a global scale", SHAPE(experts)));
    if (!m->block && m->scales->rank != 3) {
        TRY(require_shape(m->scales, "a scale", SHAPE(experts, m->columns)));
        return require_shape(m->zero_points, "a zero point",
                             SHAPE(experts, packed_length(c, m, m->columns)));
    }
    dim blocks = m->block ? dim_div_up(c->dims, m->depth, (dim)m->block) : 1;
    TRY(require_shape(m->scales, "a scale", SHAPE(experts, m->columns, blocks)));
    return require_shape(m->zero_points, "a zero point",
                         SHAPE(experts, m->columns, packed_length(c, m, blocks)));
}

static linnet_status *check_matrices(const op_call *c, const expert_matrices *m, dim experts) {
    /* Older models name the last two axes the other way round, for the same bytes. */
    if (!fills_bytes(m, m->columns) ||
        !shape_fits(m->weights, SHAPE(experts, m->depth, packed_length(c, m, m->columns))))
        TRY(require_shape(m->weights, "a layer of weights",
                          SHAPE(experts, m->columns, packed_length(c, m, m->depth))));
    TRY(require_shape(m->bias, "a bias", SHAPE(experts, m->columns)));
    return m->bits ? check_quantization(c, m, experts) : NULL;
}

static expert_matrices matrices_of(const op_call *c, size_t layer) {
    const experts_params *p = c->params;
    expert_slots s = expert_slots_of(p, layer);
    if (!p->expert_weight_bits)
        return (expert_matrices){c->in[s.weights], c->in[s.bias]};
    return (expert_matrices){c->in[s.weights],
                             c->in[s.bias],
                             .bits = (size_t)p->expert_weight_bits,
                             c->in[s.scales],
                             c->in[s.zero_points],
                             c->in[s.global_scales],
                             c->in[s.scales]->rank == 3 ? (size_t)block_size_of(p) : 0,
                             coding_of(p)};
}

static routing routing_of(const op_call *c) {
    const experts_params *p = c->params;
    routing r = {c->in[EXPERTS_ROUTER], p->expert_weight_bits ? c->in[ROUTER_WEIGHTS] : NULL,
                 (size_t)p->k, p->normalize_routing_weights == 1};
    /* ONNX Runtime's kernel for the forms that it shares with CUDA. */
    if (coding_of(p) != CODES_INTEGER || p->expert_weight_bits == 3) {
        r.normalizes &= !r.weights;
        return r;
    }
    r.later_wins = r.skips_slight = true;
    /* Its other QMoE takes a softmax of the chosen scores, whatever the attribute says. */
    if (p->expert_weight_bits) {
        r.normalizes |= !r.weights;
        r.least_weight = 1e-8f;
    }
    return r;
}

linnet_status *describe_experts(const op_call *c, experts_layer *l) {
    const experts_params *p = c->params;
    const tensor *x = c->in[EXPERTS_INPUT];
    *l = (experts_layer){.routing = routing_of(c),
                         {matrices_of(c, EXPERTS_UP), matrices_of(c, EXPERTS_DOWN)}};
    expert_matrices *up = &l->layers[EXPERTS_UP], *down = &l->layers[EXPERTS_DOWN];
    TRY(op_expect_rank(x, 2, 3));
    TRY(op_expect_rank(down->weights, 3, 3));
    l->tokens = dim_product(c->dims, x->dims, 0, x->rank - 1);
    l->experts = down->weights->dims[0];
    dim weights = dim_product(c->dims, down->weights->dims, 1, 3);
    if (down->bits)
        weights = dim_div(c->dims, dim_mul(c->dims, weights, 8), (dim)down->bits);
    up->depth = down->columns = x->dims[x->rank - 1];
    down->depth = dim_div(c->dims, weights, up->depth);
    up->columns = dim_mul(c->dims, down->depth, p->activation_type == EXPERT_SWIGLU ? 2 : 1);
    TRY(expect_at_least(down->depth, 1, "the experts' inner size"));
    TRY(expect_at_least(l->experts, p->k, "the number of experts"));
    TRY(require_shape(l->routing.scores, "router_probs", SHAPE(l->tokens, l->experts)));
    TRY(require_shape(l->routing.weights, "router_weights", SHAPE(l->tokens, l->experts)));
    TRY(check_matrices(c, down, l->experts));
    return check_matrices(c, up, l->experts);
}

static linnet_status *infer_experts(op_call *c) {
    experts_layer l;
    TRY(describe_experts(c, &l));
    return infer_same_shape(c);
}

/* Up to CHUNK weights, of one block. */
static void read_weights(const expert_matrices *m, size_t expert, size_t column, range depth,
                         double *out) {
    size_t count = depth.end - depth.begin;
    if (!m->bits) {
        load_reals(out, m->weights->type, m->weights->data,
                   (expert * (size_t)m->columns + column) * (size_t)m->depth + depth.begin, 1,
                   count);
        return;
    }
    uint8_t codes[CHUNK];
    double scale = expert_scale(m, expert, column, depth.begin),
           zero_point = expert_zero_point(m, expert, column, depth.begin);
    read_expert_codes(m, expert, column, depth, codes);
    for (size_t i = 0; i < count; i++)
        out[i] = (codes[i] - zero_point) * scale;
}

static double column_product(const expert_matrices *m, size_t expert, size_t column,
                             const double *x) {
    size_t step = m->block ? min_size(m->block, CHUNK) : CHUNK;
    double weights[CHUNK],
        sum = m->bias ? real_at(m->bias, expert * (size_t)m->columns + column) : 0;
    for (size_t first = 0; first < (size_t)m->depth; first += step) {
        size_t end = min_size(first + step, (size_t)m->depth);
        read_weights(m, expert, column, (range){first, end}, weights);
        for (size_t k = first; k < end; k++)
            sum += x[k] * weights[k - first];
    }
    return sum;
}

static double at_most(double x, double limit) {
    return x > limit ? limit : x;
}

static double inner_value(const experts_params *p, const expert_matrices *up, size_t expert,
                          size_t unit, const double *x) {
    double y = column_product(up, expert, p->activation_type == EXPERT_SWIGLU ? 2 * unit : unit, x);
    switch (p->activation_type) {
    case EXPERT_RELU:
        return y < 0 ? 0 : y;
    case EXPERT_GELU:
        return y * sigmoid(1.5957691216057308 * (y + 0.044715 * y * y * y));
    case EXPERT_SILU:
        return silu(y);
    case EXPERT_SWIGLU: {
        double gate = at_most(y, p->swiglu_limit),
               linear = at_most(column_product(up, expert, 2 * unit + 1, x), p->swiglu_limit);
        return gate * sigmoid(p->activation_alpha * gate) *
               (p->activation_beta - at_most(-linear, p->swiglu_limit));
    }
    default:
        return y;
    }
}

static size_t experts_scratch(const op_call *c) {
    experts_layer l;
    /* The shape rule has passed. */
    linnet_status_free(describe_experts(c, &l));
    const expert_matrices *down = &l.layers[EXPERTS_DOWN];
    return size_product(2 * (size_t)down->columns + (size_t)down->depth, sizeof(double)) +
           size_product(l.routing.k, sizeof(candidate) + sizeof(expert_choice));
}

static linnet_status *run_experts(const op_call *c) {
    experts_layer l;
    TRY(describe_experts(c, &l));
    const tensor *input = c->in[EXPERTS_INPUT];
    const expert_matrices *down = &l.layers[EXPERTS_DOWN];
    size_t width = (size_t)down->columns, units = (size_t)down->depth;
    double *x = c->scratch, *y = x + width, *inner = y + width;
    candidate *ranking = (candidate *)(inner + units);
    expert_choice *choices = (expert_choice *)(ranking + l.routing.k);
    for (size_t token = 0; token < (size_t)l.tokens && !stop_due(); token++) {
        route_token(&l.routing, token, ranking, choices);
        load_reals(x, input->type, input->data, token * width, 1, width);
        memset(y, 0, width * sizeof *y);
        for (const expert_choice *e = choices; e < choices + l.routing.k; e++) {
            for (size_t i = 0; e->expert != NO_EXPERT && i < units && !stop_due(); i++)
                inner[i] = inner_value(c->params, &l.layers[EXPERTS_UP], e->expert, i, x);
            for (size_t i = 0; e->expert != NO_EXPERT && i < width && !stop_due(); i++)
                y[i] += e->weight * column_product(down, e->expert, i, inner);
        }
        store_reals(input->type, c->out[0]->data, token * width, y, width);
    }
    return NULL;
}

#define EXPERTS TYPES_FLOAT, infer_experts, run_experts, MICROSOFT, .scratch_size = experts_scratch
#define OPTION(field, value) INT_OR(experts_params, field, value)
/* ONNX Runtime's CPU takes use_sparse_mixer, and routes as it does without it. */
#define EXPERTS_ATTRIBUTES                                                                         \
    OPTION(k, 1), OPTION(normalize_routing_weights, 0), OPTION(swiglu_fusion, 0),                  \
        OPTION(swiglu_limit_after_activation, 0), IGNORED(use_sparse_mixer),                       \
        CHOICE(experts_params, activation_type, "relu|gelu|silu|identity|swiglu"),                 \
        FLOAT_OR(experts_params, activation_alpha, 1),                                             \
        FLOAT_OR(experts_params, activation_beta, 0),                                              \
        FLOAT_OR(experts_params, swiglu_limit, INFINITY)

const op *const expert_ops[] = {
    OP(MoE, 1, "TTT?TTTTT>T", EXPERTS, .check = check_experts,
       PARAMS(experts_params, EXPERTS_ATTRIBUTES)),
    OP(QMoE, 1, "TTU?VTUVTUVTUUUTFFFFVV>T", EXPERTS, .check = check_quantized_experts,
       .set_types = check_quantized_types,
       PARAMS(experts_params, EXPERTS_ATTRIBUTES, OPTION(expert_weight_bits, 4),
              OPTION(fc1_expert_weight_bits, 0), OPTION(fc2_expert_weight_bits, 0),
              IGNORED(fc3_expert_weight_bits), OPTION(block_size, 0), OPTION(weights_prepacked, -1),
              OPTION(accuracy_level, 0), CHOICE(experts_params, quant_type, "int|fp4|nvfp4"))),
    NULL,
};

#include "passes/padding/token_axes.h"

#include "ops/quantize/fused.h"
#include "passes/build.h"

#include <string.h>

/* A 0 in a Reshape's target may stand for another size, but then there are no elements. */
static bool is_size(const batch_shape *b, dim size, dim expected) {
    return dim_first_choice(&b->g->dims, size) == expected;
}

bool has_tokens_at(const batch_shape *b, const value *v, int axis) {
    const tensor *t = &v->t;
    if (axis >= t->rank || !type_in(t->type, TYPES_BASIC))
        return false;
    return axis ? is_size(b, t->dims[0], b->items) && is_size(b, t->dims[axis], b->tokens)
                : is_size(b, t->dims[0], b->all);
}

bool is_reshaping(const node *n) {
    return ((n->op->flags & OP_VIEW) && !node_is(n, "BitCast") && !node_is(n, "Dropout")) ||
           node_is(n, "Expand");
}

/* ---- Attention ---- */

static bool has_only(const node *n, unsigned slots) {
    for (size_t i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !(slots >> i & 1))
            return false;
    for (size_t i = 1; i < n->output_count; i++)
        if (output_is_read(n, i))
            return false;
    return true;
}

static bool read_fused(const node *n, attention_tokens *a) {
    const fused_attention_params *p = n->params;
    for (size_t slot = 0; slot <= ATTENTION_RESULT; slot++) {
        a->axes[slot] = slot == ATTENTION_MASK ? NO_TOKENS : p->axes[slot][AXIS_POSITION];
        if (slot != ATTENTION_MASK && p->axes[slot][AXIS_BATCH] != 0)
            return false;
    }
    a->mask = n->inputs[ATTENTION_MASK];
    a->source = (row_source){SCORE_MASK, .is_causal = p->causal};
    return true;
}

/* With both masks, neither alone tells that a query sees some key. */
static void read_masks(const node *n, value *padding, value *scores, attention_tokens *a) {
    const multi_head_params *p = n->params;
    a->mask = !padding ? scores : !scores && p->mask_filter_value <= HIDDEN_SCORE ? padding : NULL;
    a->source = (row_source){padding ? PADDING_MASK : SCORE_MASK, .is_causal = p->unidirectional};
}

bool read_attention(const node *n, attention_tokens *a) {
    enum { PADDING = 4, SCORES };
    value *const *in = n->inputs;
    *a = (attention_tokens){{1, 1, 1, NO_TOKENS, 1}};
    if (n->op == &fused_attention_op)
        return read_fused(n, a);
    if (n->op == IF_BUILT(fused_ProjectedAttention, &projected_attention_op) && is_float32(in[0])) {
        a->axes[ATTENTION_KEY] = a->axes[ATTENTION_VALUE] = NO_TOKENS;
        read_masks(n, in[PROJECTED_PADDING], in[PROJECTED_MASK], a);
        return has_only(n, ~(1u << PROJECTED_PAST));
    }
    if (!node_is_contrib(n, "MultiHeadAttention") || !is_float32(in[0]) ||
        (n->op->flags & OP_USERS))
        return false;
    read_masks(n, in[PADDING], in[SCORES], a);
    return has_only(n, (2u << SCORES) - 1) && in[ATTENTION_VALUE] && in[ATTENTION_KEY]->t.rank == 3;
}

/* ---- Other nodes. Each rule is as token_axis_of_input. ---- */

typedef int token_rule(const batch_shape *b, const node *n, size_t slot, int axis);

static int broadcast(const batch_shape *b, const node *n, size_t slot, int axis) {
    const tensor *x = &n->inputs[slot]->t;
    int missing = n->outputs[0]->t.rank - x->rank;
    (void)b;
    if (x->rank == UNKNOWN_RANK || !type_in(x->type, TYPES_BASIC))
        return MIXES_TOKENS;
    bool varies =
        (!missing && x->dims[0] != 1) || (axis >= missing && x->dims[axis - missing] != 1);
    return varies ? axis : NO_TOKENS;
}

/* A node with tokens only in its first input. The others are weights, or single numbers. */
static int first_only(const node *n, size_t slot, int axis) {
    const tensor *x = &n->inputs[slot]->t;
    if (!slot)
        return axis;
    return x->known || (has_fixed_shape(x) && tensor_count(x) == 1) ? NO_TOKENS : MIXES_TOKENS;
}

static int product(const batch_shape *b, const node *n, size_t slot, int axis) {
    const tensor *weights = &n->inputs[LINEAR_WEIGHTS]->t;
    (void)b;
    if (axis + 1 >= n->outputs[0]->t.rank || (n->op != &blocks_matmul_op && weights->rank != 2))
        return MIXES_TOKENS;
    if (slot == INTEGER_INPUT_SCALE && n->op == &integer_matmul_op)
        return NO_TOKENS;
    return slot == LINEAR_RESIDUAL  ? axis
           : slot == LINEAR_WEIGHTS ? NO_TOKENS
                                    : first_only(n, slot, axis);
}

int64_t integer_attribute(const node *n, const char *name) {
    int64_t number = 0;
    for (const attribute_spec *spec = n->op->attributes; spec && spec->name; spec++)
        if (strcmp(spec->name, name) == 0)
            memcpy(&number, (const char *)n->params + spec->offset, sizeof number);
    return number;
}

static int64_t axis_attribute(const node *n) {
    int64_t axis = integer_attribute(n, "axis");
    return axis < 0 ? axis + n->inputs[0]->t.rank : axis;
}

/* Normalisations, which may take all the axes from theirs on. */
static int from_axis(const batch_shape *b, const node *n, size_t slot, int axis) {
    if (axis_attribute(n) <= axis)
        return MIXES_TOKENS;
    return !slot ? axis : broadcast(b, n, slot, axis) == NO_TOKENS ? NO_TOKENS : MIXES_TOKENS;
}

/* Concat and Split. */
static int along_axis(const batch_shape *b, const node *n, size_t slot, int axis) {
    (void)b;
    if (!axis_attribute(n) || axis_attribute(n) == axis)
        return MIXES_TOKENS;
    return node_is(n, "Concat") ? axis : first_only(n, slot, axis);
}

static int gather(const batch_shape *b, const node *n, size_t slot, int axis) {
    (void)b;
    return axis_attribute(n) > axis ? first_only(n, slot, axis) : MIXES_TOKENS;
}

static int slice(const batch_shape *b, const node *n, size_t slot, int axis) {
    const value *axes = n->input_count > 3 ? n->inputs[3] : NULL;
    (void)b;
    if (!axes || !axes->t.known)
        return MIXES_TOKENS;
    for (size_t i = 0; i < tensor_count(&axes->t); i++) {
        int64_t cut = int_at(&axes->t, i) + (int_at(&axes->t, i) < 0 ? n->inputs[0]->t.rank : 0);
        if (!cut || cut == axis)
            return MIXES_TOKENS;
    }
    return slot ? NO_TOKENS : axis;
}

static int reduction(const batch_shape *b, const node *n, size_t slot, int axis) {
    unsigned bits = fixed_reduced_axes(n);
    (void)b;
    return bits && !(bits & ((2u << axis) - 1)) ? first_only(n, slot, axis) : MIXES_TOKENS;
}

static int transpose(const batch_shape *b, const node *n, size_t slot, int axis) {
    int order[MAX_RANK];
    (void)b, (void)slot;
    return read_order(n, order) && !order[0] ? order[axis] : MIXES_TOKENS;
}

/* The product of the sizes between the items and the tokens. 0 unless all others are fixed. */
static size_t planes_of(const tensor *t, int axis) {
    for (int other = 1; other < t->rank; other++)
        if (other != axis && t->dims[other] <= 0)
            return 0;
    return tensor_span(t, 1, axis);
}

static int reshape(const batch_shape *b, const node *n, size_t slot, int axis) {
    const value *x = n->inputs[0];
    size_t planes = planes_of(&n->outputs[0]->t, axis);
    if (slot || !planes)
        return planes ? NO_TOKENS : MIXES_TOKENS;
    if (node_is(n, "Expand"))
        return x->t.rank == n->outputs[0]->t.rank && has_tokens_at(b, x, axis) ? axis
                                                                               : MIXES_TOKENS;
    for (int own = x->t.rank - 1; own >= 0; own--)
        if (has_tokens_at(b, x, own) && planes_of(&x->t, own) == planes)
            return own;
    return MIXES_TOKENS;
}

static int quantize(const batch_shape *b, const node *n, size_t slot, int axis) {
    const tensor *x = &n->inputs[slot]->t;
    if (node_is(n, "DynamicQuantizeLinear"))
        return b->may_quantize ? axis : MIXES_TOKENS;
    return !slot ? axis : has_fixed_shape(x) && tensor_count(x) == 1 ? NO_TOKENS : MIXES_TOKENS;
}

/* The tables have a row for each token, unless there are positions to look up. */
static int rotate(const batch_shape *b, const node *n, size_t slot, int axis) {
    enum { POSITIONS = 3 };
    (void)b;
    if (axis != n->outputs[0]->t.rank - 2)
        return MIXES_TOKENS;
    return !slot ? axis : slot == POSITIONS || !n->inputs[POSITIONS] ? 1 : NO_TOKENS;
}

static token_rule *rule_of(const node *n) {
    static const struct {
        const char *op_type;
        token_rule *rule;
    } rules[] = {{"Clip", quantize},
                 {"Concat", along_axis},
                 {"DequantizeLinear", quantize},
                 {"DynamicQuantizeLinear", quantize},
                 {"Gather", gather},
                 {"LayerNormalization", from_axis},
                 {"LogSoftmax", from_axis},
                 {"LpNormalization", from_axis},
                 {"QuantizeLinear", quantize},
                 {"RMSNormalization", from_axis},
                 {"RotaryEmbedding", rotate},
                 {"Slice", slice},
                 {"Softmax", from_axis},
                 {"Split", along_axis},
                 {"Transpose", transpose}};
    if (n->channels_last || (n->op->flags & (OP_USERS | OP_RANDOM)))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (node_is(n, rules[i].op_type))
            return rules[i].rule;
    if (n->op->flags & OP_LINEAR)
        return strstr(n->op->name, "MatMul") ? product : NULL;
    if (n->op->flags & OP_ELEMENTWISE)
        return broadcast;
    return is_reshaping(n) ? reshape : op_is_reduction(n->op) ? reduction : NULL;
}

int token_axis_of_input(const batch_shape *b, const node *n, size_t slot, int axis) {
    attention_tokens a;
    if (!n->inputs[slot])
        return NO_TOKENS;
    if (read_attention(n, &a))
        return axis != a.axes[ATTENTION_RESULT] ? MIXES_TOKENS
               : slot < ATTENTION_MASK          ? a.axes[slot]
                                                : NO_TOKENS;
    token_rule *rule = rule_of(n);
    return rule ? rule(b, n, slot, axis) : MIXES_TOKENS;
}

bool keeps_tokens_apart(const batch_shape *b, const node *n, int axis) {
    bool has_tokens = false;
    if (!n->outputs[0] || !has_tokens_at(b, n->outputs[0], axis))
        return false;
    for (size_t i = 1; i < n->output_count; i++)
        if (output_is_read(n, i) && !node_is(n, "Split") && !node_is(n, "DynamicQuantizeLinear"))
            return false;
    for (size_t i = 0; i < n->input_count; i++) {
        int own = token_axis_of_input(b, n, i, axis);
        if (own == MIXES_TOKENS ||
            (own >= 0 && rule_of(n) != broadcast && !has_tokens_at(b, n->inputs[i], own)))
            return false;
        has_tokens |= own >= 0;
    }
    return has_tokens;
}

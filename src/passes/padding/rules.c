/* A node keeps the claim of proof.c if it does not work along an axis that grows, or if what it
 * meets there is hidden from a Softmax or is zero. */
#include "passes/padding/facts.h"

#include "passes/rewrite.h"

#include <math.h>
#include <string.h>

typedef struct {
    const node *n;
    const fact *facts;
    fact *out; /* of its first output */
} prover;

static const fact *fact_at(const prover *p, size_t slot) {
    static const fact absent;
    return slot < p->n->input_count && p->n->inputs[slot] ? &p->facts[p->n->inputs[slot]->id]
                                                          : &absent;
}

/* An axis of size 1 that grows is no longer broadcast. The last `skipped` axes do not count. */
static bool broadcasts_alike(const fact *from, const fact *to, int skipped) {
    for (int back = skipped + 1; back <= from->real.rank; back++)
        if ((from->growing >> (back - 1) & 1) &&
            (back > to->real.rank ||
             from->real.dims[from->real.rank - back] != to->real.dims[to->real.rank - back]))
            return false;
    return true;
}

static bool is_scalar_up_to(const value *v, double least, double most) {
    return v->t.known && tensor_count(&v->t) == 1 && real_at(&v->t, 0) >= least &&
           real_at(&v->t, 0) <= most;
}

static void follow_where(const prover *p) {
    value *const *in = p->n->inputs;
    const fact *condition = fact_at(p, 0);
    p->out->zero = ~0u;
    for (size_t side = 1; side < 3; side++) {
        p->out->zero &= is_scalar_up_to(in[side], 0, 0) ? ~0u : fact_at(p, side)->zero;
        if (!is_scalar_up_to(in[side], -INFINITY, HIDDEN_SCORE) || !condition->real.data ||
            fact_at(p, 3 - side)->may_mask)
            continue;
        fact mask = *condition;
        p->out->hides = examine_control(&mask, side == 1) && mask.hides;
    }
}

static bool elementwise(const prover *p) {
    const fact *a = fact_at(p, 0), *b = fact_at(p, 1);
    for (size_t i = 0; i < p->n->input_count; i++)
        if (!broadcasts_alike(fact_at(p, i), p->out, 0))
            return false;
    if (node_is(p->n, "Add"))
        p->out->hides = (a->hides && !b->may_mask) || (b->hides && !a->may_mask);
    else if (node_is(p->n, "Mul"))
        p->out->zero = a->zero | b->zero;
    else if (node_is(p->n, "Where"))
        follow_where(p);
    if (node_is(p->n, "Cast") && type_in(a->real.type, TYPES_FLOAT) &&
        type_in(p->out->real.type, TYPES_FLOAT)) {
        p->out->hides = a->hides;
        p->out->zero = a->zero;
    }
    return true;
}

static bool expand(const prover *p) {
    p->out->hides = fact_at(p, 0)->hides;
    return broadcasts_alike(fact_at(p, 0), p->out, 0);
}

/* The sizes of the growing axes, with the product of the others between them. */
static size_t outline_shape(const fact *f, int64_t *outline) {
    size_t count = 0;
    outline[0] = 1;
    for (int axis = 0; axis < f->real.rank; axis++) {
        if (f->growing & axis_bit(f, axis)) {
            outline[++count] = f->real.dims[axis];
            outline[++count] = f->padded.dims[axis];
            outline[++count] = 1;
        } else {
            outline[count] *= f->real.dims[axis];
        }
    }
    return count + 1;
}

static bool view(const prover *p) {
    int64_t before[3 * MAX_RANK + 1], after[3 * MAX_RANK + 1];
    size_t count = outline_shape(fact_at(p, 0), before);
    return count == outline_shape(p->out, after) &&
           memcmp(before, after, count * sizeof *before) == 0;
}

static bool transpose(const prover *p) {
    (void)p;
    return true;
}

static int64_t int_attribute(const node *n, const char *name, int64_t fallback) {
    for (size_t i = 0; i < n->attribute_count; i++)
        if (n->attributes[i].kind == ATTRIBUTE_INT && strcmp(n->attributes[i].name, name) == 0)
            memcpy(&fallback, n->attributes[i].items, sizeof fallback);
    return fallback;
}

static bool only_first_grows(const prover *p) {
    for (size_t i = 1; i < p->n->input_count; i++)
        if (fact_at(p, i)->growing)
            return false;
    return true;
}

/* Concat and Split. */
static bool across_axis(const prover *p) {
    const fact *whole = node_is(p->n, "Split") ? fact_at(p, 0) : p->out;
    return !(whole->growing & axis_bit(whole, int_attribute(p->n, "axis", 0)));
}

static bool counts_from_front(const value *v) {
    for (size_t i = 0; v->t.known && v->t.data && i < tensor_count(&v->t); i++)
        if (int_at(&v->t, i) < 0)
            return false;
    return v->t.known && v->t.data;
}

/* Its ends only decide the shape. */
static bool slice(const prover *p) {
    enum { STARTS = 1, AXES = 3, STEPS };
    value *const *in = p->n->inputs;
    if (p->n->input_count <= STEPS || !in[STARTS] || !in[STARTS]->t.known ||
        (in[STEPS] && !counts_from_front(in[STEPS])) || (in[AXES] && !in[AXES]->t.known))
        return false;
    for (size_t i = 0; i < tensor_count(&in[STARTS]->t); i++)
        if (int_at(&in[STARTS]->t, i) < 0 &&
            (fact_at(p, 0)->growing &
             axis_bit(fact_at(p, 0), in[AXES] ? int_at(&in[AXES]->t, i) : (int64_t)i)))
            return false;
    return true;
}

/* A constant index could be beyond the real size, which has to stay an error. */
static bool gather(const prover *p) {
    const fact *x = fact_at(p, 0);
    return !(x->growing & axis_bit(x, int_attribute(p->n, "axis", 0))) ||
           is_scalar_up_to(p->n->inputs[1], 0, 0);
}

static bool normalize(const prover *p) {
    const fact *x = fact_at(p, 0);
    return only_first_grows(p) &&
           !(x->growing & (2 * axis_bit(x, int_attribute(p->n, "axis", -1)) - 1));
}

static bool skip_normalize(const prover *p) {
    return !(p->out->growing & 1) && broadcasts_alike(fact_at(p, 1), p->out, 0);
}

static bool by_rows(const prover *p) {
    return only_first_grows(p) && !(fact_at(p, 0)->growing & 1) &&
           !int_attribute(p->n, "transA", 0);
}

static bool softmax(const prover *p) {
    const fact *x = fact_at(p, 0);
    bool joins_axes = p->n->opset < 13;
    unsigned axis = axis_bit(x, int_attribute(p->n, "axis", joins_axes ? 1 : -1));
    p->out->zero = x->growing & (joins_axes ? 2 * axis - 1 : axis);
    return !p->out->zero || (axis == 1 && x->hides);
}

static bool reduce(const prover *p) {
    const fact *x = fact_at(p, 0);
    unsigned from_front = fixed_reduced_axes(p->n), met = 0;
    for (int axis = 0; axis < x->real.rank; axis++)
        met |= from_front >> axis & 1 ? x->growing & axis_bit(x, axis) : 0;
    return from_front &&
           (!met || (node_is(p->n, "ReduceSum") && !(met & (met - 1)) && (met & x->zero)));
}

static bool matrix_product(const prover *p) {
    const fact *a = fact_at(p, 0), *b = fact_at(p, 1);
    return a->real.rank > 1 && b->real.rank > 1 && broadcasts_alike(a, p->out, 2) &&
           broadcasts_alike(b, p->out, 2) && (!(a->growing & 1) || (a->zero & 1) || (b->zero & 2));
}

static bool attention(const prover *p) {
    enum { KEYS = 1, VALUES, MASK, POSITIONS = 2 };
    const fact *mask = fact_at(p, MASK), *keys = fact_at(p, KEYS);
    for (size_t i = 0; i < p->n->input_count; i++)
        if (i > MASK ? p->n->inputs[i] != NULL
                     : i < MASK && (fact_at(p, i)->growing & ~(unsigned)POSITIONS))
            return false;
    for (size_t i = 1; i < p->n->output_count; i++)
        if (p->n->outputs[i])
            return false;
    int64_t queries = p->out->real.dims[p->out->real.rank - 2];
    if ((mask->growing & ~3u) ||
        ((mask->growing & 2) && mask->real.dims[mask->real.rank - 2] != queries) ||
        int_attribute(p->n, "left_window_size", -1) >= 0 ||
        int_attribute(p->n, "right_window_size", -1) >= 0)
        return false;
    if (!keys->growing)
        return !(mask->growing & 1);
    int64_t key_count = keys->real.dims[keys->real.rank - 2];
    if (int_attribute(p->n, "is_causal", 0))
        return !p->n->inputs[MASK] && queries <= key_count;
    return mask->hides && (int64_t)row_length(&mask->real) == key_count;
}

typedef bool node_rule(const prover *p);

static node_rule *rule_for(const node *n) {
    static const struct {
        const char *op_type;
        node_rule *rule;
    } rules[] =
        {
            {"Attention", attention},
            {"Concat", across_axis},
            {"DequantizeLinear", only_first_grows},
            {"Expand", expand},
            {"Gather", gather},
            {"Gemm", by_rows},
            {"LayerNormalization", normalize},
            {"LpNormalization", normalize},
            {"MatMul", matrix_product},
            {"QuantizeLinear", only_first_grows},
            {"RMSNormalization", normalize},
            {"ReduceL2", reduce},
            {"ReduceMax", reduce},
            {"ReduceMean", reduce},
            {"ReduceSum", reduce},
            {"SimplifiedLayerNormalization", normalize},
            {"Slice", slice},
            {"Softmax", softmax},
            {"Split", across_axis},
            {"Transpose", transpose},
        },
      microsoft_rules[] = {
          {"BiasGelu", by_rows},
          {"DynamicQuantizeMatMul", by_rows},
          {"FastGelu", by_rows},
          {"MatMulNBits", by_rows},
          {"SkipLayerNormalization", skip_normalize},
          {"SkipSimplifiedLayerNormalization", skip_normalize},
      };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (node_is(n, rules[i].op_type))
            return rules[i].rule;
    for (size_t i = 0; i < COUNT_OF(microsoft_rules); i++)
        if (node_is_in(n, "com.microsoft", microsoft_rules[i].op_type))
            return microsoft_rules[i].rule;
    if (n->op->flags & (OP_RANDOM | OP_USERS))
        return NULL;
    return n->op->flags & OP_ELEMENTWISE ? elementwise : n->op->flags & OP_VIEW ? view : NULL;
}

bool has_padding_rule(const node *n) {
    return rule_for(n);
}

bool passes_masks_on(const node *n) {
    node_rule *rule = rule_for(n);
    return rule == elementwise || rule == view || rule == expand || rule == transpose ||
           rule == slice || rule == gather || rule == across_axis;
}

bool node_keeps_claim(const node *n, fact *facts) {
    prover p = {n, facts, &facts[n->outputs[0]->id]};
    bool may_mask = false;
    for (size_t i = 0; i < n->input_count; i++)
        may_mask |= fact_at(&p, i)->may_mask;
    for (size_t i = 0; may_mask && i < n->output_count; i++)
        if (n->outputs[i])
            facts[n->outputs[i]->id].may_mask = passes_masks_on(n);
    return rule_for(n)(&p);
}

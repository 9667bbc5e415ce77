/* The claim, for each value in turn: cropping the padded run's value to the real run's shape gives
 * the real run's value. An axis grows if its sizes differ. A node keeps the claim if it does not
 * work along such an axis, or if what it meets there is hidden from a Softmax or is zero. */
#include "passes/padding_proof.h"

#include "passes/rewrite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A score this far down weighs nothing, and one below LOW might be part of some other mask. */
static const double HIDDEN = -1e4, LOW = -1e3;

typedef struct {
    tensor real, padded;    /* shapes; a control value's have its elements too */
    unsigned growing, zero; /* axes as bits, from the last. Along `zero` ones the padding is 0. */
    bool hides;             /* each row is HIDDEN in its padding, and not in all of its real part */
    bool may_mask;          /* some real element may be LOW by design */
} fact;

typedef struct {
    const graph *g;
    const padding_roles *roles;
    fact *facts; /* by value */
    const node *n;
    fact *out; /* of its first output */
} prover;

/* ---- Shapes ---- */

typedef struct {
    const graph *g;
    const tensor *inputs;
    bool is_unknown;
} size_lookup;

static int64_t size_of_symbol(void *context, dim symbol) {
    size_lookup *l = context;
    for (size_t i = 0; i < l->g->input_count; i++)
        for (int axis = 0; axis < l->g->inputs[i]->t.rank; axis++)
            if (l->g->inputs[i]->t.dims[axis] == symbol)
                return l->inputs[i].dims[axis];
    l->is_unknown = true;
    return 1;
}

int64_t size_for_inputs(const graph *g, const tensor *inputs, dim d) {
    size_lookup l = {g, inputs};
    int64_t size = dim_evaluate(&g->dims, d, size_of_symbol, &l);
    return l.is_unknown ? -1 : size;
}

tensor shape_for_inputs(const graph *g, const tensor *inputs, const value *v) {
    tensor t = {v->t.type, v->t.rank};
    for (int axis = 0; axis < t.rank; axis++)
        t.dims[axis] = size_for_inputs(g, inputs, v->t.dims[axis]);
    return t;
}

static unsigned axis_bit(const fact *f, int64_t axis) {
    return 1u << (axis < 0 ? -1 - axis : f->real.rank - 1 - axis);
}

static bool find_growing(fact *f) {
    if (f->real.rank < 0 || f->real.rank != f->padded.rank)
        return false;
    for (int axis = 0; axis < f->real.rank; axis++) {
        if (f->real.dims[axis] < 1 || f->padded.dims[axis] < f->real.dims[axis])
            return false;
        f->growing |= f->padded.dims[axis] > f->real.dims[axis] ? axis_bit(f, axis) : 0;
    }
    return true;
}

/* ---- Control values ---- */

/* The axes before the last along which this row of the padded value lies in the padding. */
static unsigned locate_row(const fact *f, size_t row, size_t *real_row) {
    unsigned outside = 0;
    size_t step = 1;
    *real_row = 0;
    for (int axis = f->real.rank - 2; axis >= 0; axis--) {
        size_t at = row % (size_t)f->padded.dims[axis];
        row /= (size_t)f->padded.dims[axis];
        outside |= at >= (size_t)f->real.dims[axis] ? axis_bit(f, axis) : 0;
        *real_row += at * step;
        step *= (size_t)f->real.dims[axis];
    }
    return outside;
}

static size_t row_length(const tensor *t) {
    return t->rank ? (size_t)t->dims[t->rank - 1] : 1;
}

typedef struct {
    double least, most;
} span;

static span span_of(const tensor *t, size_t first, size_t count) {
    span s = {INFINITY, -INFINITY};
    double some[CHUNK];
    for (size_t done = 0; done < count; done += CHUNK) {
        size_t length = min_size(CHUNK, count - done);
        load_reals(some, t->type, t->data, first + done, 1, length);
        for (size_t i = 0; i < length; i++)
            s = isnan(some[i]) ? (span){-INFINITY, INFINITY}
                               : (span){fmin(s.least, some[i]), fmax(s.most, some[i])};
    }
    return s;
}

static bool is_zero(span s) {
    return s.least >= 0 && s.most <= 0;
}

/* Booleans hide where they are false, unless they are `inverted`. */
static bool row_hides(linnet_type type, span real, span rest, bool inverted) {
    if (type != LINNET_BOOL)
        return rest.most <= HIDDEN && real.most > LOW;
    return inverted ? rest.least > 0 && real.least <= 0 : rest.most <= 0 && real.most > 0;
}

/* Checks the claim, and finds the rest of the fact. */
static bool examine_control(fact *f, bool inverted) {
    size_t length = row_length(&f->real), longer = row_length(&f->padded),
           size = linnet_type_size(f->real.type);
    f->zero = f->growing;
    f->hides = f->growing & 1;
    for (size_t row = 0, at; row < tensor_count(&f->padded) / longer; row++) {
        unsigned outside = locate_row(f, row, &at);
        span real = span_of(&f->padded, row * longer, length);
        if (outside) {
            f->zero &= is_zero(real) ? ~0u : ~outside;
            continue;
        }
        if (memcmp((char *)f->padded.data + row * longer * size,
                   (char *)f->real.data + at * length * size, length * size) != 0)
            return false;
        span rest = span_of(&f->padded, row * longer + length, longer - length);
        f->zero &= is_zero(rest) ? ~0u : ~1u;
        f->hides &= row_hides(f->real.type, real, rest, inverted);
        f->may_mask |= real.least <= LOW;
    }
    return true;
}

/* ---- Nodes ---- */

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
        if (!is_scalar_up_to(in[side], -INFINITY, HIDDEN) || !condition->real.data ||
            fact_at(p, 3 - side)->may_mask)
            continue;
        fact mask = *condition;
        p->out->hides = examine_control(&mask, side == 1) && mask.hides;
    }
}

static bool elementwise(const prover *p) {
    const fact *a = fact_at(p, 0), *b = fact_at(p, 1);
    for (size_t i = 0; i < p->n->input_count; i++) {
        if (!broadcasts_alike(fact_at(p, i), p->out, 0))
            return false;
        p->out->may_mask |= fact_at(p, i)->may_mask;
    }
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

/* These make new numbers, or else the rule has looked at each input. */
static bool passes_masks_on(node_rule *rule) {
    return rule == view || rule == expand || rule == transpose || rule == slice || rule == gather ||
           rule == across_axis;
}

static bool set_shapes(const prover *p, const value *v, padding_case real, padding_case padded) {
    fact *f = &p->facts[v->id];
    *f = (fact){shape_for_inputs(p->g, real.inputs, v), shape_for_inputs(p->g, padded.inputs, v),
                .may_mask = p->roles->may_mask[v->id]};
    return find_growing(f);
}

static bool keeps_claim(prover *p, padding_case real, padding_case padded) {
    const node *n = p->n;
    /* The model's inputs fit, and a constant does not grow even if it is empty. */
    for (value *const *v = n->inputs; v < n->inputs + n->input_count; v++)
        if (*v && !(*v)->producer && !p->facts[(*v)->id].real.type)
            set_shapes(p, *v, real, padded);
    for (size_t i = 0; i < n->output_count; i++)
        if (n->outputs[i] && !set_shapes(p, n->outputs[i], real, padded))
            return false;
    node_rule *rule = rule_for(n);
    p->out = &p->facts[n->outputs[0]->id];
    for (size_t i = 0; passes_masks_on(rule) && i < n->input_count; i++)
        p->out->may_mask |= fact_at(p, i)->may_mask;
    return rule(p);
}

bool proves_padding(const graph *g, const padding_roles *roles, padding_case real,
                    padding_case padded) {
    prover p = {g, roles, calloc(g->value_count, sizeof(fact))};
    bool holds = p.facts;
    for (size_t i = 0; holds && i < roles->control.output_count; i++) {
        const value *v = roles->control.outputs[i];
        fact *f = &p.facts[v->id];
        *f = (fact){real.controls[i]->view, padded.controls[i]->view};
        tensor inferred = shape_for_inputs(g, real.inputs, v);
        holds =
            tensor_same_shape(&f->real, &inferred) && find_growing(f) && examine_control(f, false);
    }
    for (p.n = g->first; holds && p.n; p.n = p.n->next)
        holds = !roles->is_data[p.n->outputs[0]->id] || keeps_claim(&p, real, padded);
    free(p.facts);
    return holds;
}

/* ---- Roles ---- */

static bool only_gives_shape(const node *n, size_t slot) {
    return node_is(n, "Slice") ? slot == 2
                               : slot == 1 && (node_is(n, "Reshape") || node_is(n, "Expand"));
}

static bool is_weight(const value *v) {
    return v->t.known && (value_is_large_weight(v) || (v->t.rank > 1 && tensor_count(&v->t) > 1));
}

static bool could_mask(const node *reader, const value *constant) {
    node_rule *rule = rule_for(reader);
    return type_in(constant->t.type, TYPES_FLOAT) &&
           (rule == elementwise || passes_masks_on(rule)) &&
           span_of(&constant->t, 0, tensor_count(&constant->t)).least <= LOW;
}

/* False if data meets a node that has no rule. */
static bool find_data(const graph *g, padding_roles *roles) {
    for (size_t i = 0; i < g->input_count; i++)
        roles->may_mask[g->inputs[i]->id] = roles->is_data[g->inputs[i]->id] =
            type_in(g->inputs[i]->t.type, TYPES_FLOAT);
    FOR_EACH_NODE (n, g) {
        bool is_data = false;
        for (size_t i = 0; i < n->input_count; i++)
            is_data |=
                n->inputs[i] && (is_weight(n->inputs[i]) || roles->is_data[n->inputs[i]->id]);
        if (!n->outputs[0] || (n->op->flags & (OP_RANDOM | OP_USERS | OP_BODIES)))
            return false;
        if (!is_data || ((n->op->flags & OP_SHAPE_ONLY) && n->outputs[0]->contents))
            continue;
        if (!rule_for(n))
            return false;
        for (size_t i = 0; i < n->output_count; i++)
            if (n->outputs[i])
                roles->is_data[n->outputs[i]->id] = true;
        for (size_t i = 0; i < n->input_count; i++)
            if (n->inputs[i] && n->inputs[i]->t.known)
                roles->may_mask[n->inputs[i]->id] |= could_mask(n, n->inputs[i]);
    }
    return true;
}

static bool leaves_control(const graph *g, const padding_roles *roles, const value *v) {
    for (const use *u = v->uses; u; u = u->next)
        if (u->reader == g->results ||
            (roles->is_data[u->reader->outputs[0]->id] &&
             !only_gives_shape(u->reader, (size_t)(u - u->reader->input_uses))))
            return true;
    return false;
}

static bool measures_data(const padding_roles *roles, const node *n) {
    return (n->op->flags & OP_SHAPE_ONLY) && n->inputs[0] &&
           (roles->is_data[n->inputs[0]->id] || is_weight(n->inputs[0]));
}

static linnet_status *find_control(const graph *g, region *memory, padding_roles *roles) {
    value **inputs = REGION_NEW(memory, value *, g->value_count),
          **outputs = REGION_NEW(memory, value *, g->value_count);
    node **nodes = REGION_NEW(memory, node *, g->value_count), **first = nodes + g->value_count;
    bool *is_needed = REGION_NEW(memory, bool, g->value_count);
    NEED(inputs && outputs && nodes && is_needed);
    graph_part *part = &roles->control;
    *part = (graph_part){g, .inputs = inputs, .outputs = outputs};
    for (value **v = g->values; v < g->values + g->value_count; v++)
        if ((is_needed[(*v)->id] =
                 !(*v)->t.known && !roles->is_data[(*v)->id] && leaves_control(g, roles, *v)))
            outputs[part->output_count++] = *v;
    for (node *n = g->last; n; n = n->previous) {
        bool is_read = false;
        for (size_t i = 0; i < n->output_count; i++)
            is_read |= n->outputs[i] && is_needed[n->outputs[i]->id];
        if (is_read && measures_data(roles, n)) {
            inputs[part->input_count++] = n->outputs[0];
        } else if (is_read) {
            *--first = n;
            part->node_count++;
            for (size_t i = 0; i < n->input_count; i++)
                if (n->inputs[i])
                    is_needed[n->inputs[i]->id] = true;
        }
    }
    for (size_t i = 0; i < g->input_count; i++)
        if (is_needed[g->inputs[i]->id])
            inputs[part->input_count++] = g->inputs[i];
    part->nodes = first;
    return NULL;
}

linnet_status *find_padding_roles(const graph *g, region *memory, padding_roles *roles,
                                  bool *may_hold) {
    NEED(roles->is_data = REGION_NEW(memory, bool, g->value_count));
    NEED(roles->may_mask = REGION_NEW(memory, bool, g->value_count));
    *may_hold = find_data(g, roles);
    for (size_t i = 0; i < g->value_count; i++)
        *may_hold &= !g->values[i]->uses || !type_in(g->values[i]->t.type, TYPES_OBJECT);
    return *may_hold ? find_control(g, memory, roles) : NULL;
}
